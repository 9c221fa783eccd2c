"""Models that lose digits in plain doubles, against closed forms."""

import math
from fractions import Fraction

import numpy as np
import pytest
from solvers import exact, shapes

import mdpspec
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
    truth = [-s * (n - s) / (2 * Fraction(float(Fraction(chance)))) for s in range(n + 1)]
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


def walk_in_a_spec(n, chance):
    return mdpspec.loads(
        f"state s: 0..{n} = {n // 2}\nterminal when s == 0 or s == {n}\naction go:\n    cost 1\n"
        f"    chance:\n        {chance}: s' = s + 1\n        {chance}: s' = s - 1\n"
        "        else: pass"
    )


@pytest.mark.parametrize("chance", ["1/3", "1/10"])
def test_a_specs_fractions_stay_exact_over_a_long_walk(chance):
    solution = mdpspec.solve(walk_in_a_spec(9000, chance))
    truth = [s * (9000 - s) / (2 * Fraction(chance)) for s in range(9001)]
    assert exact.within(solution.values, truth, solution.error_bound)
    assert solution.error_bound <= 1e-6


def test_other_chances_are_named_as_the_limit():
    with pytest.warns(mdpspec.PrecisionWarning, match="rounding of the model's probabilities"):
        solution = mdpspec.solve(walk_in_a_spec(16_000, "exp(-1)"))
    assert abs(solution.value - 32e6 * math.e) <= solution.error_bound < 1e-3


def test_a_proof_that_is_given_up_says_so(monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.decimals.MOST_OPERATIONS", 0)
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


@pytest.mark.parametrize("mdp", [[[(1, {0: 1})]], [[(1, {1: 1})], [(1, {0: 1})]]])
@pytest.mark.parametrize("horizon", [None, 10**5])
@pytest.mark.parametrize("discount", [math.exp(-1e-6), 0.999999, 1 / 1.000003])
def test_an_imported_discount_is_the_double_that_it_is(mdp, horizon, discount):
    rate = -math.log1p(discount - 1)
    solution = mdpspec.solve(exact.model_of(mdp, discount=discount, horizon=horizon))
    truth = math.expm1(-rate * (horizon or math.inf)) / math.expm1(-rate)
    assert abs(solution.value - truth) <= solution.error_bound <= 1e-6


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
    tables = model.tables._replace(reward_error=np.full(4, doubt))
    model = mdpspec.Model("test", model.objective, model.actions, model.states, tables)
    if method == "evaluate":
        found = mdpspec.evaluate(model, "random")
    else:
        found = mdpspec.solve(model, method=method)
    farthest = abs(found.value - 2 * steps) + steps * doubt
    assert farthest <= found.error_bound <= max(1e-6, 4 * steps * doubt)


def test_small_values_keep_their_digits_beside_huge_ones():
    model = mdpspec.loads("""
state x: 0..200 = 0
action go:
    if x == 0:
        n ~ geometric(0.6)
        x' = min(n, 200)
    else:
        reward 2.0 ** x
        end
""")
    with pytest.warns(mdpspec.PrecisionWarning):
        solution = mdpspec.solve(model)
    assert solution.values[:4] == pytest.approx([1.2 / (1 - 0.8), 2, 4, 8])
