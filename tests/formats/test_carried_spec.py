"""A saved model is simulated as its spec is, also where no table can hold the rewards."""

import io
import json
import math
import pickle
import shutil
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
from support import SPECS, run_cli

import mdpspec
from mdpspec.api.loading import open_stored
from mdpspec.core.grid import Cell
from mdpspec.lang.check.declarations import Constant

SAVED = Path(__file__).with_name("saved")
STALLS = {"rent": np.array([0.25, 1.0]), "shut": {2}, "bonus": {0: 0.5, 1: -0.5}}


def steps(model, count=5):
    env, seen = model.env(), []
    info = env.reset(seed=1)[1]
    for _ in range(count):
        state, reward, ended, _, info = env.step(int(np.flatnonzero(info["action_mask"])[-1]))
        seen.append((state, reward))
        info = env.reset()[1] if ended else info
    return seen


def saved(model, folder):
    assert len(model.save(folder / f"{model.name}.npz")) == model.has_drawn_params
    return mdpspec.load(folder / f"{model.name}.npz")


@pytest.mark.parametrize(
    ("name", "params"),
    [("restaurants", {}), ("ten_armed_testbed", {"k": 3}), ("car_rental", {"lot": 8})],
)
def test_it_draws_the_same_rewards(name, params, tmp_path):
    model = mdpspec.load(SPECS / f"{name}.mdp", **params)
    back = saved(saved(model, tmp_path), tmp_path)
    assert steps(pickle.loads(pickle.dumps(back))) == steps(model)
    assert back.warnings() == []
    ours, theirs = (mdpspec.run(m, "random", steps=20, seed=0) for m in (model, back))
    assert ours.mean_reward == theirs.mean_reward
    assert ours.regret == pytest.approx(theirs.regret, abs=1e-4)


@pytest.mark.parametrize("use", ["time", "1"])
def test_time_stays_a_state_variable(use, tmp_path):
    text = f"state x: 0..3 = 0\naction go:\n x' = x + 1\n reward ~ normal({use}, 1)\nhorizon 3"
    model = mdpspec.loads(text)
    assert model.objective.clocked and steps(saved(model, tmp_path)) == steps(model)


def test_it_needs_none_of_the_files_that_it_came_from(tmp_path):
    folder = shutil.copytree(SAVED, tmp_path / "folder")
    rent = STALLS["rent"].copy()
    model = mdpspec.load(folder / "stalls.mdp", **STALLS | {"rent": rent}).with_draw(7)
    shutil.rmtree(folder)
    rent += 100
    assert steps(saved(model, tmp_path)) == steps(model)


@pytest.mark.parametrize(
    ("use", "value"),
    [
        ("p", np.float32(0.1)),
        ("(1 if p else 2)", np.True_),
        ("(1 if p[1][0] else 2)", np.eye(2, dtype=bool)),
        ("p[0] // 2 + p[1]", (7, 0.5)),
        ("sum(p)", range(2, 11, 3)),
        ('(1 if p == "b" else 2)', Path("b")),
        ('p["a"][1]', {"a": np.array([1.5, 2.5])}),
        ('p["a"][1]', MappingProxyType({"a": [1, 2.5]})),
        ('(1 if p[1] == "b" else 2)', np.array(["a", "b"])),
        ("p.col", Cell(0, 1)),
        ("sum(p)", Constant("[k / 4 for k in 1..3]")),
    ],
)
def test_every_kind_of_parameter_is_kept(use, value, tmp_path):
    grid = "grid blank(1, 2)\nhorizon 9\n"
    model = mdpspec.loads(f"param p = 0\n{grid}action go: reward ~ normal({use}, 1)", p=value)
    assert steps(saved(model, tmp_path)) == steps(model)


@pytest.mark.parametrize("law", ["normal(p, 1)", "bernoulli(p)"])
def test_a_saved_draw_is_one_fixed_problem(law, tmp_path):
    spec, archive = tmp_path / "a.mdp", tmp_path / "a.npz"
    spec.write_text(f"param p ~ uniform_real(0, 1)\naction go: reward ~ {law}\nhorizon 5")
    assert "one draw" in run_cli("compile", spec, "--seed", 3, "-o", archive).stderr

    def value(*arguments):
        return json.loads(run_cli("solve", *arguments, "--json").stdout)["value"]

    assert value(archive, "--seed", 4) == value(spec, "--seed", 3) != value(spec, "--seed", 4)
    result = mdpspec.run(mdpspec.load(archive), steps=5, runs=3, seed=4)
    assert result.optimal_value == pytest.approx(value(archive))


def test_version_2_opens_whole():
    """Never write this file again: it stands for the ones that users have."""
    model = mdpspec.load(SAVED / "stalls_version_2.npz")
    assert model.offered(2) == [0]
    rewards = np.array([reward for _, reward in steps(model, 3000)]).reshape(-1, 3)
    means = [model.outcomes(day, action)[0].reward for day, action in enumerate([1, 1, 0])]
    assert rewards.mean(axis=0) == pytest.approx(means, abs=0.3)
    assert rewards.std(axis=0) == pytest.approx([2, 2, 0.5], rel=0.1)
    spec = mdpspec.load(SAVED / "stalls.mdp", **STALLS)
    assert mdpspec.diff(model, spec.with_draw(7)).same


def test_version_3_opens_whole():
    """Never write this file again: it stands for the ones that users have."""
    solution = mdpspec.solve(mdpspec.load(SAVED / "interest_version_3.npz"))
    truth = -1.1 / math.expm1(-math.log(1.02) / 8760)
    assert abs(solution.value - truth) <= solution.error_bound < 1e-8


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b"day: 0..2", b"day: 0..9", "does not fit its tables"),
        (b"track visits = 1", b"pass", "does not fit its tables"),
        (b"range(2)", b"range(3)", "draw does not fit"),
        (b"stalls.csv", b"courier.mdp", "cannot read files"),
    ],
)
def test_a_spec_that_is_not_the_models_own_is_refused(old, new, words):
    arrays, content = dict(np.load(SAVED / "stalls_version_2.npz")), io.BytesIO()
    arrays["spec_text"] = np.frombuffer(arrays["spec_text"].tobytes().replace(old, new), np.uint8)
    np.savez(content, **arrays)
    model = open_stored(str(SAVED / "a.npz"), content, {})
    with pytest.raises(mdpspec.SpecError, match=words):
        model.env()


def test_a_spec_that_leaves_the_saved_states_is_refused(tmp_path):
    text = "state x: 0..100000000 = 0\naction go:\n x' = 1\n reward ~ normal(x, 1)\ndiscount 0.5"
    mdpspec.loads(text).save(tmp_path / "a.npz")
    arrays = dict(np.load(tmp_path / "a.npz"))
    arrays["spec_text"] = np.frombuffer(text.replace("= 1", "= 99999999").encode(), np.uint8)
    np.savez(tmp_path / "a.npz", **arrays)
    done = run_cli("run", tmp_path / "a.npz", "--steps", 10**6)
    assert (done.exit_code, "does not fit its tables" in done.stderr) == (1, True)


def test_a_parameter_may_be_an_open_archive(tmp_path):
    np.savez(tmp_path / "data.npz", pay=[1.0, 2.5])
    with np.load(tmp_path / "data.npz") as data:
        model = mdpspec.loads('param p = 0\naction go: reward p["pay"][1]\nhorizon 2', p=data)
    assert mdpspec.solve(model.with_params(p={"pay": [0, 3]})).value == 6
    assert mdpspec.solve(pickle.loads(pickle.dumps(model))).value == 5


def test_a_discount_that_is_part_of_the_rewards_cannot_be_replaced(tmp_path):
    text = "action go: reward time\nhorizon 2\ndiscount 0.5\n"
    assert mdpspec.solve(saved(mdpspec.loads(text), tmp_path).with_params(discount=1)).value == 1
    with pytest.raises(mdpspec.SpecError, match="discount is fixed"):
        saved(mdpspec.loads(text + "final reward 8"), tmp_path).with_params(discount=1)
