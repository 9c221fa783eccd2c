"""How long a run is, and where along it figures are taken."""

import secrets
from typing import NamedTuple

import numpy as np

from mdpspec.agents.traits import can_end, is_bandit
from mdpspec.build.model import sampler_of
from mdpspec.core.model import Model
from mdpspec.simulate.traits import transition_count
from mdpspec.support.arrays import Ints
from mdpspec.support.diagnostics import error

EPISODES = 10
ENDLESS_LIMIT = 1000  # The length of an episode that nothing would end.
# An episode that can end may still not; it is cut, but so late that chance alone seldom gets there.
RUNAWAY_LIMIT, RUNAWAY_STEPS_PER_STATE = 100_000, 1000
GENERATIVE_RUNAWAY_LIMIT = 10_000_000
POINTS, MOST_POINTS = 1000, 1_000_000
CHECKPOINTS, CHEAP_TO_EVALUATE = 10, 200_000
TYPICAL_EPISODE = 30
LONGEST = 10**15  # Totals are kept as doubles.


class RunOptions(NamedTuple):
    """What the user asked for; None leaves it to the problem."""

    episodes: int | None = None
    steps: int | None = None
    time_limit: int | None = None
    points: int = POINTS
    checkpoints: int | None = None

    def checked(self) -> "RunOptions":
        if self.episodes is not None and self.steps is not None:
            raise error("give a run's length in `episodes` or in `steps`, not both")
        most = {"points": MOST_POINTS, "checkpoints": MOST_POINTS}
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return self._replace(
            **{k: count(k, v, most=most.get(k, LONGEST)) for k, v in given.items()}
        )


class Timeline(NamedTuple):
    """A run lasts `marks[-1]` ticks: steps if `by_step`, else episodes."""

    by_step: bool
    time_limit: int  # 0 under a horizon.
    marks: Ints  # The points of the curves.
    checkpoints: list[int]  # How many marks lie behind each evaluation of the policy.
    likely_steps: int
    is_limited: bool  # The spec or the user set a time limit.
    is_limit_ours: bool  # Neither did, and one may cut episodes before the run is over.


def count(name: str, value: object, least: int = 1, most: int = LONGEST) -> int:
    """A whole number in a range; 1e6 will do."""
    if (
        not (isinstance(value, int | float | np.integer | np.floating) and least <= value <= most)
        or value % 1
    ):
        raise error(f"`{name}` must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def chosen_seed(seed: int | None) -> int:
    return secrets.randbelow(10**9) if seed is None else count("seed", seed, 0, 2**128)


def make_timeline(model: Model, requested: RunOptions, built: bool) -> Timeline:
    horizon = model.objective.horizon
    if horizon and requested.time_limit:
        raise error("a spec with a `horizon` takes no time limit", model.name)
    endless = is_endless(model, built)
    time_limit = 0 if horizon else requested.time_limit or _default_limit(model, requested, built)
    longest, episodes = horizon or time_limit, requested.episodes or EPISODES
    by_step = requested.steps is not None or (
        built and endless and (episodes == 1 or is_bandit(model))
    )
    steps = requested.steps or episodes * (longest if endless else min(longest, TYPICAL_EPISODE))
    length = count("steps", steps) if by_step else episodes
    checkpoints = requested.checkpoints or _default_checkpoints(model, built)
    marks = _spread(length, max(requested.points, checkpoints))
    given = bool(requested.time_limit or model.objective.time_limit)
    ours = not given and time_limit not in (0, requested.steps)
    evaluated = _spread(len(marks), checkpoints)
    return Timeline(by_step, time_limit, np.array(marks), evaluated, steps, given, ours)


def is_endless(model: Model, built: bool) -> bool:
    return not (can_end(model) if built else sampler_of(model).has_ending)


def _default_limit(model: Model, requested: RunOptions, built: bool) -> int:
    if model.objective.time_limit:
        return model.objective.time_limit
    if is_endless(model, built):
        return requested.steps or ENDLESS_LIMIT
    if built:
        return max(RUNAWAY_LIMIT, RUNAWAY_STEPS_PER_STATE * len(model.states))
    return GENERATIVE_RUNAWAY_LIMIT


def _default_checkpoints(model: Model, built: bool) -> int:
    """Only the last where each would be slow, or in a bandit, where the regret shows as much."""
    if not built or is_bandit(model):
        return 1
    size = transition_count(model) * (model.objective.stages or 1)
    return CHECKPOINTS if size <= CHEAP_TO_EVALUATE else 1


def _spread(length: int, most: int) -> list[int]:
    """Up to `most` evenly spread numbers that end with `length`."""
    parts = min(length, most)
    return [length * part // parts for part in range(1, parts + 1)]
