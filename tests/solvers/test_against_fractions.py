"""The bound holds the exact answer, and the policy earns it, on thousands of small problems."""

import os
import random
from fractions import Fraction

import numpy as np
import pytest
from solvers import exact

import mdpspec
from mdpspec.solvers.solution import METHODS

SCALE = int(os.environ.get("MDPSPEC_TRIALS", "1"))
OBJECTIVES = {
    "discounted": [Fraction(text) for text in ("0", "0.5", "0.9", "0.9999", "0.99999999")],
    "total": [1],
    "average": [1],
}
pytestmark = pytest.mark.filterwarnings("ignore::mdpspec.PrecisionWarning", "error::RuntimeWarning")


def check(seed, objective, rare, method=None):
    chance, average = random.Random(f"{seed} {objective}"), objective == "average"
    mdp = exact.random_mdp(chance, not average, bool(rare))
    mdp = exact.lingering_mdp(chance, not average) if rare == "lingering" else mdp
    discount = chance.choice(OBJECTIVES[objective][:3] if method else OBJECTIVES[objective])
    model = exact.model_of(mdp, discount=discount, average=average)
    truth = exact.optimum(mdp, discount, average)
    try:
        solution = mdpspec.solve(model, method=method)
    except mdpspec.SpecError as refusal:
        assert "a loop" in str(refusal)
        assert truth is None or (rare and nearly_balanced(mdp)), seed
        return None
    assert truth is not None, seed
    bound, size = solution.error_bound, max((abs(v) for v in truth if v > -np.inf), default=0)
    assert exact.within(solution.values, truth, bound), seed
    earned = exact.chain_values(exact.chain_of(mdp, solution.policy), discount, average)
    assert exact.within(solution.values, earned, bound), seed
    starts = [value for value, state in zip(truth, mdp, strict=True) if state]
    assert exact.within([solution.value], [sum(starts) / len(starts)], bound), seed
    # Rounding in the tables themselves can move a value by more when episodes are this long.
    assert bound <= max(1e-6, 1e-13 * size) or rare or 0.9999 < discount < 1, seed
    evaluation = mdpspec.evaluate(model, solution.policy)
    assert exact.within(evaluation.values, earned, evaluation.error_bound), seed
    return bound <= max(1e-6, 1e-13 * size)


def nearly_balanced(mdp):
    """Whether some loop loses too little, for the size of its rewards, for doubles to tell."""
    lifted = [[(r + abs(r) * Fraction(1, 10**13), row) for r, row in state] for state in mdp]
    return exact.optimum(lifted) is None


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_default_method(objective):
    for seed in range(700 * SCALE):
        check(seed, objective, rare=False)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("kind", ["rare", "lingering"])
def test_rare_transitions(objective, kind):
    tight = [check(seed, objective, rare=kind) for seed in range(300 * SCALE)]
    assert tight.count(False) <= 0.02 * len(tight), [i for i, x in enumerate(tight) if x is False][
        :12
    ]


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_search_for_large_problems(objective, monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.search.default.SMALL_STATES", -1)
    monkeypatch.setattr("mdpspec.solvers.search.gauss_seidel.SPAN_WORK", 8)
    for seed in range(200 * SCALE):
        check(seed, objective, rare=seed % 3 == 0)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("method", METHODS)
def test_textbook_methods(objective, method):
    for seed in range(20 * SCALE):
        check(seed, objective, rare=False, method=method)


@pytest.mark.parametrize("block_entries", [1, 10**6])
@pytest.mark.parametrize("tolerance", [1e-6, 1e-13])
def test_horizons(block_entries, tolerance, monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.objectives.horizon.BLOCK_ENTRIES", block_entries)
    for seed in range(200 * SCALE):
        chance = random.Random(seed)
        mdp, horizon = exact.random_mdp(chance, rare=seed % 2), chance.randint(1, 10)
        discount = chance.choice([1, Fraction(9, 10)])
        final = [chance.randint(-3, 3) if state else 0 for state in mdp]
        model = exact.model_of(mdp, final=final, discount=discount, horizon=horizon)
        solution = mdpspec.solve(model, tolerance=tolerance)
        evaluation = mdpspec.evaluate(model, solution)
        truth = exact.staged(mdp, horizon, discount, final)
        earned = exact.staged(mdp, horizon, discount, final, solution.policy_at)
        assert max(solution.error_bound, evaluation.error_bound) < 1e-8
        assert exact.within(solution.values, truth[0], solution.error_bound)
        for step in range(horizon + 1):
            assert exact.within(solution.values_at(step), truth[step], solution.error_bound), seed
            assert exact.within(solution.values_at(step), earned[step], solution.error_bound), seed
            assert exact.within(evaluation.values_at(step), earned[step], evaluation.error_bound)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_random_policy(objective):
    for seed in range(200 * SCALE):
        chance, average = random.Random(seed), objective == "average"
        mdp, discount = exact.random_mdp(chance, not average), chance.choice(OBJECTIVES[objective])
        chain = [mixed(state, len(mdp)) for state in mdp]
        truth = exact.chain_values(chain, discount, average)
        model = exact.model_of(mdp, discount=discount, average=average)
        if truth is None:
            with pytest.raises(mdpspec.SpecError, match="a loop"):
                mdpspec.evaluate(model, "random")
        else:
            evaluation = mdpspec.evaluate(model, "random")
            assert exact.within(evaluation.values, truth, evaluation.error_bound), seed


def mixed(state, end):
    state = state or [(Fraction(0), {end: Fraction(1)})]
    row = {t: sum(row.get(t, 0) for _, row in state) / Fraction(len(state)) for t in range(end + 1)}
    return sum(r for r, _ in state) / len(state), {t: p for t, p in row.items() if p}
