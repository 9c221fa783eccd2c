import csv

import numpy as np
import pytest
from support import SPECS

import mdpspec
from mdpspec.solvers.policy_files import write_policy

SHOP = """
state stock: 0..2 = 0
state open: bool = true
action order(k: 0..2, rush: bool) when stock + k <= 2:
    sold ~ bernoulli(0.5)
    stock' = max(stock + k - sold, 0)
    open' = rush
    reward 3 * min(sold, stock + k) - k - 0.1 * stock * open
discount 0.9
"""
SWITCH = "state on: bool = false\naction flip: on' = not on\naction rest: reward on\ndiscount 0.5"


def equations_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "name", ["maze", "taxi", "inventory", "machine_replacement", "sysadmin", "restaurants"]
)
def test_a_saved_solution_reads_back(name, tmp_path):
    model = mdpspec.load(SPECS / f"{name}.mdp")
    solution = mdpspec.solve(model)
    solution.save(tmp_path / "best.csv")
    earned = mdpspec.evaluate(model, tmp_path / "best.csv")
    assert earned.values == pytest.approx(solution.values, abs=2e-6)


@pytest.mark.parametrize("name", ["maze", "inventory"])
@pytest.mark.parametrize("spreadsheet_rows", [1, 10**6])
def test_a_saved_evaluation_reads_back(name, spreadsheet_rows, tmp_path, monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.policy_files.SPREADSHEET_ROWS", spreadsheet_rows)
    model = mdpspec.load(SPECS / f"{name}.mdp")
    for saved in (mdpspec.evaluate(model, "random"), mdpspec.solve(model)):
        saved.save(tmp_path / "policy.csv")
        assert mdpspec.evaluate(model, tmp_path / "policy.csv").values == pytest.approx(
            saved.values
        )


def test_the_columns(tmp_path):
    mdpspec.solve(mdpspec.loads(SWITCH)).save(tmp_path / "best.csv")
    off, on = equations_of(tmp_path / "best.csv")
    assert list(off) == ["on", "action", "value", "Q(flip)", "Q(rest)"]
    assert (off["on"], off["action"], on["action"]) == ("false", "flip", "rest")
    assert [float(on[name]) for name in list(on)[2:]] == pytest.approx([2, 0.5, 2])


def test_variables_named_like_columns(tmp_path):
    model = mdpspec.loads(
        "state value: 0..1 = 0\nstate step: 0..1 = 1\naction go: reward 1\nhorizon 2"
    )
    mdpspec.solve(model).save(tmp_path / "best.csv")
    assert list(equations_of(tmp_path / "best.csv")[0])[:5] == [
        "(step)",
        "value",
        "step",
        "action",
        "(value)",
    ]
    assert mdpspec.evaluate(model, tmp_path / "best.csv").value == 2


def test_a_file_that_a_spreadsheet_has_resaved(tmp_path):
    model, path = mdpspec.loads(SHOP), tmp_path / "policy.csv"
    solution = mdpspec.solve(model)
    write_policy(path, model, solution.policy, solution.values)
    lines = [
        f"{row['action']};{row['open'].upper()};{row['stock']};{row['value'].replace('.', ',')};"
        for row in reversed(equations_of(path))
    ]
    text = "\r\n".join(["Our policy;;;;", ";;;;", "action;open;stock;value;", *lines, ";;;;"])
    path.write_text(text, encoding="utf-8-sig", newline="")
    assert mdpspec.evaluate(model, path).values == pytest.approx(solution.values)


def test_a_policy_for_each_step(tmp_path):
    model = mdpspec.load(SPECS / "inventory.mdp")
    write_policy(tmp_path / "p.csv", model, np.array([[3, 0, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]]))
    assert mdpspec.evaluate(model, tmp_path / "p.csv").value == pytest.approx(4.1875)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("on,action\nfalse,flip\ntrue,rset", r"p.csv:3:6.*\n.*\n.*\n.*did you mean `rest`"),
        ("action\nflip", "no column `on`"),
        ("on,action\n2,flip", "`on` cannot be 2"),
        ("on,action\nfalse,flip", "reaches on=true, and there it has no action"),
        ("on,action\nfalse,flip\nfalse,rest", "earlier row"),
        ("step,on,action\n0,false,rest", "no horizon"),
        ("on,action,probability\nfalse,rest,1/3", "sum to 0.333"),
        ("on,action,probability\nfalse,rest,0.9999995", "sum to 0.9999995"),
        ("on,action,probability\nfalse,,1", "no action"),
        ("on,action,probability\nfalse,rest,2", "from 0 to 1"),
    ],
)
def test_bad_files(text, words, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(mdpspec.SpecError, match=words):
        mdpspec.evaluate(mdpspec.loads(SWITCH), tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("header", "half"),
    [("On,Action,Probability", "0.5"), ("on,decision,Prob (%)", "50"), ("ON,action,p", "1/2")],
)
def test_other_spellings_of_the_columns(header, half, tmp_path, recwarn):
    (tmp_path / "p.csv").write_text(
        f"{header}\n"
        + "".join(f"{on},{a},{half}\n" for on in (False, True) for a in ("flip", "rest"))
    )
    # Off is worth x = (x + y) / 4, and on y = 1 / 2 + (x + y) / 4.
    assert mdpspec.evaluate(mdpspec.loads(SWITCH), tmp_path / "p.csv").value == pytest.approx(0.25)
    assert not recwarn


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,action,weight\n0,go,0.5", "the column `weight` is not used"),
        ("x,action\n0,go\n1,go\n2,go", "p.csv:3: skipped 2 rows"),
        ("epsilon,0.1\nx,action\n0,go", "p.csv:1: .* above the header"),
    ],
)
def test_what_is_not_used_is_named(text, words, tmp_path):
    (tmp_path / "p.csv").write_text(text)
    model = mdpspec.loads("state x: 0..2 = 0\naction go: reward 1\ndiscount 0.5")
    with pytest.warns(UserWarning, match=words):
        assert mdpspec.evaluate(model, tmp_path / "p.csv").value == pytest.approx(2)


def test_an_empty_action_does_not_continue_the_step_before(tmp_path):
    (tmp_path / "p.csv").write_text("step,on,action\n0,false,rest\n1,false,\n")
    with pytest.raises(mdpspec.SpecError, match="at step 1, and there it has no action"):
        mdpspec.evaluate(mdpspec.loads(SWITCH + "\nhorizon 2"), tmp_path / "p.csv")


@pytest.mark.parametrize(
    ("most_rows", "wanted"), [(10**6, [1, 0, 0, 0.5, 0.25, 0]), (1, [1.25, 0.5])]
)
def test_a_rows_occupancy_covers_its_own_steps(most_rows, wanted, tmp_path, monkeypatch):
    monkeypatch.setattr("mdpspec.solvers.policy_files.SPREADSHEET_ROWS", most_rows)
    mdpspec.evaluate(mdpspec.loads(SWITCH + "\nhorizon 3"), [0, 0]).save(tmp_path / "p.csv")
    assert [float(row["occupancy"]) for row in equations_of(tmp_path / "p.csv")] == wanted
