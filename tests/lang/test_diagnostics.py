"""Each bad spec under diagnostics/ gives exactly the output that is written below it.

A case is a line `=== title`, with any arguments after a `|`; then the spec; then `---` and what
`mdpspec check` prints. After changing a message, run with REWRITE=1 and read the difference.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import run_cli

FOLDER = Path(__file__).with_name("diagnostics")
CASE = re.compile(r"^=== (.*?)(?: \| (.*))?\n((?s:.*?))^---\n((?s:.*?))(?=^===|\Z)", re.MULTILINE)


def cases_in(folder):
    return [
        pytest.param(path, case, id=f"{path.stem}: {case[1]}")
        for path in sorted(folder.glob("*.txt"))
        for case in CASE.finditer(path.read_text(encoding="utf-8"))
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(FOLDER / "data", tmp_path_factory.mktemp("bad"), dirs_exist_ok=True)


@pytest.mark.parametrize(("path", "case"), cases_in(FOLDER))
def test_output(path, case, folder, monkeypatch):
    monkeypatch.chdir(folder)
    check_output(path, case, "bad.mdp")


def check_output(path, case, name):
    _, arguments, spec, expected = case.groups()
    Path(name).write_text(spec, encoding="utf-8")
    done = run_cli("check", name, *shlex.split(arguments or ""))
    if os.environ.get("REWRITE"):
        written, expected = case[0].removesuffix(expected) + done.stderr, done.stderr
        text = path.read_text(encoding="utf-8")
        path.write_text(text.replace(case[0], written), encoding="utf-8")
    assert done.stderr.strip() == expected.strip() != ""
    assert done.exit_code == (": error: " in expected)
