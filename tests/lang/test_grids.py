"""Grids: their forms, kinds of cell, attributes, moves and slips."""

import numpy as np
import pytest
from lang.shorthand import following, load, paid, starts, value
from PIL import Image
from pytest import approx

import mdpspec

KINDS = """
cell floor ".", " "
cell block "#": wall
cell home "S": start
cell goal "G": terminal
moves up, down, left, right: cost 1
"""
OPEN = "grid blank(5, 5)\ncell home where row == 2 and col == 2: start\n"


def cells(found):
    return {tuple(state[0]): p for state, p in found.items()}


@pytest.mark.parametrize(
    "layout",
    [
        '"""\n    S # G\n\n    . . .  \n"""',
        '"""\n\tS#G\n\t...\n"""',
        'verbatim """\nS#G\n.  \n"""',
        'framed """\n+-----+\n|S|#|G|\n| : : |\n+-----+\n"""',
        'framed """\n+-+-+-+\n|S|. G|\n+ +-+ +\n|. . .|\n+-+-+-+\n"""',
        '[["S", "#", "G"], [".", ".", "."]]',
        '["S#G", "..."]',
        'layout\nparam layout = """\nS#G\n...\n"""',
    ],
)
def test_forms(layout):
    assert value(f"grid {layout}\n{KINDS}") == 4


def test_marks_of_several_characters():
    text = 'grid """\n    start -1 +10\n"""\ncell home "start": start\ncell toll -1: cost 1\n'
    assert value(text + "cell prize +10: reward 10, terminal\nmoves right") == 9


def test_layouts_from_python_and_from_files(tmp_path):
    white, black, blue, red = (255, 255, 255), (0, 0, 0), (0, 0, 255), (255, 0, 0)
    pixels = [[blue, black, (230, 30, 5)], [white] * 3]
    Image.fromarray(np.array(pixels, np.uint8)).save(tmp_path / "maze.bmp")
    text = 'param layout = file("maze.bmp")\ngrid layout\n' + KINDS.replace(', " "', "")
    for mark, colour in zip(".#SG", (white, black, blue, red), strict=True):
        text = text.replace(f'"{mark}"', f"rgb{colour}")
    (tmp_path / "maze.mdp").write_text(text)
    for params in ({}, {"layout": pixels}, {"layout": np.array(pixels, np.uint8)}):
        assert mdpspec.solve(mdpspec.load(tmp_path / "maze.mdp", **params)).value == 4


def test_a_text_map_in_a_file(tmp_path):
    (tmp_path / "maze.txt").write_text("S#G\n...\n")
    (tmp_path / "maze.mdp").write_text('param name = "maze.txt"\ngrid file(name)\n' + KINDS)
    assert mdpspec.solve(mdpspec.load(tmp_path / "maze.mdp")).value == 4


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        ("up, down, left, right, stay", [(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)]),
        ("north, south, west, east", [(-1, 0), (1, 0), (0, -1), (0, 1)]),
        ("up_left, up_right, down_left, down_right", [(-1, -1), (-1, 1), (1, -1), (1, 1)]),
        ("north_west, north_east, south_west, south_east", [(-1, -1), (-1, 1), (1, -1), (1, 1)]),
    ],
)
def test_directions(names, steps):
    model = load(f"{OPEN}moves {names}")
    assert model.actions == tuple(names.split(", "))
    for name, (down, right) in zip(model.actions, steps, strict=True):
        assert cells(following(model, name)) == {(2 + down, 2 + right): 1}


def test_slips_are_relative_to_the_heading_and_stay_never_slips():
    slip = "slip forward 0.4, left 0.3, right 0.15, back 0.1, stay 0.05"
    model = load(f"{OPEN}moves right, up_left, stay\n{slip}")
    chances = 0.4, 0.3, 0.15, 0.1, 0.05
    for action, targets in [
        ("right", [(2, 3), (1, 2), (3, 2), (2, 1), (2, 2)]),
        ("up_left", [(1, 1), (3, 1), (1, 3), (3, 3), (2, 2)]),
    ]:
        assert cells(following(model, action)) == approx(dict(zip(targets, chances, strict=True)))
    assert cells(following(model, "stay")) == {(2, 2): 1}


def test_a_slip_may_depend_on_the_cell():
    text = "cell ice where col == 2: p = 0.25\nmoves up\nslip forward 1 - pos.p, right pos.p"
    model = load(OPEN + text)
    assert cells(following(model, "up")) == {(1, 2): 0.75, (2, 3): 0.25}
    assert cells(following(model, "up", [(2, 3)])) == {(1, 3): 1}


def test_diagonals_cut_corners():
    model = load('grid ["S#", "#G"]\n' + KINDS.replace("up, down, left, right", "down_right"))
    assert mdpspec.solve(model).value == 1


def test_a_later_attribute_replaces_an_earlier_one_and_bumps_pay():
    text = """
        grid blank(1, 3)
        cell anywhere where true: cost 5, start
        cell edge where col != 1: reward col + 1
        let col = pos.col
        moves left, right: reward 100 * col
    """
    model = load(text)
    assert model.tables.reward.tolist() == [1, -5, 101, 103, 195, 203]


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("len(cells) + 10 * len(top)", 27),
        ("10 * top[1].row + top[1].col", 1),
        ("(pos in top) + 10 * (at(1, 0) in top | low)", 11),
        ("is_open(0, 2) + 10 * is_open(-1, 0) + 100 * is_open(1, 3)", 100),
        ("move(pos, right, 5).col + 10 * move(at(1, 0), east, 5).col", 31),
        ("move(pos, down, 0) == pos", 1),
        ("move(pos, [up, down][pos.row + 1], 1).row", 1),
        ("pos.depth + at(1, 3).depth + at(1, 1).wet + pos.wet", 2.5),
        ("min(distance(pos, each) for each in low if each.col > 1)", 3),
        ("sum(is_open(pos.row + r, pos.col + c) for r in -1..1 for c in -1..1)", 4),
        ("{top[0]: 7, low[0]: 8}[pos]", 7),
    ],
)
def test_cells_in_expressions(expression, wanted):
    declarations = """
        grid blank(2, 4)
        cell top where row == 0 and col < 3
        cell block where row == 0 and col == 2: wall
        cell low where row == 1: depth = col / 2, wet = col == 1
        cell home where row + col == 0: start
        let soaked = pos.wet and pos.depth > 1
        def distance(a, b) = abs(a.row - b.row) + abs(a.col - b.col)
    """
    assert paid(expression, declarations) == wanted


def test_the_order_of_a_step():
    """The move, the block, `each step`, the cell's reward, one jump, and the terminal test."""
    text = """
        grid "S . . P a b"
        cell floor "."
        cell home "S": start
        cell pad "P": reward 1, jump to out
        cell out "a", "b": reward 1000
        cell last "b": terminal
        moves right:
            reward 10 * pos'.col
            pos' = move(pos', right, 1)
        each step:
            reward 100 * pos'.col
            pos' = move(pos', right, 1)
    """
    model = load(text)
    found = [(p, model.states[s].pos.col, r, done) for p, s, r, done in model.outcomes(0, "right")]
    assert found == [(0.5, 4, 211, False), (0.5, 5, 211, True)]


def test_each_kind_jumps_to_its_own_targets():
    text = """
        grid "a P S Q b b"
        cell home "S": start
        cell one "a"
        cell two "b"
        cell first "P": jump to one
        cell second "Q": jump to two
        moves left, right
    """
    model = load(text)
    assert cells(following(model, "left", [(0, 2)])) == {(0, 0): 1}
    assert cells(following(model, "right", [(0, 2)])) == {(0, 4): 0.5, (0, 5): 0.5}


MAZE = """
    grid [[0, 0, 0, 1], [0, 9, 0, -1], [0, 0, 0, 0]]
    cell floor 0: reward -0.04
    cell block 9: wall
    cell goal 1: reward 1, terminal
    cell trap -1: reward -1, terminal
    cell home where row == 2 and col == 0: start
    moves up, down, left, right
    slip forward 0.8, left 0.1, right 0.1
"""


def test_rewards_on_arrival_and_on_leave():
    assert value(MAZE) == approx(0.7453082192)
    model = load(MAZE + "    rewards on leave\n    each step: reward 50 * (pos in goal)")
    solution, goal = mdpspec.solve(model), model.index(pos=(0, 3))
    assert (solution.value, solution.values[goal]) == approx((0.7053082192, 1))
    assert model.offered(goal) == [0, 1, 2, 3]


def test_pos_comes_first_and_starts_on_any_cell_that_is_not_terminal():
    text = 'state key: bool = false\ngrid ".#.G"\n' + KINDS
    model = load(text)
    assert model.space.names == ("pos", "key")
    assert cells(starts(model)) == {(0, 0): 0.5, (0, 2): 0.5}


def test_cells_as_values_of_variables_and_arguments():
    text = """
        grid "S . C . C"
        cell floor "."
        cell home "S": start
        cell coin "C"
        state taken[coin]: bool = false
        state cat: cells | {away} = away
        moves right:
            if pos' in coin and not taken[pos']:
                taken'[pos'] = true
                reward 3
        action leap(to: coin) when cat == away:
            pos' = to
            cat' = pos
        each step: cost 1
        terminal when all(taken)
    """
    model = load(text)
    assert model.actions == ("right", "leap(at(0, 2))", "leap(at(0, 4))")
    assert mdpspec.solve(model).value == approx(6 - 4)


def test_on_leave_a_terminal_cell_offers_every_action():
    text = """
        grid blank(1, 2)
        cell goal where col == 1: terminal, reward 5
        rewards on leave
        action hop when pos.col == 0: pos' = at(0, 1)
    """
    assert value(text) == 5


def test_a_drawn_parameter_may_set_rewards_and_slips():
    text = """
        param prize ~ uniform([2, 4])
        grid blank(1, 2)
        cell goal where col == 1: terminal, reward prize * col
        moves right
        slip forward 1 / prize, stay 1 - 1 / prize
    """
    drawn = [load(text).with_draw(seed).outcomes(0, "right")[1] for seed in range(12)]
    assert {(each.probability, each.reward) for each in drawn} == {(0.5, 2), (0.25, 4)}
