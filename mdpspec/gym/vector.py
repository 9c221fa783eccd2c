"""Many copies of one model's environment, stepped together by one kernel."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.gym.batches import REST, RESTART, STEP, Batch, fresh_batch
from mdpspec.gym.drivers import Driver
from mdpspec.gym.env import ResetNeeded
from mdpspec.gym.episode_limit import Limited, Maker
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
from mdpspec.support.arrays import Array, Bools, Ints
from mdpspec.support.diagnostics import Diagnostic, error

DISABLED, SAME_STEP = AutoresetMode.DISABLED, AutoresetMode.SAME_STEP  # Slow to look up there.


class SpecVectorEnv(Limited, VectorEnv[Any, Any, Any]):
    """`num_envs` environments with one generator. See `SpecEnv` for the other arguments.

    Args:
        autoreset_mode: One of Gymnasium's `AutoresetMode`s, or its name.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        model: Model | None = None,
        num_envs: int = 1,
        *,
        path: str | os.PathLike[str] | None = None,
        observation: str = "index",
        unoffered: str = "error",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        params: Mapping[str, Any] | None = None,
        draw: int | None = None,
        **more_params: Any,
    ) -> None:
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise error(f"`num_envs` must be a whole number from 1, not {num_envs!r}")
        self.model = model = find_model(model, path, {**(params or {}), **more_params}, draw)
        self.num_envs = int(num_envs)
        self.render_mode = one_of("render_mode", render_mode, [None, *METADATA["render_modes"]])
        modes = {mode.value: mode for mode in AutoresetMode}
        name = getattr(autoreset_mode, "value", autoreset_mode)
        self.autoreset_mode = modes[one_of("autoreset_mode", name, modes)]
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self._replaces = one_of("unoffered", unoffered, UNOFFERED) == "first"
        is_index = one_of("observation", observation, FORMS) == "index"
        self._variables = None if is_index else Variables(model, observation)
        self.single_observation_space = (
            self._variables.space if self._variables else spaces.Discrete(len(model.states))
        )
        self.single_action_space = spaces.Discrete(len(model.actions))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        forms = {"observation": observation, "unoffered": unoffered, "render_mode": render_mode}
        forms["autoreset_mode"] = self.autoreset_mode.value
        maker = Maker(SpecVectorEnv, model, max_episode_steps=max_episode_steps, **forms)
        self._set_limit(model, max_episode_steps, vector_entry_point=maker)
        # Each clock when its episode began; a chosen state may hold a `time` above 0.
        self._first_time = np.zeros(self.num_envs, np.int64)
        self._tracked = tracked_keys(model)
        self._driver = Driver(model, is_index, self._replaces)
        self._batch = self._driver.blank_batch(self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)
        self._over: Bools | None = None  # Which episodes await a reset; None before the first.

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Begin every episode, or those that `options["reset_mask"]` picks.

        They begin in `options["state"]`, or each in its own of `options["states"]`; else by chance.
        """
        if isinstance(seed, Sequence | np.ndarray):
            given = [each for each in seed if each is not None]
            seed = (
                int(np.random.SeedSequence(given).generate_state(1, np.uint64)[0])
                if given
                else None
            )
        super().reset(seed=seed)
        chosen, options = np.ones(self.num_envs, np.bool_), options or {}
        over = ~chosen
        if "reset_mask" in options:
            chosen = np.array(options["reset_mask"])
            if chosen.dtype != np.bool_ or chosen.shape != (self.num_envs,):
                raise error(f"`reset_mask` must hold {self.num_envs} bools")
            over = self._awaiting() & ~chosen
        if "state" in options or "states" in options:
            self._begin_at(self._places(options, chosen), chosen)
        else:
            self._restart(chosen)
        self._over = over
        return self._observe(), self._info(chosen)

    def step(self, actions: Any) -> tuple[Any, Array, Bools, Bools, dict[str, Any]]:
        over = self._awaiting()
        if self.autoreset_mode is DISABLED and over.any():
            hint = 'call `reset(options={"reset_mask": terminated | truncated})` first'
            message = f"the episode of environment {over.argmax()} is over"
            raise ResetNeeded(Diagnostic(message, hint=hint))
        batch = self._obey(over.view(np.int8), self._checked(actions))  # True is RESTART.
        terminated, rewards = batch.stopped, batch.figures[0]
        if (horizon := self.model.objective.horizon) is not None:
            last = np.flatnonzero((batch.time == horizon) & ~terminated)
            if len(last):
                rewards[last] += self._driver.parting(batch.places[last])
                terminated[last] = True
        truncated = batch.time == (self._time_limit or -1)
        done = terminated | truncated
        info = self._info(None, batch)
        if self.autoreset_mode is not SAME_STEP:
            self._over = done
        elif done.any():
            info = self._restart_at_once(done, info)
        return self._observe(), rewards, terminated, truncated, info

    def render(self) -> Any:
        mode = self.render_mode
        return mode and tuple(picture(self.model, state, mode) for state in self.states)

    @property
    def states(self) -> list[State]:
        """The values of the variables in each environment."""
        self._awaiting()
        return [self._driver.state(place) for place in self._batch.places]

    def _awaiting(self) -> Bools:
        if self._over is None:
            raise ResetNeeded(Diagnostic("no episode has begun", hint="call `reset` first"))
        return self._over

    def _checked(self, actions: Any) -> Ints:
        given = np.asarray(actions)
        if given.shape != (self.num_envs,) or given.dtype.kind not in "iu":
            found = f"{given.dtype} of shape {given.shape}"
            raise error(f"actions must be {self.num_envs} whole numbers, not {found}")
        return np.array(given, np.int64)

    def _restart(self, chosen: Bools) -> None:
        self._obey(np.where(chosen, RESTART, REST).astype(np.int8), self._batch.actions)

    def _places(self, options: dict[str, Any], chosen: Bools) -> list[list[int]]:
        """One for all the chosen environments, or one for each."""
        if "states" not in options:
            return [self._driver.place(options["state"])]
        if "state" in options:
            raise error("give `state` or `states`, not both")
        states = options["states"]
        if not isinstance(states, list | tuple | np.ndarray) or len(states) != self.num_envs:
            raise error(f"`states` must hold {self.num_envs} states", hint="`state` is one for all")
        return [self._driver.place(states[env]) for env in np.flatnonzero(chosen)]

    def _begin_at(self, places: list[list[int]], chosen: Bools) -> None:
        before, resting = self._batch, np.full(self.num_envs, REST, np.int8)
        batch = fresh_batch(resting, before.actions, before.points, before)
        if places:
            batch.places[chosen], batch.time[chosen] = places, 0
        self._driver.obey(batch, before, self.np_random)
        for env in np.flatnonzero(batch.stopped & chosen)[:1]:
            raise terminal_start(self._driver.state(batch.places[env]))
        if self.model.objective.clocked:
            self._first_time[chosen] = [self._driver.state(np.array(at))[-1] for at in places]
        self._batch = batch

    def _restart_at_once(self, done: Bools, last_info: dict[str, Any]) -> dict[str, Any]:
        """Restart finished episodes; their last observation and info move to `final_` keys."""
        final = np.full(self.num_envs, None, object)
        if self._variables is None:
            final[done] = self._batch.places[done, 0]
        else:
            for env in np.flatnonzero(done).tolist():
                final[env] = self._variables.observe(self._batch.places[env])
        self._restart(done)
        return {
            **_holding_for(~done, last_info),
            **self._info(None),
            "final_obs": final,
            "_final_obs": done.copy(),
            "final_info": _holding_for(done, last_info),
            "_final_info": done.copy(),
        }

    def _obey(self, orders: Array, actions: Ints) -> Batch:
        rng, before = self.np_random, self._batch
        batch = fresh_batch(orders, actions, rng.random(self.num_envs), before)
        self._driver.obey(batch, before, rng)
        if self.model.objective.clocked:
            self._first_time[orders == RESTART] = 0
        self._batch = batch
        return batch

    def _observe(self) -> Any:
        places = self._batch.places
        return self._variables.observe(places) if self._variables else places[:, 0].copy()

    def _info(self, chosen: Bools | None, stepped: Batch | None = None) -> dict[str, Any]:
        """Each key comes with `_key`, which says for which environments it holds."""
        batch = self._batch
        valid = self._everyone.copy() if chosen is None else chosen
        info = {"action_mask": batch.masks, "_action_mask": valid}
        if (horizon := self.model.objective.horizon) is not None:
            left = horizon - self._first_time - batch.time
            info |= {"steps_left": left, "_steps_left": valid.copy()}
        if stepped is not None and (self._tracked or self._replaces):
            of_step = dict(zip(self._tracked, stepped.figures[1:], strict=True))
            if self._replaces:
                of_step["unoffered"] = stepped.replaced
            for key, values in of_step.items():
                info |= {key: values, f"_{key}": stepped.orders == STEP}
        return info


def _holding_for(envs: Bools, info: dict[str, Any]) -> dict[str, Any]:
    """A copy of `info` that holds for some environments only."""
    keys = [key for key in info if f"_{key}" in info]
    return {key: info[key].copy() for key in keys} | {f"_{key}": envs.copy() for key in keys}
