"""The textbook methods, written plainly, and their iterates one by one.

`solve` runs them on the same reduced problems as its own search, and proves their results the same
way. A method that has not finished after `MOST_SWEEPS` hands its values to policy iteration.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.solvers.bellman import Record, Vector, iterate_values, q_values
from mdpspec.solvers.certificates.bounds import Goal, Search
from mdpspec.solvers.certificates.residuals import Survey
from mdpspec.solvers.evaluation import evaluate
from mdpspec.solvers.expansion import flattened
from mdpspec.solvers.graph import reachability
from mdpspec.solvers.graph.digraphs import Reach
from mdpspec.solvers.objectives.total import Method
from mdpspec.solvers.problem import Problem, chain_under, largest, picked, problem_of
from mdpspec.solvers.search import modified_policy_iteration
from mdpspec.solvers.search.default import first_values
from mdpspec.solvers.search.linear import SharedEvaluator, evaluator_for, factorised
from mdpspec.solvers.search.policy_iteration import improve
from mdpspec.solvers.search.sweeps import rows_of
from mdpspec.solvers.solution import METHODS
from mdpspec.solvers.valuation import TOLERANCE, check_input
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import error, listing, suggestion
from mdpspec.support.floats import UNIT
from mdpspec.support.progress import report
from mdpspec.support.threads import interruptibly

EVALUATION_SWEEPS = 20
MOST_SWEEPS = 20_000
SWEEPS_AT_ONCE = 16


class Iterate(NamedTuple):
    """One round of a method, in the user's sign."""

    values: Reals
    policy: Ints  # The actions that gave these values; -1 where there is none, or none yet.
    change: float  # The largest change of a value in this round; inf before the first.


def iterates(
    model: Model, method: str = "value-iteration", *, tolerance: float = TOLERANCE
) -> Iterator[Iterate]:
    """The rounds of a textbook method, until no value changes by more than `tolerance`.

    That is the textbook's rule and proves nothing; `solve` gives the proven answer. The first item
    is the starting point. Under a horizon, item k holds the values with k steps left. Under
    `objective average` the values are relative to state 0's.
    """
    check_input(model, tolerance)
    method_named(method)
    if method == "linear-program":
        raise error("a linear program has no iterates", hint=f"try {listing(METHODS[:3], 'or')}")
    problem, objective = problem_of(model.tables, model.objective), model.objective
    if objective.stages is not None:
        final = model.tables.final_reward
        values = np.zeros(problem.states + 1) if final is None else np.append(final, 0)
        return _shown(
            model, itertools.islice(_sweeps(problem, values, 0), objective.stages + 1), -1
        )
    if method == "policy-iteration":
        return _shown(model, _policies(model, flattened(problem, "policy iteration")), -1)
    extra = EVALUATION_SWEEPS if method == "modified-policy-iteration" else 0
    rounds = _sweeps(problem, np.zeros(problem.states + 1), extra, objective.average)
    return _shown(model, itertools.islice(rounds, MOST_SWEEPS), tolerance)


def method_named(name: str) -> Method:
    starts: dict[str, Callable[[Problem, Goal], Reals]] = {
        "value-iteration": _iterated,
        "policy-iteration": lambda problem, _: np.zeros(problem.states + 1),
        "modified-policy-iteration": _modified,
        "linear-program": lambda problem, _: _programmed(flattened(problem, "a linear program")),
    }
    if name not in starts:
        hint = suggestion(str(name), METHODS) or f"try {listing(METHODS, 'or')}"
        raise error(f"there is no method `{name}`", hint=hint)

    def search_for(whole: Problem, reach: Reach | None) -> Search:
        evaluator = SharedEvaluator() if whole.is_shared else evaluator_for(whole)
        calls = itertools.count()

        def search(problem: Problem, goal: Goal) -> Survey:
            values = np.zeros(problem.states + 1)
            if not next(calls):  # Later calls belong to the proof.
                values = starts[name](problem, goal)
                values = values if values.any() else first_values(problem, reach, evaluator)
            return improve(problem, values, goal, evaluator)

        return search

    return search_for


def _sweeps(
    problem: Problem, values: Reals, extra: int, relative: bool = False
) -> Iterator[tuple[Reals, Ints]]:
    """Value iteration; with `extra` sweeps of the greedy policy in each round, modified policy
    iteration. Relative values move only half way, which lets them settle on periodic chains."""
    policy = np.full(problem.states, -1, np.int32)
    while True:
        yield values, policy
        values, policy = _swept(problem, values, relative)
        if extra:
            chain = chain_under(problem, policy)[0]
            for _ in range(extra):
                values = _swept(chain, values, relative)[0]


def _swept(problem: Problem, values: Reals, relative: bool) -> tuple[Reals, Ints]:
    both, policy = _last_two(problem, values, 1)
    return _halfway(np.array([both[0], values])) if relative else both[0], policy[0]


def _last_two(problem: Problem, values: Reals, sweeps: int) -> tuple[Reals, Ints]:
    """The values and policies of the last sweep and of the one before it."""
    pair = Vector(np.zeros(2 * problem.slots))
    pair.value.reshape(2, -1)[sweeps % 2, problem.state_slots()] = values[:-1]
    record = Record(0, np.zeros((2, len(values))), np.empty((2, problem.states), np.int32))
    iterate_values(problem, range(sweeps), pair, record)
    return record.values, record.policy


def _halfway(both: Reals) -> Reals:
    values = (both[0] + both[1]) / 2
    values[:-1] -= values[0]
    return np.asarray(values)


def _iterated(problem: Problem, goal: Goal) -> Reals:
    """Sweep until the change meets the goal. A tiny leak stands for the average objective."""
    both = np.zeros((2, problem.states + 1))
    centred = problem.endless()
    for number in range(0, MOST_SWEEPS, SWEEPS_AT_ONCE):
        both = _last_two(problem, both[0], SWEEPS_AT_ONCE)[0]
        step = both[0, :-1] - both[1, :-1]
        change = float(step.max() - step.min()) / 2 if centred else largest(step)
        report(f"round {number + SWEEPS_AT_ONCE:,}: change {change:.1e}")
        if change <= max(goal(both[0]) / 2, 8 * UNIT * largest(both[0])):
            break
        if centred and problem.leak < 1e-7:
            both[0] = _halfway(both)
    return np.asarray(both[0])


def _modified(problem: Problem, goal: Goal) -> Reals:
    return modified_policy_iteration.mix(
        problem, goal, MOST_SWEEPS // modified_policy_iteration.SWEEPS
    )[0]


def _programmed(problem: Problem) -> Reals:
    """The least values that no choice can improve; zeros if the program cannot be solved."""
    from scipy.optimize import linprog
    from scipy.sparse import csr_array

    count, scale = len(problem.reward), largest(problem.reward) or 1.0
    shape = count, problem.states + 1
    moves = csr_array((problem.probability, problem.target, problem.first_transition), shape)
    owners = csr_array((np.ones(count), problem.owners(), np.arange(count + 1)), shape)
    limits: Any = np.where(np.append(problem.acting(), False)[:, None], [-np.inf, np.inf], 0)
    matrix = (1 - problem.leak) * moves - owners
    report("solving the linear program")
    program: Any = interruptibly(
        partial(linprog, bounds=limits, method="highs-ipm", options={"presolve": False}),
        np.ones(shape[1]),
        matrix,
        -problem.reward / scale,
    )
    return np.asarray(program.x * scale) if program.success else np.zeros(shape[1])


def _policies(model: Model, problem: Problem) -> Iterator[tuple[Reals, Ints]]:
    """Policy iteration, from the first actions or, at discount 1, from a policy that ends."""
    policy = problem.first_best(np.zeros(len(problem.reward)))
    if model.objective.average:
        problem = problem._replace(leak=1e-7)
    elif not problem.leak:
        reach, safe = reachability.surely_ending(problem)
        policy = reachability.heading(problem, reach.distance, safe)
    while True:
        if problem.leak:
            rows = rows_of(problem, np.arange(problem.states), policy)
            values = np.append(factorised(rows)(rows.reward), 0)
        else:
            worth = evaluate(model, picked(model.tables.action, policy))
            values = np.append(model.objective.sign * worth.values, 0)
        shown = np.append(values[:-1] - values[0], 0) if model.objective.average else values
        yield shown, policy
        q = np.append(np.nan_to_num(q_values(problem, values), nan=-1e300, neginf=-1e300), 0)
        better = problem.first_best(q[:-1])
        improved = q[better] > q[policy] + 1e-13 * largest(q[q > -1e300])
        if not improved.any():
            return
        policy = np.where(improved, better, policy)


def _shown(model: Model, rounds: Iterator[tuple[Reals, Ints]], least: float) -> Iterator[Iterate]:
    before = None
    for values, policy in rounds:
        moved = (
            np.array([np.inf])
            if before is None
            else np.subtract(values, before, out=np.zeros(len(values)), where=values != before)
        )
        change, before = largest(moved), values
        signed = model.objective.sign * values[:-1] + 0.0
        yield Iterate(signed, picked(model.tables.action, policy), change)
        if change <= least:
            return
