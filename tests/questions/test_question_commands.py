import csv
import json

import numpy as np
import pytest
from PIL import Image
from support import SPECS, run_cli

import mdpspec

MAZE = (SPECS / "maze.mdp").read_text().replace("-0.04", "living") + "param living = -0.04\n"
CARE = """
param risk ~ beta(2, 8)
state well: bool = true
action treat(drug: 0..2):
    well' ~ bernoulli(1 - risk / (1 + drug))
    track spent = [1, 9, 10][drug]
    track years = 1
    reward 30 - [1, 9, 10][drug]
terminal when not well
policy none = treat(0)
policy some = treat(1)
policy full = treat(2)
horizon 6
"""
ALL = ["--policy", "none", "--policy", "some", "--policy", "full"]


@pytest.fixture(autouse=True)
def specs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maze.mdp").write_text(MAZE)
    (tmp_path / "care.mdp").write_text(CARE)
    (tmp_path / "known.mdp").write_text(CARE.replace("~ beta(2, 8)", "= 0.3"))


def printed(*arguments):
    result = run_cli("solve", *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def figures(*arguments):
    return json.loads(printed(*arguments, "--json"))


def rows_of(path):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def years(risk, drug):
    return sum((1 - risk / (1 + drug)) ** step for step in range(6))


@pytest.mark.parametrize(
    ("arguments", "columns", "words"),
    [
        ("known.mdp --risk 0.1", "total probability cumulative", "the worst 10% average"),
        ("maze.mdp --long-run", "pos.row pos.col share", "share of steps"),
        ("known.mdp --trace --policy none", "step running well=true years", "0.490000"),
        ("maze.mdp --temperature 0.01", "probability Q(up)", "likeliest actions"),
        ("maze.mdp --iterations 2", "value Q(up)", "after 2 rounds of value-iteration"),
        ("maze.mdp --breakpoints living=-0.05..-0.04", "low high", "2 ranges of living"),
        ("known.mdp --policy none --policy full", "difference", "difference"),
        (f"known.mdp {' '.join(ALL)} --ratio spent/years", "spent/years", "dominated by a mix"),
        (f"care.mdp {' '.join(ALL)} --draws 5", "seed policy value years", "best in"),
    ],
)
def test_each_question_prints_saves_and_draws(arguments, columns, words):
    assert words in printed(*arguments.split(), "-o", "a.csv", "-o", "a.png")
    assert set(columns.split()) <= set(rows_of("a.csv")[0])
    assert np.asarray(Image.open("a.png")).std() > 10
    assert figures(*arguments.split())


def test_incremental_ratios():
    none, some, full = figures("known.mdp", *ALL, "--ratio", "spent/years")["results"]
    low, high = years(0.3, 0), years(0.3, 2)
    assert (none["ratio"], some["ratio"]) == (None, "dominated by a mix")
    assert full["ratio"] == pytest.approx((10 * high - low) / (high - low))
    assert full["difference"] == pytest.approx(20 * high - 29 * low)
    assert mdpspec.incremental_ratios([5, 1, 9], [3, 1, 2]) == [2, None, "dominated"]


def test_draws_side_by_side_are_the_draws_alone():
    model = mdpspec.load("care.mdp")
    sample = mdpspec.solve_draws(model, 12, ["none", "full", None], seed=4)
    for number, (values, lived) in enumerate(
        zip(sample.values, sample.tracked["years"], strict=True)
    ):
        drawn = model.with_draw(4 + number)
        risk = drawn.outcomes({"well": True}, "treat(0)")[0].probability
        assert lived[:2] == pytest.approx([years(risk, 0), years(risk, 2)])
        assert values == pytest.approx([29 * lived[0], 20 * lived[1], mdpspec.solve(drawn).value])
    summary = figures(
        "care.mdp", "--draws", 12, "--seed", 4, "--policy", "none", "--policy", "full"
    )["summary"]
    assert summary[0]["best"] == pytest.approx((sample.values[:, 0] > sample.values[:, 1]).mean())
    assert summary[1]["value"]["mean"] == pytest.approx(sample.values[:, 1].mean())


def test_breakpoints_are_where_the_policy_changes():
    model = mdpspec.load("maze.mdp")
    ranges = mdpspec.breakpoints(model, "living", -2, 0)
    ends = [each.high for each in ranges[:-1]]
    # Russell and Norvig's figure of this world names these among the changes.
    assert (len(ends), ends[4], ends[7]) == pytest.approx((8, -0.0850, -0.0221), abs=5e-5)
    for end, before, after in zip(ends, ranges, ranges[1:], strict=False):
        for shift, expected in ((-1e-5, before), (1e-5, after)):
            found = mdpspec.solve(model.with_params(living=end + shift), tolerance=1e-10)
            assert (found.policy == expected.solution.policy).all()
        assert (before.solution.policy != after.solution.policy).any()


def test_a_breakpoint_of_a_probability():
    text = "param p = 0.1\naction sure:\n reward 0.5\n end\naction bet:\n reward p * p\n end"
    first, last = mdpspec.breakpoints(mdpspec.loads(text), "p", 0, 1)
    assert first.high == last.low == pytest.approx(0.5**0.5)


def test_iterations():
    found = figures("known.mdp", "--iterations", 1)
    assert found["values"] == [0, 29] and found["policy"] == [None, "treat(0)"]
    assert found["q"][1][2] == pytest.approx(20 + 0.9 * 29)


def test_a_sweep_shows_each_distinct_policy():
    text = printed("maze.mdp", "--sweep", "living=[-0.04, -0.035, -2]")
    assert "policy for living=-0.04, living=-0.035\n  → → → G" in text
    assert text.count("policy for") == 2


def test_a_preview_shows_the_most_visited_states(tmp_path):
    (tmp_path / "up.mdp").write_text(
        "state x: 0..99 = 0\naction go:\n reward x\n x' = x + 1 if x < 99 else 90\ndiscount 0.999"
    )
    rows = [line.split()[0] for line in printed("up.mdp").splitlines() if line.endswith(" go")]
    assert rows == [str(x) for x in range(90, 100)]


@pytest.mark.parametrize(
    "arguments",
    [
        "--risk 5",
        "--temperature 0",
        "--ratio a/b",
        "--steps 3",
        "--trace --sweep living=[1]",
        "--trace --long-run -o a.csv",
        "--breakpoints living=3",
        "--breakpoints living=0..1 --risk 0.1",
        "--draws 3 --trace",
    ],
)
def test_wrong_usage(arguments):
    assert run_cli("solve", "maze.mdp", *arguments.split()).exit_code == 2


def test_a_limit_where_steps_take_time(tmp_path):
    """Serving each arrival keeps the server busy half the time, and half are lost."""
    (tmp_path / "desk.mdp").write_text("""
state busy: bool = false
action take(a: bool):
    cost busy per time
    track lost = (busy or not a) per time
    rates:
        1: busy' = busy or a
        1: busy' = false
subject to lost <= 0.75
objective average
""")
    text = printed("desk.mdp", "-o", "a.csv")
    assert "optimal cost 0.250000" in text and "lost 0.750000 per unit of time" in text


def test_a_figure_says_how_it_is_added_up(tmp_path):
    text = "action go:\n track a = 1\n track b = 1, discount 1\nhorizon 2\ndiscount 0.5"
    (tmp_path / "two.mdp").write_text(text)
    assert "a 1.500000 (discounted total)\nb 2.000000 (total)" in printed("two.mdp")
