"""One model as a Gymnasium environment."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from operator import index
from typing import Any

import gymnasium
import numpy as np

from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.gym.episode_limit import Limited, Maker, given_to_make
from mdpspec.gym.observations import FORMS, Variables
from mdpspec.gym.shared import (
    METADATA,
    UNOFFERED,
    find_model,
    one_of,
    picture,
    terminal_start,
    tracked_keys,
)
from mdpspec.gym.walkers import BatchWalker, Points, TableWalker
from mdpspec.support.arrays import Bools, Reals
from mdpspec.support.diagnostics import Diagnostic, SpecError

Row = dict[int, list[tuple[float, int, float, bool]]]


class ResetNeeded(SpecError, gymnasium.error.ResetNeeded):
    """A step was asked of an episode that is over, or has not begun."""


class SpecEnv(Limited, gymnasium.Env[Any, Any]):
    """A model's episodes, step by step. Rewards are drawn, and a cost is a negative reward.

    A terminal state, `end` and the horizon terminate an episode; the time limit truncates it.
    `info` holds `action_mask`, `steps_left` under a horizon, and the step's tracked figures.

    Args:
        model: The model; or give the `path` of a spec.
        observation: "index" for state numbers; "dict" or "vector" for the variables, in which
            case the model is never built.
        unoffered: "error", or "first" to play the first offered action in place of one that is
            not offered, and set `info["unoffered"]`.
        max_episode_steps: Replaces the spec's `time_limit`; -1 for none.
        params: Values for the spec's parameters. They may also be given as keywords.
        draw: The seed from which `param ~` is drawn.
    """

    metadata = METADATA

    def __init__(
        self,
        model: Model | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        observation: str = "index",
        unoffered: str = "error",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        params: Mapping[str, Any] | None = None,
        draw: int | None = None,
        **more_params: Any,
    ) -> None:
        self.model = model = find_model(model, path, {**(params or {}), **more_params}, draw)
        self.render_mode = one_of("render_mode", render_mode, [None, *METADATA["render_modes"]])
        self._replaces = one_of("unoffered", unoffered, UNOFFERED) == "first"
        self._walker: TableWalker | BatchWalker
        self._points = Points()
        if one_of("observation", observation, FORMS) == "index":
            is_tabled = model.draws is not None
            self._walker = (
                TableWalker(model, self._points) if is_tabled else BatchWalker(model, None)
            )
            self.observation_space = gymnasium.spaces.Discrete(len(model.states))
        else:
            variables = Variables(model, observation)
            self._walker, self.observation_space = BatchWalker(model, variables), variables.space
        self.action_space = gymnasium.spaces.Discrete(len(model.actions))
        self._horizon, steps = model.objective.horizon, given_to_make()
        steps = max_episode_steps if steps is None else steps
        forms = {"observation": observation, "unoffered": unoffered, "render_mode": render_mode}
        maker = Maker(SpecEnv, model, max_episode_steps=steps, **forms)
        self._set_limit(model, steps, entry_point=maker)
        self._tracked = tracked_keys(model)
        self._says_more = bool(self._horizon is not None or self._tracked or self._replaces)
        self._time, self._cut_at, self._running, self._begun = 0, 0, False, False

    @property
    def np_random(self) -> np.random.Generator:
        self._points.release()
        return super().np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self._points.release()
        self._np_random, self._np_random_seed = value, -1

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Draw a start, or begin in `options["state"]`."""
        if seed is not None or self._np_random is None:
            super().reset(seed=seed)
            self._points.own(super().np_random)
        walker = self._walker
        self._time, self._running = 0, False
        if options and "state" in options:
            walker.place(options["state"])
            if walker.stopped:
                raise terminal_start(walker.state)
            self._time = walker.state[-1] if self.model.objective.clocked else 0
        else:
            walker.start(self._np_random)  # type: ignore[arg-type]
        self._running = self._begun = True
        self._cut_at = self._time + (self._time_limit or 0)
        info: dict[str, Any] = {"action_mask": walker.mask.copy()}
        if self._horizon is not None:
            info["steps_left"] = self._horizon - self._time
        return walker.observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take an action, given by its number or its name."""
        if not self._running:
            when = "is over" if self._begun else "has not begun"
            raise ResetNeeded(Diagnostic(f"the episode {when}", hint="call `reset` first"))
        walker, rng = self._walker, self._np_random
        if type(action) is not int:
            action = self.model.action_index(action) if isinstance(action, str) else index(action)
        paid = reward = walker.step(action, rng)  # type: ignore[arg-type]
        if reward is None:
            reward = walker.step(self._instead_of(action), rng) or 0.0  # type: ignore[arg-type]
        time = self._time = self._time + 1
        terminated = walker.stopped
        info: dict[str, Any] = {"action_mask": walker.mask.copy()}
        if self._says_more:
            self._add_to(info, replaced=paid is None)
            if time == self._horizon and not terminated:
                reward, terminated = reward + walker.parting(), True
        truncated = time == self._cut_at
        if terminated or truncated:
            self._running = False
        return walker.observation, reward, terminated, truncated, info

    def render(self) -> Any:
        return self.render_mode and picture(self.model, self.state, self.render_mode)

    def action_masks(self) -> Bools:
        """The actions on offer, under the name that MaskablePPO looks for."""
        return self._begun_walker().mask.astype(np.bool_)

    @property
    def state(self) -> State:
        """The values of the variables now."""
        return self._begun_walker().state

    @cached_property
    def P(self) -> Mapping[int, Row]:
        """`P[state][action]` lists (probability, next state, expected reward, done)."""
        return _Transitions(self.model, self._replaces)

    @property
    def initial_state_distrib(self) -> Reals:
        return self.model.start.copy()

    def _add_to(self, info: dict[str, Any], replaced: bool) -> None:
        if self._horizon is not None:
            info["steps_left"] = self._horizon - self._time
        if self._tracked:
            info.update(zip(self._tracked, self._walker.tracked(), strict=True))
        if self._replaces:
            info["unoffered"] = replaced

    def _begun_walker(self) -> TableWalker | BatchWalker:
        if not self._begun:
            raise ResetNeeded(Diagnostic("the episode has not begun", hint="call `reset` first"))
        return self._walker

    def _instead_of(self, action: int) -> int:
        self.model.action_index(action)
        if not self._replaces:
            raise self.model.not_offered(self.state, action)
        return int(self._walker.mask.argmax())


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
