"""Schweitzer's data transformation: from reward per unit of time to reward per step.

If choice c takes the mean time t(c), let it pay r(c) / t(c), and make its move only with the
probability h / t(c), else stay. For a small enough h, every policy has the same gain as before.
See Puterman, section 11.4.3.

An instant choice has t(c) = 0, so it first borrows time from the steps around it: t(c) becomes
t(c) + f(state) - E f(next state). Along any path the additions cancel, whatever f is.
"""

import numpy as np

from mdpspec.core.tables import Tables
from mdpspec.support.arrays import Bools, Ints, Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.floats import UNIT

MOST_MOVING = 0.8  # So no probability of staying is the small difference of large ones.
MOST_ROUNDS = 100_000


def uniformised(tables: Tables, times: Reals, time_errors: Reals) -> Tables:
    """No policy may keep to choices whose time is 0."""
    accuracy, owners = tables.accuracy, tables.choice_states()
    firsts, lengths = tables.first_transition[:-1], np.diff(tables.first_transition)
    summing = accuracy.probability + UNIT * int(lengths.max())
    time_errors = time_errors + (accuracy.reward + summing) * times
    if not times.all():
        steps = _instant_steps(tables, times == 0)
        held = steps * (times[times > 0].min() / (2 * steps.max()))
        later = np.add.reduceat(tables.probability * held[tables.target], firsts)
        times = times + (held[owners] - later)
        time_errors += (summing + 2 * UNIT) * (held[owners] + later) + UNIT * times
    share = float((time_errors / times).max()) + 2 * UNIT
    moves = tables.target != np.repeat(owners, lengths)
    moving = np.add.reduceat(tables.probability * moves, firsts)
    paces = MOST_MOVING / ((moving / times).max() or 1.0) / times
    first, target, probability = _with_stays(tables, moves, paces, 1 - paces * moving, owners)
    amplified = MOST_MOVING / (1 - MOST_MOVING) * (share + summing) + UNIT
    return tables._replace(
        reward=tables.reward / times,
        first_transition=first,
        target=target,
        probability=probability,
        transition_reward=None,
        tracked={name: amounts / times for name, amounts in tables.tracked.items()},
        reward_error=None
        if tables.reward_error is None
        else tables.reward_error / times * (1 + share),
        accuracy=accuracy._replace(
            probability=amplified,
            reward=accuracy.reward + share,
            misplaced=accuracy.misplaced * float(paces.max()),
            step_error=accuracy.step_error / float(times.min()),
            denominator=0.0,
        ),
    )


def _with_stays(
    tables: Tables, moves: Bools, paces: Reals, staying: Reals, owners: Ints
) -> tuple[Ints, Ints, Reals]:
    """Rows that begin with the probability of staying, and go on with the slowed moves."""
    counts = np.add.reduceat(moves, tables.first_transition[:-1], dtype=np.int64)
    first = np.append(0, np.cumsum(counts + 1)).astype(tables.first_transition.dtype)
    is_move = np.ones(first[-1], bool)
    is_move[first[:-1]] = False
    target, probability = np.empty(first[-1], tables.target.dtype), np.empty(first[-1])
    target[first[:-1]], probability[first[:-1]] = owners, staying
    target[is_move] = tables.target[moves]
    probability[is_move] = tables.probability[moves] * np.repeat(paces, counts)
    return first, target, probability


def _instant_steps(tables: Tables, is_instant: Bools) -> Reals:
    """A potential that each instant choice lowers by at least a half, on average.

    It is found by value iteration on the most instant steps in a row that a policy can expect.
    """
    lengths, owners = np.diff(tables.first_transition), tables.choice_states()[is_instant]
    kept = np.repeat(is_instant, lengths)
    target, probability = tables.target[kept], tables.probability[kept]
    firsts = np.cumsum(lengths[is_instant]) - lengths[is_instant]
    steps = np.zeros(tables.state_count)
    for _ in range(MOST_ROUNDS):
        later = np.add.reduceat(probability * steps[target], firsts)
        if (steps[owners] - later >= 0.5).all():
            return steps
        np.maximum.at(steps, owners, 1 + later)
    raise error(
        f"a policy can take over {MOST_ROUNDS:,} instant steps in a row",
        hint="give one of them a duration",
    )
