"""Any front end gets a whole model from its IR, and users always hold the classes of `api`."""

import pickle
from functools import partial

import pytest

import mdpspec
from mdpspec.api import compiler
from mdpspec.api.model import Origin
from mdpspec.lang.check.files import SpecFile
from mdpspec.support.diagnostics import Source

TEXT = "param prize = 1\nparam bonus = 0\naction go: reward prize / 3 + bonus\ndiscount 0.5\n"


def front_end(text, given):
    program = compiler.check(SpecFile(Source("other", text), None), given)
    origin = Origin("other", params=given, given=given, recompile=partial(front_end, text))
    return compiler.compile(program, origin)


def test_another_front_end_gets_a_whole_model(tmp_path):
    model = pickle.loads(pickle.dumps(front_end(TEXT, {"prize": 3})))
    assert mdpspec.solve(model).value == pytest.approx(2)
    assert mdpspec.solve(model.with_params(bonus=1)).value == pytest.approx(4)
    assert model.save(tmp_path / "a.npz") == model.warnings() == []
    assert mdpspec.diff(model, mdpspec.load(tmp_path / "a.npz")).same


def test_a_program_without_a_front_end_has_no_parameters():
    program = compiler.check(SpecFile(Source("other", TEXT), None), {})
    model = compiler.compile(program, Origin("other"))
    assert mdpspec.solve(model).value == pytest.approx(2 / 3)
    with pytest.raises(mdpspec.SpecError, match="no parameter `prize`"):
        model.with_params(prize=2)


def test_every_model_and_result_has_the_public_class(tmp_path):
    spec = mdpspec.loads(TEXT)
    spec.save(tmp_path / "a.csv")
    opened = mdpspec.load(tmp_path / "a.csv")
    drawn = mdpspec.loads("param p ~ normal(0, 1)\naction go: reward p\ndiscount 0.5")
    arrays = mdpspec.from_arrays([[[1]]], [[1]], discount=0.5)
    derived = spec.with_params(prize=2), opened.with_params(discount=0.9), drawn.with_draw(1)
    for model in (spec, opened, arrays, *derived):
        assert isinstance(model, mdpspec.Model) and model.graph().number_of_edges() == 1
        evaluation = pickle.loads(pickle.dumps(mdpspec.evaluate(model, "random")))
        assert isinstance(evaluation, mdpspec.Evaluation)
        assert isinstance(evaluation.optimum, mdpspec.Solution)
        assert isinstance(evaluation.optimum.model, mdpspec.Model)
