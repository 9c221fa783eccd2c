"""Arranges states for a faceted plot: on the map or on two axes, with a panel for each slice.

Variables that fit on neither the axes nor the panels are held at their values in a start.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdpspec.core.domains import Domain, Value, Variable, show
from mdpspec.core.model import Model
from mdpspec.core.states import Space
from mdpspec.render import theme
from mdpspec.render.basemap import cells_of, has_map
from mdpspec.support.arrays import Array, Ints
from mdpspec.support.diagnostics import error, listing, suggestion

MOST_MAPS, MOST_CHARTS = 16, 4
MOST_CELLS = 4_000_000  # In all the panels of a picture, unless one alone has more.
FEW_VALUES, LONGEST_JOINT_AXIS = 4, 32  # Variables with so few values share an axis.


class Dimension:
    """An axis or the panels: the distinct values that some slots take in some states, in order."""

    def __init__(self, model: Model, slots: list[int], states: Ints) -> None:
        self._slots = [model.space.slots[slot] for slot in slots]
        columns = [model.states.column(slot)[states] for slot in slots]
        self.place: Ints = np.zeros(len(states), np.int64)  # Of each state on the axis.
        first = np.zeros(1, np.int64)
        for column in columns:
            joint = self.place * (int(column.max()) + 1) + column
            _, first, self.place = np.unique(joint, return_index=True, return_inverse=True)
        self._positions, self.size = [column[first] for column in columns], len(first)
        self.name = theme.short(", ".join(slot.name for slot in self._slots), 70)
        if len(slots) > 2 and len({slot.name.partition("[")[0] for slot in self._slots}) == 1:
            self.name = theme.short(f"{self._slots[0].name} … {self._slots[-1].name}", 70)
        self.numbers: Array | None = None  # The values, if they are those of one number.
        if len(slots) == 1 and (domain := self._slots[0].domain).kind in ("integer", "real"):
            codes = domain.codes_at(self._positions[0])
            self.numbers = None if isinstance(domain.decode(int(codes.max())), str) else codes

    def label(self, place: int) -> str:
        values = self._values(place)
        if len(values) > 1 and all(isinstance(value, bool) for value in values):
            return "".join("●" if value else "○" for value in values)
        return theme.short(", ".join(map(show, values)), 24)

    def setting(self, place: int, between: str = ", ") -> str:
        pairs = zip(self._slots, self._values(place), strict=True)
        return between.join(theme.short(f"{s.name}={_named(s.domain, v)}") for s, v in pairs)

    def _values(self, place: int) -> list[Value]:
        return [s.domain[at[place]] for s, at in zip(self._slots, self._positions, strict=True)]


class Panel(NamedTuple):
    title: str
    states: Ints  # Rows x columns; -1 where there is no state.


class Facets(NamedTuple):
    """On a map there are no axes. Otherwise `y` has one place if at most one variable varies."""

    panels: list[Panel]
    x: Dimension | None
    y: Dimension | None
    held: str  # The values that the variables outside the picture are held at.

    def states(self) -> Ints:
        return np.concatenate([panel.states[panel.states >= 0] for panel in self.panels])


def facets_of(
    model: Model, at: Mapping[str, object] | None = None, most: int | None = None
) -> Facets:
    """The states with the values `at`, in at most `most` panels."""
    asked = _positions(model, at or {})
    states = _states_with(model, asked)
    on_map = has_map(model) and 0 not in asked
    free = [slot for slot in _varying(model, states) if slot or not on_map]
    across, down = ([], []) if on_map else _axes(model, free, states)
    rest, held = [slot for slot in free if slot not in across + down], list(asked)
    size = math.prod(Dimension(model, slots, states).size for slots in (across, down))
    size = model.grid.number.size if on_map and model.grid else size
    most = min(most or (MOST_MAPS if on_map else MOST_CHARTS), max(1, MOST_CELLS // size))
    while rest and Dimension(model, rest, _nonterminal(model, states)).size > most:
        held.append(rest.pop())
        column = model.states.column(held[-1])[states]
        states = states[column == column[model.start[states].argmax()]]
    setting = Dimension(model, sorted(held), states[:1]).setting(0)
    x, y = (
        (None, None)
        if on_map
        else (Dimension(model, across, states), Dimension(model, down, states))
    )
    panels = _panels(model, states, Dimension(model, rest, states), x, y)
    return Facets(panels, x, y, theme.short(setting, 90))


def _panels(
    model: Model, states: Ints, by: Dimension, x: Dimension | None, y: Dimension | None
) -> list[Panel]:
    if x and y:
        (rows, columns), shape = (y.place, x.place), (y.size, x.size)
    else:
        assert model.grid is not None
        (rows, columns), shape = cells_of(model, states), model.grid.number.shape
    panels = []
    for place in np.unique(by.place[np.isin(states, _nonterminal(model, states), kind="table")]):
        inside, numbers = by.place == place, np.full(shape, -1, np.int32)
        numbers[rows[inside], columns[inside]] = states[inside]
        panels.append(Panel(by.setting(place), numbers))
    return panels


def _nonterminal(model: Model, states: Ints) -> Ints:
    """The states that are not terminal, or all if there are none. Only they get a panel."""
    going = states[~model.tables.terminal[states]]
    return going if len(going) else states


def _varying(model: Model, states: Ints) -> list[int]:
    slots = range(len(model.space.slots))
    return [slot for slot in slots if np.ptp(model.states.column(slot)[states])]


def _axes(model: Model, free: list[int], states: Ints) -> tuple[list[int], list[int]]:
    """The slots across and down: the two with the most values, or many small ones together."""
    sizes = {slot: Dimension(model, [slot], states).size for slot in free}
    if len(free) > 3 and max(sizes.values()) <= FEW_VALUES:
        each = min(len(free) // 2, int(math.log(LONGEST_JOINT_AXIS + 0.5, max(sizes.values()))))
        return free[each : 2 * each], free[:each]
    widest = sorted(sorted(free, key=lambda slot: -sizes[slot])[:2])
    if len(widest) == 2 and sizes[widest[0]] > 4 * sizes[widest[1]]:
        widest.reverse()  # A long, thin picture is drawn wide, not tall.
    if len(widest) == 2 and math.prod(sizes[slot] for slot in widest) > 10 * MOST_CELLS:
        widest = widest[1:]
    return widest[-1:], widest[:-1]


def _positions(model: Model, at: Mapping[str, object]) -> dict[int, int]:
    """For each slot that `at` names, alone or with its array, the position of its value."""
    names, found = [slot.name for slot in model.space.slots], dict[int, int]()
    for name, value in at.items():
        if name in model.space.names:
            variable = model.space.variables[model.space.names.index(name)]
            first = names.index(next(variable.slots()).name)
        elif name in names:
            first = names.index(name)
            variable = Variable(*model.space.slots[first])
        else:
            known = listing(model.space.names, "or")
            hint = suggestion(name, [*model.space.names, *names]) or (known and f"try {known}")
            raise error(f"there is no variable `{name}`", hint=hint)
        found |= dict(enumerate(Space([variable]).positions([value]), first))
    return found


def _states_with(model: Model, positions: dict[int, int]) -> Ints:
    inside = np.ones(len(model.states), bool)
    for slot, position in positions.items():
        inside &= model.states.column(slot) == position
    if not inside.any():
        raise error("the model holds no state with these values", hint="no start leads to one")
    return np.flatnonzero(inside)


def _named(domain: Domain, value: Value) -> str:
    """A value as text; a cell is named by its mark if that is unique."""
    grid = domain.grid
    if grid is not None and isinstance(value, tuple):
        mark = grid.mark[value]
        if 0 < len(grid.mark_names[mark].strip()) <= 4 and (grid.mark == mark).sum() == 1:
            return str(grid.mark_names[mark])
    return show(value)
