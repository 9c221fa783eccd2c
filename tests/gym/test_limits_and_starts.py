import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics

import mdpspec

ID = "mdpspec.gym:Spec-v0"
WALK = "state n: 0..9 = 0\naction up when n < 8: n' = n + 1\naction rest: reward n\n"
LIMITED = mdpspec.loads(WALK + "terminal when n == 9\nstates all\ntime_limit 5")
CLOCKED = mdpspec.loads(WALK + "each step: reward time\nhorizon 6")
MAKERS = {
    "env": LIMITED.env,
    "make": lambda **more: gymnasium.make(ID, model=LIMITED, **more),
    "vector_env": lambda **more: LIMITED.vector_env(1, **more),
    "make_vec": lambda **more: gymnasium.make_vec(ID, 1, model=LIMITED, **more),
}


def cut_after(env):
    env.reset(seed=0)
    rest = [1] if hasattr(env, "num_envs") else 1
    return next((step for step in range(1, 20) if np.all(env.step(rest)[3])), None)


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize(("given", "limit"), [(None, 5), (3, 3), (8, 8), (-1, None)])
def test_max_episode_steps_replaces_the_time_limit(maker, given, limit):
    env = MAKERS[maker](max_episode_steps=given)
    assert cut_after(env) == env.spec.max_episode_steps == limit
    assert cut_after(pickle.loads(pickle.dumps(env))) == limit
    if limit:
        remake = gymnasium.make_vec if "vec" in maker else gymnasium.make
        assert cut_after(remake(env.spec)) == limit


def test_gymnasiums_own_vector_environment_gets_the_longer_limit():
    assert cut_after(gymnasium.make_vec(ID, 1, "sync", model=LIMITED, max_episode_steps=8)) == 8


def test_wrappers_show_the_limit_and_copy_no_model():
    spec = RecordEpisodeStatistics(LIMITED.env()).spec
    assert spec.max_episode_steps == 5
    assert copy.deepcopy(spec).make().unwrapped.model is LIMITED


@pytest.mark.parametrize("steps", [0, -2, 2.5, "9"])
def test_a_bad_limit(steps):
    with pytest.raises(mdpspec.SpecError, match="max_episode_steps"):
        LIMITED.env(max_episode_steps=steps)


@pytest.mark.parametrize("form", ["index", "dict"])
def test_a_vector_environment_begins_in_chosen_states(form):
    envs = LIMITED.vector_env(3, observation=form)
    assert envs.reset(options={"state": {"n": 8}})[1]["action_mask"].tolist() == [[0, 1]] * 3
    assert envs.step([1, 1, 1])[1].tolist() == [8, 8, 8]
    envs.reset(options={"states": [2, None, (4,)], "reset_mask": np.array([True, False, True])})
    for options in ({"state": 9}, {"states": [1, 2]}, {"states": [1, 2, 3], "state": 1}):
        with pytest.raises(mdpspec.SpecError, match=r"terminal|`states`"):
            envs.reset(options=options)
    steps = [envs.step([1, 1, 1]) for _ in range(4)]
    assert (steps[0][1].tolist(), steps[3][3].tolist()) == ([2, 8, 4], [False, True, False])


@pytest.mark.parametrize("form", ["index", "dict"])
@pytest.mark.parametrize(("limit", "ending"), [(None, (True, False)), (2, (False, True))])
def test_a_chosen_state_sets_the_clock(form, limit, ending):
    options = {"state": {"n": 1, "time": 3}}
    arguments = {"observation": form, "max_episode_steps": limit}
    for env, rest in ((CLOCKED.env(**arguments), 1), (CLOCKED.vector_env(1, **arguments), [1])):
        assert env.reset(options=options)[1]["steps_left"] == 3
        steps = [env.step(rest) for _ in range(limit or 3)]
        assert (steps[0][1], steps[1][4]["steps_left"], steps[-1][2:4]) == (4, 1, ending)
        assert env.reset()[1]["steps_left"] == 6
