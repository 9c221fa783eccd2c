"""What models from arrays and from Gymnasium share. Both are checked as a spec's would be."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdpspec.arrays import Bools, Reals
from mdpspec.diagnostics import error
from mdpspec.formats.naming import numbered_states
from mdpspec.formats.stored import StoredModel, check_fit, settled
from mdpspec.limits import require_within
from mdpspec.tables import Objective, Tables

SINGLE_SUM_TOLERANCE = 1e-6

Fault = Callable[[int, str], Exception]  # For the number of an entry, and what it has.


def objective_of(discount: float, horizon: int | None, average: bool, name: str) -> Objective:
    return settled(
        Objective(), {"discount": discount, "horizon": horizon, "average": average}, name
    )


def action_names(names: Sequence[str] | None, count: int) -> list[str]:
    require_within("actions", count, "there are {} actions")
    given = [str(name) for name in (range(count) if names is None else names)]
    if not len(set(given)) == len(given) == count:
        raise error(f"`actions` must hold {count} different names")
    return given


def reals(given: Any, name: str) -> Reals:
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise error(f"`{name}` must be an array of numbers") from None


def start_of(start: Any, terminal: Bools) -> Reals:
    """As in a spec, terminal states are removed and the rest rescaled."""
    count = len(terminal)
    if isinstance(start, numbers.Integral):
        start = np.arange(count) == start
    chances = np.full(count, 1 / count) if start is None else reals(start, "start")
    summed = abs(chances.sum() - 1) <= SINGLE_SUM_TOLERANCE
    if not (chances.shape == (count,) and summed and chances.min() >= 0):
        raise error(
            f"`start` must be a state below {count}, or {count} probabilities that sum to 1"
        )
    chances = np.where(terminal, 0, chances)
    if not chances.any():
        raise error("every start is terminal")
    return np.asarray(chances / chances.sum())


def check_chances(chances: Reals, fault: Fault) -> None:
    if not chances.min(initial=1) > 0:
        at = int(np.argmin(chances > 0))
        raise fault(at, f"the probability {chances[at]:g}")


def check_rewards(rewards: Reals, fault: Fault) -> None:
    for at in np.flatnonzero(~np.isfinite(rewards))[:1]:
        raise fault(at, f"the reward {rewards[at]:g}")


def check_size(name: str, states: int, transitions: int) -> None:
    require_within("states", states, "the model has {} states", name)
    require_within("transitions", transitions, "the model has {} transitions", name)


def check_offers(name: str, offering: Bools, terminal: Bools) -> None:
    for state in np.flatnonzero(~terminal & ~offering)[:1]:
        raise error(f"state {state} offers no action", name, "list it in `terminal`")


def wrong_sum(total: float) -> str:
    return f"probabilities that sum to {total:.12g}"


def model_of(name: str, objective: Objective, actions: list[str], tables: Tables) -> StoredModel:
    check_fit(objective, tables, name)
    return StoredModel(name, objective, actions, numbered_states(range(tables.state_count)), tables)
