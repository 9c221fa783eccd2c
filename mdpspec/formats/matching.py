"""Which state or action of one model is which of another."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.core.domains import Domain
from mdpspec.core.model import Model
from mdpspec.core.states import Space, States
from mdpspec.formats.naming import is_plain, plain_name, state_labels
from mdpspec.support.arrays import Ints


class Matching(NamedTuple):
    """For each of two models, the shared number of each of its own."""

    shared: tuple[Ints, Ints]
    note: str | None = None

    @property
    def size(self) -> int:
        return int(max(numbers.max() for numbers in self.shared)) + 1

    def name(self, number: int, *names: Sequence[str]) -> str:
        pairs = zip(names, self.shared, strict=True)
        found = (own[int(at)] for own, shared in pairs for at in np.flatnonzero(shared == number))
        return " / ".join(dict.fromkeys(found))


def match_actions(first: Model, second: Model) -> Matching:
    return _by_name(first.actions, second.actions) or _by_number(
        len(first.actions), len(second.actions), "actions"
    )


def match_states(first: Model, second: Model) -> Matching:
    if _same_states(first.states, second.states):
        return _by_number(len(first.states), len(second.states), "states")._replace(note=None)
    if found := _by_label(first.states, second.states):
        return found
    for side, (model, other) in enumerate([(first, second), (second, first)]):
        numbers = _full_numbers(model, len(other.states)) if is_plain(other.states) else None
        if numbers is not None:
            note = (
                f"states are matched by their numbers among all {len(other.states):,} combinations"
            )
            pair = numbers, np.arange(len(other.states))
            return Matching((pair[side], pair[1 - side]), note)
    return _by_number(len(first.states), len(second.states), "states")


def _by_label(first: States, second: States) -> Matching | None:
    for one, other in ((first, second), (second, first)):
        if is_plain(one) and not one.space.slots[0].domain.symbols and not is_plain(other):
            return None  # A number is never the label of a state with variables.
    names, others = first.space.names, second.space.names
    order = sorted(names) if sorted(names) == sorted(others) else None
    return _by_name(state_labels(first, order), state_labels(second, order))


def _same_states(first: States, second: States) -> bool:
    return same_space(first.space, second.space) and np.array_equal(first.keys, second.keys)


def same_space(first: Space, second: Space) -> bool:
    ours, theirs = first.slots, second.slots
    return [slot.name for slot in ours] == [slot.name for slot in theirs] and all(
        _same_domain(a.domain, b.domain) for a, b in zip(ours, theirs, strict=True)
    )


def _same_domain(one: Domain, other: Domain) -> bool:
    if one.grid and other.grid and not np.array_equal(one.grid.number, other.grid.number):
        return False
    if (one.kind, one.symbols, type(one.codes)) != (other.kind, other.symbols, type(other.codes)):
        return False
    return len(one) == len(other) and bool(np.all(one.codes == other.codes))


def _by_number(first: int, second: int, noun: str) -> Matching:
    return Matching((np.arange(first), np.arange(second)), f"{noun} are matched by number")


def _by_name(first: Sequence[str], second: Sequence[str]) -> Matching | None:
    """None if no name is shared. An export may have made `order_3` of `order(3)`."""
    if set(first) != set(second) and len(first) + len(second) < 250_000:
        plain = [list(map(plain_name, names)) for names in (first, second)]
        if set(plain[0]) >= set(second) or set(plain[1]) >= set(first):
            first, second = plain if all(len(set(p)) == len(p) for p in plain) else (first, second)
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*first, *second]))}
    if len(numbers) == len(first) + len(second):
        return None
    return Matching((np.arange(len(first)), np.array([numbers[name] for name in second])))


def _full_numbers(model: Model, total: int) -> Ints | None:
    """Each state's number had the model kept all `total` combinations, as environments do.

    They often number a map's walls too, so that way is tried as well.
    """
    states, sizes = model.states, model.space.sizes.tolist()
    if len(states) == total or not sizes:
        return None
    columns = [states.column(slot) for slot in range(len(sizes))]
    if math.prod(sizes) != total and model.grid is not None:
        columns[0] = model.space.slots[0].domain.places_at(columns[0])
        sizes[0] = model.grid.number.size
    return np.ravel_multi_index(columns, sizes) if math.prod(sizes) == total else None
