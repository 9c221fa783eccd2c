import openpyxl
import pytest

import mdpspec

MOVES = [
    ["Upkeep"],
    ["discount", 0.5],
    [],
    ["state", "action", "next state", "probability"],
    [1, "run", 1, 0.75],
    [None, None, 2, 0.25],
    [2, "mend", 1, 1],
]
VALUES = [152 / 9, 40 / 9]  # v = 10 + 0.5 * (0.75 v + 0.25 w), and w = -4 + 0.5 v


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "rewards",
    [[["state", "reward"], [1, 10], [2, -4]], [[None, "run", "mend"], [1, 10], [2, None, -4]]],
)
def test_transitions_and_rewards_on_their_own_sheets(rewards, tmp_path):
    path = workbook(tmp_path / "a.xlsx", About=[["A machine"]], Rewards=rewards, Moves=MOVES)
    model = mdpspec.load(path)
    assert mdpspec.solve(model).values == pytest.approx(VALUES)
    assert [each.message for each in model.warnings()] == [
        "the workbook's sheet `About` is not used"
    ]


def test_data_for_a_spec(tmp_path):
    prices = [["item", "price", "sold"], ["a, b\nc", 1.234, True], ["d", 1200, False]]
    workbook(tmp_path / "shop.xlsx", Prices=prices, Other=[["x"], [1]])
    spec = tmp_path / "a.mdp"
    spec.write_text('param data = file("shop.xlsx#Prices")\naction go: end')
    wanted = {"item": ["a, b c", "d"], "price": [1.234, 1200], "sold": [True, False]}
    assert mdpspec.load(spec).params["data"] == wanted
    spec.write_text('param data = file("shop.xlsx")\naction go: end')
    with pytest.raises(mdpspec.SpecError, match="the sheets `Prices` and `Other`"):
        mdpspec.load(spec)


def test_a_policy(tmp_path):
    model = mdpspec.loads(
        "state on: bool = false\naction flip: on' = not on\naction rest: reward on\ndiscount 0.5"
    )
    path = workbook(tmp_path / "p.xlsx", Plan=[["on", "action"], [False, "flip"], [True, "rest"]])
    assert mdpspec.evaluate(model, path).value == pytest.approx(1)


def test_an_error_in_a_cell_is_named_with_its_sheet_and_row(tmp_path):
    rows = [[], ["s", "a", "s'", "reward", "cost"], [1, "go", 1, "#DIV/0!", 1]]
    with pytest.raises(mdpspec.SpecError, match=r"a\.xlsx#Moves:3:.*`#DIV/0!`"):
        mdpspec.load(workbook(tmp_path / "a.xlsx", Moves=rows))


@pytest.mark.parametrize("kept", [0, 10, 2000])
def test_a_damaged_workbook(kept, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Moves=MOVES)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(mdpspec.SpecError, match="cannot be read"):
        mdpspec.load(path)
