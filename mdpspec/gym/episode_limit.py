"""`max_episode_steps`: it replaces a spec's `time_limit`, and either shows in `env.spec`."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from mdpspec.core.model import Model
from mdpspec.support.diagnostics import error

UNLIMITED = -1  # As in `gymnasium.make`.


class Maker(partial[Any]):
    """An entry point that holds a model. Each wrapper copies `env.spec`, but not those tables."""

    def __deepcopy__(self, memo: object) -> "Maker":
        return self


class Limited:
    """The part of an environment that knows its limit."""

    _time_limit: int | None
    _spec: EnvSpec | None

    def _set_limit(self, model: Model, steps: int | None, **entry_points: Maker) -> None:
        if steps is None:
            steps = model.objective.time_limit or UNLIMITED
        if not (hasattr(steps, "__index__") and (steps > 0 or steps == UNLIMITED)):
            message = f"`max_episode_steps` must be a whole number from 1, not {steps!r}"
            raise error(message, hint=f"{UNLIMITED} means no limit")
        self._time_limit = None if steps == UNLIMITED else int(steps)
        makers: dict[str, Any] = entry_points
        self.spec = EnvSpec("Spec-v0", order_enforce=False, disable_env_checker=True, **makers)

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        """`gymnasium.make` assigns one that knows nothing of the spec's `time_limit`."""
        self._spec = spec and replace(spec, max_episode_steps=self._time_limit)


def given_to_make() -> int | None:
    """The limit in the call of `gymnasium.make` that is calling our caller, if there is one.

    `make` tells an environment nothing of it and only wraps it, so the spec's own `time_limit`
    would cut a longer episode short. Its two public arguments are all that is read here.
    """
    frame = inspect.currentframe()
    caller = frame and frame.f_back and frame.f_back.f_back
    if caller is None or caller.f_code is not gymnasium.make.__code__:
        return None
    steps: int | None = caller.f_locals.get("max_episode_steps")
    return getattr(caller.f_locals.get("id"), "max_episode_steps", None) if steps is None else steps
