"""One model as a Gymnasium environment."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from mdpspec.core.model import ActionLike, Model
from mdpspec.core.states import State
from mdpspec.gym.base import BaseEnv, reset_needed
from mdpspec.simulate.interface import FAULT, episode_start, episode_step
from mdpspec.support.arrays import Array, Bools, Reals

Row = dict[int, list[tuple[float, int, float, bool]]]
STEPS_PER_BINDING = 500  # How often to ask whether the steps so far repay compiling.


class ModelEnv(BaseEnv, gymnasium.Env[Any, Any]):
    """A model's episodes, step by step. `api.environments.SpecEnv` describes the arguments."""

    def __init__(
        self,
        model: Model,
        *,
        observation: str = "index",
        unoffered: str = "error",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        self.observation_space = self._set_up(
            model, 1, observation, unoffered, render_mode, max_episode_steps
        )
        self.action_space = gymnasium.spaces.Discrete(len(model.actions))
        self._register("entry_point")
        self._running = self._begun = False
        self._state = self._time = self._cut_at = self._first = self._starts = self._steps = 0
        self._count, self._all_offered = len(model.actions), np.ones(len(model.actions), np.int8)
        self._mask: Array = self._all_offered
        self._bind()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_start", "_step", "_figure", "_view"])

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._bind()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Draw a start, or begin in `options["state"]`."""
        super().reset(seed=seed)
        simulator, rng, row = self._simulator, self.np_random, self._state ^ 1
        self._running, self._time = False, 0
        if options and "state" in options:
            state = int(simulator.place(options["state"], np.array([row]))[0])
            self._time, (first, last) = simulator.start_time(state), simulator.choices(state)
        else:
            state, first, last = self._start(row, rng)
            if state == FAULT:
                raise simulator.fault()
        self._running = self._begun = True
        self._cut_at, self._starts = self._time + (self._time_limit or 0), self._starts + 1
        self._state, self._first, self._mask = state, first, self._mask_of(first, last)
        info: dict[str, Any] = {"action_mask": self._mask.copy()}
        if self._horizon is not None:
            info["steps_left"] = self._horizon - self._time
        return self._observe(), info

    def step(self, action: ActionLike) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take an action, given by its number or its name."""
        if not self._running:
            raise reset_needed(f"the episode {'is over' if self._begun else 'has not begun'}")
        if type(action) is not int or not 0 <= action < self._count:
            action = self.model.action_index(action)
        mask, view, state = self._mask, self._view, self._state
        choice = self._first + (action if mask is self._all_offered else self._rank(action))
        state, outcome, first, last, final, terminated = self._step(
            state, choice, self._time, state ^ 1, self._np_random
        )
        if state == FAULT:
            self._running = False
            raise self._simulator.fault()
        if state != view.end:
            self._state, self._first = state, first
            if last - first != self._count or mask is not self._all_offered:
                self._mask = self._mask_of(first, last)
        time = self._time = self._time + 1
        truncated = time == self._cut_at
        self._running = not (terminated or truncated)
        reward = self._figure(view, outcome, 0) + final
        info: dict[str, Any] = {"action_mask": self._mask.copy()}
        if self._horizon is not None:
            info["steps_left"] = self._horizon - time
        if self._tracked:
            for k, key in enumerate(self._tracked, 1):
                info[key] = self._figure(view, outcome, k)
        if self._replaces:
            info["unoffered"] = not mask[action]
        self._steps += 1
        if self._steps == STEPS_PER_BINDING:
            self._bind()
        seen = self._state if self._variables is None else self._observe()
        return seen, reward, terminated, truncated, info

    def action_masks(self) -> Bools:
        """The actions on offer, under the name that MaskablePPO looks for."""
        self._require_episode()
        return self._mask.astype(np.bool_)

    @property
    def state(self) -> State:
        """The values of the variables now."""
        self._require_episode()
        return self._simulator.variables(self._state)

    @cached_property
    def P(self) -> Mapping[int, Row]:
        """`P[state][action]` lists (probability, next state, expected reward, done)."""
        return _Transitions(self.model, self._replaces)

    @property
    def initial_state_distrib(self) -> Reals:
        return self.model.start.copy()

    def _bind(self) -> None:
        simulator, interface = self._simulator, self._simulator.interface
        work = simulator.work_per_step
        self._start = simulator.bind(episode_start(interface), work * self._starts)
        self._step = simulator.bind(episode_step(interface), work * self._steps)
        self._figure, self._view, self._starts, self._steps = interface.figure, simulator.view, 0, 0

    def _mask_of(self, first: int, last: int) -> Array:
        if last - first == self._count:
            return self._all_offered
        mask = np.zeros(self._count, np.int8)
        mask.put(self._view.action[first:last], 1)
        return mask

    def _rank(self, action: int) -> int:
        """The action's place among those offered."""
        if self._mask[action]:
            return int(np.count_nonzero(self._mask[:action]))
        if not self._replaces:
            raise self.model.not_offered(self.state, action)
        return 0

    def _observe(self) -> Any:
        if self._variables is None:
            return self._state
        return self._variables.observe(self._simulator.observation(self._state))

    def _require_episode(self) -> None:
        if not self._begun:
            raise reset_needed("the episode has not begun")


class _Transitions(Mapping[int, Row]):
    """Rows are made on first use. As in Gymnasium, a terminal state loops and pays nothing."""

    def __init__(self, model: Model, replaces: bool) -> None:
        self._model, self._replaces = model, replaces
        self._rows: dict[int, Row] = {}

    def __len__(self) -> int:
        return len(self._model.states)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, state: int) -> Row:
        if state not in self._rows:
            if not (isinstance(state, int | np.integer) and 0 <= state < len(self)):
                raise KeyError(state)
            self._rows[state] = self._row(int(state))
        return self._rows[state]

    def _row(self, state: int) -> Row:
        model, actions = self._model, range(len(self._model.actions))
        row: Row = {a: [o[:] for o in model.outcomes(state, a)] for a in model.offered(state)}
        if row and not self._replaces:
            return row
        instead = next(iter(row.values()), [(1.0, state, 0.0, True)])
        return {action: list(row.get(action, instead)) for action in actions}
