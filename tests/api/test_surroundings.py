"""Results survive other processes, narrow terminals, small containers and the caller's edits."""

import os
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import TaxiEnv
from support import SPECS

import mdpspec

TWO_STEPS = "action stay: reward 1\naction quit: end\nhorizon 2"
SOLVE_MAZE = [sys.executable, "-m", "mdpspec", "solve", SPECS / "maze.mdp"]


def test_an_evaluation_can_be_sent_to_another_process():
    evaluation = pickle.loads(pickle.dumps(mdpspec.evaluate(mdpspec.loads(TWO_STEPS), "random")))
    assert (evaluation.value, evaluation.episode_length) == pytest.approx((0.75, 1.5))


@pytest.mark.parametrize(("first", "later"), [([0], [1]), ([[1.0, 0.0]], [[0.0, 1.0]])])
def test_an_evaluation_is_of_the_policy_as_it_was_given(first, later):
    policy = np.array(first)
    evaluation = mdpspec.evaluate(mdpspec.loads(TWO_STEPS), policy)
    policy[:] = later
    assert evaluation.episode_length == pytest.approx(2)


def test_arrows_survive_a_narrow_encoding():
    printed = subprocess.check_output(SOLVE_MAZE, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "→ → → G" in printed.decode()


def test_an_environment_that_departs_from_its_table_is_refused():
    shaped = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: r - 1)
    with pytest.raises(mdpspec.SpecError, match="`TransformReward` may change"):
        mdpspec.from_gymnasium(gymnasium.wrappers.TimeLimit(shaped, 9))
    with pytest.raises(mdpspec.SpecError, match="fickle"):
        mdpspec.from_gymnasium(TaxiEnv(fickle_passenger=True))
