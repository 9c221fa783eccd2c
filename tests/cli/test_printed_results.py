"""Every option that is given takes effect, and printed values keep their digits."""

import csv
import json
import re
from fractions import Fraction

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from support import SPECS, run_cli

from mdpspec.cli import COMMANDS, cli
from mdpspec.cli.printing import rounding_for

MAZE = SPECS / "maze.mdp"
SHOP = """
param price = 4
action cheap: reward 1
action dear:
    reward 12 / price
    track sold = 1
policy low = cheap
policy high = dear
discount 0.5
"""
RARE = """
param p = 4.5e-8
state n: 0..1 = 0
action go:
    if n == 1:
        reward 1
        end
    else:
        chance:
            p: n' = 1
            else: end
"""


@pytest.fixture
def spec(tmp_path):
    def write(text):
        (tmp_path / "a.mdp").write_text(text)
        return tmp_path / "a.mdp"

    return write


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["solve"], ["a.csv", "b.svg", "c.csv"]),
        (["solve", "--sweep", "move_prob=[0.8, 1]"], ["a.csv", "b.csv"]),
        (["solve", "--policy", "random", "--policy", "random"], ["a.csv", "b.svg"]),
        (["compile"], ["a.npz", "b.csv", "c.drn"]),
        (["report"], ["a.html", "b.html"]),
    ],
)
def test_every_output_is_written(arguments, names, tmp_path):
    outputs = [word for name in names for word in ("-o", tmp_path / name)]
    assert run_cli(*arguments, MAZE, *outputs).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == names


@pytest.mark.parametrize("name", sorted(set(COMMANDS)))
def test_no_option_drops_a_value(name):
    for option in cli.get_command(None, name).params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            done = run_cli(name, MAZE, option.opts[0], 1, option.opts[-1], 2)
            assert (done.exit_code, f"{option.opts[-1]} may be" in done.stderr) == (2, True)


def test_policies_side_by_side(spec):
    arguments = "solve", spec(SHOP), "--policy", "low", "--policy", "high"
    low, high = json.loads(run_cli(*arguments, "--json").stdout)["results"]
    assert (low["policy"], low["value"], low["gap"]) == ("low", approx(2), approx(4))
    assert (high["value"], high["tracked"]) == (approx(6), approx({"sold": 2}))
    assert re.search(r"low +1 +2.000000 +1e-06 +6.000000 +4.000000", run_cli(*arguments).stdout)
    assert run_cli(*arguments, "--ties").exit_code == 2
    done = run_cli(*arguments, "--policy", "nobody", "--sweep", "price=[1, 2]")
    assert (done.exit_code, done.stdout.count("failed"), done.stdout.count("high")) == (1, 2, 2)
    assert "failed for nobody price=1 and nobody price=2" in done.stderr


@pytest.mark.parametrize("prices", [[0, 2, 3], [2, 0, 3]])
def test_a_sweep_outlives_a_point_that_fails(prices, spec, tmp_path):
    outputs = "-o", tmp_path / "a.csv", "-o", tmp_path / "a.svg"
    done = run_cli("solve", spec(SHOP), "--sweep", f"price={prices}", "--json", *outputs)
    assert (done.exit_code, "failed for price=0" in done.stderr) == (1, True)
    found = {each["settings"]["price"]: each for each in json.loads(done.stdout)["results"]}
    assert (found[2]["value"], found[3]["value"]) == approx((12, 8))
    rows = {row["price"]: row for row in csv.DictReader(outputs[1].read_text().splitlines())}
    assert (rows["0"]["value"], rows["0"]["error"]) == ("", found[0]["error"])
    assert float(rows["3"]["value"]) == approx(8)


def test_a_fault_at_every_point_is_told_once(spec):
    done = run_cli("solve", spec(SHOP + "action bad: reward nothing"), "--sweep", "price=[1, 2]")
    assert (done.exit_code, done.stdout, done.stderr.count("error:")) == (1, "", 1)


def test_a_small_value_keeps_six_digits(spec):
    path = spec(RARE)
    printed = run_cli("solve", path, "--policy", "random", "--table").stdout
    assert "optimal value 4.50000e-08 (within 1e-13)" in printed
    assert "random 4.50000e-08 (within 1e-13)\ngap 0.000000" in printed
    assert "0  4.50000e-08  go" in printed
    assert "Q = 4.5000" in run_cli("explain", path).stdout
    swept = run_cli("solve", path, "--sweep", "p=[4.5e-8, 0.00123456789]").stdout
    assert re.search(r"4.50000e-08 +1e-13\n.* 0.00123457 +1e-08", swept)
    assert re.search(r"optimal value +4.5e-08", run_cli("run", path).stdout)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (-5e-18, 1e-16, "0.000000 (within 1e-06)"),
        (8e-7, 9e-7, "0.0000000 (within 1.8e-06)"),
        (4.5123456e-8, 3e-11, "4.51e-08 (within 1e-10)"),
        (-0.0688909049, 1e-12, "-0.0688909 (within 1e-07)"),
        (0.7453082, 1e-12, "0.745308 (within 1e-06)"),
    ],
)
def test_digits_follow_the_bound(value, error, text):
    assert rounding_for(error).with_bound(value) == text


sizes = st.builds(lambda digits, power: digits * 10.0**power, st.floats(1, 10), st.integers(-30, 3))


@given(sizes, st.sampled_from([-1, 1]), sizes | st.just(0), sizes | st.none())
def test_a_printed_bound_covers_any_size(size, sign, error, tolerance):
    rounding, value = rounding_for(error, tolerance), sign * size

    def worst(text):
        return abs(Fraction(text) - Fraction(value)) + Fraction(error)

    text, bound = rounding.text_and_bound(value)
    assert worst(text) <= Fraction(bound)
    assert worst(rounding.text(value)) <= Fraction(f"{rounding.bound:g}")
    assert size > error or float(text) == 0
    if tolerance is None and error < min(size, 1) * 1e-6:
        assert float(text) == approx(value, rel=1e-5, abs=0)
