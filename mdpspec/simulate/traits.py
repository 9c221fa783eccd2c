"""Facts about a built model that decide which agents fit it and how long a run is."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from mdpspec.core.model import Model
from mdpspec.support.arrays import Ints

Fact = TypeVar("Fact")


def once_per_model(find: Callable[[Model], Fact]) -> Callable[[Model], Fact]:
    """Remember a fact for as long as its model lives. The fact must not refer to the model."""
    found: WeakKeyDictionary[Model, Fact] = WeakKeyDictionary()

    @wraps(find)
    def remembered(model: Model) -> Fact:
        if model not in found:
            found[model] = find(model)
        return found[model]

    return remembered


@once_per_model
def can_end(model: Model) -> bool:
    """Whether anything but the horizon or a time limit ends episodes."""
    tables = model.tables
    ending = np.append(tables.terminal, True)
    if model.objective.clocked:
        ending[:-1] &= model.states.column(-1) < (model.objective.horizon or 0)
    return bool(ending[tables.target].any())


def is_bandit(model: Model) -> bool:
    return model.is_bandit or (len(model.states) == 1 and not can_end(model))


@once_per_model
def reward_levels(model: Model) -> tuple[float, ...] | None:
    """The distinct rewards that a step can pay, in order; None if they are not tabulated."""
    return model.draws and tuple(np.unique(model.draws.figures[:, 0]).tolist())


@once_per_model
def context_entries(model: Model) -> Ints:
    """Each state's first choice, but shared by states that differ only in `time`.

    A bandit agent would otherwise meet each context just once. States that offer different arms
    stay apart.
    """
    tables = model.tables
    first = tables.first_choice.astype(np.int32)
    if model.objective.clocked:
        contexts = model.space.unpack(model.states.keys)[:, :-1]
        earliest: dict[tuple[bytes, bytes], int] = {}
        for state, context in enumerate(contexts):
            arms = tables.action[tables.first_choice[state] : tables.first_choice[state + 1]]
            first[state] = earliest.setdefault((context.tobytes(), arms.tobytes()), first[state])
    return first


def transition_count(model: Model) -> int:
    """The size of the tables, for estimates of work."""
    return len(model.tables.target)
