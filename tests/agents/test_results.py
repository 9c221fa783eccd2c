"""A result is whole, and belongs to the problem that was run."""

import json

import numpy as np
import pytest
from pytest import approx
from support import SPECS, run_cli

import mdpspec
from mdpspec.experiment import jobs

DOORS = """
param prize = 1
param right ~ [bernoulli(0.5) for door in range(6)]
state n: 0..6 = 0
action open(a: bool):
    n' = n + 1
    if a == right[n]: reward prize
terminal when n == 6
"""
WRONG_TURN = """
state x: 0..2 = 0
action l when x == 0: x' = 1
action r when x == 0:
    x' = 2
    reward 100
action stay when x > 0: reward 2 if x == 1 else 1
policy bad = r if x == 0 else stay
objective average
"""
# Going round earns 3 in two steps; the way out leads to `far` on every step.
ROUND = """
param far = 2
state x: 0..2 = 0
action on when x < 2:
    x' = 1 - x
    reward 3 * x
action out when x == 1: x' = 2
action stay when x == 2: reward far
policy round = on if x < 2 else stay
objective average
"""
LADDER = """
param top = 3
state n: 0..3 = 0
action up when n < 2 or top != 2:
    n' = min(n + 1, top)
    reward 1
action rest: pass
policy climb = up
discount 0.5
"""


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_result_is_played_with_its_own_draw_and_parameters(seed):
    model = mdpspec.loads(DOORS)
    arguments = {"sweep": {"prize": [2, 3]}, "episodes": 60, "alpha": 1, "initial": 50}
    for result in mdpspec.compare(model, ["q-learning"], seed=seed, **arguments):
        assert mdpspec.play(model, result).rewards == [result.swept["prize"]] * 6
        assert mdpspec.play(model.with_params(prize=7), result).rewards == [7] * 6


def test_a_result_is_not_played_on_other_states():
    result = mdpspec.run(mdpspec.loads(DOORS), "sarsa")
    with pytest.raises(mdpspec.SpecError, match="other states"):
        mdpspec.play(mdpspec.loads(DOORS.replace("n: 0..6 = 0", "n: 0..6 = 1")), result)


def test_a_saved_policy_names_its_draw(tmp_path):
    (tmp_path / "a.mdp").write_text(DOORS)
    saving = "--agent", "sarsa", "--seed", 4, "--save-policy", tmp_path / "a.csv"
    assert "give `--seed 4`" in run_cli("run", tmp_path / "a.mdp", *saving).stderr


@pytest.mark.parametrize("length", [{"episodes": 250}, {"steps": 1502}])
def test_returns_hold_every_episode_or_none(length, monkeypatch):
    model = mdpspec.loads(DOORS.replace("reward prize", "cost prize"))
    result = mdpspec.run(model, runs=4, seed=0, **length)
    assert len(result.returns) == result.episodes == 1000
    assert result.returns.mean() == approx(result.mean_return) == approx(3, abs=0.2)
    assert result.returns[:250].tolist() == mdpspec.run(model, seed=0, **length).returns.tolist()
    monkeypatch.setattr(jobs, "MOST_RETURNS", 999)
    assert mdpspec.run(model, runs=4, seed=0, **length).returns is None


@pytest.mark.parametrize(
    ("text", "policy", "each_step"),
    [
        (WRONG_TURN, "bad", 1),
        (WRONG_TURN.replace("reward 2", "cost 0").replace("reward", "cost"), "bad", 1),
        (WRONG_TURN.replace("x' = 2", "x' ~ uniform([1, 2])"), "bad", 0.5),
        (ROUND, "round", 0.5),
        (ROUND.replace("far = 2", "far = 1.5"), "round", 0),
        (ROUND.replace("far = 2", "far = 1"), "round", 0),
    ],
)
def test_regret_counts_the_lost_gain_on_every_step(text, policy, each_step):
    arguments = {"episodes": 2, "time_limit": 300, "seed": 0}
    poor, best = mdpspec.compare(mdpspec.loads(text), [policy, "optimal"], **arguments)
    assert poor.regret == approx(600 * each_step, abs=2)
    assert abs(poor.optimal_value - poor.policy_value) == approx(each_step, abs=1e-5)
    assert (best.regret, best.policy_value) == (0, approx(best.optimal_value))


@pytest.mark.parametrize("seed", range(20))
def test_regret_grows_as_the_reward_falls_short_in_any_graph(seed):
    rng, steps = np.random.default_rng(seed), 1500
    targets = np.clip(np.arange(7) + rng.integers(-1, 3, (2, 7)), 0, 6)
    targets[:, 5:], rewards = [5, 6], rng.integers(0, 4, (7, 2))
    model = mdpspec.from_arrays(np.eye(7)[targets], rewards, average=True, start=0)
    most = np.zeros(7)
    for _ in range(steps):
        most = (rewards + most[targets.T]).max(axis=1)
    agents = [rng.integers(0, 2, 7), "optimal"]
    some, best = mdpspec.compare(model, agents, steps=steps, seed=0)
    assert some.regret == approx(most[0] - steps * some.mean_reward, abs=40)
    assert best.regret == 0


def test_a_sweep_outlives_points_that_fail():
    model, sweep = mdpspec.loads(LADDER), {"top": [4, 1, 2, 3]}
    with pytest.warns(RuntimeWarning, match="(?s)failed for top=4.*failed for climb top=2"):
        found = mdpspec.compare(model, ["climb", "random"], sweep=sweep, steps=9, score=False)
    assert [each.label for each in found.failures] == ["top=4", "climb top=2"]
    kept = ["climb top=1", "random top=1", "random top=2", "climb top=3", "random top=3"]
    assert [each.label for each in found] == kept
    with pytest.raises(mdpspec.SpecError, match="failed for top=5"):
        mdpspec.compare(model, sweep={"top": [5]})


def test_one_failing_agent_spares_those_that_share_its_draws():
    class Fussy:
        def __init__(self, action=0):
            self.action = action

        def act(self, state, offered, time):
            return self.action

    arguments = {"sweep": {"action": [7, 1]}, "runs": 16, "episodes": 1}
    with pytest.warns(RuntimeWarning, match="failed for Fussy action=7"):
        (result,) = mdpspec.compare(mdpspec.loads(DOORS), [Fussy], **arguments)
    assert (result.swept, result.runs) == ({"action": 1}, 16)


def test_the_command_keeps_the_other_points_and_exits_with_1(tmp_path):
    (tmp_path / "a.mdp").write_text(LADDER)
    arguments = "--sweep", "top=[4, 1]", "--steps", 5, "--json", "-o", tmp_path / "a.csv"
    done = run_cli("run", tmp_path / "a.mdp", *arguments)
    found = json.loads(done.stdout)
    assert (done.exit_code, done.stderr.count("failed for top=4")) == (1, 1)
    assert [each["settings"] for each in found["results"] + found["failures"]] == [
        {"top": 1},
        {"top": 4},
    ]
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 6


def test_a_long_run_prints_no_list_of_returns():
    assert run_cli("run", SPECS / "maze.mdp", "--episodes", 21).stdout.startswith("random\n")
