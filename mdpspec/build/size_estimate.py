"""Refuses a model with far too many states, on a sample of them, without counting up to the limit.

Draw states independently, by any law. If f1 of them come up once and f2 twice, then in expectation
at least f1^2 / (2 f2) never come up: Chao's bound, which follows from Cauchy-Schwarz. With f1 taken
five standard deviations lower and f2 as many higher, under one in a million of the models that are
just within the limit would be refused. The walks only decide how often the bound is of use.
"""

import math
from contextlib import suppress

import numpy as np

from mdpspec.build import expansion, random_walks
from mdpspec.build.runner import CALLS_AT_A_TIME, Runner
from mdpspec.core.states import sortable
from mdpspec.support.arrays import Ints
from mdpspec.support.limits import limit, refusal

# A few long walks set up camps far from the states found, and many short ones spread from there.
CAMPS, LONGEST = 1024, 2048
CALLS_FOR_CAMPS, CALLS_FOR_SAMPLE = 20_000_000, 150_000_000
ROUNDS = 16  # After each, a sample that repeats itself is given up.
TRIAL_WALKS, TRIAL_LENGTH = 16, 16


class _GivenUp(Exception):
    """The walks met a fault, or take too long. The search will settle the matter."""


def refuse_if_vast(
    runner: Runner, waiting: Ints, path: str, counts_transitions: bool = True
) -> None:
    """`waiting` holds the keys of the states that are found and not yet expanded.

    Aimless walks suit pipelines and puzzles; those with an aim suit counters that drift back.
    """
    for has_aim in (True, False):
        with suppress(_GivenUp):
            walker = _Walker(runner.twin(), has_aim, waiting)
            camps, sizes = walker.walk(waiting, CAMPS, walker.affordable(CALLS_FOR_CAMPS / CAMPS))
            least = max(int(np.median(sizes)) * 2 // 3, 1) if counts_transitions else 1
            room = min(limit("states"), limit("transitions") // least)
            states = _at_least(walker, np.unique(camps, axis=0), least, room)
            for name, count in (("states", states), ("transitions", states * least)):
                if count > limit(name):
                    raise refusal(name, f"a sample shows over {_roughly(count)} {name}", path)


def _at_least(walker: "_Walker", camps: Ints, least: int, room: int) -> float:
    """A lower bound on the states that have `least` transitions or more, if it may pass `room`."""
    keys, count = camps[:0], 10 * math.isqrt(room) // ROUNDS + 10
    length = min(walker.affordable(CALLS_FOR_SAMPLE / (count * ROUNDS)), LONGEST // 8)
    for _ in range(ROUNDS):
        ends, sizes = walker.walk(camps, count, length)
        keys = np.concatenate([keys, ends[sizes >= least]])
        times = np.unique(sortable(keys), return_counts=True)[1]
        once, twice = int((times == 1).sum()), int((times == 2).sum())
        if once**2 <= max(twice - 2, 0) * room / 2:
            raise _GivenUp
    return max(once - 5 * math.sqrt(once), 0) ** 2 / (2 * (twice + 5 * math.sqrt(twice) + 15))


def _roughly(count: float) -> str:
    step = 10 ** max(int(math.log10(count)) - 1, 0)
    return f"{int(count) // step * step:,}"


class _Walker:
    def __init__(self, runner: Runner, has_aim: bool, origins: Ints) -> None:
        self.runner, self.has_aim, self.rng = runner, has_aim, np.random.default_rng(0)
        self.actions, self.calls = len(runner.code.program.action_names), 0
        self.per_turn = float(CALLS_AT_A_TIME)  # The calls that one turn takes, until it is known.
        self.walk(origins, TRIAL_WALKS, TRIAL_LENGTH)

    def affordable(self, calls: float) -> int:
        """The length of a walk that takes this many calls."""
        return min(max(int(calls / self.per_turn), TRIAL_LENGTH), LONGEST)

    def walk(self, origins: Ints, count: int, length: int) -> tuple[Ints, Ints]:
        """Where walks from random origins end, and how many transitions those states have."""
        keys = origins[self.rng.integers(len(origins), size=count)]
        plans, done, turns = self._plans(keys, length // 2), 0, length + self.actions
        while done < count:
            part = slice(done, done + 1 + int(CALLS_AT_A_TIME / 8 / (turns * self.per_turn)))
            calls = self._run(keys[part].ravel(), plans[part].ravel(), length)
            done, self.per_turn = part.stop, calls / (turns * len(keys[part]))
        return keys, plans[:, random_walks.SIZE]

    def _plans(self, keys: Ints, reach: int) -> Ints:
        space = self.runner.code.space
        here = space.unpack(keys)
        aims = self.rng.integers((here - reach).clip(0), np.minimum(here + reach + 1, space.sizes))
        luck, sizes = self.rng.integers(2**62, size=len(keys)), np.zeros(len(keys), np.int64)
        return np.column_stack([luck, sizes, aims if self.has_aim else np.full_like(aims, -1)])

    def _run(self, keys: Ints, plans: Ints, length: int) -> int:
        runner, weight = self.runner, self.runner.code.weight
        runner.pool[expansion.WORK] = granted = 4 * CALLS_AT_A_TIME // weight
        status = runner.call(random_walks.wander, keys, plans, length, self.actions)
        calls = (granted - int(runner.pool[expansion.WORK]) + len(keys)) * weight
        self.calls += calls
        if status < 0 or self.calls > 2 * (CALLS_FOR_CAMPS + CALLS_FOR_SAMPLE):
            raise _GivenUp
        return calls
