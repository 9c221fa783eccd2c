import csv
import io
import json
from pathlib import Path

import pytest
from support import run_cli

import mdpspec
from mdpspec.api.loading import open_stored

HEADER = "state,action,next state,probability,reward\n"
# Always running is worth v = 10 + 0.5 * (0.75 v + 0.25 w) when good, and w = -4 + 0.5 v when worn.
CLEAN = HEADER + "good,run,good,0.75,10\ngood,run,worn,0.25,10\nworn,mend,good,1,-4\n"
VALUES = [152 / 9, 40 / 9]


def table(text, **settings):
    return open_stored("a.csv", io.BytesIO(text.encode()), settings)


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
        "75,good,run,good,10,\n100,good,mend,worn,-4,\n25,worn,run,good,10,",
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


@pytest.mark.parametrize(
    ("above", "value"),
    [
        ("discount,0.5\nstart,worn\n", VALUES[1]),
        ("Discount rate,50%,Start state:,good\n", VALUES[0]),
        ("gamma = 0.5\nInitial state,good,worn\n", sum(VALUES) / 2),
        ("Planning horizon,2\nstart: good\n", 16.5),
    ],
)
def test_settings_above_the_header(above, value):
    model = table(above + CLEAN)
    assert mdpspec.solve(model).value == pytest.approx(value) and not model.warnings()


@pytest.mark.parametrize("name", ["is_terminal", "Done?", "Is terminal", "episode ends"])
def test_names_for_done(name):
    text = f"s,a,s',r,{name}\nhold,wait,hold,1,FALSE\nhold,sell,hold,20,TRUE\n"
    assert mdpspec.solve(table(text, discount=0.9)).value == pytest.approx(20)


@pytest.mark.parametrize("name", ["Start?", "is_start", "Initial state"])
def test_names_for_start(name):
    model = table(f"s,a,s',r,{name}\na,go,a,1,yes\nb,go,b,3,\n")
    assert model.start.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("reward", "reward,repair cost").replace("-4", "-4,50"), "`repair cost`"),
        (
            CLEAN.replace("reward", "reward,Final?,who").replace("-4", "-4,y,Al"),
            "`Final?` and `who`",
        ),
        ("Interest,5%\n" + CLEAN, "above the header"),
        ("Objective,minimise\n" + CLEAN, "above the header"),
        ("# beta = 0.9\n" + CLEAN, "above the header"),
        (CLEAN + "Checked in May\n", "`Checked in May`"),
        (CLEAN.replace(HEADER, HEADER + "Working days\n"), "`Working days`"),
        (CLEAN + "horizon: 10\n", "`horizon: 10`"),
        ("".join(f"{'x' * at},{row}\n" for at, row in enumerate(CLEAN.splitlines())), "no name"),
    ],
)
def test_what_is_not_used_is_named(text, words):
    model = table(text, discount=0.5)
    assert mdpspec.solve(model).values == pytest.approx(VALUES)
    (warning,) = model.warnings()
    assert words in warning.message


def test_a_state_may_head_its_rows():
    model = table(CLEAN.replace("worn,mend", "worn\n,mend"), discount=0.5)
    assert mdpspec.solve(model).values == pytest.approx(VALUES)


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
    assert not table(CLEAN + "new,fit,good,1,0\n", discount=0.5).warnings()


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
        ("good,1,", "good,0.999995,", "sum to 0.999995"),
        ("worn,mend", "Upkeep:\n,mend", "4:1: .*is it a note"),
        ("-4\n", "-4\n\nstate,action,reward\n", "6:1: .*a second table"),
        ("state,action", "Discount rate,5%\nstate,action", "interest.*0.952380952"),
        ("state,action", "discount,0.9\ngamma,0.8\nstate,action", "`discount` twice"),
        ("state,action", "start,wron\nstate,action", "did you mean `worn`"),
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


MOVES = "state,action,next state,p\ngood,run,good,0.75\ngood,run,worn,0.25\nworn,mend,good,1\n"


def with_rewards(folder, text, moves=MOVES, setting="rewards"):
    (folder / "r.csv").write_text(text)
    return table(moves, discount=0.5, **{setting: folder / "r.csv"})


@pytest.mark.parametrize(
    "text",
    [
        "state,action,reward\ngood,run,10\nworn,mend,-4\n",
        "Takings\nState;Profit (€)\nworn;-4,0\ngood;10\n",
        "action,reward,cost\nrun,10,\nmend,,4\n",
        "s,a,s',r\ngood,run,good,12\n,,worn,4\nworn,mend,good,-4\n",
        ",run,mend\ngood,10,\nworn,0,-4\n",
        "Rewards\nstate / action,mend,run\nworn,-4,\ngood,,10\n",
    ],
)
def test_rewards_from_a_second_table(text, tmp_path):
    model = with_rewards(tmp_path, text)
    assert mdpspec.solve(model).values == pytest.approx(VALUES) and not model.warnings()


def test_costs_from_a_second_table(tmp_path):
    alone = with_rewards(tmp_path, ",run,mend\ngood,10,\nworn,,-4\n", setting="costs")
    assert alone.objective.minimise and mdpspec.solve(alone).values == pytest.approx(VALUES)
    both = with_rewards(tmp_path, "action,cost\nmend,4\n", CLEAN.replace("-4", "0"), "costs")
    assert mdpspec.solve(both).values == pytest.approx(VALUES)
    assert "no amount is given for action `run`" in both.warnings()[0].message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("state,reward\ngood,1\nwron,2\n", "r.csv:3:1: .*did you mean `worn`"),
        ("state,reward\ngood,1\ngood,2\n", "r.csv:3:1: .*an earlier row"),
        ("state,action,reward\ngood,mend,1\n", "never be paid"),
        ("state,reward\ngood,1\nworn,2\nTotal,3\n", "no state `Total`"),
        ("x,y\n1,2\n", "not a table of rewards"),
    ],
)
def test_slips_in_a_second_table(text, expected, tmp_path):
    with pytest.raises(mdpspec.SpecError, match=f"(?s){expected}"):
        with_rewards(tmp_path, text)


def test_the_command_line_takes_a_second_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(MOVES)
    (tmp_path / "r.csv").write_text("state,reward\ngood,10\nworn,-4\n")
    assert "--set rewards=FILE" in run_cli("solve", "a.csv").stderr
    done = run_cli("solve", "a.csv", "--set", "rewards=r.csv", "--set", "discount=0.5", "--json")
    assert json.loads(done.stdout)["value"] == pytest.approx(sum(VALUES) / 2)


def test_excels_unicode_text(tmp_path):
    (tmp_path / "a.txt").write_text(CLEAN.replace(",", "\t"), "utf-16", newline="\r\n")
    model = mdpspec.load(tmp_path / "a.txt", discount=0.5)
    assert mdpspec.solve(model).values == pytest.approx(VALUES)


CLOCKED = "state x: 0..1 = 0\naction go: reward time + 1\nhorizon 3\ndiscount 0.5\n"


@pytest.mark.parametrize("ending", ["csv", "mdp"])
def test_an_export_with_a_clock_keeps_its_horizon_fixed(ending, tmp_path):
    path, model = tmp_path / f"a.{ending}", mdpspec.loads(CLOCKED + "final reward 8")
    for _ in range(2):
        model.save(path)
        model = mdpspec.load(path)
        assert mdpspec.solve(model).value == pytest.approx(1 + 2 / 2 + 3 / 4 + 8 / 8)
        for setting in ({"horizon": 5}, {"discount": 0.9}):
            with pytest.raises(mdpspec.SpecError, match=f"its {next(iter(setting))} is fixed"):
                mdpspec.load(path, **setting)
    mdpspec.loads(CLOCKED).save(path)
    assert mdpspec.solve(mdpspec.load(path, discount=1)).value == pytest.approx(6)


def test_what_the_first_release_wrote_opens_whole():
    """Never write these files again: they stand for the ones that users have."""
    saved = Path(__file__).with_name("saved")
    spec, model = mdpspec.load(saved / "courier.mdp"), mdpspec.load(saved / "courier_0_1.csv")
    assert mdpspec.diff(spec, model).same and not model.warnings()
    earned = mdpspec.evaluate(spec, saved / "courier_policy_0_1.csv")
    assert earned.values == pytest.approx(mdpspec.solve(spec).values)
    with pytest.raises(mdpspec.SpecError, match="horizon is fixed"):
        mdpspec.load(saved / "clock_0_1.csv", horizon=5)
