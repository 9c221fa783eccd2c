"""Solves x = b + Q x for the chain of a policy: densely, as a band, by sparse LU or BiCGSTAB.

No bound depends on these solutions being accurate.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mdpspec.solvers import bellman
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.graph import digraphs, reachability
from mdpspec.solvers.problem import Problem, chain_under
from mdpspec.solvers.scheduling import run
from mdpspec.solvers.search import dense
from mdpspec.solvers.search.banded import Band, band_of, solve_banded
from mdpspec.solvers.search.sweeps import Rows, rows_of, stay_for, sweep_once
from mdpspec.support.arrays import Array, Bools, Ints, Reals
from mdpspec.support.threads import Held

DENSE_STATES = 1000
WHOLE_STATES = 160  # Up to here, finding the core takes longer than solving for all.
TRACE = 2.0**-46  # A leak that keeps the equations solvable for a policy that never ends.
KRYLOV_REDUCTION = 1e-2
FEWEST_BANDED = 100
NARROW_LEVELS = 100  # With at most this many states in a level, LU makes little fill.


def evaluate_densely(problem: Problem, policy: Ints, rewards: Reals) -> Reals:
    count = problem.states
    matrix, right = np.zeros((count, count + 1)), np.zeros(count)
    run(_write_out, count + len(problem.target) // 2, problem, policy, rewards, matrix, right)
    return dense.solve_dense(matrix[:, :count], right)


def _write_out(problem: Problem, policy: Ints, rewards: Reals, matrix: Reals, right: Reals) -> None:
    """The equations, each repeated until it moves. The last column is for the end."""
    for state in range(len(policy)):
        choice, moving = policy[state], 0.0
        if choice >= 0:
            begin, end = problem.first_transition[choice], problem.first_transition[choice + 1]
            for at in range(begin, end):
                moving += problem.probability[at] if problem.target[at] != state else 0.0
            stay = stay_for(problem.leak + (1 - problem.leak) * moving)
            for at in range(begin, end):
                weight = (1 - problem.leak) * problem.probability[at] * stay
                matrix[state, problem.target[at]] -= weight
            right[state] = rewards[state] * stay
        matrix[state, state] = 1 + TRACE * (problem.leak < 1e-9)


class SparseEvaluator:
    """Evaluates policies of problems that share their transitions.

    A policy often has far fewer loops than its problem. Equations are solved only for the core: the
    states that a loop leads to. All others follow from those in one sweep.
    """

    def __init__(self, order: Array, first_in_level: Array) -> None:
        self.order, self.first_in_level, self.krylov_failed = order, first_in_level, False
        self.size = 0.0
        self.chain: _Chain | None = None

    def __call__(self, problem: Problem, policy: Ints, rewards: Reals) -> Reals:
        before, self.size = self.size, float(rewards.max() - rewards.min())
        if not (self.chain and self.chain.is_for(problem, policy)):
            self.chain = None
            self.chain = self._split(problem, policy)
        chain, values = self.chain, np.zeros(problem.states + 1)
        if count := len(chain.core):
            np.multiply(rewards[chain.core], chain.rows.stay, out=chain.rows.reward)
            # A close solution pays once residuals fall quickly, or if the core is a small part.
            fall = self.size / before if self.size < before else 1
            reduction = min(max(fall**2, 1e-4), KRYLOV_REDUCTION) ** (problem.states / count)
            values[chain.core] = self._solve_core(chain, max(reduction, 1e-10))
        work = len(chain.rest) * problem.size // len(problem.reward)
        run(_follow_on, work, problem, chain.rest, policy, rewards, values)
        return values[:-1]

    def _split(self, problem: Problem, policy: Ints) -> "_Chain":
        in_core, rest = _core_and_rest(reachability.graph_under(problem, policy))
        places = np.flatnonzero(in_core[self.order])
        core, width = (
            self.order[places],
            np.diff(np.searchsorted(places, self.first_in_level)).max(),
        )
        rows = rows_of(problem, core, policy)
        count, band = len(core), band_of(rows) if len(core) >= FEWEST_BANDED else None
        # For a core that is a small part of the work, importing SciPy would not pay.
        direct = count <= DENSE_STATES or (width <= NARROW_LEVELS and count > problem.states / 10)
        band = band if band and (count > DENSE_STATES or band.work < count**2 / 5) else None
        factors = cache(partial(factorised, rows))
        return _Chain(policy, problem.leak, core, rest, rows, band, bool(direct), factors)

    def _solve_core(self, chain: "_Chain", reduction: float) -> Reals:
        if chain.band:
            return solve_banded(chain.rows, chain.band, chain.leak, TRACE)
        if not chain.direct and not self.krylov_failed:
            solved = by_krylov(chain.rows, reduction)
            if solved is not None:
                return solved
            self.krylov_failed = True
        return chain.factors()(chain.rows.reward)


class SharedEvaluator:
    """BiCGSTAB on the shared rows; once that fails, the policy's rows are expanded."""

    def __init__(self) -> None:
        self.krylov_failed = False

    def __call__(self, problem: Problem, policy: Ints, rewards: Reals) -> Reals:
        chain, acting = chain_under(problem, policy)[0], policy >= 0
        if not self.krylov_failed:
            if (solved := self._by_krylov(chain, acting, rewards)) is not None:
                return solved
            self.krylov_failed = True
        own_choices = np.where(acting, chain.first_choice[:-1].view(np.int32), -1)
        flat = flattened(chain, "evaluating a policy by elimination")
        return evaluator_for(flat)(flat, own_choices, rewards)

    @staticmethod
    def _by_krylov(chain: Problem, acting: Bools, rewards: Reals) -> Reals | None:
        """Where a common shift is free, adding the mean removes the eigenvalue 1 - discount."""
        centred, values = chain.endless(), np.zeros(chain.states + 1)

        def change(guess: Reals) -> Reals:
            values[:-1], moved = guess, guess + (guess.mean() if centred else 0.0)
            moved[acting] -= (1 - chain.leak) * bellman.expected(chain, values)
            return moved

        right = rewards - rewards.mean() if centred else rewards
        return bicgstab(change, right, KRYLOV_REDUCTION**2, 200 + int(chain.states**0.5))


class _Chain(NamedTuple):
    policy: Ints
    leak: float
    core: Array
    rest: Array
    rows: Rows  # Of the core.
    band: Band | None
    direct: bool
    factors: Callable[[], Callable[[Reals], Reals]]

    def is_for(self, problem: Problem, policy: Ints) -> bool:
        return problem.leak == self.leak and np.array_equal(policy, self.policy)


def evaluator_for(problem: Problem) -> Callable[[Problem, Ints, Reals], Reals]:
    """An evaluator that knows no order of the states."""
    if problem.states <= WHOLE_STATES:
        return evaluate_densely
    return SparseEvaluator(np.arange(problem.states), np.array([0, problem.states]))


def _core_and_rest(graph: digraphs.Graph) -> tuple[Bools, Array]:
    """The rest comes in an order in which no state leads to a later one."""
    label, order = digraphs.components(graph)
    label = label[order]
    looping = order[1:][label[1:] == label[:-1]]
    del label
    in_core = digraphs.searched(graph, looping).distance >= 0
    return in_core, order[~in_core[order]]


def _follow_on(problem: Problem, order: Array, policy: Ints, rewards: Reals, values: Reals) -> None:
    """Work out the values of states that lead only to those before them."""
    for state in order:
        choice, total, moving = policy[state], 0.0, 0.0
        if choice >= 0:
            for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
                if problem.target[at] != state:
                    total += problem.probability[at] * values[problem.target[at]]
                    moving += problem.probability[at]
            moving = problem.leak + (1 - problem.leak) * moving
            values[state] = (rewards[state] + (1 - problem.leak) * total) * stay_for(moving)


def factorised(rows: Rows, transposed: bool = False) -> Callable[[Reals], Reals]:
    count = len(rows.reward)
    if count * dense.SMALLEST_BLOCK <= dense.MOST_BLOCK_ENTRIES:
        inner = rows.target < count
        sources = np.repeat(np.arange(count), np.diff(rows.first_transition))[inner]
        pairs = sources, rows.target[inner].astype(np.int64)
        entries = count, pairs[transposed], pairs[not transposed], rows.weight[inner], 1 + TRACE
        if solver := dense.in_blocks(*entries):
            return solver
        if count <= DENSE_STATES:
            return dense.whole(*entries)
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    matrix = ((1 + TRACE) * eye_array(count) - sparse_matrix(rows)).tocsc()
    # The matrix is diagonally dominant, so it needs no pivoting.
    factors: Any = Held(lambda: splu(matrix, diag_pivot_thresh=0, relax=1, panel_size=2))
    return lambda right: np.asarray(factors.value.solve(right, "T" if transposed else "N"))


def sparse_matrix(rows: Rows) -> Any:
    from scipy.sparse import csr_array

    count, used = len(rows.reward), rows.first_transition[-1]
    indices = rows.target[:used].view(np.int32), rows.first_transition.view(np.int32)
    return csr_array((rows.weight[:used], *indices), shape=(count, count + 1))[:, :count]


def by_krylov(rows: Rows, reduction: float) -> Reals | None:
    """BiCGSTAB on the fixed point of a Gauss-Seidel sweep; None if LU would have been quicker."""
    count = len(rows.reward)
    unpaid, first = rows._replace(reward=np.zeros(count)), np.zeros(count + 1)
    sweep_once(rows, first)

    def change(values: Reals) -> Reals:
        swept = values.copy()
        sweep_once(unpaid, swept)
        return np.subtract(values, swept, out=swept)

    solved = bicgstab(change, first, reduction, 50 + int(count**0.5))
    return None if solved is None else solved[:-1]


def bicgstab(
    multiply: Callable[[Reals], Reals], right: Reals, reduction: float, rounds: int
) -> Reals | None:
    """Van der Vorst's method, until the residual has shrunk by `reduction`."""
    scale = float(np.abs(right).max())
    if not scale:
        return right
    solved, residual = np.zeros(len(right)), right / scale
    shadow, direction = np.random.default_rng(0).random(len(right)), residual.copy()
    overlap, wanted = _dot(shadow, residual), reduction**2 * _dot(residual, residual)
    with np.errstate(all="ignore"):
        for _ in range(rounds):
            moved = multiply(direction)
            length = overlap / _dot(shadow, moved)
            solved += length * direction
            residual -= length * moved
            if _dot(residual, residual) <= wanted:
                return solved * scale
            turned = multiply(residual)
            weight = _dot(turned, residual) / _dot(turned, turned)
            solved += weight * residual
            residual -= weight * turned
            if not (left := _dot(residual, residual)) > wanted:
                return solved * scale if left <= wanted else None
            overlap, before = _dot(shadow, residual), overlap
            direction -= weight * moved
            direction *= overlap / before * length / weight
            direction += residual
    return None


def _dot(left: Reals, right: Reals) -> Any:
    return np.einsum("i,i", left, right)  # BLAS would leave threads spinning beside ours.


def visits_of(rows: Rows, start: Reals) -> Reals:
    """Solve the transposed equations, x = start + x Q."""
    count = len(start)
    if count > DENSE_STATES:
        flow = sparse_matrix(rows).T.tocsr()
        solved = bicgstab(lambda x: np.asarray(x - flow @ x), start, 1e-13, 50 + int(count**0.5))
        if (
            solved is not None
            and np.abs(start + flow @ solved - solved).sum() < 1e-13 * solved.sum()
        ):
            return solved
    return factorised(rows, transposed=True)(start)
