"""A refilled model is the one that a search would build, and so is each draw in a batch."""

import pickle
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lang.random_specs import random_spec
from support import SPECS

import mdpspec
from mdpspec.build import refill
from mdpspec.build.batch import DrawBatch, first_states, start_by_draw


@pytest.fixture(autouse=True, scope="module")
def _interpreted_refills():
    """Otherwise, whether one is tried depends on what earlier tests have compiled."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(refill, "compiling_pays", lambda *_: False)
        patch.setattr(refill.Refill, "_clear", _clear_for_the_interpreter)
        yield


def _clear_for_the_interpreter(self):
    refill.Search._clear(self)
    self.runner.is_compiled = False


def with_a_parameter(chooser):
    """A random spec with `knob` in place of a number in its steps, and two values for that."""
    text = random_spec(chooser, risk=0.03).text
    begin = text.index("terminal when")
    numbers = list(re.finditer(r"(?<![\w.])\d+(\.\d+)?(?![\w.])", text[begin : text.rindex("\n")]))
    if not numbers:
        return text, 0, 1
    found = chooser.choice(numbers)
    value = float(found[0]) if found[1] else int(found[0])
    other = chooser.choice([0.0, value / 2, 1.0] if found[1] else [0, value + 1, value + 2])
    return f"{text[: begin + found.start()]}knob{text[begin + found.end() :]}", value, other


def tables_or_fault(make):
    try:
        model = make()
        return model.states.keys, model.reachable(), model.tables, model.draws
    except mdpspec.SpecError as problem:
        return [each.message for each in problem.diagnostics]


def assert_agrees(text, first, second):
    """Says whether the second model was refilled."""
    try:
        model = mdpspec.loads(text, **first)
        assert model.tables
    except mdpspec.SpecError:
        return False
    before = pickle.dumps(model.tables)
    ours = tables_or_fault(lambda: model.with_params(**second))
    theirs = tables_or_fault(lambda: mdpspec.loads(text, **first | second))
    assert_close(ours, theirs)
    assert pickle.dumps(model.tables) == before
    return isinstance(ours, tuple) and ours[2].target is model.tables.target


def assert_close(ours, theirs):
    """Compiled and interpreted code may round differently."""
    if isinstance(theirs, dict):
        assert_close(tuple(ours.values()), tuple(theirs.values()))
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair)
    elif isinstance(theirs, np.ndarray | float):
        np.testing.assert_allclose(1.0 * ours, 1.0 * theirs, rtol=1e-12, strict=True)
    else:
        assert ours == theirs


def agrees_at_random(chooser):
    text, value, other = with_a_parameter(chooser)
    return assert_agrees(f"param knob = {value}\n{text}", {}, {"knob": other})


@given(st.randoms(use_true_random=False))
def test_any_number_in_any_spec(chooser):
    agrees_at_random(chooser)


def test_compiled(monkeypatch):
    monkeypatch.setattr(refill, "compiling_pays", lambda *_: True)
    monkeypatch.setattr(refill, "pays", lambda *_: True)
    assert 10 <= sum(agrees_at_random(random.Random(seed)) for seed in range(40)) < 40


WALK = """
param p = 0.3
param prize = 2.5
param bonus = 0
param jump = 1
param top = 4
param goal = 6
param first = 0.5
param safe = 9
param rate = 1.5
state x: 0..6
start:
    x ~ binomial(1, first)
action go:
    up ~ bernoulli(p)
    x' = min(x + jump, 6) if up else x
    reward prize + bonus * up
action rest when x <= top:
    n ~ poisson(rate)
    track naps = n
assert x <= safe
terminal when x == goal
final reward prize * x
horizon 9
"""
NUMBERS = {"p": 0.9, "prize": -1, "first": 0.1, "rate": 3, "top": 4.5}
STRUCTURE = [{"p": 0}, {"p": 1}, {"jump": 2}, {"top": 2}, {"top": 6}, {"goal": 4}, {"goal": 7}]
STRUCTURE += [{"first": 0}, {"safe": 3}, {"p": 1.5}, {"bonus": 1}]


@pytest.mark.parametrize("name", NUMBERS)
def test_new_numbers_are_refilled(name):
    assert assert_agrees(WALK, {}, {name: NUMBERS[name]})


@pytest.mark.parametrize("change", STRUCTURE, ids=str)
def test_a_new_structure_is_searched(change):
    assert not assert_agrees(WALK, {}, change)
    assert_agrees(WALK, change, {"prize": 1})


def test_a_refill_keeps_to_the_limits():
    model = mdpspec.loads(WALK.replace("horizon 9", "").replace("final reward prize * x", ""))
    assert len(model.states) == 7
    with mdpspec.raise_limits(states=5), pytest.raises(mdpspec.SpecError, match="limit is 5"):
        assert model.with_params(prize=1).tables


def test_a_new_draw_is_refilled():
    model = mdpspec.load(SPECS / "ten_armed_testbed.mdp")
    assert model.tables.target is (other := model.with_draw(1)).tables.target
    assert other.tables.reward.tolist() == other.code.drawn.tolist() != model.code.drawn.tolist()


def test_many_values_are_drawn_in_order_and_may_read_earlier_ones():
    text = "param mean ~ normal(5, 1)\nparam x ~ [normal(mean, 2) for i in range(95)]\n"
    model = mdpspec.loads(text + "arm pull(i: range(95)): reward x[i]\nhorizon 1").with_draw(7)
    rng = np.random.default_rng(np.random.SeedSequence(7, spawn_key=(2**31,)))
    np.testing.assert_allclose(model.tables.reward, rng.normal(rng.normal(5, 1), 2, 95))


@given(st.randoms(use_true_random=False))
def test_a_batch_is_its_draws_side_by_side(chooser):
    text, value, other = with_a_parameter(chooser)
    seeds = np.random.SeedSequence(0).spawn(4)
    try:
        model = mdpspec.loads(f"param knob ~ uniform([{value}, {other}, {value}])\n{text}")
        draws = [model.with_draw(seed).tables for seed in seeds]
    except mdpspec.SpecError:
        return
    if model.has_drawn_params:
        batch = DrawBatch(model, len(seeds)).with_drawn(model.drawn_values(seeds))
        firsts, tables = first_states(batch), batch.tables
        targets = [
            np.where(each.target < each.state_count, first + each.target, firsts[-1])
            for first, each in zip(firsts, draws, strict=False)
        ]
        assert np.array_equal(tables.target, np.concatenate(targets))
        for name in ("action", "reward", "probability", "terminal", "start"):
            ours = start_by_draw(batch) if name == "start" else getattr(tables, name)
            theirs = np.concatenate([getattr(each, name) for each in draws])
            np.testing.assert_allclose(1.0 * ours, 1.0 * theirs, rtol=1e-12, atol=1e-12)
