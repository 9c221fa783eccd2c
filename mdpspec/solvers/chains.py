"""The Markov chain that a policy makes of a problem, and where it spends its time."""

from collections.abc import Iterator

import numpy as np

from mdpspec.solvers import graphs
from mdpspec.solvers.horizon import Weights
from mdpspec.solvers.linear import visits_of
from mdpspec.solvers.problem import NO_DOUBT, Problem, offsets, selection
from mdpspec.solvers.running import run
from mdpspec.solvers.sweeping import rows_of
from mdpspec.support.arrays import Array, Bools, Ints, Reals
from mdpspec.support.floats import UNIT, two_sum


def chain_under(problem: Problem, policy: Ints) -> tuple[Problem, Ints]:
    """The problem with just the policy's choices, and their old numbers."""
    acting = policy >= 0
    used = policy[acting]
    return selection(problem, offsets(acting), used), used


def chain_of(problem: Problem, weights: Array) -> tuple[Problem, Array]:
    """A problem with one choice in each state that has weights, and one old choice for each."""
    used = np.flatnonzero(weights).astype(np.uint32)
    first = np.searchsorted(used, problem.first_choice).astype(np.uint32)
    counts = first[1:] - first[:-1]
    if counts.max() <= 1:
        return selection(problem, first, used), used
    acting = counts > 0
    mixed = _mixed(problem, np.asarray(weights, np.float64), offsets(acting))
    return mixed, used[first[:-1][acting]]


def _mixed(problem: Problem, weights: Reals, first_choice: Array) -> Problem:
    """Room that is never written takes no memory."""
    count, room = int(first_choice[-1]), len(problem.target)
    rows = np.zeros(count + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)
    chain = Problem(first_choice, np.empty(count), *rows, problem.leak, np.empty(count))
    slots = np.zeros(problem.states + 1, np.uint32), np.empty(problem.states + 1)
    run(_mix, problem.size, problem, weights, chain, *slots)
    used = chain.first_transition[-1]
    moves = {"target": chain.target[:used], "probability": chain.probability[:used]}
    errors = problem.errors._replace(
        probability=problem.errors.probability + 4 * UNIT, denominator=0.0
    )
    return chain._replace(errors=errors, **moves)  # type: ignore[arg-type]


def _mix(problem: Problem, weights: Reals, chain: Problem, slot: Array, rest: Reals) -> None:
    """Chances of the same target are added up with their rests, at the cost of one rounding."""
    first_choice, reward, first_transition, target, probability, _, given, errors = problem
    row = to = 0
    for state in range(len(first_choice) - 1):
        begin, paid, size, doubt = to, 0.0, 0.0, 0.0
        for choice in range(first_choice[state], first_choice[state + 1]):
            weight = weights[choice]
            if weight == 0:
                continue
            paid, size = paid + weight * reward[choice], size + abs(weight * reward[choice])
            doubt += weight * given[choice] if len(given) else 0.0
            for at in range(first_transition[choice], first_transition[choice + 1]):
                there, chance = target[at], weight * probability[at]
                if slot[there] <= begin:  # Slots count from 1.
                    chain.target[to], chain.probability[to], rest[there] = there, chance, 0.0
                    slot[there], to = to + 1, to + 1
                else:
                    earlier = slot[there] - 1
                    chain.probability[earlier], lost = two_sum(chain.probability[earlier], chance)
                    rest[there] += lost
        for at in range(begin, to):
            chain.probability[at] += rest[chain.target[at]]
        if to > begin:
            rounding = (2 * (first_choice[state + 1] - first_choice[state]) + 4) * UNIT * size
            doubt += rounding + errors.reward * size
            counts = abs(paid) > rounding  # Else the sign means nothing.
            chain.reward[row], chain.doubt[row] = (paid, doubt) if counts else (0.0, 2 * doubt)
            chain.first_transition[row + 1], row = to, row + 1


def recurrent_classes(chain: Problem) -> tuple[Ints, Bools]:
    """A label for each state that is alike within a class, and the states that lie in one."""
    label, inside = graphs.end_components(chain, np.ones(len(chain.reward), np.bool_))
    return label[:-1], chain.over_choices(np.logical_or, inside)


def expected_visits(chain: Problem, start: Reals) -> Reals:
    """How often each state is visited; a visit at step t counts as discount ** t."""
    if chain.leak:
        return _visits(chain, chain.acting(), start)
    recurrent = recurrent_classes(chain)[1]
    visits = _visits(chain, chain.acting() & ~recurrent, start)
    return np.where(recurrent & graphs.reached_from(chain, start > 0), np.inf, visits)


def long_run_shares(chain: Problem, start: Reals) -> Reals:
    """The share of all steps that is spent in each state, for a chain that never ends."""
    label, recurrent = recurrent_classes(chain)
    entering = _visits(chain, chain.acting() & ~recurrent, start) * recurrent
    masses = np.bincount(label, entering)[label]
    # Discounted visits with a leak near 0 tend to the shares; each round multiplies the error by
    # about the leak times the time to mix.
    shares, slow = recurrent.astype(np.float64), chain._replace(leak=1e-12, doubt=NO_DOUBT)
    for _ in range(100):
        before, visits = shares, _visits(slow, recurrent, shares)
        shares = visits * masses / np.maximum(np.bincount(label, visits)[label], 1e-300)
        if np.abs(shares - before).sum() < 1e-12:
            break
    return shares


def distributions(problem: Problem, weights: Weights, start: Reals, steps: int) -> Iterator[Reals]:
    """The chance of being in each state at each step. Mass stops where nothing is chosen."""
    owners, chances = problem.owners(), start
    for step in range(steps):
        yield chances
        taken = problem.per_transition(chances[owners] * weights(range(step, step + 1))[0])
        arriving = np.bincount(problem.target, taken * problem.probability, problem.states + 1)
        chances = arriving[:-1].astype(np.float64)


def _visits(chain: Problem, moving: Bools, start: Reals) -> Reals:
    """Expected visits, if the chain stops in all states that are not `moving`."""
    policy = np.where(moving, chain.first_choice[:-1].view(np.int32), -1)
    rows = rows_of(chain, np.arange(chain.states), policy)
    return np.maximum(visits_of(rows, start) * np.where(moving, rows.stay, 1), 0)
