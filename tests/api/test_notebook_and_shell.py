import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from mdpspec.cli import cli

NOTEBOOK = r"""
from IPython.core.interactiveshell import InteractiveShell

run = InteractiveShell.instance().run_cell
run("%load_ext mdpspec")
spec = 'param n = 1\nparam p = [0]\nstate x: 0..n\naction go: reward file("a.json") + p[0]\n'
run("%%mdp\n" + spec)
run("size = 4")
run("%%mdp shop n=$size p=[2, 3]\n" + spec)
run("print('found', len(model.states), len(shop.states), shop.outcomes(0, 'go')[0].reward)")
run("%%mdp\nparam n = 1\naction go: reward m\n")
"""


def test_the_cell_magic(tmp_path):
    pytest.importorskip("IPython")
    (tmp_path / "a.json").write_text("5")
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK],
        cwd=tmp_path,
        env=os.environ | {"IPYTHONDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "found 2 5 7.0" in done.stdout
    assert "<cell>:3:19: error" in done.stderr and "Traceback" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "wanted"),
    [("di", "plain,diff"), ("diff --to", "plain,--tolerance"), ("solve spe", "file,spe")],
)
def test_shell_completion(words, wanted):
    asked = {"_MDPSPEC_COMPLETE": "bash_complete", "COMP_WORDS": f"mdpspec {words}"}
    asked["COMP_CWORD"] = str(len(words.split()))
    assert CliRunner().invoke(cli, prog_name="mdpspec", env=asked).stdout.split() == [wanted]
