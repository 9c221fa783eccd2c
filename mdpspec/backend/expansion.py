"""The driver that enumerates: it answers each draw with every value, and merges the outcomes.

An outcome that waits at a label is a row: its probability, its figures, and the variables live
there. Rows that agree on those variables become one, with the mean of their figures. Labels are
taken lowest first, so every row that can reach one is there before any goes on.
"""

from typing import Any

from mdpspec import distributions as laws
from mdpspec.arrays import Ints
from mdpspec.backend import frames
from mdpspec.backend import memory as m
from mdpspec.backend.code import Code
from mdpspec.backend.memory import Machine
from mdpspec.backend.supports import TAIL, list_support, pairs_of
from mdpspec.jit import call_step, inlined, jitable, raw

# The head of the pool. The buckets of a hash table follow, then one spare row, then the rows.
WIDTH, CAPACITY = 0, 1  # Of a row in words, and of the hash table, a power of two.
UNUSED, END, FREED = 2, 3, 4  # The rows never used, and the first of those freed.
WAITING, LOWEST = 5, 6  # How many labels have rows, and a label below which none has.
KEYED_FROM = 7  # Rows merge if their values agree from here on: 0 keeps figures apart.
AVERAGED = 8  # Set once rows with different figures have merged.
WORK, MOST_VALUES = 9, 10
LOST = 11  # The probability left in a `while` after its last round.
SPREAD = 12  # How much the rewards of the rows that merged differed, weighed by probability.
BUCKETS = 13
# The fields of a row. Links are addresses, and 0 is none.
FOLLOWING, CHAINED, BUCKET, LABEL, PROBABILITY, VALUES = range(6)

NEGLIGIBLE = 1e-30  # A `while` is left once it holds no more probability than this.


def pooled_machine(code: Code, rows: int, most_values: int, keyed_from: int) -> Machine:
    """A machine with an empty pool of this many rows."""
    width, capacity = VALUES + code.widest_row, 1 << rows.bit_length()
    machine = code.machine(BUCKETS + capacity + (1 + rows) * width)
    pool, end = machine.ints[machine.ints[m.POOL] :], len(machine.ints)
    pool[[WIDTH, CAPACITY, UNUSED, END]] = width, capacity, end - rows * width, end
    pool[[KEYED_FROM, MOST_VALUES]] = keyed_from, most_values
    return machine


def finished_rows(machine: Machine, label: int) -> Ints:
    """The rows at MOVED or ENDED after `expand_once`, as a matrix of words."""
    pool = machine.ints[m.POOL]
    head = machine.ints[pool : pool + BUCKETS]
    first = pool + BUCKETS + head[CAPACITY] + head[WIDTH]
    rows = machine.ints[first : head[UNUSED]].reshape(-1, head[WIDTH])
    return rows[rows[:, LABEL] == label]  # type: ignore[no-any-return]


def expand_once(step: Any, machine: Machine, entry: int) -> int:
    return expand(step, raw(machine.ints), raw(machine.reals), entry)


@jitable
def expand(step: Any, ints: Any, reals: Any, entry: int) -> int:
    """Leave the outcomes as rows at MOVED and ENDED. Each call of `step` uses up one of WORK.

    After a fault the pool is left in disorder.
    """
    pool = ints[m.POOL]
    reals[pool + LOST] = reals[pool + SPREAD] = reals[m.GROSS] = 0.0
    label, probability, row = frames.enter(step, ints, reals, entry), 1.0, 0
    if label == m.REJECTED and entry == m.STEP:
        ints[pool + WORK] -= 1
        return m.REJECTED
    while True:
        ints[pool + WORK] -= 1
        if label > m.REJECTED and ints[m.LABELS + m.RECORD * label + m.KIND] >= 0:
            status = _branch(step, ints, reals, label, probability)
        else:
            status = _deposit(ints, reals, label, probability)
        if status < 0 or ints[pool + WORK] < 0:
            return status if status < 0 else m.OUT_OF_WORK
        while row == 0:
            if ints[pool + WAITING] == 0:
                return m.MOVED
            row = _take_lowest(ints, reals)
        record = m.LABELS + m.RECORD * ints[row + LABEL]
        probability = reals[row + PROBABILITY]
        _restore(ints, record, row)
        row = release(ints, row)
        label = call_step(step, ints[record + m.RESUME], ints, reals)


@inlined
def take(ints: Any, label: int) -> int:
    """Detach a label's rows, and give the first. No later row merges with them."""
    record = m.LABELS + m.RECORD * label
    first = row = ints[record + m.FIRST_ROW]
    ints[record + m.FIRST_ROW] = 0
    while row:
        link = ints[row + BUCKET]
        while ints[link] != row:
            link = ints[link] + CHAINED
        ints[link] = ints[row + CHAINED]
        row = ints[row + FOLLOWING]
    return first  # type: ignore[no-any-return]


@inlined
def release(ints: Any, row: int) -> int:
    """Free a row that was taken, and give the one after it."""
    pool, following = ints[m.POOL], ints[row + FOLLOWING]
    ints[row + FOLLOWING], ints[row + LABEL] = ints[pool + FREED], -1
    ints[pool + FREED] = row
    return following  # type: ignore[no-any-return]


@inlined
def _take_lowest(ints: Any, reals: Any) -> int:
    pool = ints[m.POOL]
    label = ints[pool + LOWEST]
    while ints[m.LABELS + m.RECORD * label + m.FIRST_ROW] == 0:
        label += 1
    ints[pool + LOWEST], ints[pool + WAITING] = label, ints[pool + WAITING] - 1
    first = row = take(ints, label)
    if ints[m.LABELS + m.RECORD * label + m.KIND] == m.MERGE_IN_WHILE:
        mass = 0.0
        while row and mass <= NEGLIGIBLE:
            mass, row = mass + reals[row + PROBABILITY], ints[row + FOLLOWING]
        while first and mass <= NEGLIGIBLE:
            first = release(ints, first)
    return first


@inlined
def _restore(ints: Any, record: int, row: int) -> None:
    live = ints[record + m.LIVE]
    for at in range(ints[record + m.LIVE_COUNT]):
        ints[ints[live + at]] = ints[row + VALUES + at]


@inlined
def _save(ints: Any, record: int, row: int) -> None:
    live = ints[record + m.LIVE]
    for at in range(ints[record + m.LIVE_COUNT]):
        ints[row + VALUES + at] = ints[ints[live + at]]


@inlined
def _branch(step: Any, ints: Any, reals: Any, label: int, probability: float) -> int:
    """Resume after a draw with each of its values."""
    pool, record = ints[m.POOL], m.LABELS + m.RECORD * label
    is_uniform = ints[record + m.KIND] == laws.UNIFORM
    count = int(reals[record + m.PARAMETERS]) if is_uniform else list_support(ints, reals, record)
    ints[m.SITE], ints[pool + WORK] = label, ints[pool + WORK] - max(count, 0)
    if count < 0:
        return count
    if count > ints[pool + MOST_VALUES]:
        return m.TOO_MANY_VALUES
    if ints[pool + WORK] < 0:
        return m.OUT_OF_WORK
    spare, support = pool + BUCKETS + ints[pool + CAPACITY], pairs_of(ints, record)
    _save(ints, record, spare)
    for index in range(count):
        share = probability * (1 / count if is_uniform else reals[support + 2 * index + 1])
        if share > 0:
            _restore(ints, record, spare)
            frames.set_drawn(
                ints, reals, record, index if is_uniform else reals[support + 2 * index]
            )
            status = _deposit(ints, reals, call_step(step, label, ints, reals), share)
            if status < 0:
                return status
    return m.MOVED


@inlined
def _deposit(ints: Any, reals: Any, label: int, probability: float) -> int:
    """Let the outcome that has just reached a label wait there."""
    if label < 0 or label == m.REJECTED:
        return label
    pool, record = ints[m.POOL], m.LABELS + m.RECORD * label
    if ints[record + m.KIND] == m.TOO_MANY_ROUNDS:
        ints[m.SITE], reals[pool + LOST] = label, reals[pool + LOST] + probability
        return m.ENDLESS if reals[pool + LOST] > TAIL else m.MOVED
    live, count, keyed = ints[record + m.LIVE], ints[record + m.LIVE_COUNT], ints[pool + KEYED_FROM]
    mixed = label
    for at in range(keyed, count):
        mixed = frames.mix(mixed, ints[ints[live + at]])
    bucket = pool + BUCKETS + (frames.spread(mixed) & (ints[pool + CAPACITY] - 1))
    row = ints[bucket]
    while row:
        at = keyed
        while at < count and ints[row + VALUES + at] == ints[ints[live + at]]:
            at += 1
        if at == count and ints[row + LABEL] == label:
            _absorb(ints, reals, row, probability)
            return m.MOVED
        row = ints[row + CHAINED]
    return _append(ints, reals, label, bucket, probability)


@inlined
def _absorb(ints: Any, reals: Any, row: int, probability: float) -> None:
    """The mean moves from the likelier side by a difference, so equal figures stay as they are."""
    is_likelier, lighter = (
        probability > reals[row + PROBABILITY],
        min(probability, reals[row + PROBABILITY]),
    )
    reals[row + PROBABILITY] += probability
    for figure in range(ints[m.FIGURES]):
        difference = reals[ints[m.PAID] + figure] - reals[row + VALUES + figure]
        if difference != 0:
            shift = difference * (lighter / reals[row + PROBABILITY])
            if is_likelier:
                reals[row + VALUES + figure] = reals[ints[m.PAID] + figure] - shift
            else:
                reals[row + VALUES + figure] += shift
            ints[ints[m.POOL] + AVERAGED] = 1
            reals[ints[m.POOL] + SPREAD] += abs(difference) * lighter if figure == 0 else 0.0


@inlined
def _append(ints: Any, reals: Any, label: int, bucket: int, probability: float) -> int:
    pool, record = ints[m.POOL], m.LABELS + m.RECORD * label
    row = ints[pool + FREED]
    if row:
        ints[pool + FREED] = ints[row + FOLLOWING]
    else:
        row = ints[pool + UNUSED]
        if row == ints[pool + END]:
            return m.NEEDS_ROWS
        ints[pool + UNUSED] = row + ints[pool + WIDTH]
    _save(ints, record, row)
    ints[row + FOLLOWING], ints[row + CHAINED], ints[row + BUCKET] = 0, ints[bucket], bucket
    ints[bucket], ints[row + LABEL], reals[row + PROBABILITY] = row, label, probability
    if ints[record + m.FIRST_ROW]:
        ints[ints[record + m.LAST_ROW] + FOLLOWING] = row
    else:
        ints[record + m.FIRST_ROW] = row
        if label > m.REJECTED:
            if ints[pool + WAITING] == 0 or label < ints[pool + LOWEST]:
                ints[pool + LOWEST] = label
            ints[pool + WAITING] += 1
    ints[record + m.LAST_ROW] = row
    return m.MOVED
