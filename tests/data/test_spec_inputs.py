"""What a spec takes in: its own text, maps, data and parameters."""

import pytest
from support import SPECS

import mdpspec

YARD = """
param layout = file("yard.txt")
grid verbatim layout
cell floor ".", " ", "é"
cell block "#": wall
cell home "S": start
cell goal "G": terminal
moves up, down, left, right: cost 1
"""
ISSUE = 'param issue = "lifo"\naction sell:\n    reward 2 if issue == "lifo" else 1\n    end'


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["S . G\n. # é\n", "S   G\n. # .\n"])
def test_a_map_keeps_the_grids_form_through_a_parameter(text, encoding, tmp_path):
    (tmp_path / "yard.txt").write_text(text, encoding)
    (tmp_path / "a.mdp").write_text(YARD, encoding)
    model = mdpspec.load(tmp_path / "a.mdp")
    assert (len(model.states), mdpspec.solve(model).value) == (9, pytest.approx(4))


def test_a_missing_kind_of_terminal_cell_is_named():
    spec = 'grid "S.X"\ncell floor ".", "S"\ncell goal "G": terminal\ncell trap "X": terminal\n'
    (warning,) = mdpspec.loads(spec + "moves left, right").warnings()
    assert "no `goal` cell" in warning.message
    assert not mdpspec.load(SPECS / "pixel_maze.mdp").warnings()  # Its legend serves other maps.


def test_a_data_files_warning_reaches_the_model(tmp_path):
    (tmp_path / "d.csv").write_text("scale,10\n\nx,y,z\n1,2,3\n4,5,6\n")
    (tmp_path / "a.mdp").write_text('action go:\n  reward sum(file("d.csv")["x"])\n  end')
    (warning,) = mdpspec.load(tmp_path / "a.mdp").warnings()
    assert "above the header" in warning.message


@pytest.mark.parametrize("given", ["LIFO", "lifo ", "li-fo"])
def test_another_spelling_of_a_tested_string_is_an_error(given):
    with pytest.raises(mdpspec.SpecError, match='the spec tests for "lifo"'):
        mdpspec.loads(ISSUE, issue=given)


def test_a_new_string_takes_the_other_branch_with_a_warning():
    model = mdpspec.loads(ISSUE, issue="fifo")
    assert mdpspec.solve(model).value == 1
    assert 'only tests for "lifo"' in model.warnings()[0].message
    assert not mdpspec.loads(ISSUE).warnings()


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0", r'a picture.*grid file\("a.png"\)'),
        ("a.map", b"type octile\nheight 1\nwidth 2\nmap\n..\n", "a map"),
        ("a.txt", b"####\n#SG#\n####\n", r'a map.*grid file\("a.txt"\)'),
        ("a.txt", b"S . G\n. # .\n", "a map"),
        ("a.mdp", b"S.G\n...\n", "a map"),
        ("a.json", b'{"P": [[1]]}', r'JSON.*file\("a.json"\)'),
        ("a.xls", b"\xd0\xcf\x11\xe0\0", "save it as .xlsx"),
        ("a.csv", b"day,demand\nMon,1\n", r"lacks `state`.*file\("),
        ("a.txt", b"# To do\n# soon\n", "no action"),
    ],
)
def test_another_kind_of_file_is_told_how_to_be_used(name, content, expected, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(mdpspec.SpecError, match=f"(?s){expected}"):
        mdpspec.load(tmp_path / name)
