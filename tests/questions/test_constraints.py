"""Constrained optima against the linear program over occupancies, solved by HiGHS."""

import json
import pickle

import numpy as np
import pytest
from scipy.optimize import linprog
from support import run_cli

import mdpspec
from mdpspec.questions.master import best_mix

OBJECTIVES = {
    "discounted": "discount 0.9",
    "total": "",
    "horizon": "horizon 4\nfinal reward s",
    "average": "objective average",
}
STOCK = """
param most = 0.08
state stock: 0..30 = 0
action order(n: 0..30) when stock + n <= 30:
    demand ~ poisson(4)
    stock' = max(stock + n - demand, 0)
    cost 15 * (n > 0) + 0.5 * stock'
    track lost = max(demand - stock - n, 0)
subject to lost <= most
objective average
"""


def generated(seed, kind, states=6):
    """Odd seeds have small whole amounts, and so many ties."""
    rng = np.random.default_rng(seed)
    shape = states, 3
    amounts = rng.integers(0, 3, (3, *shape)) if seed % 2 else rng.random((3, *shape)).round(3)
    steps = rng.integers(0, states, (2, *shape))
    ending = "        0.2: end\n" if kind == "total" else "        0.1: s' = 0\n"
    return mdpspec.loads(f"""
let amounts = {amounts.tolist()}
let steps = {steps.tolist()}
state s: 0..{states - 1} = 0
action go(a: 0..2):
    reward amounts[0][s][a]
    track x = amounts[1][s][a]
    track y = amounts[2][s][a]
    chance:
{ending}        0.3: s' = steps[0][s][a]
        else: s' = steps[1][s][a]
{OBJECTIVES[kind]}
""")


def programmed(model):
    """The best reward and the price of each limit; None if the limits cannot be kept."""
    tables, objective = model.flat_tables, model.objective
    count, steps = len(tables.action), objective.stages or 1
    moves = np.zeros((tables.state_count + 1, count))
    choices = np.repeat(np.arange(count), np.diff(tables.first_transition))
    moves[tables.target, choices] = tables.probability
    acting = np.diff(tables.first_choice) > 0
    moves = objective.discount * moves[:-1]
    leaves = np.eye(tables.state_count)[tables.choice_states()].T
    reward = np.tile(tables.reward, steps)
    if objective.stages:
        flow = np.kron(np.eye(steps), leaves) - np.kron(np.eye(steps, k=-1), moves)
        right = np.pad(tables.start, (0, len(flow) - len(acting)))
        reward[-count:] += tables.final_reward @ moves
    elif objective.average:
        flow, right = np.vstack([leaves - moves, np.ones(count)]), np.append(0 * tables.start, 1)
    else:
        flow, right = (leaves - moves)[acting], tables.start[acting]
    rows = [c.sign * np.tile(tables.tracked[c.name], steps) for c in model.constraints]
    limits = [c.sign * c.limit for c in model.constraints]
    found = linprog(-reward, rows, limits, flow, right)
    return (-found.fun, -found.ineqlin.marginals) if found.success else None


def mixed_states(solution):
    steps = range(solution.model.objective.stages or 1)
    return sum(((solution.probabilities(t) > 0).sum(axis=1) > 1).sum() for t in steps)


@pytest.mark.parametrize("kind", OBJECTIVES)
@pytest.mark.parametrize("seed", range(9))
def test_agrees_with_a_linear_program(seed, kind):
    model = generated(seed, kind)
    usual = mdpspec.evaluate(model, "random").tracked
    model = model.subject_to("x", "<=", round(0.9 * usual["x"], 3))
    if seed % 3:
        model = model.subject_to("y", *[("<=", usual["y"]), (">=", 1.1 * usual["y"])][seed % 3 - 1])
    if (expected := programmed(model)) is None:
        with pytest.raises(mdpspec.SpecError, match="no policy keeps to"):
            mdpspec.solve(model)
        return
    solution = mdpspec.solve(model)
    assert solution.error_bound <= 1e-6
    assert abs(solution.value - expected[0]) <= solution.error_bound + 1e-10
    again = mdpspec.evaluate(model, solution)
    assert again.value == pytest.approx(solution.value, abs=1e-6)
    assert all(c.sign * (again.tracked[c.name] - c.limit) <= 1e-7 for c in model.constraints)
    assert mixed_states(solution) <= len(model.constraints)
    if seed % 2 == 0:
        assert list(solution.prices.values()) == pytest.approx(expected[1], abs=1e-6)


def test_a_service_level(tmp_path):
    model = mdpspec.loads(STOCK)
    solution, (best, prices) = mdpspec.solve(model), programmed(model)
    assert solution.value == pytest.approx(-best, abs=1e-6)
    assert solution.prices["lost"] == pytest.approx(prices[0], rel=1e-6)
    assert mixed_states(solution) == 1
    solution.save(tmp_path / "best.csv")
    assert mdpspec.evaluate(model, tmp_path / "best.csv").tracked["lost"] == pytest.approx(0.08)
    assert pickle.loads(pickle.dumps(solution)).prices == solution.prices


def test_equal_steps_mix_only_once():
    text = "action rest: pass\naction work:\n    reward 1\n    track hours = 1\nhorizon 40"
    solution = mdpspec.solve(mdpspec.loads(text).subject_to("hours", "<=", 17.25))
    assert solution.value == pytest.approx(17.25) and mixed_states(solution) == 1


BOLD = "action safe:\n reward 1\n end\naction bold:\n reward 5\n track risk = 0.4\n end\n"


@pytest.mark.parametrize(
    ("limit", "value", "price", "chances"),
    [
        (0.1, 2, 10, {"safe": 0.75, "bold": 0.25}),
        (0, 1, 10, {"safe": 1}),
        (0.4, 5, 0, {"bold": 1}),
        (3, 5, 0, {"bold": 1}),
    ],
)
def test_limits_at_and_between_the_ends(limit, value, price, chances):
    solution = mdpspec.solve(mdpspec.loads(BOLD).subject_to("risk", "<=", limit))
    assert abs(solution.value - value) <= solution.error_bound <= 1e-6
    assert solution.prices["risk"] == pytest.approx(price)
    assert solution.chances(0) == pytest.approx(chances)


def test_the_safest_policy_may_never_end():
    text = """
action wait: cost 1
action dash:
    cost 1
    track risk = 0.5
    end
action walk:
    cost 7
    track risk = 0.1
    end
"""
    model = mdpspec.loads(text)
    assert mdpspec.solve(model.subject_to("risk", "<=", 0.3)).value == pytest.approx(4)
    with pytest.raises(mdpspec.SpecError, match="infinite total"):
        mdpspec.solve(model.subject_to("risk", "<=", 0.05))


@pytest.mark.parametrize("guard", ["", "when room == 0"])
def test_an_average_over_several_recurrent_classes(guard):
    text = f"""
state room: 0..2 = 0
action go(to: 1..2) {guard}:
    cost 5
    room' = to
action stay when room > 0:
    reward room
    track noise = room == 2
objective average
"""
    solution = mdpspec.solve(mdpspec.loads(text).subject_to("noise", "<=", 0.25))
    assert abs(solution.value - 1.25) <= solution.error_bound <= 1e-6
    assert solution.tracked["noise"] == pytest.approx(0.25, abs=1e-6)


def test_limits_that_conflict_are_named():
    model = mdpspec.loads(BOLD).subject_to("risk", "<=", 0.1).subject_to("risk", ">=", 0.2)
    with pytest.raises(mdpspec.SpecError, match=r"`risk <= 0.1` and `risk >= 0.2` at once"):
        mdpspec.solve(model)


@pytest.mark.parametrize("seed", range(10))
def test_the_master_problem(seed):
    rng = np.random.default_rng(seed)
    rewards, figures = rng.integers(0, 5, 8) / 1, rng.integers(0, 4, (8, 3)) / 1
    mix = best_mix(rewards, figures, np.ones(3), np.full(3, 2.0))
    rows, total = np.hstack([figures.T, -np.eye(3)]), [[1] * 8 + [0] * 3]
    expected = linprog([*-rewards, 2, 2, 2], rows, np.ones(3), total, [1])
    assert mix.value == pytest.approx(-expected.fun)
    assert mix.value == pytest.approx((rewards - (figures - 1) @ mix.prices).max())


def test_exports_keep_the_limits_or_say_so(tmp_path):
    model = mdpspec.loads(BOLD).subject_to("risk", "<=", 0.1)
    assert model.save(tmp_path / "bold.npz") == []
    assert mdpspec.solve(mdpspec.load(tmp_path / "bold.npz")).value == pytest.approx(2)
    assert "the limit `risk <= 0.1`" in str(model.save(tmp_path / "bold.csv"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("subject to risk <= -1", "the least that `risk` can be is 0"),
        ("subject to risk >= 1 / 2", "the most that `risk` can be is 0.4"),
        ("subject to rsik <= 1", "did you mean `risk`"),
        ("subject to risk < 1", "compares one tracked figure"),
        ("subject to 0 <= risk <= 1", "a line for each limit"),
        ("subject to risk <= risk", "unknown name"),
    ],
)
def test_a_wrong_limit_is_shown_at_its_line(line, words):
    with pytest.raises(mdpspec.SpecError, match=words) as caught:
        mdpspec.solve(mdpspec.loads(BOLD + line))
    assert caught.value.diagnostics[0].place.line == 8


def test_the_commands_keep_to_a_limit(tmp_path):
    spec = tmp_path / "bold.mdp"
    spec.write_text(f"{BOLD}param subject = 0.1\nsubject to risk <= subject\npolicy rash = bold")
    assert "mixes: safe 0.75, bold 0.25" in run_cli("solve", spec).stdout
    assert "rash breaks the limit risk <= 0.1" in run_cli("solve", spec, "--policy", "rash").stdout
    swept = json.loads(run_cli("solve", spec, "--sweep", "subject=[0.2, 1]", "--json").stdout)
    found = [(each["value"], each["prices"]["risk"]) for each in swept["results"]]
    assert found == [pytest.approx((3, 10)), pytest.approx((5, 0))]
    explained = json.loads(run_cli("explain", spec, "--at", "0", "--json").stdout)
    assert explained["value"] == pytest.approx(2)
    assert run_cli("report", spec, "-o", tmp_path / "a.html").exit_code == 0
    assert "2 from the start" in (tmp_path / "a.html").read_text()
