"""Maps of marks, from text, MovingAI files, and PNG or BMP images."""

import io
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from os.path import commonprefix
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mdpspec.data.text import decode
from mdpspec.support.arrays import Array, Bools, Ints
from mdpspec.support.diagnostics import Source, Span, counted, error
from mdpspec.support.limits import require_within

Form: TypeAlias = Literal["plain", "verbatim", "framed"]
Mark: TypeAlias = str | tuple[int, int, int]

MOST_COLOURS = 1_000_000
IMAGE_ENDINGS = (".png", ".bmp", ".jpg", ".jpeg", ".gif", ".tif", ".tiff", ".webp")
MOVING_AI = re.compile(r"\s*type[ \t]+\w+\s+((?:(?:height|width)[ \t]+[0-9]{1,9}\s+){2})map\b")
_WORD = re.compile(r"\S+")
LEAST_OPACITY = 255 - 32  # As far from opaque as a channel may be from its mark.


class Map(NamedTuple):
    """Every array is rows x columns."""

    mark: Ints  # An index into `marks`.
    marks: tuple[Mark, ...]
    wall_right: Bools  # Thin walls; the border is not marked.
    wall_below: Bools
    framed: bool
    locate: Callable[[int, int], Span | str]  # Where the cell at a row and column is written.


def read_map_file(path: str, content: bytes, form: Form, skip: int = 0) -> Map:
    """A PNG or BMP image, a MovingAI map or a text map. A `+--` border makes plain text framed.

    `skip` lines of a text are left out.
    """
    if path.lower().endswith(IMAGE_ENDINGS):
        return _image_map(path, content)
    source = decode(path, content)
    start = len(source.text) - len("".join(source.text.split("\n", skip)[skip:]))
    if not skip and (header := MOVING_AI.match(source.text)):
        return _moving_ai_map(source, header)
    if form == "plain" and re.match(r"\s*\+-[-+]", source.text[start:]):
        form = "framed"
    return read_text_map(Span(source, start, len(source.text)), form)


def read_text_map(span: Span, form: Form) -> Map:
    """The map between the triple quotes of a spec, or in a whole file."""
    lines = _lines(span)
    rows = [row for row in map(_trimmed, lines) if row.end > row.start]
    if not rows:
        raise error("the map has no cells", span)
    if form == "framed":
        return _framed_map(rows)
    return _plain_map(rows) if form == "plain" else _verbatim_map(lines, quoted=_is_quoted(span))


def _is_quoted(span: Span) -> bool:
    return span.source.text[: span.start].endswith('"')


def _lines(span: Span) -> list[Span]:
    lines, start = [], span.start
    for text in span.text.split("\n"):
        lines.append(Span(span.source, start, start + len(text)))
        start += len(text) + 1
    return lines


def _trimmed(line: Span) -> Span:
    text = line.text.rstrip()
    end = line.start + len(text)
    return Span(line.source, end - len(text.lstrip()), end)


def _indentation(row: Span) -> str | None:
    """What precedes a row on its line; None for a row that follows the opening quotes."""
    before = row.source.text[row.start - row.column + 1 : row.start]
    return None if before.strip() else before


def _plain_map(rows: list[Span]) -> Map:
    if any(len(row.text.split(None, 1)) > 1 for row in rows):
        return _word_map(rows)
    margins = [(row, _indentation(row)) for row in rows]
    indented = [(row, len(margin.expandtabs(4))) for row, margin in margins if margin is not None]
    if odd := odd_one_out([depth for _, depth in indented]):
        row = indented[odd.row][0]
        if len({len(row.text) for row in rows}) > 1 or len(row.text) == 1:
            return _word_map(rows)  # A single column of words, such as aligned numbers.
        hint = "line the rows up, or write `grid verbatim` if the spaces are cells"
        raise error(f"this row is not indented like {odd.others}", row, hint)
    return _character_map(rows, _equal_width(rows))


def _word_map(rows: list[Span]) -> Map:
    hint = "spaces part the cells here; `grid verbatim` makes each space a cell"
    width = _common_size(rows, [len(row.text.split()) for row in rows], "cell", hint)
    _require_cells(len(rows) * width, rows[0])
    numbers: dict[str, int] = defaultdict(count().__next__)
    mark = np.empty((len(rows), width), np.int32)
    for number, row in enumerate(rows):
        words = row.text.split()
        mark[number] = np.fromiter(map(numbers.__getitem__, words), np.int32, width)
    return _open_map(mark, tuple(numbers), partial(_locate_word, rows))


def _verbatim_map(lines: list[Span], quoted: bool) -> Map:
    """Editors add and strip spaces at the ends of lines, so those count only where all agree."""
    padded_everywhere = quoted and lines[0].text.isspace()
    if quoted:
        lines = _without_margin(lines)
    visible = [number for number, line in enumerate(lines) if line.text.strip()]
    texts = [lines[number].text.rstrip() for number in visible]
    width, lengths = max(map(len, texts)), {len(lines[number].text) for number in visible}
    # One mark runs along the top and down the right side.
    walled = len(texts) > 2 and len({*texts[0], *(text[-1] for text in texts)}) == 1
    if len(lengths) == 1 and not (padded_everywhere or walled):
        width = lengths.pop()
    # Beyond the first and last visible rows, a line is a row only if it is exactly a row of spaces.
    full = [n for n, line in enumerate(lines) if line.text == " " * width and not padded_everywhere]
    rows = lines[min(visible + full) : max(visible + full) + 1]
    _refuse_tabs(rows, width)
    if walled:
        hint = "if a row ends in cells that are spaces, write those spaces"
        _common_size(rows, [min(len(row.text), width) for row in rows], "cell", hint)
    return _character_map(rows, width)


def _without_margin(lines: list[Span]) -> list[Span]:
    """The lines between quotes, less their common indentation and the quotes' own lines."""
    first = [_trimmed(lines[0])] if lines[0].text.strip() else []
    rest = lines[1:] if lines[-1].text.strip() else lines[1:-1]
    margins = [_indentation(_trimmed(line)) or "" for line in rest if line.text.strip()]
    margin = len(commonprefix(margins))  # noqa: RUF071 (these are not paths)
    return first + [line._replace(start=min(line.start + margin, line.end)) for line in rest]


def _refuse_tabs(rows: list[Span], width: int) -> None:
    for number, row in enumerate(rows):
        if (column := row.text.find("\t", 0, width)) >= 0:
            place = _locate_character(rows, 0, 1, number, column)
            raise error("a tab has no fixed width in a map", place, "write spaces instead")


def _framed_map(lines: list[Span]) -> Map:
    for border in (lines[0], lines[-1]):
        if not re.fullmatch(r"\+-[-+]*\+", border.text) or len(border.text) % 2 == 0:
            hint = "three cells need `+-----+`: a character for each cell and each gap between"
            raise error("a framed map opens and closes with a border", border, hint)
    width = len(lines[0].text)
    _refuse_tabs(lines, width)
    _equal_width(lines, "character")
    rows = [line for line in lines if line.text[0] != "+"]
    if not rows:
        raise error("the map has no cells", lines[0])
    _require_cells(len(rows) * (width // 2), rows[0])
    codes = _codes(rows, width)
    _require_among(codes[:, :: width - 1], "|", rows, 0, width - 1, "a row opens and ends with `|`")
    between = "between cells stands `|` for a wall, or `:` or a space"
    _require_among(codes[:, ::2], "|: ", rows, 0, 2, between)
    for row, column in np.argwhere(codes[:, 1::2] == ord("|"))[:1]:
        place = _locate_character(rows, 1, 2, row, column)
        raise error("this `|` stands where a cell should", place, "cells take every other column")
    mark, found = _numbered(codes[:, 1::2])
    wall_right = codes[:, 2::2] == ord("|")
    wall_right[:, -1] = False
    wall_below = _walls_below(lines[1:-1], mark.shape)
    locate = partial(_locate_character, rows, 1, 2)
    return Map(mark, tuple(map(chr, found)), wall_right, wall_below, True, locate)


def _walls_below(inner: list[Span], shape: tuple[int, ...]) -> Bools:
    walls, row = np.zeros(shape, bool), -1
    is_wall = [True, *(line.text[0] == "+" for line in inner), True]
    for number, line in enumerate(inner, 1):
        if not is_wall[number]:
            row += 1
            continue
        if is_wall[number - 1] or is_wall[number + 1]:
            raise error("a row of walls must stand between two rows of cells", line)
        codes = _codes([line], len(line.text))
        under = "under a cell stands `-` for a wall, or a space"
        _require_among(codes[:, 1::2], "-: ", [line], 1, 2, under)
        _require_among(codes[:, ::2], "+-|: ", [line], 0, 2, "at a corner stands `+` or a space")
        walls[row] = codes[0, 1::2] == ord("-")
    return walls


def _require_among(
    codes: Array, allowed: str, rows: list[Span], first: int, step: int, rule: str
) -> None:
    stray = np.logical_and.reduce([codes != ord(character) for character in allowed])
    if stray.any():
        row, column = divmod(int(stray.argmax()), stray.shape[1])
        place = _locate_character(rows, first, step, row, column)
        raise error(f"`{place.text}` cannot stand here in a framed map", place, rule)


def _moving_ai_map(source: Source, header: re.Match[str]) -> Map:
    words = header[1].split()
    sizes = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    place = _trimmed(Span(source, *header.span(1)))
    lines = _lines(Span(source, header.end(), len(source.text)))
    rows = [row for row in map(_trimmed, lines) if row.end > row.start]
    width = _equal_width(rows) if rows else 0
    if not rows or sizes != {"height": len(rows), "width": width}:
        found = f"{counted(len(rows), 'row')} of {counted(width, 'cell')}"
        raise error(f"the map has {found}, which is not what its header says", place)
    return _character_map(rows, width)


def _image_map(path: str, content: bytes) -> Map:
    mark, colours = _numbered(read_pixels(path, content))
    if len(colours) > MOST_COLOURS:
        raise error(f"the image has {len(colours):,} colours, too many for a map", path)
    marks = tuple((colour & 255, colour >> 8 & 255, colour >> 16) for colour in colours)
    return _open_map(mark, marks, partial(_locate_pixel, path))


def _character_map(rows: list[Span], width: int) -> Map:
    _require_cells(len(rows) * width, rows[0])
    mark, found = _numbered(_codes(rows, width))
    return _open_map(mark, tuple(map(chr, found)), partial(_locate_character, rows, 0, 1))


def _open_map(mark: Ints, marks: tuple[Mark, ...], locate: Callable[[int, int], Span | str]) -> Map:
    return Map(mark, marks, np.zeros(mark.shape, bool), np.zeros(mark.shape, bool), False, locate)


def _codes(rows: list[Span], width: int) -> Array:
    """The code point of each character, with spaces after a short row."""
    texts = np.array([row.text.ljust(width) for row in rows], f"U{width}")
    return texts.view(np.uint32).reshape(len(rows), width)


def _numbered(codes: Array) -> tuple[Ints, list[int]]:
    """An index for each code, and the distinct codes. A table is quicker than sorting."""
    present = np.zeros(int(codes.max()) + 1, bool)
    present[codes] = True
    found = np.flatnonzero(present)
    numbers = np.zeros(len(present), np.int32)
    numbers[found] = np.arange(len(found))
    return numbers[codes], found.tolist()


def _equal_width(rows: list[Span], unit: str = "cell") -> int:
    return _common_size(rows, [row.end - row.start for row in rows], unit)


def _common_size(rows: list[Span], sizes: list[int], unit: str, hint: str | None = None) -> int:
    if odd := odd_one_out(sizes):
        raise error(f"this row has {odd.contrast(unit)}", rows[odd.row], hint)
    return sizes[0]


class OddRow(NamedTuple):
    row: int
    size: int
    usual: int
    others: str  # The rows that have the usual size.

    def contrast(self, unit: str) -> str:
        verb = "has" if self.others.endswith("row") else "have"
        return f"{counted(self.size, unit)}, but {self.others} {verb} {self.usual:,}"


def odd_one_out(sizes: list[int]) -> OddRow | None:
    """The first row that differs from most rows in size."""
    if len(counts := Counter(sizes)) < 2:
        return None
    usual, votes = counts.most_common(1)[0]
    row = next(row for row, size in enumerate(sizes) if size != usual)
    others = "the first row" if votes == 1 else f"{votes:,} other rows"
    return OddRow(row, sizes[row], usual, others)


def _require_cells(cells: int, place: Span) -> None:
    require_within("cells", cells, "the map has {} cells", place)


def _locate_character(rows: list[Span], first: int, step: int, row: int, column: int) -> Span:
    start = min(rows[row].start + first + step * int(column), rows[row].end)
    return Span(rows[row].source, start, start + 1)


def _locate_word(rows: list[Span], row: int, column: int) -> Span:
    source, start, end = rows[row]
    word = next(islice(_WORD.finditer(source.text, start, end), column, None))
    return Span(source, *word.span())


def _locate_pixel(path: str, _row: int, _column: int) -> str:
    return path


def read_pixels(path: str, content: bytes) -> Array:
    """Rows x columns of colours, each `red + 256 * green + 65536 * blue`."""
    try:
        pixels = _rgba(path, content)
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error) as problem:
        raise error(f"the image is damaged: {problem}", path) from None
    # What shows through depends on the viewer, and the colour stored beneath is arbitrary.
    clear = pixels[..., 3] < LEAST_OPACITY
    if clear.any():
        row, column = divmod(int(clear.argmax()), clear.shape[1])
        message = f"the pixel at row {row}, column {column} is transparent, so it has no colour"
        raise error(message, path, "fill the background, or save the image without transparency")
    colours: Array = pixels.view("<u4")[..., 0] & 0xFFFFFF
    return colours


def _rgba(path: str, content: bytes) -> Array:
    from PIL.BmpImagePlugin import BmpImageFile
    from PIL.PngImagePlugin import PngImageFile

    if not content.startswith((b"\x89PNG", b"BM")):
        raise error("this is not a PNG or BMP image", path, "save it as PNG, a pixel for each cell")
    # These read only the header, and leave the size to our own limit.
    image = (BmpImageFile if content.startswith(b"BM") else PngImageFile)(io.BytesIO(content))
    require_within("cells", image.width * image.height, "the image has {} pixels", path)
    if image.mode in ("I", "I;16"):  # Pillow would clip 16-bit greys rather than scale them.
        deep = np.asarray(image)
        grey = (deep >> 8).astype(np.uint8)
        opacity = np.uint8(255) * (deep != image.info.get("transparency", -1))
        return np.stack([grey, grey, grey, opacity], axis=-1)
    return np.asarray(image.convert("RGBA"))
