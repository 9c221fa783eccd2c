"""The driver that simulates: it answers each draw of the step function with one value.

Kernels may call these functions; `Simulator` wraps them for Python.
"""

from typing import Any

import numpy as np

from mdpspec.build import frames
from mdpspec.build.supports import entries_of, list_support
from mdpspec.codegen import memory as m
from mdpspec.codegen.memory import ENDED as ENDED
from mdpspec.codegen.memory import MOVED as MOVED
from mdpspec.codegen.memory import Machine
from mdpspec.core import distributions as laws
from mdpspec.ir.nodes import OVER
from mdpspec.support.jit import call_step, inlined, jitable, raw

NOT_OFFERED, TERMINAL = m.REJECTED, 3
MOST_START_TRIES = 1_000_000


@inlined
def is_fault(status: int) -> bool:
    return status < 0


@jitable
def sample_start(step: Any, machine: Machine, rng: "np.random.Generator") -> int:
    """Draw starts until one is neither rejected nor terminal."""
    ints, reals = raw(machine.ints), raw(machine.reals)
    for _ in range(MOST_START_TRIES):
        status = _run(step, ints, reals, m.START, rng)
        if status == MOVED:
            status = frames.probe(step, ints, reals, m.INSPECT)
        if status < 0 or (status == MOVED and reals[m.RESULT] == 0):
            return status
    return m.NO_START


@inlined
def sample_step(step: Any, machine: Machine, action: int, rng: "np.random.Generator") -> int:
    ints = raw(machine.ints)
    ints[m.ACTION] = action
    return _run(step, ints, raw(machine.reals), m.STEP, rng)


@inlined
def is_offered(step: Any, machine: Machine, action: int) -> bool:
    """A guard that fails counts as open, so that taking the action reports the fault."""
    ints = raw(machine.ints)
    ints[m.ACTION] = action
    return frames.probe(step, ints, raw(machine.reals), m.STEP) != m.REJECTED


@inlined
def inspect_state(step: Any, machine: Machine) -> int:
    """TERMINAL if the episode is over in this state, else MOVED; or a failed assertion."""
    reals = raw(machine.reals)
    status = call_step(step, m.INSPECT, raw(machine.ints), reals)
    return TERMINAL if status == MOVED and reals[m.RESULT] == OVER else status


@inlined
def compute(step: Any, machine: Machine, label: int) -> int:
    """Work out the final reward (`memory.FINAL`) or a policy's action, for `result`."""
    reals = raw(machine.reals)
    reals[m.RESULT] = 0.0
    return call_step(step, label, raw(machine.ints), reals)


@inlined
def result(machine: Machine) -> float:
    return raw(machine.reals)[m.RESULT]  # type: ignore[no-any-return]


@inlined
def figure(machine: Machine, number: int) -> float:
    """What the last step paid: the reward (0) or a tracked figure."""
    return raw(machine.reals)[raw(machine.ints)[m.PAID] + number]  # type: ignore[no-any-return]


@inlined
def get_position(machine: Machine, slot: int) -> int:
    ints = raw(machine.ints)
    return ints[ints[m.STATE] + slot]  # type: ignore[no-any-return]


@inlined
def set_position(machine: Machine, slot: int, position: int) -> None:
    ints = raw(machine.ints)
    ints[ints[m.STATE] + slot] = position


@inlined
def enter_state(machine: Machine, keys: Any, number: int) -> None:
    """Make a state of the model the present one. `keys` are those of `States`."""
    frames.unpack_state(raw(machine.ints), raw(keys), number)


@inlined
def state_number(machine: Machine, keys: Any) -> int:
    """The present state's number, by binary search."""
    ints, flat = raw(machine.ints), raw(keys)
    key, words = ints[m.KEY], ints[m.WORDS]
    frames.pack_key(ints, ints[m.STATE], ints, key)
    low, count = 0, len(keys)
    while count > 1:
        middle, word = (low + count // 2) * words, 0
        while word < words - 1 and flat[middle + word] == ints[key + word]:
            word += 1
        low += count // 2 if flat[middle + word] <= ints[key + word] else 0
        count -= count // 2
    return low


@jitable
def _run(step: Any, ints: Any, reals: Any, entry: int, rng: "np.random.Generator") -> int:
    """Run from a label to the end, and move to the next state unless the episode ends."""
    label, work = frames.enter(step, ints, reals, entry), 0
    while label > m.REJECTED:
        record = m.LABELS + m.RECORD * label
        kind, status, work = ints[record + m.KIND], MOVED, work + 1
        if kind >= 0:
            status = _draw(ints, reals, record, rng)
        elif kind == m.TOO_MANY_ROUNDS or work > ints[m.MOST_WORK]:
            status = m.ENDLESS if kind == m.TOO_MANY_ROUNDS else m.OUT_OF_WORK
        if status < 0:
            ints[m.SITE] = label
            return status
        label = call_step(step, ints[record + m.RESUME], ints, reals)
    if reals[m.REWARD_SCALE] != 1:
        reals[ints[m.PAID]] /= reals[m.REWARD_SCALE]
    if label == MOVED:
        for slot in range(ints[m.SLOTS]):
            ints[ints[m.STATE] + slot] = ints[ints[m.NEXT] + slot]
    return label


@inlined
def _draw(ints: Any, reals: Any, record: int, rng: "np.random.Generator") -> int:
    law = ints[record + m.KIND]
    a, b = reals[record + m.PARAMETERS], reals[record + m.PARAMETERS + 1]
    if law == laws.UNIFORM:
        value = min(float(int(rng.random() * a)), a - 1)
    elif law >= laws.NORMAL:
        if not laws.is_valid(law, a, b, 0.0):
            return m.BAD_PARAMETERS
        value = laws.sample(law, a, b, rng)
        if ints[record + m.STYLE] == m.BY_BINS and _is_far_out(law, a, b, value):
            count = list_support(ints, reals, record)
            if count < 0:
                return count
            entries = entries_of(ints, record)
            value = min(max(value, reals[entries]), reals[entries + m.ENTRY * (count - 1)])
        if not abs(value) <= laws.LARGEST_DRAW:
            return m.HUGE_DRAW
    else:
        count = list_support(ints, reals, record)
        if count < 0:
            return count
        value = _pick(reals, entries_of(ints, record), count, rng.random())
    frames.set_drawn(ints, reals, record, value)
    return MOVED


@inlined
def _pick(reals: Any, support: int, count: int, chance: float) -> float:
    value = 0.0
    for entry in range(support, support + m.ENTRY * count, m.ENTRY):
        if reals[entry + 1] > 0:
            value, chance = reals[entry], chance - reals[entry + 1]
            if chance < 0:
                break
    return value


@jitable
def _is_far_out(law: int, a: float, b: float, value: float) -> bool:
    """Whether the value may lie beyond the bins that the model holds."""
    if laws.is_certain(law, a, b):
        return False
    return (
        min(laws.tail(law, a, b, value, False), laws.tail(law, a, b, value, True))
        < m.LARGEST_CUTOFF
    )
