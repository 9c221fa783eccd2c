"""The searches for large problems, against linear programs and closed forms."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.sparse import csr_array, hstack
from solvers import shapes
from support import SPECS

import mdpspec

pytestmark = pytest.mark.filterwarnings("error::mdpspec.PrecisionWarning", "error::RuntimeWarning")
EXACT = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def programmed(model):
    """The optimal values, or the one gain, from HiGHS."""
    tables, count = model.tables, len(model.states)
    rows = len(tables.reward)
    moves = csr_array((tables.probability, tables.target, tables.first_transition), (rows, count))
    owners = csr_array((np.ones(rows), tables.choice_states(), np.arange(rows + 1)), (rows, count))
    matrix = model.objective.discount * moves - owners
    if model.objective.average:
        matrix, free = hstack([-np.ones((rows, 1)), matrix]), (None, None)
        return linprog(
            np.eye(1, count + 1)[0], matrix, -tables.reward, bounds=free, options=EXACT
        ).x[0]
    lowest = 0 if tables.reward.min() >= 0 else None
    bounds = [(0, 0) if ends else (lowest, None) for ends in tables.terminal]
    return linprog(np.ones(count), matrix, -tables.reward, bounds=bounds, options=EXACT).x


MODELS = {
    "costs": lambda: shapes.lake(20, 0.1, 0, "costs"),
    "costs, no slip": lambda: shapes.lake(20, 0, 0.1, "costs"),
    "both signs": lambda: shapes.lake(20, 0.1, 0.05, "mixed"),
    "reach": lambda: shapes.lake(20, 1 / 3, 0.2, "reach"),
    "reach, discounted": lambda: shapes.lake(20, 1 / 3, 0.05, "reach", discount=0.999),
    "grid, no ending": lambda: shapes.lake(20, 0.1, None, "costs", discount=0.999),
    "grid, average": lambda: shapes.lake(20, 0.1, None, "costs", average=True),
    "grid, periodic": lambda: shapes.lake(20, 0, None, "costs", average=True),
    "scattered": lambda: shapes.scattered(300, 4, discount=0.9999),
    "scattered, average": lambda: shapes.scattered(300, 4, average=True),
    "scattered, ending": lambda: shapes.scattered(300, 4, 0.001),
    "scattered, ending, discounted": lambda: shapes.scattered(300, 4, 0.3, discount=0.9),
    "one successor": lambda: shapes.scattered(300, 1, discount=0.999),
    "queue": lambda: shapes.queue(300, discount=0.999),
    "queue, average": lambda: shapes.queue(25, average=True),
}


@pytest.fixture(params=["factorised", "krylov"])
def all_large(request, monkeypatch):
    """Send problems of any size the way of large ones, compiled and on threads."""
    for name in ("default.SMALL_STATES", "linear.DENSE_STATES", "linear.DIRECT_STATES"):
        monkeypatch.setattr(f"mdpspec.solvers.search.{name}", 0)
    monkeypatch.setattr("mdpspec.solvers.scheduling.SHARED_WORK", 2000)
    monkeypatch.setattr("mdpspec.support.jit.INTERPRETED_WORK", 1)
    if request.param == "krylov":
        monkeypatch.setattr("mdpspec.solvers.search.gauss_seidel.SPAN_WORK", 700)
        monkeypatch.setattr("mdpspec.solvers.search.default.MANY_LEVELS", 0)
        monkeypatch.setattr("mdpspec.solvers.search.linear.NARROW_LEVELS", 0)


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_a_linear_program(name, all_large):
    model = MODELS[name]()
    solution = mdpspec.solve(model)
    assert solution.error_bound <= 1e-6
    assert np.abs(solution.values - programmed(model)).max() <= solution.error_bound + 1e-7
    earned = mdpspec.evaluate(model, solution.policy)
    assert (
        np.abs(earned.values - solution.values).max() <= solution.error_bound + earned.error_bound
    )


def test_a_mixed_policy_agrees_with_a_dense_solve(all_large):
    model = shapes.lake(20, 0.1, 0.05, "mixed", discount=0.999)
    chances, arrays = np.random.default_rng(0).dirichlet(np.ones(4), 400), model.arrays(dense=True)
    moves, paid = np.einsum("sa,ast->st", chances, arrays.P), (chances * arrays.R).sum(axis=1)
    found, truth = (
        mdpspec.evaluate(model, chances),
        np.linalg.solve(np.eye(400) - 0.999 * moves, paid),
    )
    assert np.abs(found.values - truth).max() <= found.error_bound + 1e-10 <= 1e-6


def test_a_solve_takes_little_memory_beside_the_tables(monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.search.gauss_seidel.SPAN_WORK", 50_000)
    model = mdpspec.load(SPECS / "field.mdp", n=250)
    mdpspec.solve(model)
    tracemalloc.start()
    mdpspec.solve(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * (model.tables.target.nbytes + model.tables.probability.nbytes)


@pytest.mark.parametrize("n", [20, 40, 100, 300])
def test_haddad_monmege(n):
    solution = mdpspec.solve(shapes.haddad_monmege(n, 0.7))
    assert abs(solution.value - 0.7) <= solution.error_bound <= 1e-6


def test_haddad_monmege_with_choices():
    # The best policy hurries on the winning side and lingers on the other.
    solution = mdpspec.solve(shapes.haddad_monmege(60, 0.001, onward=(0.5, 0.45)))
    odds = 0.001 / 0.999 * (0.5 / 0.45) ** 59
    assert abs(solution.value - odds / (1 + odds)) <= solution.error_bound + 1e-14 <= 1e-6
    assert solution.policy[1:60].tolist() == [0] * 59


@pytest.mark.parametrize("method", ["value-iteration", "linear-program"])
def test_textbook_methods_are_not_fooled_by_slow_mixing(method):
    solution = mdpspec.solve(shapes.haddad_monmege(30, 0.7), method=method)
    assert abs(solution.value - 0.7) <= solution.error_bound <= 1e-6


def test_a_fair_walk_takes_the_product_of_its_distances():
    solution, s = mdpspec.solve(shapes.fair_walk(3000)), np.arange(3001)
    assert np.abs(solution.values + s * (3000 - s)).max() <= solution.error_bound <= 1e-6


@pytest.mark.parametrize(("n", "slip"), [(20, 0.1), (30, 1 / 3), (60, 0.1)])
def test_a_lake_on_which_one_can_linger_almost_for_ever(n, slip):
    model = shapes.lake(n, slip, 0.1, "reach")
    solution = mdpspec.solve(model)
    earned = mdpspec.evaluate(model, solution.policy)
    patient = mdpspec.solve(model.with_params(discount=1 - 1e-7))
    assert solution.error_bound <= 1e-6
    assert (
        np.abs(earned.values - solution.values).max() <= solution.error_bound + earned.error_bound
    )
    assert (solution.values >= patient.values - 2e-6).all()


def test_a_sure_prize_far_upstream():
    s = np.arange(5001)
    walk = shapes.moves((0.4, (s + 1).clip(0, 5000)), (0.6, (s - 1).clip(0)))
    R = np.stack([0 * s, 0.4 * (s == 4999)], axis=1)
    solution = mdpspec.solve(
        mdpspec.from_arrays([shapes.moves((1.0, s)), walk], R, terminal=[5000])
    )
    assert np.abs(solution.values[:-1] - 1).max() <= solution.error_bound <= 1e-6
    assert (solution.policy[:-1] == 1).all()


def test_the_gain_of_two_deep_wells():
    s = np.arange(122)
    up = np.where(s > 60, 0.7, 0.3)
    walk = shapes.moves((up, (s + 1).clip(0, 121)), (np.where(s > 60, 0.3, 0.7), (s - 1).clip(0)))
    solution = mdpspec.solve(mdpspec.from_arrays([walk], s > 60, average=True))
    assert abs(solution.value - 0.5) <= solution.error_bound <= 1e-6


def test_a_long_horizon_keeps_its_digits():
    # Ruin strikes with 1e-5 a step; until then each step pays 100.1.
    P, R = [[[1 - 1e-5, 1e-5], [0, 1]]], [100.1, 0]
    solution = mdpspec.solve(mdpspec.from_arrays(P, R, horizon=10**5, start=0))
    truth = 100.1 * -np.expm1(10**5 * np.log1p(-1e-5)) / 1e-5
    assert abs(solution.value - truth) <= solution.error_bound + 1e-8 <= 1e-6


@pytest.mark.parametrize("tolerance", [1e-6, 1e-11])
def test_a_horizon_on_threads(tolerance, monkeypatch):
    model = shapes.lake(12, 0.1, 0.1, "mixed", horizon=30)
    alone = mdpspec.solve(model, tolerance=tolerance)
    monkeypatch.setattr("mdpspec.solvers.scheduling.SHARED_WORK", 100)
    shared = mdpspec.solve(model, tolerance=tolerance)
    assert (shared.values == alone.values).all()
    assert (shared.policy_at(17) == alone.policy_at(17)).all()


def test_an_unreachable_tolerance_is_said():
    model = mdpspec.from_arrays([[[1.0]]], [1e12 / 3], discount=0.9)
    with pytest.warns(mdpspec.PrecisionWarning, match="bound reached"):
        solution = mdpspec.solve(model)
    assert abs(solution.value - 1e13 / 3) <= solution.error_bound < 0.1
