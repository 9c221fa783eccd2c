"""What the single and the vector environment have in common: arguments, names and pictures."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.support.diagnostics import error, listing

METADATA: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}
UNOFFERED = ("error", "first")
# Ours, and those that Gymnasium's wrappers and vector environments add.
INFO_KEYS = ("action_mask", "steps_left", "unoffered", "episode", "final_obs", "final_info")


def find_model(
    model: Model | None,
    path: str | os.PathLike[str] | None,
    params: Mapping[str, Any],
    draw: int | None,
) -> Model:
    """The model that an environment's arguments describe."""
    if model is not None and path is None:
        found = model.with_params(**params) if params else model
    elif path is not None and model is None:
        from mdpspec.api.loading import load

        found = load(path, **params)
    else:
        raise error("an environment needs either `path` or `model`", hint='path="taxi.mdp"')
    return found if draw is None else found.with_draw(draw)


def one_of(name: str, value: Any, allowed: Collection[Any]) -> Any:
    if value not in allowed:
        raise error(
            f"`{name}` cannot be {value!r}", hint=f"try {listing(map(repr, allowed), 'or')}"
        )
    return value


def terminal_start(state: State) -> Exception:
    return error(f"an episode cannot begin at {state}, which is terminal")


def tracked_keys(model: Model) -> tuple[str, ...]:
    """The key of each tracked figure in `info`."""
    return tuple(f"tracked_{name}" if name in INFO_KEYS else name for name in model.tracked_names)


def picture(model: Model, state: State, render_mode: str) -> Any:
    if render_mode == "rgb_array":
        from mdpspec.render.frames import state_frame

        return state_frame(model, state)
    from mdpspec.render.text import state_text

    return state_text(model, state)
