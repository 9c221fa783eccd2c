"""States as users see them, and as the model stores them.

A state is one position in a domain for each slot. The positions are packed, first slot most
significant, into a key of one or more 62-bit words, so that keys sort as states are numbered.
"""

import bisect
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from mdpspec.core.domains import Value, Variable, show
from mdpspec.support.arrays import Ints
from mdpspec.support.diagnostics import error, listing, suggestion

WORD_VALUES = 2**62
AT_ONCE = 4096  # States that are decoded together.


class State(tuple[Any, ...]):
    """A named tuple. Its fields may have any name, also `count` or `class`."""

    __slots__ = ()
    _fields: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a state has no variable {name!r}")

    def __repr__(self) -> str:
        return f"State({', '.join(f'{k}={v!r}' for k, v in self._asdict().items())})"

    def __str__(self) -> str:
        return ", ".join(f"{name}={show(value)}" for name, value in self._asdict().items()) or "()"

    def __reduce__(self) -> tuple[Any, ...]:
        return _make_state, (self._fields, tuple(self))

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, /, **values: Any) -> "State":
        merged = self._asdict() | values
        return _make_state(tuple(merged), tuple(merged.values()))


@cache
def _state_class(fields: tuple[str, ...]) -> type[State]:
    getters = {
        name: property(operator.itemgetter(place))
        for place, name in enumerate(fields)
        if not (name.startswith("_") and (name.endswith("__") or hasattr(State, name)))
    }
    return type("State", (State,), {**getters, "__slots__": (), "_fields": fields})


def _make_state(fields: tuple[str, ...], values: tuple[Any, ...]) -> State:
    return _state_class(fields)(values)


class Space:
    """Every combination of the variables' values, whether a model holds it or not."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)
        self.names = tuple(variable.name for variable in variables)
        self.slots = tuple(slot for variable in variables for slot in variable.slots())
        self.sizes = np.array([len(slot.domain) for slot in self.slots], np.int64)
        self.word = np.zeros(len(self.slots), np.int64)  # The word of the key that holds each slot,
        self.stride = np.ones(len(self.slots), np.int64)  # and the slot's weight in that word.
        words, filled = 0, 1
        for slot, size in reversed(list(enumerate(self.sizes.tolist()))):
            if filled * size > WORD_VALUES:
                words, filled = words + 1, 1
            self.word[slot], self.stride[slot] = words, filled
            filled *= size
        self.word = words - self.word
        self.words = words + 1

    def pack(self, positions: Ints) -> Ints:
        """Keys (... x words) for positions (... x slots)."""
        weights = self.stride[:, None] * (self.word[:, None] == np.arange(self.words))
        return np.asarray(positions @ weights, np.int64)

    def unpack(self, keys: Ints) -> Ints:
        return keys[..., self.word] // self.stride % self.sizes

    def state(self, positions: Sequence[int] | Ints) -> State:
        values = (slot.domain[at] for slot, at in zip(self.slots, positions, strict=True))
        return _make_state(self.names, tuple(_nest(values, v.shape) for v in self.variables))

    def states(self, keys: Ints) -> Iterator[State]:
        """The state for each row of keys. Each value that occurs is decoded just once."""
        columns = []
        for slot, positions in zip(self.slots, self.unpack(keys).T.tolist(), strict=True):
            values = {at: slot.domain[at] for at in set(positions)}
            columns.append(map(values.__getitem__, positions))
        rows = zip(*columns, strict=True) if columns else [()] * len(keys)
        if any(variable.shape for variable in self.variables):
            rows = [tuple(_nest(row, v.shape) for v in self.variables) for row in map(iter, rows)]
        return map(_state_class(self.names), rows)

    def positions(self, state: Sequence[Any] | Mapping[str, Any]) -> list[int]:
        """The positions of a state given as a tuple of values, or as a mapping by name."""
        state = [state] if isinstance(state, str) else state  # The symbol of a lone variable.
        by_name = isinstance(state, Mapping)
        if isinstance(state, Mapping):
            for name in state.keys() - set(self.names):
                raise error(f"there is no variable `{name}`", hint=suggestion(name, self.names))
            state = [state[name] for name in self.names if name in state]
        if len(state) != len(self.variables):
            wanted = listing(f"`{name}`" for name in self.names) or "no variables"
            shape = ", ".join(f'"{name}": ...' for name in self.names)
            hint = None if by_name else f"give one value for each, or write {{{shape}}}"
            raise error(f"a state needs values for {wanted}", hint=hint)
        pairs = zip(self.variables, state, strict=True)
        return [at for v, value in pairs for at in _positions(v, value, v.shape)]


def _nest(values: Iterator[Value], shape: tuple[int, ...]) -> Any:
    return tuple(_nest(values, shape[1:]) for _ in range(shape[0])) if shape else next(values)


def _positions(variable: Variable, value: Any, shape: tuple[int, ...]) -> list[int]:
    if not shape:
        position = variable.domain.position(value)
        if position is None:
            raise error(f"`{variable.name}` cannot be {show(value)}; it lies in {variable.domain}")
        return [position]
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != shape[0]:
        raise error(f"`{variable.name}` needs a list of {shape[0]} values, not {show(value)}")
    return [at for element in value for at in _positions(variable, element, shape[1:])]


class States:
    """The states of a model in the order of their numbers, each made on demand."""

    def __init__(self, space: Space, keys: Ints) -> None:
        self.space, self.keys = space, keys  # states x words, sorted

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, number: Any) -> Any:
        """The `State` with this number, or a list of them for a slice."""
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        return self.space.state(self.positions(operator.index(number)))

    def __iter__(self) -> Iterator[State]:
        blocks = (self.keys[at : at + AT_ONCE] for at in range(0, len(self), AT_ONCE))
        return itertools.chain.from_iterable(map(self.space.states, blocks))

    def __repr__(self) -> str:
        return f"<{len(self):,} states of {', '.join(self.space.names) or 'no variables'}>"

    def positions(self, number: int) -> list[int]:
        """One state's position in the domain of each slot."""
        positions: list[int] = self.space.unpack(self.keys[number]).tolist()
        return positions

    def column(self, slot: int) -> Ints:
        """Each state's position in the domain of one slot."""
        space = self.space
        positions: Ints = self.keys[:, space.word[slot]] // space.stride[slot] % space.sizes[slot]
        return positions

    def index(self, state: Sequence[Any] | Mapping[str, Any]) -> int:
        positions = self.space.positions(state)
        number = self.find(positions)
        if number is None:
            raise error(
                f"the model does not hold the state {self.space.state(positions)}",
                hint="no start leads to it; `states all` keeps such states",
            )
        return number

    def find(self, positions: Sequence[int] | Ints) -> int | None:
        """The number of the state with these positions, if the model holds it."""
        key = self.space.pack(np.array(positions, np.int64)).tolist()
        number = bisect.bisect_left(self.keys, key, key=np.ndarray.tolist)
        return number if number < len(self) and self.keys[number].tolist() == key else None

    def find_all(self, positions: Ints) -> Ints:
        """The number for each row of positions, or -1 where the model lacks the state."""
        keys = self.space.pack(positions)
        numbers = np.searchsorted(self._sortable, sortable(keys)).clip(max=len(self) - 1)
        return np.where((self.keys[numbers] == keys).all(axis=1), numbers, -1)

    @cached_property
    def _sortable(self) -> Ints:
        return sortable(self.keys)


def sortable(keys: Ints) -> Ints:
    """One comparable item for each row of keys."""
    if keys.shape[1] == 1:
        return keys[:, 0]
    return keys.astype(">i8").view(f"S{8 * keys.shape[1]}")[:, 0]
