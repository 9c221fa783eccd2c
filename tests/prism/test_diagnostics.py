"""Each bad model under diagnostics/ gives the output below it; see lang/test_diagnostics.py."""

import random
import re
from pathlib import Path

import pytest
from lang.test_diagnostics import cases_in, check_output
from prism.random_models import random_model

import mdpspec

PROPERTIES = 'const int k;\n"soon": Pmax=? [F<=k x=1];\n"sure": P>=1 [F x=1];\n'


@pytest.mark.parametrize(("path", "case"), cases_in(Path(__file__).with_name("diagnostics")))
def test_output(path, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bad.props").write_text(PROPERTIES)
    check_output(path, case, "bad.prism")


@pytest.mark.parametrize("seed", range(10))
def test_damaged_text_gives_a_model_or_a_diagnostic(seed, tmp_path):
    rng, path, refused = random.Random(seed), tmp_path / "damaged.prism", 0
    for _ in range(10):
        texts = [re.findall(r"\w+|\s+|.", each) for each in random_model(rng)]
        words = rng.choice(texts)
        words[rng.randrange(len(words))] = rng.choice(["", rng.choice(texts[0] + texts[1] * 9)])
        path.write_text("".join(texts[0]))
        try:
            assert mdpspec.load(path, query="".join(texts[1])).tables.state_count
        except mdpspec.SpecError as problem:
            refused += bool(problem.diagnostics[0].place)
    assert refused
