import copy
import pickle
from collections import Counter

import click
import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import check_env
from pytest import approx
from support import SPECS

import mdpspec
from mdpspec.simulate import interface
from mdpspec.support import jit

SMALL = {"field": {"n": 8}, "tandem": {"capacity": 5}, "tandem_average": {"capacity": 5}}
SMALL |= {"lost_sales": {"max_order": 3}, "car_rental": {"lot": 2}, "sysadmin": {"n": 3}}
SMALL |= {"gambler": {"goal": 10}}
SHOP = """
state stock: 0..2 = 1
action sell when stock > 0:
    stock' = stock - 1
    reward 3
    track sold = 1
action buy when stock < 2:
    stock' = stock + 1
    cost 1
action close: end
horizon 3
discount 0.5
final reward 10 * stock
"""
FORMS = ["index", "dict", "vector"]


def load(name, **params):
    return mdpspec.load(SPECS / f"{name}.mdp", **params)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", sorted(SPECS.glob("*.mdp")), ids=lambda path: path.stem)
def test_every_shipped_spec_passes_the_checker(path):
    model = mdpspec.load(path, **SMALL.get(path.stem, {}))
    for form in FORMS:
        env = model.env(observation=form, unoffered="first", render_mode="ansi")
        check_env(env, skip_render_check=True)
        assert isinstance(env.render(), str)


@pytest.mark.filterwarnings("error")
def test_a_registered_environment_passes_the_checker_in_every_render_mode():
    env = gymnasium.make("mdpspec.gym:Spec-v0", path=SPECS / "maze.mdp", move_prob=1)
    check_env(env.unwrapped)
    assert env.unwrapped.model.params["move_prob"] == 1


def test_taxi_is_gymnasiums():
    ours, theirs = load("taxi").env(), gymnasium.make("Taxi-v4").unwrapped
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    acting = [state for state in ours.P if not ours.model.is_terminal(state)]
    assert len(acting) == 400
    assert [ours.P[state] for state in acting] == [theirs.P[state] for state in acting]
    assert ours.initial_state_distrib == approx(theirs.initial_state_distrib)
    assert ours.P[0][3] == [(1.0, 0, 0.0, True)]


def test_taxi_is_legible_without_colour():
    env = load("taxi").env(render_mode="ansi")
    env.reset(options={"state": {"pos": (3, 1), "passenger": (4, 0), "destination": (0, 0)}})
    assert click.unstyle(env.render()).splitlines() == [
        "+-----------------------------+",
        "| Rd  :     |     :     : G   |",
        "|     :     |     :     :     |",
        "|     :     :     :     :     |",
        "|     |[   ]:     |     :     |",
        "| Yp  |     :     | B   :     |",
        "+-----------------------------+",
        "[] pos = at(3, 1)",
        " p passenger = at(4, 0)",
        " d destination = at(0, 0)",
    ]


def test_thin_walls_below_and_block_walls_are_drawn():
    rows = ["+-----+", "|S: :#|", "+-+ + +", "| | :G|", "+-----+"]
    kinds = 'cell a "S": start\ncell b " ", "G"\ncell c "#": wall\nmoves up'
    env = mdpspec.loads('grid framed """\n{}\n"""\n'.format("\n".join(rows)) + kinds).env(
        render_mode="ansi"
    )
    env.reset()
    drawn = click.unstyle(env.render()).splitlines()
    assert drawn[1:4] == ["|[S]:   : # |", "+---+   +   +", "|   |   : G |"]


def test_a_large_map_is_shown_around_the_agent():
    env = load("field", n=500).env(observation="vector", render_mode="ansi")
    env.reset()
    assert env.render().splitlines()[-2:] == ["rows 475..499, columns 0..24", "[] pos = at(499, 0)"]


@pytest.mark.parametrize("form", FORMS)
def test_steps_follow_the_model(form):
    env, counts = load("maze").env(observation=form), Counter()
    env.reset(seed=0)
    for _ in range(2000):
        env.reset(options={"state": {"pos": (1, 2)}})
        _, reward, terminated, _, _ = env.step("up")
        counts[env.state.pos, reward, terminated] += 1 / 2000
    wanted = {((0, 2), -0.04, False): 0.8, ((1, 2), -0.04, False): 0.1, ((1, 3), -1, True): 0.1}
    assert counts == approx(wanted, abs=0.03)


@pytest.mark.parametrize("form", FORMS)
def test_the_horizon_terminates_and_pays_the_final_reward(form):
    env = mdpspec.loads(SHOP).env(observation=form)
    assert env.reset()[1]["steps_left"] == 3
    steps = [env.step(action) for action in ("sell", np.int64(1), np.array(1))]
    assert [step[1:4] for step in steps] == [
        (3, False, False),
        (-1, False, False),
        (9, True, False),
    ]
    infos = [(i["steps_left"], i["sold"], i["action_mask"].tolist()) for *_, i in steps]
    assert infos == [(2, 1, [0, 1, 1]), (1, 0, [1, 1, 1]), (0, 0, [1, 0, 1])]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(2)


@pytest.mark.parametrize("form", FORMS)
def test_end_leaves_the_observation_and_pays_no_final_reward(form):
    env = mdpspec.loads(SHOP).env(observation=form)
    env.reset()
    env.step("sell")
    before = env.step("buy")[0]
    assert env.step("close")[:3] == (before, 0, True)


@pytest.mark.parametrize("form", FORMS)
def test_an_action_that_is_not_offered(form):
    strict = mdpspec.loads(SHOP).env(observation=form)
    lenient = mdpspec.loads(SHOP).env(observation=form, unoffered="first")
    for env in (strict, lenient):
        env.reset()
        env.step(0)[4]["action_mask"][:] = 1
        with pytest.raises(mdpspec.SpecError, match="no action -1"):
            env.step(-1)
    with pytest.raises(mdpspec.SpecError, match="stock > 0"):
        strict.step(0)
    assert strict.action_masks().tolist() == [False, True, True]
    assert strict.step(1)[1] == -1
    _, reward, _, _, info = lenient.step(0)
    assert (reward, info["unoffered"]) == (-1, True)


@pytest.mark.parametrize("form", FORMS)
def test_a_terminal_cell_pays_on_leaving(form):
    env = load("pixel_maze", probs=[1.0, 0, 0, 0]).env(observation=form)
    env.reset(options={"state": [(1, 4)]})
    assert [env.step("down")[1:3] for _ in range(2)] == [(-0.04, False), (1, True)]


def test_the_time_limit_truncates():
    env = load("taxi").env()
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(200)] == [(False, False)] * 199 + [(False, True)]


def test_continuous_rewards_are_drawn_and_parameters_outlast_resets():
    env = load("ten_armed_testbed").env(draw=3)
    for seed in range(2):
        env.reset(seed=seed)
        rewards = [env.step(4)[1] for _ in range(1000)]
        assert (np.mean(rewards), np.std(rewards)) == approx((env.P[0][4][0][2], 1), abs=0.12)


def test_a_dict_holds_the_variables_values():
    spec = """
grid blank(2, 3)
state heat: -2..2 = -1
state coin: {1, 5, 10} = 5
state mood: {calm, angry} = angry
state lamp[0..1]: bool = true
start: pos = at(1, 2)
moves left
"""
    seen = {form: mdpspec.loads(spec).env(observation=form).reset()[0] for form in FORMS[1:]}
    values = {name: value.tolist() for name, value in seen["dict"].items()}
    assert values == {"pos": [1, 2], "heat": -1, "coin": 5, "mood": 1, "lamp": [1, 1]}
    assert seen["vector"].tolist() == [5, 1, 1, 1, 1, 1]


def test_two_to_the_fifty_states_are_simulated_without_tables():
    with mdpspec.raise_limits(states=1):
        env = load("sysadmin", n=50).env(observation="dict")
        running, _ = env.reset(seed=0)
        for _ in range(20):
            after, reward, *_ = env.step("reboot(7)")
            assert (reward, after["running"][7]) == (running["running"].sum() - 0.75, 1)
            running = after
    assert running["running"].sum() < 45


@pytest.mark.parametrize("form", ["index", "vector"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_with_the_same_episode(form, duplicate):
    env = load("sysadmin", n=3).env(observation=form)
    env.reset(seed=0)
    env.step(3)
    twin = duplicate(env)
    assert [repr(env.step(3)) for _ in range(30)] == [repr(twin.step(3)) for _ in range(30)]


def test_common_wrappers_work():
    env = wrappers.FlattenObservation(load("inventory").env(observation="dict", render_mode="ansi"))
    env = wrappers.FrameStackObservation(wrappers.RecordEpisodeStatistics(env), 2)
    env = wrappers.Autoreset(wrappers.NormalizeReward(wrappers.RenderCollection(env)))
    assert env.reset(seed=0)[0].tolist() == [[1, 0, 0, 0]] * 2
    infos = [env.step(0)[4] for _ in range(4)]
    assert (infos[2]["episode"]["l"], infos[3]["steps_left"]) == (3, 3)


def test_the_table_goes_back_into_the_same_problem():
    model = mdpspec.from_gymnasium(load("blackjack").env())
    assert mdpspec.solve(model).value == approx(mdpspec.solve(load("blackjack")).value)


@pytest.mark.parametrize("arguments", [{"observation": "pixels"}, {"unoffered": 1}, {"sise": 3}])
def test_a_wrong_argument_is_named(arguments):
    with pytest.raises(mdpspec.SpecError, match=next(iter(arguments))):
        load("maze").env(**arguments)


def walk(env, steps):
    seen = []
    for _ in range(steps):
        seen.append(env.step(1)[:4])
        if seen[-1][2] or seen[-1][3]:
            seen.append(env.reset()[0])
    return seen


@pytest.mark.parametrize("name", ["frozen_lake", "blackjack"])
def test_a_seed_and_its_generator_give_the_same_episodes(name):
    seeded, given = load(name).env(), load(name).env()
    given.np_random = np.random.default_rng(5)
    assert seeded.reset(seed=5)[0] == given.reset()[0]
    assert walk(seeded, 600) == walk(given, 600)
    assert seeded.np_random.bit_generator.state == given.np_random.bit_generator.state
    assert walk(seeded, 50) == walk(given, 50)


def test_restoring_the_generator_repeats_an_episode():
    env = load("frozen_lake").env()
    env.reset(seed=0)
    walk(env, 10)
    bits, walks = env.np_random.bit_generator, []
    saved = bits.state
    for _ in range(2):
        bits.state = saved
        env.reset()
        walks.append(walk(env, 50))
    assert walks[0] == walks[1]


def test_an_episode_goes_on_alike_when_its_code_is_compiled(monkeypatch):
    walks = []
    for interpreted_calls in (99, 2):
        speeds = iter([jit.interpreted] * interpreted_calls + [jit.compiled] * 2)
        monkeypatch.setattr(
            interface, "sized", lambda kernel, _, speeds=speeds: next(speeds)(kernel)
        )
        env = load("blackjack").env(observation="dict")
        env.reset(seed=0)
        walks.append(repr(walk(env, 700)))
    assert walks[0] == walks[1]


def test_an_observation_belongs_to_the_user():
    env = load("taxi").env(observation="dict")
    start = {"state": {"pos": (3, 1), "passenger": (4, 0), "destination": (0, 0)}}
    env.reset(options=start)[0]["pos"][:] = 0
    assert env.reset(options=start)[0]["pos"].tolist() == [3, 1]


def test_an_action_may_be_a_name_that_numpy_picked():
    model = mdpspec.load(SPECS / "cliff_walking.mdp")
    env = model.env()
    env.reset(seed=0)
    env.step(np.random.default_rng(0).choice(["up"]))
    assert (env.state.pos.row, env.state.pos.col) == (2, 0)
