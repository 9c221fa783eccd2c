"""The kernel that visits every choice of a run of states. It makes two passes over a model.

The first goes breadth first and only counts, so a model past a limit is refused before it takes
any memory. The second, once the states are sorted, writes tables of the right size, on any cores.
"""

from typing import Any, NamedTuple

from mdpspec.arrays import Ints, Reals
from mdpspec.backend import expansion, frames
from mdpspec.backend import memory as m
from mdpspec.backend.expansion import FOLLOWING, PROBABILITY, VALUES
from mdpspec.backend.memory import Machine
from mdpspec.backend.supports import ONE_ROUNDING
from mdpspec.ir import OVER
from mdpspec.jit import call_step, inlined, raw
from mdpspec.tables import CANCELLED

# Where a pass stands. It goes on until STATE meets FOUND, which grows in the first pass.
FOUND, STATE, ACTION, CHOICES, TRANSITIONS = range(5)
NEEDED = 5  # The outcomes of the choice that found no room for its states.
REWARD_VARIES = 6  # Set once the outcomes of some choice differ in reward.
CURSOR_SIZE = 7
DONE, PAUSED, NEEDS_ROOM = 0, 1, 2


class Found(NamedTuple):
    """The states known, by number."""

    keys: Ints  # flat
    table: Ints  # Holds number + 1 at a key's hash, or at the key itself if `is_direct`.
    is_direct: bool
    ending: Ints
    first_choice: Ints  # states + 1
    first_outcome: Ints  # states + 1
    finder: Ints  # The choice, counted from 0, that first led to each state.


class Output(NamedTuple):
    """What the second pass writes. In the first, all is empty."""

    action: Ints
    means: Reals  # figures x choices, flat
    doubt: Reals  # choices; written only where a reward has lost digits
    first_transition: Ints
    target: Ints
    probability: Reals
    figures: Reals  # transitions x `kept`, flat
    kept: int


def visit(
    step: Any, machine: Machine, found: Found, out: Output, cursor: Ints, actions: int, slack: int
) -> int:
    """Go on until all is done, or until WORK is down to `slack`, which one step may still use."""
    ints, reals, at = raw(machine.ints), raw(machine.reals), raw(cursor)
    work, is_counting = ints[m.POOL] + expansion.WORK, len(out.action) == 0
    while at[STATE] < at[FOUND]:
        state = at[STATE]
        frames.unpack_state(ints, raw(found.keys), state)
        if is_counting:
            ints[m.ACTION], ints[work] = -1, ints[work] - 1
            status = call_step(step, m.INSPECT, ints, reals)
            if status < 0:
                return status
            found.ending[state] = int(reals[m.RESULT])
        for action in range(at[ACTION], 0 if found.ending[state] == OVER else actions):
            ints[m.ACTION] = at[ACTION] = action
            if ints[work] < slack:
                return PAUSED
            status = expansion.expand(step, ints, reals, m.STEP)
            if status < 0:
                return status
            if status == m.MOVED and not _take_choice(ints, reals, found, out, at, is_counting):
                return NEEDS_ROOM
        if is_counting:
            if found.ending[state] != OVER and found.first_choice[state] == at[CHOICES]:
                return m.NO_ACTION
            found.first_choice[state + 1] = at[CHOICES]
            found.first_outcome[state + 1] = at[TRANSITIONS]
        at[STATE], at[ACTION] = state + 1, 0
    return DONE


@inlined
def _take_choice(ints: Any, reals: Any, found: Found, out: Output, at: Any, counting: bool) -> bool:
    """Empty the pool of a choice's outcomes. False if there may be no room for their states."""
    row = _finished(ints)
    count, total, varies = _survey(ints, reals, row)
    if counting and at[FOUND] + count > len(found.ending):
        at[NEEDED] = count
        while row:
            row = expansion.release(ints, row)
        return False
    place, scale = at[TRANSITIONS], total if count == 1 or abs(total - 1) > ONE_ROUNDING else 1.0
    if not counting:
        _write_choice(ints, reals, out, row, at[CHOICES], place + count)
    while row:
        target = len(found.ending)
        if ints[row + expansion.LABEL] == m.MOVED:
            frames.pack_key(ints, row + VALUES + ints[m.FIGURES], ints, ints[m.KEY])
            target = intern(found, at, ints, ints[m.KEY], ints[m.WORDS])
        if not counting:
            raw(out.target)[place] = target
            raw(out.probability)[place] = reals[row + PROBABILITY] / scale
            for figure in range(out.kept):
                raw(out.figures)[place * out.kept + figure] = reals[row + VALUES + figure]
        row, place = expansion.release(ints, row), place + 1
    at[CHOICES], at[TRANSITIONS] = at[CHOICES] + 1, place
    at[REWARD_VARIES] |= varies
    return True


@inlined
def _write_choice(ints: Any, reals: Any, out: Output, first: int, choice: int, end: int) -> None:
    """Means are offsets from the likeliest outcome, so equal figures stay as they are."""
    raw(out.action)[choice], raw(out.first_transition)[choice + 1] = ints[m.ACTION], end
    likeliest, size, row = first, reals[ints[m.POOL] + expansion.SPREAD], first
    while row:
        likeliest = row if reals[row + PROBABILITY] > reals[likeliest + PROBABILITY] else likeliest
        size += abs(reals[row + VALUES]) * reals[row + PROBABILITY]
        row = ints[row + FOLLOWING]
    for figure in range(ints[m.FIGURES]):
        mean = base = reals[likeliest + VALUES + figure]
        row = first
        while row:
            mean += (reals[row + VALUES + figure] - base) * reals[row + PROBABILITY]
            row = ints[row + FOLLOWING]
        raw(out.means)[figure * len(out.action) + choice] = mean
    if abs(raw(out.means)[choice]) <= CANCELLED * size:
        raw(out.means)[choice] = 0.0
    elif 4 * abs(raw(out.means)[choice]) < max(size, reals[m.GROSS]):
        raw(out.doubt)[choice] = max(size, reals[m.GROSS]) * (CANCELLED / 4)


@inlined
def _finished(ints: Any) -> int:
    """Take the rows that moved and those that ended, as one list."""
    last = ints[m.LABELS + m.RECORD * m.MOVED + m.LAST_ROW]
    moved, ended = expansion.take(ints, m.MOVED), expansion.take(ints, m.ENDED)
    if moved:
        ints[last + FOLLOWING] = ended
    return moved if moved else ended


@inlined
def _survey(ints: Any, reals: Any, row: int) -> tuple[int, float, bool]:
    """How many rows there are, their total probability, and whether their rewards differ."""
    count, total, varies, reward = 0, 0.0, False, reals[row + VALUES]
    while row:
        count, total = count + 1, total + reals[row + PROBABILITY]
        varies |= reals[row + VALUES] != reward
        row = ints[row + FOLLOWING]
    return count, total, varies


@inlined
def intern(found: Found, at: Any, source: Any, key: int, words: int) -> int:
    """The number of the key at `source[key]`; a new one takes the next."""
    keys, table, place = raw(found.keys), raw(found.table), source[key]
    if not found.is_direct:
        mixed, mask = 0, len(found.table) - 1
        for word in range(words - 1):
            mixed = frames.mix(mixed, source[key + word])
        # Neighbours in the last variable lie side by side, and each probe leaves their run.
        last = source[key + words - 1]
        place = (frames.spread(frames.mix(mixed, last >> 4)) + (last & 15)) & mask
        while table[place]:
            other, word = (table[place] - 1) * words, 0
            while word < words and keys[other + word] == source[key + word]:
                word += 1
            if word == words:
                break
            place = (place + 17) & mask
    if table[place] == 0:
        for word in range(words):
            keys[at[FOUND] * words + word] = source[key + word]
        raw(found.finder)[at[FOUND]] = at[CHOICES]
        at[FOUND] += 1
        table[place] = at[FOUND]
    return table[place] - 1  # type: ignore[no-any-return]


def intern_all(found: Found, cursor: Ints, keys: Ints, words: int) -> None:
    """Add these flat keys, in order, leaving out those already there."""
    for key in range(0, len(keys), words):
        intern(found, raw(cursor), raw(keys), key, words)


def compute_all(
    step: Any, machine: Machine, label: int, keys: Ints, out: Reals, faults: Ints
) -> None:
    """Run from a label that draws nothing in each state, without assertions; keep the RESULT."""
    ints, reals = raw(machine.ints), raw(machine.reals)
    for state in range(len(out)):
        frames.unpack_state(ints, raw(keys), state)
        faults[state] = frames.probe(step, ints, reals, label) < 0
        out[state] = reals[m.RESULT]
