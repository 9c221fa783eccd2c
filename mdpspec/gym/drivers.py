"""Calls the batch kernel for environments, on a built model or on a bare spec."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mdpspec.build.sampling import MOVED, NOT_OFFERED
from mdpspec.core.model import Model, StateLike
from mdpspec.core.states import State
from mdpspec.gym import batches
from mdpspec.gym.batches import STEP, Batch
from mdpspec.simulation.worlds import Simulation
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import is_compiled, sized, viewed

WORK_PER_STEP, WORK_PER_CHUNK = 10, 20_000_000


class Driver:
    """`numbered` says whether places hold state numbers, or positions in the slots' domains."""

    def __init__(self, model: Model, numbered: bool, replaces: bool) -> None:
        self._model, self._numbered, self._replaces = model, numbered, replaces
        self._source: Any = Simulation(model) if numbered else model.simulator()
        self._holding, self.width = batches.UNNUMBERED, len(model.space.slots)
        self._work = WORK_PER_STEP + len(model.actions) // 2 + self.width
        if numbered:
            self._holding = batches.STEPPED if model.draws is None else batches.TABLED
            self.width, self._work = 1, WORK_PER_STEP + len(model.actions) // 4
        self._chunk = WORK_PER_CHUNK // self._work + 1
        self._compiled: tuple[Any, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Driver, (self._model, self._numbered, self._replaces)

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    @property
    def has_several_starts(self) -> bool:
        return len(self._source.world(compiled=False).start_state) > 1

    def blank_batch(self, count: int) -> Batch:
        return Batch(
            np.zeros(count, np.int8),
            np.zeros(count, np.int64),
            np.zeros(count),
            np.zeros((count, self.width), np.int64),
            np.zeros(count, np.int64),
            np.zeros((1 + len(self._model.tracked_names), count)),
            np.zeros((count, len(self._model.actions)), np.int8),
            np.zeros(count, np.bool_),
            np.zeros(count, np.bool_),
        )

    def obey(self, batch: Batch, before: Batch, rng: np.random.Generator) -> None:
        """Carry out the batch's orders."""
        count = len(batch.orders)
        kernel, world = self._compiled or self._prepare(count)
        for first in range(0, count, self._chunk):
            last = min(first + self._chunk, count)
            env, status = kernel(world, batch, self._replaces, first, last, rng)
            if status != MOVED:
                in_step = batch.orders[env] == STEP and batch.time[env] == before.time[env]
                raise self.fault(batch, env, status, in_step)

    def bound(
        self, batch: Batch, calls: int, rng: np.random.Generator
    ) -> Callable[[], tuple[int, int]]:
        """The kernel on one small batch, after `calls` more calls, which may get it compiled."""
        kernel, world = self._compiled or self._prepare(calls)
        arguments = world, batch, self._replaces, 0, len(batch.orders), rng
        if self._compiled:
            return partial(kernel, *arguments)
        return partial(batches.batch_kernel(self._holding), *viewed(arguments))

    def fault(self, batch: Batch, env: int, status: int, in_step: bool) -> Exception:
        """The error for the status at which the kernel stopped."""
        action = int(batch.actions[env])
        if status == NOT_OFFERED:
            known = self._model.action_index(action)  # It raises if there is no such action.
            return self._model.not_offered(self.state(batch.places[env]), known)
        source = self._source.simulator if self._numbered else self._source
        return source.fault(status, action if in_step else None)  # type: ignore[no-any-return]

    def state(self, place: Ints) -> State:
        return self._model.states[place[0]] if self._numbered else self._model.space.state(place)

    def place(self, state: StateLike) -> list[int]:
        """The inverse of `state`."""
        model = self._model
        if self._numbered:
            return [model.index(state)]
        if isinstance(state, int | np.integer):
            return model.states.positions(model.index(state))
        return model.space.positions(state)

    def parting(self, places: Ints) -> Reals:
        """What the horizon adds to the last reward in each of these places."""
        if self._numbered:
            return np.asarray(self._source.world(compiled=False).final_reward[places[:, 0]])
        if not self._source.has_final_reward:
            return np.zeros(len(places))
        rows = list(map(tuple, places.tolist()))
        rewards = dict.fromkeys(rows, 0.0)
        for positions in rewards:
            self._source.place(positions)
            rewards[positions] = self._model.objective.discount * self._source.final_reward()
        return np.array([rewards[positions] for positions in rows])

    def _prepare(self, count: int) -> tuple[Any, Any]:
        kernel = sized(batches.batch_kernel(self._holding), self._work * count)
        source, compiled = self._source, is_compiled(kernel)
        if self._numbered:
            world = source.world(compiled)
        else:
            world = source.step_function(compiled), source.machine, source.has_guards
        if compiled:
            self._compiled = kernel, world
        return kernel, world
