import csv
import io
import json

import pytest
from support import run_cli

import mdpspec
from mdpspec.formats import read_model

HEADER = "state,action,next state,probability,reward\n"
# Always running is worth v = 10 + 0.5 * (0.75 v + 0.25 w) when good, and w = -4 + 0.5 v when worn.
CLEAN = HEADER + "good,run,good,0.75,10\ngood,run,worn,0.25,10\nworn,mend,good,1,-4\n"
VALUES = [152 / 9, 40 / 9]


def table(text, **settings):
    return read_model("a.csv", io.BytesIO(text.encode()), settings)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        "Machine 7, upkeep,,,\n,,,,\n" + CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN.replace("0.75", "75%").replace("0.25", "1/4").replace("-4", "($4.00)"),
        CLEAN.replace("good,run,worn", ",,worn"),
        CLEAN.replace(HEADER, "From,Decision,To,P,Profit (€)\n"),
        "Prob (%),s',a,s,r,notes\n"
        "75,good,run,good,10,\n100,good,mend,worn,-4,x\n25,worn,run,good,10,",
        "s,a,s',p,reward,cost\ngood,run,good,.75,10,\ngood,run,worn,.25,12,2\nworn,mend,good,1,,4",
        CLEAN + "worn,mend,worn,0,99\n",
    ],
)
def test_tables_as_analysts_save_them(text):
    model = table(text, discount=0.5)
    assert [state.state for state in model.states] == ["good", "worn"]
    assert mdpspec.solve(model).values == pytest.approx(VALUES, abs=1e-5)
    assert not model.warnings()


@pytest.mark.parametrize(
    "text",
    [
        "Discount:,50%\n\n" + CLEAN,
        "# gamma = 0.5\n" + CLEAN,
        CLEAN.replace("reward", "reward,discount").replace(",10\n", ",10,0.5\n"),
    ],
)
def test_the_table_may_give_its_discount_and_a_setting_replaces_it(text):
    assert table(text).objective.discount == 0.5
    assert table(text, discount=0.1).objective.discount == 0.1


def test_other_objectives():
    assert "no discount" in table(CLEAN).warnings()[0].message
    assert mdpspec.solve(table(CLEAN, horizon=2, start="good")).value == pytest.approx(16.5)
    assert mdpspec.solve(table(CLEAN, average=True)).value == pytest.approx(0.8 * 10 - 0.2 * 4)


def test_costs_are_minimised():
    model = table("s,a,s',cost\n1,slow,2,5\n1,fast,2,3\n2,go,10,1\n10,,,\n", start=1)
    assert (mdpspec.solve(model).value, model.states[2].state) == (pytest.approx(4), 10)


@pytest.mark.parametrize(
    ("rest", "terminal"),
    [("out\n", True), ("out,go,out,1,0\n", True), ("out,go,out,1,1\n", False)],
)
def test_two_ways_to_write_a_terminal_state(rest, terminal):
    model = table(HEADER + "home,go,out,1,2\n" + rest, discount=0.5)
    assert model.is_terminal(["out"]) == terminal
    assert not model.warnings()


def test_a_mistyped_number_is_no_new_terminal_state():
    text = "s,a,s',r,done\n1,go,2,1,no\n2,go,11,1,no\n"
    with pytest.raises(mdpspec.SpecError, match=r"3:6: .* no rows for the state `11`"):
        table(text)
    assert table(text.replace("11,1,no", "11,1,yes")).is_terminal([11])


def test_a_state_that_nothing_leads_to_is_noted_only_if_it_is_nearly_another():
    (warning,) = table(CLEAN + "wron,sell,good,1,40\n", discount=0.5).warnings()
    assert (warning.message, warning.hint) == ("no row leads to `wron`", "did you mean `worn`?")
    assert not table(CLEAN + "new,fit,good,1,0\nscrap,,,,0\n", discount=0.5).warnings()


def test_a_number_written_two_ways_is_no_new_terminal_state():
    text = "s,a,s',r\n1,go,2.0,1\n2,go,1.0,1\n"
    assert mdpspec.solve(table(text, discount=0.5)).values == pytest.approx([2, 2], abs=1e-5)
    with pytest.raises(mdpspec.SpecError, match="did you mean `2`"):
        table(text.replace("2.0", "02"))


def test_done_ends_the_episode_in_a_state_that_otherwise_goes_on():
    model = table("s,a,s',p,r,done\n0,go,0,0.5,1,no\n0,go,0,0.5,1,TRUE\n")
    assert mdpspec.solve(model).value == pytest.approx(2)


def test_rows_that_differ_only_in_reward_are_simulated_apart():
    model = table(HEADER + "a,bet,a,0.5,0\na,bet,a,0.5,10\n", discount=0.5)
    assert model.outcomes(0, "bet") == [(1, 0, 5, False)]
    env = model.env()
    env.reset(seed=0)
    assert {env.step(0)[1] for _ in range(50)} == {0, 10}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.25", "0.35", r"2:15: .*`run` in `good` sum to 1\.1, not 1"),
        ("0.25", "0.249", "more decimals"),
        ("0.75", "75", "2:15: .* from 0 to 1"),
        ("0.25,10", "0.25,", "3:20: .* empty cell"),
        ("-4", "-4x", "4:18: .* not a number"),
        ("mend,good", "mend,godd", "4:11: .*no rows for the state `godd`.*did you mean `good`"),
        ("mend,good", "mend,Good", "did you mean `good`"),
        ("good,run,worn", "good,Run,worn", "3:6: .*`Run` is also spelt `run`"),
        ("mend,good", "mend,", "4:11: .* empty cell"),
        ("reward", "rewrad", "did you mean `reward`"),
        (",next state", ",x", "lacks `next_state`"),
        ("-4\n", "-4\nscrap,,,,50\n", "5:10: .* its reward would never count"),
        ("reward", "p", "mean the same"),
        ("-4\n", "-4\nTotal,,,2,16\n", "5:8: .* empty cell"),
        ("-4\n", "-4\nworn,mend,good,1,-4\n", "sum to 2"),
        ("state,action", "discount,1.5\nstate,action", "from 0 to 1"),
    ],
)
def test_slips(old, new, expected):
    with pytest.raises(mdpspec.SpecError, match=f"(?s){expected}"):
        table(CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"discout": 0.5}, "did you mean `discount`"),
        ({"horizon": 2.5}, "whole number"),
        ({"average": True, "discount": 0.5}, "excludes"),
        ({"start": "wron"}, "did you mean `worn`"),
    ],
)
def test_wrong_settings(settings, expected):
    with pytest.raises(mdpspec.SpecError, match=expected):
        table(CLEAN, **settings)


def test_rewards_at_the_edge_of_the_reals():
    text = "s,a,s',reward,cost\n0,go,0,1e308,0\n"
    assert mdpspec.diff(table(text), table(text)).same
    with pytest.raises(mdpspec.SpecError, match="too large"):
        table(text.replace(",0\n", ",-1e308\n"))


def test_the_command_line_takes_a_table(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    result = run_cli("solve", tmp_path / "a.csv", "--set", "discount=0.5", "--set", 'start="worn"')
    assert result.exit_code == 0 and "4.444" in result.stdout


def test_a_sweep_over_the_discount(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    result = run_cli("solve", tmp_path / "a.csv", "--sweep", "discount=[0, 0.5]", "--json")
    values = [point["value"] for point in json.loads(result.stdout)["results"]]
    assert values == pytest.approx([(10 - 4) / 2, sum(VALUES) / 2], abs=1e-5)


def test_an_export_is_plain_csv_and_holds_no_formula(tmp_path):
    table(CLEAN.replace("worn", "=1+1"), discount=0.5).save(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["next_state"], float(row["probability"])) for row in rows] == [
        ("good", 0.75),
        ("'=1+1", 0.25),
        ("good", 1),
    ]
    assert mdpspec.load(tmp_path / "a.csv").states[1].state == "=1+1"
