"""Modified policy iteration, for problems that soon forget where they began.

It needs no preparation and runs on all cores. Where only the leak ends an episode, adding the same
amount to every value changes no decision and no bound, so only the spread of the steps must shrink.
That happens at the speed of mixing, however near the discount is to 1.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.solvers.bellman import Vector, dot, expectation, row_of, vector_of
from mdpspec.solvers.certificates.bounds import Goal
from mdpspec.solvers.problem import EMPTY, NO_INDICES, Problem, largest, offsets
from mdpspec.solvers.scheduling import run_shared
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.floats import UNIT
from mdpspec.support.progress import report

ROUNDS_TO_HALVE = 5
SWEEPS, SETTLED_SWEEPS = 30, 90  # The most in a round; and once hardly any choice changes.
MOST_SWEEPS_LEFT = 450  # The other searches take about as long as these.
FORCING = 0.5
# For each state. With fewer, copies and ceilings take memory only once the search has proven quick.
MANY_CHOICES = 4.5


class Held(NamedTuple):
    """The policy, with a copy of its rows: read among many others, each would miss the cache."""

    choice: Ints
    begin: Array  # In the copy, where each state has room for its longest row; else in the problem.
    end: Array
    offset: Array  # Of shared rows.
    target: Array
    probability: Reals
    # For each choice, its worth when last computed, less all that values had then risen.
    ceiling: Reals


def mix(problem: Problem, goal: Goal, rounds: int | None = None) -> tuple[Reals, bool]:
    """Values, and whether they meet the goal; the search is given up as soon as it proves slow,
    unless it is granted a number of rounds."""
    held = _room_for(problem, len(problem.reward) > MANY_CHOICES * problem.states)
    room = Vector(np.zeros(problem.slots if problem.is_shared else 0))
    # A policy's sweeps count for less where its backups are a small part of all.
    patience = max(problem.size / problem.policy_size() / 20, 1) if problem.is_shared else 1
    centred, risen = problem.endless(), 0.0
    values, step = np.zeros(problem.states + 1), np.zeros(problem.states + 1)
    residuals: list[float] = []
    while True:
        vector = vector_of(problem, values, room=room) if residuals else room
        arguments = problem, held, not residuals, risen, vector.value, values, step
        parts = run_shared(_choose, problem.size, problem.states, *arguments)
        changes, lows, highs = zip(*parts, strict=True)
        middle, residual = _measured(min(lows), max(highs), centred)
        report(f"modified policy iteration: residual {residual:.1e}")
        needed = max(goal(values), 16 * UNIT * largest(values))
        if residual <= needed:
            return values, True
        # The more states have just changed their choice, the less an exact evaluation is worth.
        wanted = max(needed / 2, residual * FORCING * sum(changes) / problem.states)
        before = values.copy() if len(held.ceiling) else None
        stalled = len(residuals) >= ROUNDS_TO_HALVE and residual > residuals[-ROUNDS_TO_HALVE] / 2
        residuals.append(residual)
        if stalled if rounds is None else len(residuals) > rounds:
            return values, False
        sweeps = SWEEPS if sum(changes) > problem.states / 300 else SETTLED_SWEEPS
        aims = (middle, residual), wanted, int(sweeps * min(patience, 4))
        rate = _evaluate(problem, held, room, values, step, centred, *aims)
        if rounds is None and residual * rate ** (MOST_SWEEPS_LEFT * patience) > needed:
            return values, False
        if before is not None:
            risen += float(np.subtract(values, before, out=before)[: len(step) - centred].max())
            del before
        elif len(residuals) == 1 and not problem.is_shared and problem.has_options():
            held = _room_for(problem, copying=True)


def _room_for(problem: Problem, copying: bool) -> Held:
    policy = np.full(problem.states, -1, np.int32)
    if problem.is_shared or not copying:
        begin, end = (np.zeros(problem.states, np.uint32) for _ in range(2))
        offset = np.zeros(problem.states if problem.is_shared else 0, np.uint32)
        return Held(policy, begin, end, offset, NO_INDICES, EMPTY, EMPTY)
    first = offsets(problem.over_choices(np.maximum, np.diff(problem.first_transition)))
    rows = np.empty(first[-1], np.uint32), np.empty(first[-1])
    return Held(
        policy,
        first[:-1],
        first[:-1].copy(),
        NO_INDICES,
        *rows,
        np.full(len(problem.reward), np.inf),
    )


def _measured(low: float, high: float, centred: bool) -> tuple[float, float]:
    """The part of some steps that may be ignored, and the size of the rest."""
    middle = (low + high) / 2 if centred else 0.0
    return middle, max(high - middle, middle - low)


def _evaluate(
    problem: Problem,
    held: Held,
    room: Vector,
    values: Reals,
    step: Reals,
    centred: bool,
    measured: tuple[float, float],
    wanted: float,
    sweeps: int,
) -> float:
    """Add the policy's further steps to the values. If they are slow to shrink, give the rate."""
    # Shared rows read a copy of the step, so it can be overwritten.
    following = step if problem.is_shared and centred else np.zeros(len(step))
    source: Held | Problem = held if len(held.ceiling) else problem
    rows = held.begin, held.end, held.offset, source.target, source.probability
    work, count = problem.policy_size(), problem.states
    middle, size = measured
    for number in range(1, sweeps + 1):
        if size <= wanted:
            break
        vector = vector_of(problem, step, room=room).value
        arguments = *rows, 1 - problem.leak, middle, vector, step, following, values
        ranges = run_shared(_follow, work, count, *arguments)
        lows, highs = zip(*ranges, strict=True)
        (middle, size), step, following = _measured(min(lows), max(highs), centred), following, step
        if number % 10 == 0 and not centred and (ratio := _common_ratio(following, step)):
            values += np.divide(step, 1 - ratio, out=following)
            return 0.0
    values[:-1] += np.subtract(step, middle, out=following)[:-1]
    return 0.0 if size <= wanted else min(size / measured[1], 1) ** (1 / sweeps)


def _common_ratio(before: Reals, step: Reals) -> float:
    """The factor between two steps, if all steps to come can be summed as a geometric series.

    `before` is used up.
    """
    peak = max(before.argmax(), before.argmin(), key=lambda at: abs(before[at]))
    ratio = float(step[peak] / before[peak])
    before *= ratio
    before -= step
    return ratio if 0 < ratio < 1 and largest(before) < 0.1 * (1 - ratio) * abs(step[peak]) else 0


def _choose(
    first: int,
    last: int,
    problem: Problem,
    held: Held,
    fresh: bool,
    risen: float,
    vector: Reals,
    values: Reals,
    step: Reals,
) -> tuple[int, float, float]:
    """Improve the policy; give the number of changes and the range of the steps.

    A choice that cannot have caught up is skipped. If `fresh`, all values are 0.
    """
    first_choice, reward, first_transition, target, probability, leak, _, _, _ = problem
    changed, lift, low, high = 0, (1 - leak) * risen, np.inf, -np.inf
    copying = len(held.ceiling) > 0
    for state in range(first, last):
        chosen, best = held.choice[state] + 0, -np.inf
        if copying and chosen >= 0:
            total = dot(
                held.target, held.probability, held.begin[state], held.end[state], vector, 0
            )
            best = reward[chosen] + (1 - leak) * total
            held.ceiling[chosen] = best - lift
        for choice in range(first_choice[state] + 0, first_choice[state + 1]):
            worth = reward[choice]
            if not fresh:
                known = choice == held.choice[state]
                if copying and (known or held.ceiling[choice] + lift <= best):
                    continue
                worth += (1 - leak) * expectation(problem, choice, vector, 0)
            if copying:
                held.ceiling[choice] = worth - lift
            if worth > best:
                chosen, best = choice, worth
        step[state] = rise = best - values[state] if chosen >= 0 else 0.0
        low, high = min(low, rise), max(high, rise)
        if chosen != held.choice[state]:
            held.choice[state], changed = chosen, changed + 1
            row, offset = row_of(problem, chosen)
            begin, end = first_transition[row] + 0, first_transition[row + 1] + 0
            if len(held.offset):
                held.offset[state] = offset
            if copying:
                to = held.begin[state] + 0
                for at in range(begin, end):
                    held.target[to], held.probability[to] = target[at], probability[at]
                    to += 1
                begin, end = held.begin[state] + 0, to
            held.begin[state], held.end[state] = begin, end
    return changed, low, high


def _follow(
    first: int,
    last: int,
    begin: Array,
    end: Array,
    offset: Array,
    target: Array,
    probability: Reals,
    discount: float,
    middle: float,
    vector: Reals,
    step: Reals,
    following: Reals,
    values: Reals,
) -> tuple[float, float]:
    """Add one step, less `middle`, to the values; work out the next, and its range."""
    low, high = np.inf, -np.inf
    for state in range(max(first, 0), last):
        base = offset[state] + 0 if len(offset) else 0
        total = discount * (
            dot(target, probability, begin[state], end[state], vector, base) - middle
        )
        values[state] += step[state] - middle
        following[state], low, high = total, min(low, total), max(high, total)
    return low, high
