import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, FlattenObservation, RecordEpisodeStatistics
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support import SPECS

import mdpspec

# Nothing is left to chance, so Gymnasium's own vector environment must give the very same.
WALK = """
state spot: 0..3 = 1
action back when spot > 0: spot' = spot - 1
action forth:
    spot' = spot + 1
    reward spot
    track strides = 1
action quit when spot == 0: end
terminal when spot == 3
"""
MODELS = [WALK + "time_limit 3", WALK + "horizon 3\nfinal reward 10 * spot + 5\ndiscount 0.5"]
MODELS = [mdpspec.loads(text) for text in MODELS]


def load(name, **params):
    return mdpspec.load(SPECS / f"{name}.mdp", **params)


def plain(value):
    """Infos as lists, without the entries that their masks disown."""
    if isinstance(value, dict) and any(key.startswith("_") for key in value):
        value = DictInfoToList._convert_info_to_list(DictInfoToList(MODELS[0].vector_env(3)), value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return np.asarray(value).tolist()


@pytest.mark.parametrize("mode", list(AutoresetMode))
@settings(max_examples=25)
@given(
    st.sampled_from(MODELS),
    st.sampled_from(["index", "dict", "vector"]),
    st.lists(st.lists(st.integers(0, 2), min_size=3, max_size=3), min_size=6, max_size=12),
)
def test_it_behaves_as_gymnasiums_own(mode, model, form, rounds):
    arguments = {"observation": form, "unoffered": "first"}
    ours = model.vector_env(3, autoreset_mode=mode, **arguments)
    theirs = SyncVectorEnv([lambda: model.env(**arguments)] * 3, autoreset_mode=mode)
    assert ours.observation_space == theirs.observation_space
    assert plain(ours.reset(seed=0)) == plain(theirs.reset(seed=0))
    for actions in rounds:
        found, wanted = ours.step(actions), theirs.step(actions)
        assert plain(found) == plain(wanted)
        assert found[0] in ours.observation_space
        if mode is AutoresetMode.DISABLED and (done := found[2] | found[3]).any():
            with pytest.raises(gymnasium.error.ResetNeeded):
                ours.step(actions)
            restarts = [env.reset(options={"reset_mask": done}) for env in (ours, theirs)]
            assert plain(restarts[0]) == plain(restarts[1])


@pytest.mark.parametrize("form", ["index", "vector"])
def test_outcomes_have_their_chances(form):
    count = 110_000
    env = load("maze").vector_env(count, observation=form)
    env.reset(seed=0)
    cells, counts = np.unique(env.step(np.zeros(count, np.int32))[0], return_counts=True)
    assert (cells.tolist(), counts / count) == ([4, 7, 8], approx([0.8, 0.1, 0.1], abs=0.005))


def test_continuous_rewards_are_drawn():
    env = mdpspec.loads("arm go: reward ~ normal(3, 2)").vector_env(4000)
    env.reset(seed=0)
    rewards = env.step(np.zeros(4000, int))[1]
    assert (rewards.mean(), rewards.std()) == approx((3, 2), abs=0.12)


def test_make_vec_serves_two_to_the_fifty_states_through_wrappers():
    arguments = {"path": SPECS / "sysadmin.mdp", "n": 50, "observation": "dict"}
    with mdpspec.raise_limits(states=1):
        env = gymnasium.make_vec("mdpspec.gym:Spec-v0", 4, max_episode_steps=2, **arguments)
        env = RecordEpisodeStatistics(FlattenObservation(env))
        assert env.reset(seed=0)[0].shape == (4, 100)
        assert env.step([50] * 4)[1].tolist() == [50] * 4
        assert env.step([50] * 4)[4]["episode"]["l"].tolist() == [2] * 4


@pytest.mark.parametrize("form", ["index", "dict"])
@pytest.mark.parametrize(
    ("actions", "words"),
    [([1, 2], "spot == 0"), ([1, 3], "no action 3"), ([1, -1], "no action -1"), ([1], "2 whole")],
)
def test_a_bad_action_moves_no_environment(form, actions, words):
    env = MODELS[0].vector_env(2, observation=form)
    env.reset()
    with pytest.raises(mdpspec.SpecError, match=words):
        env.step(actions)
    assert [state.spot for state in env.states] == [1, 1]


def test_a_fault_in_the_spec_is_reported():
    env = mdpspec.loads("state n: 0..1 = 1\naction up: n' = n + 1").vector_env(
        2, observation="dict"
    )
    env.reset()
    with pytest.raises(mdpspec.SpecError, match=r"0\.\.1"):
        env.step([0, 0])


@pytest.mark.parametrize("form", ["index", "vector"])
def test_copies_go_on_alike_and_results_belong_to_the_user(form):
    env = load("frozen_lake").vector_env(5, observation=form, render_mode="ansi")
    env.reset(seed=0)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    for _ in range(20):
        found = env.step([1] * 5)
        assert [repr(twin.step([1] * 5)) for twin in twins] == [repr(found)] * 2
        for array in (*found[:4], *found[4].values()):
            array[:] = 0
    assert env.render() == twins[0].render()


def test_a_list_of_seeds_may_have_gaps():
    env = load("taxi").vector_env(2)
    assert env.reset(seed=[3, None])[0].tolist() == env.reset(seed=[3, None])[0].tolist()
    assert env.reset(seed=[None, None])[0] in env.observation_space


def test_an_action_that_does_not_exist_is_never_replaced():
    env = load("maze").vector_env(2, unoffered="first")
    env.reset(seed=0)
    with pytest.raises(mdpspec.SpecError, match="no action 4"):
        env.step([0, 4])
