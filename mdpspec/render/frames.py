"""A state as an RGB array: the map with the agent on it, above a row for each other variable.

It needs no tables. All of a model's frames have one size, a multiple of 16 as video codecs like.
A frame is a copy of the background with a few sprites on it, each drawn once and cached.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mdpspec.core.domains import Domain, Value, show
from mdpspec.core.grid import Cell
from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.render import theme
from mdpspec.render.basemap import BaseMap, has_map
from mdpspec.support.arrays import Array

WIDTH, LARGEST_CELL, MARGIN, ROW = 640, 96, 16, 28  # Pixels.
MOST_CELLS, WINDOW = 100, 40  # Along a side; a larger map is shown in parts of `WINDOW` cells.
MOST_ROWS, NARROWEST = 16, 384
MARKER_COLOURS = ("#b0538a", theme.BLUE, theme.GREEN, theme.RED)

_cameras: WeakKeyDictionary[Model, "Camera"] = WeakKeyDictionary()


def state_frame(model: Model, state: State) -> Array:
    """Height x width x 3 bytes."""
    if model not in _cameras:
        _cameras[model] = Camera(model)
    return _cameras[model].frame(state)


def map_image(model: Model) -> Image.Image:
    """The whole map with nothing on it."""
    assert model.grid is not None
    if max(rows_and_columns := model.grid.number.shape) <= MOST_CELLS:
        return Image.fromarray(Camera(model, rows=False).frame(None))
    size = [max(1, n * WIDTH // max(rows_and_columns)) for n in reversed(rows_and_columns)]
    return Image.fromarray(BaseMap(model.grid).colours).resize(size, Image.Resampling.BOX)


class Camera:
    def __init__(self, model: Model, captions: int = 0, rows: bool = True) -> None:
        """`captions` is the number of lines to leave free at the bottom."""
        self._basemap = (
            BaseMap(model.grid, model.objective.sign) if model.grid and has_map(model) else None
        )
        self._slots, self._name = model.space.slots[: MOST_ROWS + 1], theme.short(model.name)
        self._first = int(self._basemap is not None)  # The first slot with a row of its own.
        shape = model.grid.number.shape if model.grid and self._basemap else (0, 0)
        self._cells = tuple(n if max(shape) <= MOST_CELLS else min(n, WINDOW) for n in shape)
        self._side = min(LARGEST_CELL, WIDTH // max(1, *self._cells))
        self._is_window = self._cells != shape
        tall, wide = (self._side * count for count in self._cells)
        self._width = _rounded_up(max(wide + 2 * MARGIN, NARROWEST if self._basemap else 480))
        self._left = (self._width - wide) // 2
        self._below = MARGIN + (tall + MARGIN // 2 if self._basemap else ROW)
        self._listed = range(0 if self._is_window else self._first, rows * len(self._slots))
        self._captions = self._below + ROW * len(self._listed)
        self._height = _rounded_up(self._captions + ROW * captions + MARGIN // 2)
        self._gauge = 2 * self._width // 5, self._width - MARGIN - 72
        self._model = ref(model)  # A model's camera must not keep it alive.
        self._shown: tuple[Cell, Array] | None = None

    def frame(self, state: State | None, *captions: str) -> Array:
        values = _flat(state or ())[: len(self._slots)]
        pos = values[0] if values and isinstance(values[0], Cell) else Cell(0, 0)
        corner = self._corner(pos)
        if self._shown is None or self._shown[0] != corner:
            self._shown = corner, self._background(corner)
        frame = self._shown[1].copy()
        if self._basemap and values:
            self._blank_unshown(frame, corner, state or ())
            self._markers(frame, corner, values)
        for line, slot in enumerate(self._listed if values else ()):
            self._row(frame, self._below + ROW * line, self._slots[slot].domain, values[slot])
        for line, caption in enumerate(captions):
            _paste(frame, _text_sprite(caption, theme.INK), MARGIN, self._captions + ROW * line)
        return frame

    def palette(self, samples: Iterable[Image.Image]) -> Image.Image:
        """256 colours for all frames: those of the map and the markers, then the commonest."""
        counts: Counter[object] = Counter()
        for sample in samples:
            counts.update({colour: n for n, colour in sample.getcolors(2**16) or ()})
        fixed = theme.PAPER, theme.INK, theme.ORANGE, theme.RULE, *MARKER_COLOURS
        own: list[object] = [*map(theme.channels, fixed)]
        if self._basemap:
            own += [each for _, each in Image.fromarray(self._basemap.colours).getcolors() or ()]
        # Pillow matches colours roughly, and would put a near one in the place of one of these.
        others = np.array([colour for colour, _ in counts.most_common()]).reshape(-1, 3)
        colours = (
            own
            + others[np.abs(others[:, None] - np.array(own)).max(axis=2).min(axis=1) > 8].tolist()
        )
        image = Image.new("P", (1, 1))
        image.putpalette([channel for colour in colours[:256] for channel in colour])
        return image

    def _blank_unshown(self, frame: Array, corner: Cell, state: tuple[Any, ...]) -> None:
        """Paint them as floor, inside the lines and thin walls around them."""
        model, side, edge = self._model(), self._side, self._side // 24 + (self._side > 4)
        for cell in model.unshown_cells(state) if model else ():
            row, col = cell.row - corner.row, cell.col - corner.col
            if 0 <= row < self._cells[0] and 0 <= col < self._cells[1]:
                top, left = MARGIN + side * row, self._left + side * col
                inside = frame[top + edge : top + side - edge, left + edge : left + side - edge]
                inside[:] = theme.channels(theme.FLOOR)

    def _corner(self, pos: Cell) -> Cell:
        """The first cell shown. A window moves half its width at a time."""
        if not (self._basemap and self._is_window):
            return Cell(0, 0)
        ends = zip(pos, self._cells, self._basemap.open.shape, strict=True)
        half = WINDOW // 2
        return Cell(
            *(max(0, min((at - half // 2) // half * half, n - shown)) for at, shown, n in ends)
        )

    def _background(self, corner: Cell) -> Array:
        image = Image.new("RGB", (self._width, self._height), theme.PAPER)
        pen = ImageDraw.Draw(image)
        if self._basemap:
            image.paste(self._map(self._basemap, corner), (self._left, MARGIN))
        else:
            pen.text((MARGIN, MARGIN // 2), self._name, theme.INK, _font(17, bold=True))
        for line, slot in enumerate(self._listed):
            y, left = self._below + ROW * line + ROW // 2, MARGIN
            if self._has_marker(slot):
                sprite = self._marker(slot, 20)
                image.paste(Image.fromarray(sprite[0]), (left, y - 10), Image.fromarray(sprite[1]))
                left += 26
            pen.text(
                (left, y), theme.short(self._slots[slot].name, 15), theme.MUTED, _font(15), "lm"
            )
        return np.array(image)

    def _map(self, basemap: BaseMap, corner: Cell) -> Image.Image:
        (rows, columns), side, grid = self._cells, self._side, basemap.grid
        window = slice(corner.row, corner.row + rows), slice(corner.col, corner.col + columns)
        pixels = basemap.colours[window].repeat(side, 0).repeat(side, 1)
        if side >= 12:
            pixels[::side] = pixels[:, ::side] = theme.channels(theme.RULE)
        image = Image.fromarray(pixels)
        pen, weight = ImageDraw.Draw(image), max(1, side // 18)
        for walls, (x, y) in ((grid.wall_right, (1, 0)), (grid.wall_below, (0, 1))):
            for row, col in np.argwhere(walls[window]).tolist():
                ends = (col + x, row + y, col + 1, row + 1)
                pen.line([side * end for end in ends], theme.INK, weight)
        pen.rectangle((0, 0, image.width - 1, image.height - 1), outline=theme.WALL, width=2)
        for row, col in np.ndindex(rows * (side >= 24), columns):
            cell = corner.row + row, corner.col + col
            ink, name = theme.ink_on(basemap.colours[cell]), basemap.name(*cell)
            font = _font(int(side * min(0.22, 1.2 / max(1, len(name)))), bold=True)
            pen.text((side * (col + 0.08), side * (row + 0.05)), name, ink, font)
            place = side * (col + 0.5), side * (row + 0.55)
            pen.text(place, basemap.reward_text(*cell), ink, _font(side // 4), "mm")
        return image

    def _has_marker(self, slot: int) -> bool:
        return bool(self._basemap and slot and self._slots[slot].domain.kind == "cell")

    def _marker(self, slot: int, size: int) -> tuple[Array, Array]:
        return _disc_sprite(
            size, MARKER_COLOURS[(slot - 1) % len(MARKER_COLOURS)], self._slots[slot].name[0]
        )

    def _markers(self, frame: Array, corner: Cell, values: list[Value]) -> None:
        """The agent in the middle of its cell, and other variables' cells marked in the corners."""
        side = self._side
        for slot, cell in enumerate(values):
            if not isinstance(cell, Cell):
                continue
            row, col = cell.row - corner.row, cell.col - corner.col
            if 0 <= row < self._cells[0] and 0 <= col < self._cells[1]:
                size = max(6, int(side * (0.34 if slot else 0.58)))
                sprite = self._marker(slot, size) if slot else _disc_sprite(size, theme.ORANGE, "")
                x, y = ((0.9, 0.9), (0.1, 0.9), (0.9, 0.1))[(slot - 1) % 3] if slot else (0.5, 0.5)
                left, top = self._left + col * side, MARGIN + row * side
                _paste(frame, sprite, left + int(x * (side - size)), top + int(y * (side - size)))

    def _row(self, frame: Array, top: int, domain: Domain, value: Value) -> None:
        left, right = self._gauge
        if isinstance(value, int) and len(domain) > 1:
            share = (domain.position(value) or 0) / (len(domain) - 1)
            filled = left + round(share * (right - left))
            frame[top + 8 : top + 20, left:filled] = theme.channels(theme.BLUE)
            frame[top + 8 : top + 20, filled:right] = theme.channels(theme.RULE)
            left = right + 10
        _paste(frame, _text_sprite(theme.short(show(value), 24), theme.INK), left, top)


def _flat(value: Value | tuple[Any, ...]) -> list[Value]:
    if isinstance(value, Cell) or not isinstance(value, tuple):
        return [value]
    return [each for part in value for each in _flat(part)]


def _rounded_up(pixels: int) -> int:
    return -(-pixels // 16) * 16


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(theme.font_file(bold), max(1, size))


@lru_cache(maxsize=2048)
def _text_sprite(words: str, colour: str) -> tuple[Array, None]:
    image = Image.new("RGB", (int(_font(15).getlength(words)) + 2, ROW), theme.PAPER)
    ImageDraw.Draw(image).text((0, ROW // 2), words, colour, _font(15), "lm")
    return np.array(image), None


@lru_cache(maxsize=256)
def _disc_sprite(size: int, colour: str, letter: str) -> tuple[Array, Array]:
    """Colours and opacity, drawn larger and then reduced for a smooth rim."""
    image = Image.new("RGBA", (4 * size, 4 * size))
    pen, rim = ImageDraw.Draw(image), theme.PAPER if letter else theme.INK
    pen.ellipse((0, 0, 4 * size - 1, 4 * size - 1), colour, rim, max(3, size // 5))
    pen.text((2 * size, 1.9 * size), letter, theme.PAPER, _font(int(2.4 * size), bold=True), "mm")
    pixels = np.array(image.reduce(4))
    return pixels[..., :3].copy(), pixels[..., 3].copy()


def _paste(frame: Array, sprite: tuple[Array, Array | None], left: int, top: int) -> None:
    colours, opacity = sprite
    under = frame[top : top + len(colours), left : left + colours.shape[1]]
    colours = colours[: len(under), : under.shape[1]]
    if opacity is not None:
        weight = opacity[: len(under), : under.shape[1], None].astype(np.uint16)
        colours = (colours * weight + under * (255 - weight)) // 255
    under[:] = colours
