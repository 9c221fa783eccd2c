"""What moves a single environment: the model's table of draws, or a batch of one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from mdpspec.build.sampling import MOVED
from mdpspec.core.model import Model, StateLike
from mdpspec.core.states import State
from mdpspec.gym.batches import REST, RESTART, STEP
from mdpspec.gym.drivers import Driver
from mdpspec.gym.observations import Variables
from mdpspec.simulation.lottery import pick, ticket_at
from mdpspec.simulation.worlds import Simulation
from mdpspec.support.arrays import Array
from mdpspec.support.jit import viewed

REMEMBERED_BYTES, BYTES_PER_STATE, BYTES_PER_ACTION = 50_000_000, 500, 70
POINTS_AT_ONCE, CALLS_AT_ONE_SPEED = 256, 100

# Of a state: its mask, each offered action's place among its choices, whether it is terminal, and
# whether it withholds an action.
Facts = tuple[Array, dict[int, int], bool, bool]


class Points:
    """Random numbers from 0 up to 1, drawn in blocks, since one alone costs as much as twenty.

    Only a generator that nobody else holds is drawn from in advance, so the blocks never show.
    """

    def __init__(self) -> None:
        self.waiting: list[float] = []  # The next one is last.
        self._private: Generator | None = None

    def own(self, rng: Generator) -> None:
        self.release()
        self._private = rng

    def release(self) -> None:
        """Give back the numbers that were not used."""
        if self._private is not None and self.waiting:
            self._private.bit_generator.advance(-len(self.waiting))  # type: ignore[attr-defined]
            self.waiting.clear()
        self._private = None

    def take(self, rng: Generator) -> float:
        if not self.waiting:
            if rng is not self._private:
                return rng.random()
            self.waiting += rng.random(POINTS_AT_ONCE)[::-1].tolist()
        return self.waiting.pop()


class TableWalker:
    """Stands in one state. `mask` is shared with later visits, so a user must get a copy."""

    mask: Array
    stopped: bool  # The last step ran `end`, or the state is terminal.
    _first: int  # The state's first choice.
    _offers: dict[int, int]
    _withholds: bool
    _tables: Any

    def __init__(self, model: Model, points: Points) -> None:
        self.model, self._points = model, points
        self.observation = self._outcome = 0
        count = len(model.actions)
        self._everything = np.ones(count, np.int8), dict(enumerate(range(count))), False, False
        self._most = REMEMBERED_BYTES // (BYTES_PER_STATE + BYTES_PER_ACTION * count)
        self._view_tables()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_world", "_tables", "_known"])

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._view_tables()

    @property
    def state(self) -> State:
        return self.model.states[self.observation]  # type: ignore[no-any-return]

    def start(self, rng: Generator) -> None:
        starts = self._world.start_state
        lot = pick(self._world.starts, 0, self._points.take(rng)) if len(starts) > 1 else 0
        self._enter(starts[lot])

    def place(self, state: StateLike) -> None:
        self._enter(self.model.index(state))

    def step(self, action: int, rng: Generator) -> float | None:
        """The reward; None if the action is not offered."""
        try:
            choice = self._first + self._offers[action]
        except KeyError:
            return None
        first_choice, first, keep, other, targets, rewards, waiting, end, actions = self._tables
        outcome = first[choice]
        if (count := first[choice + 1] - outcome) > 1:
            point = waiting.pop() if waiting else self._points.take(rng)
            outcome = ticket_at(keep, other, outcome, point * count)
        self._outcome = outcome
        if (target := targets[outcome]) == end:
            self.stopped = True
        else:
            self.observation = target
            self._first = choice = first_choice[target]
            if first_choice[target + 1] - choice != actions or self._withholds:
                self._look(target)
        return rewards[outcome]  # type: ignore[no-any-return]

    def tracked(self) -> Sequence[float]:
        return self._world.law.figures.obj[self._outcome, 1:].tolist()  # type: ignore[no-any-return]

    def parting(self) -> float:
        return self._world.final_reward[self.observation]  # type: ignore[no-any-return]

    def _enter(self, state: int) -> None:
        self.observation, self._first = state, self._world.first_choice[state]
        self._look(state)

    def _look(self, state: int) -> None:
        facts = self._known.get(state) or self._survey(state)
        self.mask, self._offers, self.stopped, self._withholds = facts

    def _survey(self, state: int) -> Facts:
        if len(self._known) >= self._most:
            self._known.clear()
        world, facts = self._world, self._everything
        offered = world.action[world.first_choice[state] : world.first_choice[state + 1]].tolist()
        if len(offered) < len(self.model.actions):
            places = {action: nth for nth, action in enumerate(offered)}
            facts = np.zeros_like(facts[0]), places, not offered, True
            facts[0][offered] = 1
        self._known[state] = facts
        return facts

    def _view_tables(self) -> None:
        self._world = world = viewed(Simulation(self.model).world(compiled=False))
        self._known: dict[int, Facts] = {}
        sizes = self.model.tables.state_count, len(self.model.actions)
        tickets, targets, figures = world.law
        rewards, waiting = figures.obj[:, 0].data, self._points.waiting
        self._tables = world.first_choice, *tickets, targets, rewards, waiting, *sizes


class BatchWalker:
    """As `TableWalker`, on the spec's step function. With `variables` it builds no model."""

    observation: Any
    stopped: bool
    _rng: Generator | None  # The generator that `_call` draws from.
    _call: Callable[[], tuple[int, int]]
    _calls_left: int

    def __init__(self, model: Model, variables: Variables | None) -> None:
        self.model, self._variables = model, variables
        self._driver = Driver(model, numbered=variables is None, replaces=False)
        self._batch = self._driver.blank_batch(1)
        self._view_batch()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_cells", "_call", "_rng"])

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._view_batch()

    @property
    def state(self) -> State:
        return self._driver.state(self._place)

    def start(self, rng: Generator) -> None:
        if self._variables is None and self._driver.has_several_starts:
            self._batch.points[0] = rng.random()
        self._order(RESTART, rng)

    def place(self, state: StateLike) -> None:
        self._place[:] = self._driver.place(state)
        self._order(REST, self._rng or np.random.default_rng(0))  # Resting draws nothing.

    def step(self, action: int, rng: Generator) -> float | None:
        _, actions, offered, figures, _, _ = self._cells
        if not (0 <= action < len(offered) and offered[action]):
            return None
        actions[0] = action
        self._order(STEP, rng)
        return figures[0]  # type: ignore[no-any-return]

    def tracked(self) -> Sequence[float]:
        return self._batch.figures[1:, 0].tolist()  # type: ignore[no-any-return]

    def parting(self) -> float:
        return float(self._driver.parting(self._batch.places)[0])

    def _order(self, order: int, rng: Generator) -> None:
        orders, _, _, _, stopped, time = self._cells
        if rng is not self._rng or not self._calls_left:
            made = CALLS_AT_ONE_SPEED - self._calls_left if self._rng else 0
            self._rng, self._call = rng, self._driver.bound(self._batch, made, rng)
            self._calls_left = -1 if self._driver.is_compiled else CALLS_AT_ONE_SPEED
        self._calls_left -= 1
        orders[0], time[0], variables = order, 0, self._variables
        if variables is None:
            self.mask.fill(1)
        status = self._call()[1]
        if status != MOVED:
            raise self._driver.fault(self._batch, 0, status, in_step=order == STEP and not time[0])
        self.stopped = stopped[0]
        self.observation = variables.observe(self._place) if variables else int(self._place[0])

    def _view_batch(self) -> None:
        batch = self._batch
        self._place, self.mask = batch.places[0], batch.masks[0]
        arrays = batch.orders, batch.actions, self.mask, batch.figures[:, 0]
        self._cells = viewed((*arrays, batch.stopped, batch.time))
        self._rng, self._calls_left = None, 0
