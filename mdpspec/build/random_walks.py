"""The kernel that walks far into a model, to sample states that a search would reach only late."""

from typing import Any

from mdpspec.build import expansion, frames
from mdpspec.codegen import memory as m
from mdpspec.codegen.memory import Machine
from mdpspec.support.arrays import Ints
from mdpspec.support.jit import call_step, jitable, raw

# The fields of a walk's plan. The position to head for in each slot follows, or -1 for none.
LUCK, SIZE, AIMS = range(3)
WHIM = 3  # How far chance outweighs a step towards the aim, so that a walk gets past obstacles.


def wander(step: Any, machine: Machine, keys: Ints, plans: Ints, length: int, actions: int) -> int:
    """Move each key by up to `length` transitions; then count the moves from there, in SIZE."""
    ints, reals = raw(machine.ints), raw(machine.reals)
    for walk in range(len(keys) // ints[m.WORDS]):
        frames.unpack_state(ints, raw(keys), walk)
        plan = walk * (AIMS + ints[m.SLOTS])
        for turn in range(length + actions):
            if call_step(step, m.INSPECT, ints, reals) < 0 or reals[m.RESULT] != 0:
                break
            picked = _luck(raw(plans), plan) % actions
            ints[m.ACTION] = picked if turn < length else turn - length
            status = expansion.expand(step, ints, reals, m.STEP)
            if status < 0:
                return status
            count, best = _best_outcome(ints, raw(plans), plan)
            plans[plan + SIZE] += 0 if turn < length else count
            for slot in range(ints[m.SLOTS] if turn < length else 0):
                ints[ints[m.STATE] + slot] = ints[best + slot]
        frames.pack_key(ints, ints[m.STATE], raw(keys), walk * ints[m.WORDS])
    return m.MOVED


@jitable
def _best_outcome(ints: Any, plans: Any, plan: int) -> tuple[int, int]:
    """Empty the pool. Gives the number of moves, and the address of the positions to go on from."""
    row = expansion.take(ints, m.ENDED)
    while row:
        row = expansion.release(ints, row)
    row, count, best, to_beat = expansion.take(ints, m.MOVED), 0, ints[m.STATE], WHIM / 3
    while row:
        positions = row + expansion.VALUES + ints[m.FIGURES]
        score = WHIM * _luck(plans, plan) / 2**31
        for slot in range(ints[m.SLOTS]):
            aim = plans[plan + AIMS + slot]
            nearer = abs(ints[ints[m.STATE] + slot] - aim) - abs(ints[positions + slot] - aim)
            score += min(nearer, 1) if aim >= 0 else 0
        if score > to_beat:
            best, to_beat = positions, score  # A freed row keeps its values.
        row, count = expansion.release(ints, row), count + 1
    return count, best


@jitable
def _luck(plans: Any, plan: int) -> int:
    """The walk's next 31 random bits."""
    plans[plan + LUCK] = frames.mix(plans[plan + LUCK], 1)
    return frames.spread(plans[plan + LUCK])
