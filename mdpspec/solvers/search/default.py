"""The default search, which picks its method by the problem's size, shape and progress.

A small problem gets policy iteration with direct solves. A large one gets the first of these that
suits it, and each gives up early where it does not:

1. modified policy iteration, with a discount;
2. Gauss-Seidel in a sliding window, where the way to the goal is long;
3. otherwise, one strongly connected component at a time;
4. policy iteration with sparse solves, from the values that the window left.

Shared rows get the first; then they are expanded if that is cheap, and otherwise get the last.
"""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.certificates.bounds import Goal, Search
from mdpspec.solvers.certificates.residuals import Residual, bellman_residual
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.reachability import Topology
from mdpspec.solvers.problem import EMPTY, Problem, largest, unsigned
from mdpspec.solvers.search import gauss_seidel
from mdpspec.solvers.search.by_components import ComponentSolver
from mdpspec.solvers.search.gauss_seidel import Levels
from mdpspec.solvers.search.linear import SparseEvaluator, evaluator_for
from mdpspec.solvers.search.modified_policy_iteration import modified_policy_iteration
from mdpspec.solvers.search.policy_iteration import Evaluator, policy_iteration
from mdpspec.support.arrays import Array, Reals
from mdpspec.support.progress import report

SMALL_STATES = 1000
FIRST_SWEEPS, MOST_SWEEPS = 4, 50
MANY_CHOICES, UNSWEPT_ROUNDS = 10, 5
# Shared rows are expanded at once up to the first size. If a search stalls, they are up to the
# second, unless sharing saves more than a factor of the third in each backup.
TINY_FLAT_SIZE, MODEST_FLAT_SIZE, MOST_GROWTH = 50_000, 20_000_000, 10
FEW_BACK_EDGES = 0.12  # As a share of the steps within components.
MANY_LEVELS = 100

# Makes a search for problems with the transitions of one. It is given their topology if there is
# no discount and every state can end. After its first call a search gets shaped problems, for
# which 0 is a good start.
Method = Callable[[Problem, Topology | None], Search]


def default_search(problem: Problem, topology: Topology | None) -> Search:
    if problem.is_shared:
        return _SharedSearch(problem)
    return _SmallSearch(problem, topology) if is_small(problem) else _LargeSearch(topology)


def is_small(problem: Problem) -> bool:
    if problem.is_shared:
        return problem.shared.flat_size <= TINY_FLAT_SIZE
    return problem.states <= SMALL_STATES


def may_expand(problem: Problem) -> bool:
    modest = min(MODEST_FLAT_SIZE, MOST_GROWTH * problem.size)
    return problem.shared.flat_size <= max(modest, TINY_FLAT_SIZE)


def first_values(problem: Problem, topology: Topology | None, evaluate: Evaluator) -> Reals:
    """Where policy iteration starts: at zeros, or without a discount at a policy that ends."""
    values = np.zeros(problem.states + 1)
    if topology and problem.has_options():
        everything = np.ones(len(problem.reward), np.bool_)
        policy = reachability.attractor_policy(problem, topology.to_endings.distance, everything)
        values[:-1] = evaluate(problem, policy, problem.reward[policy])
    return values


class _SharedSearch:
    def __init__(self, problem: Problem) -> None:
        self.iterates, self.evaluate = not is_small(problem), evaluator_for(problem)
        self.flat: tuple[Problem, Search] | None = None

    def __call__(self, problem: Problem, goal: Goal) -> Residual:
        values = np.zeros(problem.states + 1)
        if self.iterates:
            values, self.iterates = modified_policy_iteration(problem, goal)
            if self.iterates:
                return bellman_residual(problem, values)
        if not may_expand(problem):
            return policy_iteration(problem, values, goal, self.evaluate)
        if not self.flat:
            flat = flattened(problem, "this search")
            self.flat = flat, default_search(flat, None)
        flat, search = self.flat
        flat = flat._replace(termination=problem.termination, reward_error=EMPTY)
        return bellman_residual(problem, search(flat._replace(reward=problem.reward), goal).values)


class _SmallSearch:
    def __init__(self, problem: Problem, topology: Topology | None) -> None:
        self.topology, self.evaluate, self.is_first = topology, evaluator_for(problem), True

    def __call__(self, problem: Problem, goal: Goal) -> Residual:
        values, sweep = np.zeros(problem.states + 1), None
        if self.is_first:  # Rounds are cheap, so go on to the last digit.
            values, goal = first_values(problem, self.topology, self.evaluate), lambda _: 0.0
            # About as many sweeps as take the time of a round.
            most = min((problem.states**2 + 20_000) // (problem.size + 2000), MOST_SWEEPS)
            if most and problem.has_options():
                values = (sweep := _ValueIteration(problem, most))(values)
        self.is_first = False
        return policy_iteration(problem, values, goal, self.evaluate, sweep)


class _ValueIteration:
    """Sweeps while they change the policy; for longer with each round that is needed.

    NumPy does them, because so many sweeps in the interpreter would soon call for a compile.
    """

    def __init__(self, problem: Problem, most: int) -> None:
        self.reward, self.weight = problem.reward, (1 - problem.termination) * problem.probability
        self.target, self.owners = problem.target.astype(np.intp), problem.owners().astype(np.intp)
        self.acting = np.flatnonzero(problem.acting())
        self.rows = problem.first_transition[:-1].astype(np.intp)
        self.states = problem.first_choice[self.acting].astype(np.intp)
        self.sweeps, self.most = min(FIRST_SWEEPS, most), most

    def __call__(self, values: Reals) -> Reals:
        greedy = b""
        for number in range(self.sweeps):
            q = self.reward + np.add.reduceat(self.weight * values[self.target], self.rows)
            values[self.acting] = np.maximum.reduceat(q, self.states)
            if number % 3 == 0 and greedy == (greedy := (q == values[self.owners]).tobytes()):
                break
        else:
            self.sweeps = min(2 * self.sweeps, self.most)
        return values


class _Prepared(NamedTuple):
    levels: Levels
    evaluate: SparseEvaluator


class _LargeSearch:
    """Remembers the order of the states, and which methods have failed, from call to call."""

    def __init__(self, topology: Topology | None) -> None:
        self.topology, self.is_first = topology, True
        self.iterates, self.slides = topology is None, False
        self.components: ComponentSolver | None = None
        self.prepared: _Prepared | None = None

    def __call__(self, problem: Problem, goal: Goal) -> Residual:
        best = 0
        if self.iterates:
            values, self.iterates = modified_policy_iteration(problem, goal)
            if self.iterates:
                return bellman_residual(problem, values)
            best = int(values[:-1].argmax())
            del values
        is_first, self.is_first = self.is_first, False
        if is_first:
            self._choose(problem, best)
        values = np.zeros(problem.states + 1)
        if self.components:
            # Without a discount, the residual that is needed is not known beforehand.
            wanted = 0.0 if is_first and self.topology else goal(values) / 4
            values, has_converged = self.components.solve(problem, wanted)
            if has_converged:
                return bellman_residual(problem, values)
            self.components, self.slides, values = None, True, np.zeros(len(values))
        levels, evaluate = self._prepare(problem, best)
        if self.slides:
            expected = np.array([-largest(problem.reward) * len(levels.first)])
            values[levels.order], self.slides = gauss_seidel.slide(
                problem, levels, goal(expected) / 8
            )
        # Among many choices an evaluation is far quicker than a sweep, and a few mostly suffice.
        rounds = count(-UNSWEPT_ROUNDS * (len(problem.reward) > MANY_CHOICES * problem.states))

        def sweep(values: Reals) -> Reals:
            if next(rounds) < 0:
                return values
            return gauss_seidel.swept(problem, levels.order, values, goal(values) / 4)

        return policy_iteration(problem, values, goal, evaluate, sweep)

    def _choose(self, problem: Problem, best: int) -> None:
        """Between the window and the components, and the order within those."""
        report("ordering the states")
        if self.topology:
            label, order = self.topology.components
            if _back_edge_share(problem, label, order) > FEW_BACK_EDGES:
                levels = self._prepare(problem, best).levels
                order, self.slides = levels.order, levels.most_in_a_component > MANY_LEVELS
            if not self.slides:
                first = unsigned(np.searchsorted(label[order], np.arange(1, label.max() + 2)))
                self.components = ComponentSolver(problem, order, first)
        else:
            self.slides = True

    def _prepare(self, problem: Problem, best: int) -> _Prepared:
        """Levels count from the best reward if it is positive; else from the endings, or `best`."""
        if self.prepared:
            return self.prepared
        topology, prize = self.topology or Topology(problem), problem.reward.max()
        if self.topology and (prize <= 0 or problem.reward.min() > 0):
            reach = topology.to_endings
        else:
            goals = endings = reachability.endings(problem)
            if prize > 0:
                owners = problem.owners()[problem.reward == prize]
                goals = np.array([best]) if problem.termination else owners
            everyone = np.arange(problem.states, dtype=np.uint32)
            spares = np.append(unsigned(np.append(endings, best)), everyone)
            del everyone
            reach = reachability.reaching(problem, goals, spares=spares)
        levels = gauss_seidel.levels_of(topology.components.label, reach)
        self.prepared = _Prepared(levels, SparseEvaluator(levels.order, levels.first))
        return self.prepared


def _back_edge_share(problem: Problem, label: Array, order: Array) -> float:
    """Of a sample of the steps within components, those that lead to a later state.

    A sweep passes values along all others at once. Steps back to the same state count as one.
    """
    place = np.zeros(problem.states + 1, np.uint32)
    place[order] = np.arange(len(order), dtype=np.uint32)
    steps = unsigned(np.random.default_rng(0).integers(len(problem.target), size=4000))
    choices = unsigned(np.searchsorted(problem.first_transition, steps, "right") - 1)
    sources = np.searchsorted(problem.first_choice, choices, "right") - 1
    steps, sampled = np.unique(steps, return_index=True)
    sources, targets = sources[sampled], problem.target[steps]
    inside = label[sources] == label[targets]
    back = set(targets[inside & (place[targets] > place[sources])].tolist())
    return len(back) / max(min(int(inside.sum()), problem.states), 1)
