import io
import pickle
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mdpspec.data.maps import read_map_file, read_text_map
from mdpspec.support.diagnostics import Source, Span, SpecError
from mdpspec.support.limits import raise_limits


def quoted(text, form="plain"):
    return read_text_map(Span(Source("a", f'grid """{text}"""'), 8, 8 + len(text)), form)


def cells(found):
    return [[found.marks[mark] for mark in row] for row in found.mark]


def rows(found):
    return ["".join(row) for row in cells(found)]


@given(
    st.integers(2, 4).flatmap(
        lambda width: st.lists(st.text("#.Sé🐭", min_size=width, max_size=width), min_size=1)
    ),
    st.sampled_from(["", " ", "\t", "   "]),
    st.sampled_from(["", "  ", "\t"]),
    st.sampled_from(["\n", "  \n", "\n\n", "\r\n"]),
)
def test_layout_does_not_matter_and_each_cell_is_located(wanted, gap, indent, end):
    text = end.join(indent + gap.join(row) for row in wanted)
    found = read_map_file("a.txt", text.encode("utf-8-sig"), "plain")
    assert rows(found) == wanted
    locate = pickle.loads(pickle.dumps(found.locate))
    assert all(locate(r, c).text == m for r, row in enumerate(wanted) for c, m in enumerate(row))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("S.G", [["S", ".", "G"]]),
        ("S.\n    .G\n", [["S", "."], [".", "G"]]),
        ("\n   0  -1\n  10   0\n", [["0", "-1"], ["10", "0"]]),
        ("\n   1\n  -1\n", [["1"], ["-1"]]),
    ],
)
def test_plain_maps(text, wanted):
    assert cells(quoted(text)) == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("\n    S  \n       \n      G\n", ["S  ", "   ", "  G"]),
        ("\n    S\n\n      G\n    ", ["S  ", "   ", "  G"]),  # An editor stripped the spaces,
        ("\n\t###  \n\tS G\n\n", ["###", "S G"]),  # or added some to one line,
        ("  \n  ###  \n  S G  \n", ["###", "S G"]),  # or to all.
        ("\n  S \n  G \n", ["S ", "G "]),
        ("\n     \n  S G\n", ["   ", "S G"]),
    ],
)
def test_verbatim_maps(text, wanted):
    assert rows(quoted(text, "verbatim")) == wanted


def test_spaces_outside_a_wall_are_no_cells():
    assert rows(read_map_file("a.txt", b"### \n# # \n### \n", "verbatim")) == ["###", "# #", "###"]


def test_a_verbatim_file_keeps_its_first_columns():
    assert rows(read_map_file("a.txt", b" S\n G", "verbatim")) == [" S", " G"]


FRAMED = "+-----+\n|S: | |\n+-+ + +\n| : :G|\n+-----+\n"


def test_thin_walls():
    found = read_map_file("a.txt", FRAMED.encode(), "plain")
    assert found.framed and rows(found) == ["S  ", "  G"]
    assert np.argwhere(found.wall_right).tolist() == [[0, 1]]
    assert np.argwhere(found.wall_below).tolist() == [[0, 0]]
    assert (found.locate(1, 2).line, found.locate(1, 2).column) == (4, 6)


@pytest.mark.parametrize(
    ("text", "form", "expected"),
    [
        ("\n  \n", "plain", "no cells"),
        ("\nS . G\n. .\n", "plain", "a:3:1: .* 2 cells, but the first row has 3"),
        ("\nS.G\n..\n", "plain", "a:3:1: .* 2 cells"),
        ("\n ..\n.. \n", "plain", "a:3:1: .* not indented like"),
        ("\n#####\n#SG#\n#####\n", "verbatim", "a:3:1: .* 4 cells, but 2 other rows have 5"),
        ("\n####\n#SG##\n####\n", "verbatim", "a:3:1: .* 5 cells, but 2 other rows have 4"),
        ("\nS.\n...\n..G\n", "plain", "a:2:1: .* 2 cells, but 2 other rows have 3"),
        ("\nS . . .\n. . .\n. . G\n", "plain", "a:2:1: .* 4 cells, but 2 other rows have 3"),
        ("\n S.\n..\n.G\n", "plain", "a:2:2: .* not indented like 2 other rows"),
        ("\n+-----+\n|S:G|\n+---+\n", "framed", "a:2:1: .* 7 characters"),
        ("\nS\tG\n", "verbatim", "a:2:2: .* a tab"),
        ("\n|S:G|\n", "framed", "border"),
        ("\n+--+\n|SG|\n+--+\n", "framed", "border"),
        ("\n+---+\n|SG |\n+---+\n", "framed", "a:3:3: .*`G` cannot stand here"),
        ("\n+---+\n|S:G:\n+---+\n", "framed", "a:3:5"),
        ("\n+---+\n|S:||\n+---+\n", "framed", "a:3:4: .* where a cell should"),
        ("\n+---+\n|S:G |\n+---+\n", "framed", "6 characters"),
        ("\n+---+\n+- -+\n|S:G|\n+---+\n", "framed", "between two rows"),
        ("\n+-+\n|S|\n+=+\n|G|\n+-+\n", "framed", "a:4:2"),
        ("\n+-+\n", "framed", "no cells"),
    ],
)
def test_slips_in_text_maps(text, form, expected):
    with pytest.raises(SpecError, match=expected):
        quoted(text, form)


def test_moving_ai():
    text = "type octile\r\nheight 2\r\nwidth 3\r\nmap\r\n.@T\r\n...\r\n"
    assert rows(read_map_file("a.map", text.encode(), "plain")) == [".@T", "..."]
    with pytest.raises(SpecError, match="2 rows of 3 cells, which is not what its header says"):
        read_map_file("a.map", text.replace("height 2", "height 3").encode(), "plain")


def picture(image, ending="png", **options):
    content = io.BytesIO()
    image.save(content, ending, **options)
    return cells(read_map_file(f"a.{ending.upper()}", content.getvalue(), "plain"))


RED, GREY, WHITE, BLACK = (255, 0, 0), (128, 128, 128), (255, 255, 255), (0, 0, 0)


@pytest.mark.parametrize("ending", ["png", "bmp"])
@pytest.mark.parametrize(
    ("mode", "colour"), [("RGB", RED), ("RGBA", RED), ("P", RED), ("L", GREY), ("1", BLACK)]
)
def test_image_modes(mode, colour, ending):
    wanted = [[colour, WHITE, WHITE], [BLACK, BLACK, WHITE]]
    assert picture(Image.fromarray(np.uint8(wanted)).convert(mode), ending) == wanted


def test_deep_greys_are_scaled():
    assert picture(Image.fromarray(np.uint16([[0, 0x8080, 0xFFFF]]))) == [[BLACK, GREY, WHITE]]


def test_a_transparent_pixel_is_not_the_colour_beneath():
    with pytest.raises(SpecError, match="row 0, column 1 is transparent"):
        picture(Image.fromarray(np.uint8([[[0, 0, 0, 250], [0, 0, 0, 0]]])))
    with pytest.raises(SpecError, match="row 0, column 0 is transparent"):
        picture(Image.new("P", (1, 1)), transparency=0)


def chunk(content):
    return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))


@pytest.mark.parametrize(("side", "expected"), [(10**5, "10,000,000,000 pixels"), (9, "damaged")])
def test_the_header_is_checked_before_the_pixels(side, expected):
    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    with pytest.raises(SpecError, match=expected):
        read_map_file("a.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"), "plain")


def test_other_images_are_named():
    with pytest.raises(SpecError, match="not a PNG or BMP"):
        picture(Image.new("RGB", (2, 2)), "jpeg")


@pytest.mark.parametrize("text", ["...\n...", ". . .\n. . .", FRAMED])
def test_the_limit_on_cells(text):
    with raise_limits(cells=5), pytest.raises(SpecError, match="6 cells; the limit is 5"):
        read_map_file("a.txt", text.encode(), "plain")
