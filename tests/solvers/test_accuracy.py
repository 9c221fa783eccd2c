"""Models that lose digits in plain doubles, against closed forms."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solvers import exact, shapes

import mdpspec
from mdpspec.solvers import ratios
from mdpspec.solvers.solution import METHODS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def walk(n, chance, reward=-1.0):
    """A fair walk that moves each way with this chance."""
    s = np.arange(n + 1)
    steps = (chance, (s + 1).clip(0, n)), (chance, (s - 1).clip(0)), (1 - 2 * chance, s)
    return mdpspec.from_arrays([shapes.moves(*steps)], reward + 0 * s, terminal=[0, n])


@pytest.mark.parametrize(("n", "chance"), [(2000, "1/3"), (40_000, "1/2"), (9000, "1/10")])
def test_the_duration_of_a_long_fair_walk(n, chance):
    solution = mdpspec.solve(walk(n, float(Fraction(chance))))
    truth = [-s * (n - s) / (2 * Fraction(chance)) for s in range(n + 1)]
    assert exact.within(solution.values, truth, solution.error_bound)
    assert solution.error_bound <= 1e-6


def test_a_long_walk_that_is_paid_only_in_the_middle():
    n, s = 60_000, np.arange(60_001)
    solution = mdpspec.solve(walk(n, 1 / 3, 100.0 * (s == n // 2)))
    assert (
        np.abs(solution.values - 150 * np.minimum(s, n - s)).max() <= solution.error_bound <= 1e-6
    )


def test_a_huge_value_is_proven_to_its_last_digits():
    n, s = 200_000, np.arange(200_001)
    with pytest.warns(mdpspec.PrecisionWarning, match="too few digits for values as large as 1e"):
        solution = mdpspec.solve(walk(n, 0.5))
    assert (
        np.abs(solution.values + s * (n - s)).max() <= solution.error_bound <= 12 * math.ulp(1e10)
    )


def test_chances_that_are_no_simple_ratios_are_named_as_the_limit():
    with pytest.warns(mdpspec.PrecisionWarning, match="rounding of the model's probabilities"):
        solution = mdpspec.solve(walk(4000, math.pi / 10))
    assert abs(solution.values[2000] + 2e7 / math.pi) <= solution.error_bound < 1e-4


def test_a_proof_that_is_given_up_says_so(monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.digits.MOST_OPERATIONS", 0)
    with pytest.warns(mdpspec.PrecisionWarning, match="episodes are too long"):
        solution = mdpspec.solve(shapes.haddad_monmege(100, 0.7))
    assert abs(solution.value - 0.7) <= solution.error_bound


def test_episodes_longer_than_any_double():
    solution = mdpspec.solve(shapes.haddad_monmege(1100, 0.7))
    assert abs(solution.value - 0.7) <= solution.error_bound <= 1e-6


def test_wells_deeper_than_any_double():
    s = np.arange(402)
    up = np.where(s > 200, 0.99, 0.01)
    steps = (up, (s + 1).clip(0, 401)), (np.where(s > 200, 0.01, 0.99), (s - 1).clip(0))
    P, R = [shapes.moves(*steps), shapes.moves((1.0, 0 * s))], np.stack([s > 200, 0 * s], axis=1)
    solution = mdpspec.solve(mdpspec.from_arrays(P, R, average=True))
    assert abs(solution.value - 0.5) <= solution.error_bound <= 1e-6


def test_a_long_chain_without_loops():
    n, s = 300_000, np.arange(300_001)
    onward = shapes.moves((0.9, (s + 1).clip(0, n)), (0.1, s))
    R = np.stack([np.full(n + 1, -9.0), np.full(n + 1, -0.1)], axis=1)
    solution = mdpspec.solve(mdpspec.from_arrays([onward, shapes.moves((1.0, s))], R, terminal=[n]))
    assert np.abs(solution.values + 10 * (n - s)).max() <= solution.error_bound <= 1e-6


def test_a_discount_from_a_rate_means_that_rate():
    solution = mdpspec.solve(exact.model_of([[(1, {0: 1})]], discount=math.exp(-1e-6)))
    assert abs(solution.value + 1 / math.expm1(-1e-6)) <= solution.error_bound <= 1e-6


@pytest.mark.filterwarnings("ignore::mdpspec.PrecisionWarning")
@pytest.mark.parametrize("mdp", [[[(1, {0: 1})]], [[(1, {1: 1})], [(1, {0: 1})]]])
@pytest.mark.parametrize("horizon", [None, 10**5])
def test_the_bound_covers_the_rounding_of_any_other_discount(mdp, horizon):
    rate = math.pi * 1e-6
    solution = mdpspec.solve(exact.model_of(mdp, discount=math.exp(-rate), horizon=horizon))
    truth = math.expm1(-rate * (horizon or math.inf)) / math.expm1(-rate)
    assert abs(solution.value - truth) <= solution.error_bound < 1e-3


@pytest.mark.filterwarnings("ignore::mdpspec.PrecisionWarning")
@pytest.mark.parametrize("method", [None, *METHODS, "evaluate"])
@pytest.mark.parametrize(
    ("objective", "ending", "steps"),
    [
        ({"discount": 0.9}, 0, 10),
        ({}, 0.25, 4),
        ({"horizon": 7}, 0, 7),
        ({"average": True}, 0, 1),
    ],
)
@pytest.mark.parametrize("doubt", [1e-9, 1e-3])
def test_the_bound_covers_the_stated_doubt_in_rewards(method, objective, ending, steps, doubt):
    rows = [{t: p for t, p in ((1 - s, 1 - ending), (2, ending)) if p} for s in (0, 1)]
    model = exact.model_of([[(2, row), (2, row)] for row in rows], **objective)
    tables = model.tables._replace(reward_doubt=np.full(4, doubt))
    model = mdpspec.Model("test", model.objective, model.actions, model.states, tables)
    if method == "evaluate":
        found = mdpspec.evaluate(model, "random")
    else:
        found = mdpspec.solve(model, method=method)
    farthest = abs(found.value - 2 * steps) + steps * doubt
    assert farthest <= found.error_bound <= max(1e-6, 4 * steps * doubt)


@given(st.integers(1, 10**6), st.integers(0, 10**6))
def test_a_simple_ratio_is_read_back(part, rest):
    truth = Fraction(part, min(part + rest, 10**6))
    chance = float(truth)
    read = Fraction(chance) + Fraction(ratios.shortfall(chance, ratios.denominator(chance)))
    assert abs(read - truth) < 1e-30


@pytest.mark.parametrize("chance", [math.pi / 10, math.exp(-1), 1e-17, 1 - 1e-13])
def test_other_chances_are_not_taken_for_ratios(chance):
    assert ratios.denominator(chance) == 0
