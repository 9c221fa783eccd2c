"""A state as text for a terminal: the map, if there is one, above the variables' values.

`pos` stands in brackets and every other variable that holds a cell puts a letter on the map, so
the picture loses nothing without its colours.
"""

import string
from collections.abc import Callable, Iterator

from mdpspec.core.domains import show
from mdpspec.core.grid import Cell, Grid, walls_text
from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.support.diagnostics import printable

WINDOW_ROWS, WINDOW_COLUMNS = 25, 25  # A larger map is shown around `pos`.
MOST_LETTERS = 3  # In one cell.
HIGHLIGHT, LETTER_COLOURS = "30;43", ("1;34", "1;35", "1;32", "1;31", "1;36")


def state_text(model: Model, state: State, colour: bool = True) -> str:
    """The picture of one state; it ends with a line feed."""
    values, grid = state._asdict(), model.grid
    if grid is None or not isinstance(values.get("pos"), Cell):
        return "".join(printable(f"{name} = {show(v)}") + "\n" for name, v in values.items())
    letters = _letters(model)
    keys = {"pos": "[]"} | letters
    legend = [
        printable(f"{keys.get(name, ''):>2} {name} = {show(v)}") for name, v in values.items()
    ]
    lines = [*_map_lines(grid, values, letters, model.unshown_cells(state), colour), *legend]
    return "".join(line + "\n" for line in lines)


def _letters(model: Model) -> dict[str, str]:
    """A different letter for each variable of cells but `pos`, from its name where possible."""
    letters: dict[str, str] = {}
    for variable in model.space.variables:
        if variable.domain.kind == "cell" and variable.name != "pos":
            candidates = variable.name.lower() + string.ascii_lowercase
            free = (
                c for c in candidates if c in string.ascii_lowercase and c not in letters.values()
            )
            letters[variable.name] = next(free, "*")
    return letters


def _map_lines(
    grid: Grid,
    values: dict[str, object],
    letters: dict[str, str],
    unshown: list[Cell],
    colour: bool,
) -> Iterator[str]:
    pos = values["pos"]
    assert isinstance(pos, Cell)
    rows = _window(pos.row, grid.number.shape[0], WINDOW_ROWS)
    columns = _window(pos.col, grid.number.shape[1], WINDOW_COLUMNS)
    marks = {Cell(row, col): _mark(grid, Cell(row, col)) for row in rows for col in columns}
    room = min(len(letters), MOST_LETTERS)
    width = max(map(len, marks.values())) + room
    marks |= dict.fromkeys(unshown, ".")
    markers: dict[Cell, list[str]] = {}
    for number, (name, letter) in enumerate(letters.items()):
        tint = LETTER_COLOURS[number % len(LETTER_COLOURS)]
        for cell in set(_cells(values[name])):
            markers.setdefault(cell, []).append(_paint(letter, tint, colour))

    def cell_text(cell: Cell) -> str:
        here = markers.get(cell, [])[:room]
        text = marks[cell] + "".join(here) + " " * (width - len(marks[cell]) - len(here))
        if cell != pos:
            return f" {text} "
        return _paint("[", HIGHLIGHT, colour) + text + _paint("]", HIGHLIGHT, colour)

    if grid.framed:
        yield from _framed(grid, rows, columns, width + 2, cell_text)
    else:
        yield from ("".join(cell_text(Cell(row, col)) for col in columns).rstrip() for row in rows)
    if (len(rows), len(columns)) != grid.number.shape:
        yield f"rows {rows[0]}..{rows[-1]}, columns {columns[0]}..{columns[-1]}"


def _framed(
    grid: Grid, rows: range, columns: range, width: int, cell_text: Callable[[Cell], str]
) -> Iterator[str]:
    border = f"+{'-' * ((width + 1) * len(columns) - 1)}+"
    yield border
    for row in rows:
        sides = ["|" if grid.wall_right[row, col] else ":" for col in columns[:-1]] + ["|"]
        cells = (cell_text(Cell(row, col)) for col in columns)
        yield "|" + "".join(cell + side for cell, side in zip(cells, sides, strict=True))
        below = grid.wall_below[row, columns]
        if row != rows[-1] and below.any():
            yield f"+{walls_text(below, width, '+')}+"
    yield border


def _mark(grid: Grid, cell: Cell) -> str:
    """The cell's own mark if that is short; a colour or no mark is replaced by its meaning."""
    if grid.number[cell] < 0:
        return "#"
    written = grid.mark_names[grid.mark[cell]]
    if 0 < len(written) <= 4:
        return printable(written)
    if grid.terminal[cell] or grid.start[cell]:
        kinds = [kind.name for kind in grid.kinds if kind.mask[cell]]
        return kinds[-1][0].upper() if kinds else "*"
    return "."


def _window(centre: int, size: int, most: int) -> range:
    first = max(0, min(centre - most // 2, size - most))
    return range(first, min(size, first + most))


def _cells(value: object) -> Iterator[Cell]:
    if isinstance(value, Cell):
        yield value
    elif isinstance(value, tuple):
        for element in value:
            yield from _cells(element)


def _paint(text: str, code: str, colour: bool) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if colour else text
