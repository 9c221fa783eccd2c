"""Advances a batch of episodes in one call of a kernel."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.core.model import StateLike
from mdpspec.simulate.alias import INDEX
from mdpspec.simulate.interface import (
    FAULT,
    Interface,
    Simulator,
    SimulatorData,
    episode_start,
    episode_step,
)
from mdpspec.support.arrays import Array, Bools, Ints, Reals
from mdpspec.support.jit import inlined

STEP, RESET, WAIT = range(3)
DONE = -2  # The kernel returns this, or `FAULT`, or the episode whose action is not offered.
WORK_PER_STEP, WORK_PER_CHUNK = 10, 20_000_000


class Batch(NamedTuple):
    """An entry for each episode. The kernel reads the first two arrays, and writes the rest."""

    commands: Array  # STEP, RESET or WAIT
    actions: Ints
    states: Ints  # An episode alternates between two rows, so a failed step loses no state.
    time: Ints
    start_time: Ints  # Above 0 if the episode began in a chosen state that holds a `time`.
    figures: Reals  # (1 + tracked figures) x episodes; written only by a step
    masks: Array  # episodes x actions
    terminated: Bools
    truncated: Bools
    replaced: Bools  # The action was not offered.


@cache
def _batch_kernel(interface: Interface) -> Callable[..., int]:
    actions, find_choice, figure = interface.actions, interface.find_choice, interface.figure
    start, step = episode_start(interface), episode_step(interface)

    def advance(
        sim: SimulatorData,
        batch: Batch,
        time_limit: int,
        replaces: bool,
        begin: int,
        end: int,
        rng: Generator,
    ) -> int:
        for number in range(begin, end):
            env = number & INDEX
            command, state, time = batch.commands[env], batch.states[env] & INDEX, batch.time[env]
            if command == STEP:
                action = batch.actions[env]
                if not 0 <= action < batch.masks.shape[1]:
                    return env
                choice = find_choice(sim, state, action)
                if choice < 0 and not replaces:
                    return env
                batch.replaced[env] = choice < 0
                if choice < 0:
                    choice = actions(sim, state, False)[0]
                after, outcome, first, last, final, terminated = step(
                    sim, state, choice & INDEX, time, state ^ 1, rng
                )
                if after == FAULT:
                    return FAULT
                batch.figures[0, env] = figure(sim, outcome, 0) + final
                for k in range(1, len(batch.figures)):
                    batch.figures[k, env] = figure(sim, outcome, k)
                if after == sim.end:  # The observation and its mask stay as they were.
                    first, last = actions(sim, state, False)
                else:
                    state = after
                time += 1
            elif command == RESET:
                state, first, last = start(sim, state ^ 1, rng)
                if state == FAULT:
                    return FAULT
                time, batch.start_time[env], terminated = 0, 0, False
            else:
                first, last = actions(sim, state, 0 < time == sim.horizon)
                terminated = False
            batch.states[env], batch.time[env], batch.terminated[env] = state, time, terminated
            batch.truncated[env] = time - batch.start_time[env] == time_limit
            _write_mask(sim, batch.masks, env, first, last)
        return DONE

    return advance


@inlined
def _write_mask(sim: SimulatorData, masks: Array, env: int, first: int, last: int) -> None:
    """Masks begin as all ones, which most states leave as they are."""
    if last - first != masks.shape[1]:
        for action in range(masks.shape[1]):
            masks[env, action] = 0
        for choice in range(first, last):
            masks[env, sim.action[choice]] = 1


class BatchSimulator:
    """`count` episodes, on a simulator with two rows for each.

    With `replaces`, the first offered action is played in place of one that is not offered.
    """

    def __init__(
        self, simulator: Simulator, count: int, time_limit: int | None, replaces: bool
    ) -> None:
        model, self._simulator = simulator.model, simulator
        self._rules = time_limit or -1, replaces
        self._work = WORK_PER_STEP + len(model.actions) // 4 + simulator.work_per_step
        self._full_masks = np.ones((count, len(model.actions)), np.int8)
        self.batch = Batch(
            np.zeros(count, np.int8),
            np.zeros(count, np.int64),
            2 * np.arange(count, dtype=np.int64),
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.zeros((1 + len(model.tracked_names), count)),
            np.zeros((count, len(model.actions)), np.int8),
            np.zeros(count, np.bool_),
            np.zeros(count, np.bool_),
            np.zeros(count, np.bool_),
        )

    def advance(self, commands: Array, actions: Ints, rng: Generator) -> Batch:
        """The results are in new arrays, so users may keep them and a fault changes nothing."""
        batch, kernel = self._fresh(commands, actions), _batch_kernel(self._simulator.interface)
        count, chunk = len(commands), WORK_PER_CHUNK // self._work + 1
        advance = self._simulator.bind(kernel, self._work * count, batch, *self._rules)
        for begin in range(0, count, chunk):  # Ctrl-C is noticed between chunks.
            if (status := advance(begin, min(begin + chunk, count), rng)) != DONE:
                raise self._fault(batch, status)
        self.batch = batch
        return batch

    def place(self, starts: Iterable[tuple[Ints, StateLike]], rng: Generator) -> None:
        """Begin the episodes of these numbers, each group in its own state."""
        waiting = np.full(len(self.batch.states), WAIT, np.int8)
        batch = self._fresh(waiting, self.batch.actions)
        for envs, state in starts:
            batch.states[envs] = placed = self._simulator.place(state, batch.states[envs] ^ 1)
            if len(placed):
                batch.time[envs] = batch.start_time[envs] = self._simulator.start_time(placed[0])
        self.batch = batch
        self.advance(waiting, batch.actions, rng)

    def _fault(self, batch: Batch, status: int) -> Exception:
        if status == FAULT:
            return self._simulator.fault()
        model = self._simulator.model
        action = model.action_index(int(batch.actions[status]))  # Raises if there is none.
        return model.not_offered(self._simulator.variables(batch.states[status]), action)

    def _fresh(self, commands: Array, actions: Ints) -> Batch:
        before, count = self.batch, len(commands)
        return Batch(
            commands,
            actions,
            before.states.copy(),
            before.time.copy(),
            before.start_time.copy(),
            np.zeros(before.figures.shape),
            self._full_masks.copy(),
            np.empty(count, np.bool_),
            np.empty(count, np.bool_),
            np.zeros(count, np.bool_),
        )
