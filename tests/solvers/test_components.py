"""Problems that are mostly acyclic, or that graph analysis settles, against exact answers."""

import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solvers import exact, shapes

import mdpspec
from mdpspec.solvers.search.krylov import bicgstab

pytestmark = pytest.mark.filterwarnings("error::mdpspec.PrecisionWarning", "error::RuntimeWarning")


def protocol(seed):
    """Most steps lead onwards. Either only the last states pay, 0 or 1, or steps have costs."""
    chance, count = random.Random(seed), 7
    prize, mdp = chance.choice([1, -1, 0]), []
    for state in range(count - 2):
        mdp.append([])
        for _ in range(chance.randint(1, 2)):
            lowest = max(state - 2, 0) if chance.random() < 0.4 else state
            targets = chance.sample(range(lowest, count), chance.randint(1, 2))
            weights = {target: chance.randint(1, 4) for target in targets}
            row = {t: Fraction(weight, sum(weights.values())) for t, weight in weights.items()}
            mdp[-1].append((Fraction(0 if prize else -chance.randint(0, 2)), row))
    failing = (Fraction(-(not prize)), {chance.choice([count - 2, count]): Fraction(1)})
    return [*mdp, [failing], [(Fraction(prize), {count: Fraction(1)})]]


@pytest.mark.parametrize("small_states", [1000, -1])
def test_the_bound_holds_the_exact_optimum(small_states, monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.search.default.SMALL_STATES", small_states)
    for seed in range(250):
        mdp = protocol(seed)
        solution = mdpspec.solve(exact.model_of(mdp))
        earned = exact.chain_values(exact.chain_of(mdp, solution.policy), 1, False)
        assert exact.within(solution.values, exact.optimum(mdp), solution.error_bound), seed
        assert exact.within(solution.values, earned, solution.error_bound), seed


@pytest.mark.parametrize("prize", [1, -1])
def test_probability_one_needs_no_arithmetic(prize, monkeypatch):
    """The goal lies upstream, 10^800 steps away. From one more state a coin decides."""
    monkeypatch.setattr("mdpspec.solvers.decimals.MOST_OPERATIONS", 0)
    n, s = 5000, np.arange(5003)
    up, down = np.where(s < n, s + 1, n), np.where(s < n, (s - 1).clip(0), n + 2)
    up[n + 1] = 0
    P = [shapes.moves((0.4, up), (0.6, down))]
    model = mdpspec.from_arrays(P, prize * 0.4 * (s == n - 1)[:, None], terminal=[n, n + 2])
    solution = mdpspec.solve(model)
    truth = prize * np.r_[np.ones(n), 0, 0.4, 0]
    assert np.abs(solution.values - truth).max() <= solution.error_bound < 1e-13


def test_a_long_row_of_slow_components():
    """Each of 20,000 pairs of states is left once in 1,000 rounds."""
    n, s = 40_000, np.arange(40_001)
    partner, leaving = (s ^ 1).clip(0, n), np.where(s % 2, 2.0**-10, 0)
    P = [shapes.moves((1 - leaving, partner), (leaving, (s + 1).clip(0, n)))]
    solution = mdpspec.solve(mdpspec.from_arrays(P, np.full(n + 1, -(2.0**-11)), terminal=[n]))
    truth = -((n - s + 1) // 2 - (s % 2) * 2.0**-11)
    assert np.abs(solution.values - truth).max() <= solution.error_bound <= 1e-6


def test_a_small_tracked_figure_has_six_digits():
    model = mdpspec.loads(
        "state s: 0..3000 = 0\naction go:\n    reward 1\n    track full = 1 if s >= 20 else 0\n"
        "    chance:\n        1 / 3: s' = min(s + 1, 3000)\n        else: s' = max(s - 1, 0)\n"
        "objective average"
    )
    assert mdpspec.evaluate(model, "random").tracked["full"] == pytest.approx(2.0**-20, rel=1e-6)


@given(st.integers(1, 30), st.integers(0, 10**6))
def test_bicgstab_agrees_with_a_dense_solve(count, seed):
    generator = np.random.default_rng(seed)
    matrix, right = 0.95 * generator.dirichlet(np.ones(count), count), generator.normal(size=count)
    solved = bicgstab(lambda x: np.copyto(x, matrix @ x), right, 1e-10, 100)
    assert solved == pytest.approx(np.linalg.solve(np.eye(count) - matrix, right), abs=1e-7)
