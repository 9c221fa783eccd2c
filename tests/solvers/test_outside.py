import gymnasium
import numpy as np
import pytest
from scipy.sparse import csr_matrix, eye_array

import mdpspec

# The forest of pymdptoolbox, whose documentation gives these values at discount 0.9.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0, 0], [0, 1], [4, 2]])
BY_TRANSITION = np.repeat(R.T[:, :, None], 3, axis=2)


@pytest.mark.parametrize(
    ("moves", "rewards"),
    [
        (P, R),
        (P.tolist(), R.tolist()),
        (P.astype(np.float32), R),
        ([csr_matrix(each) for each in P], csr_matrix(R)),
        (P, BY_TRANSITION),
        (P, [csr_matrix(each) for each in BY_TRANSITION]),
    ],
)
def test_the_forest_in_every_form(moves, rewards):
    solution = mdpspec.solve(mdpspec.from_arrays(moves, rewards, discount=0.9))
    assert solution.values == pytest.approx([26.244, 29.484, 33.484])


def test_unoffered_actions_names_and_starts():
    rewards = np.where([[False, True]] * 3, -np.inf, R)
    model = mdpspec.from_arrays(P, rewards, discount=0.9, start=1, actions=["wait", "cut"])
    assert (model.offered(2), model.start.tolist()) == ([0], [0, 1, 0])
    assert mdpspec.solve(model).action(2) == "wait"


def test_a_sparse_model_stays_sparse():
    model = mdpspec.from_arrays([eye_array(300_000)], np.ones(300_000), discount=0.5)
    assert len(model.tables.target) == 300_000


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"P": P * 0.9}, "state 0, action 0 has probabilities that sum to 0.9"),
        ({"P": P * np.nan}, "probability nan"),
        ({"P": [[[2, -1], [0, 1]]], "R": [0, 0]}, "probability -1"),
        ({"P": P.swapaxes(0, 1)}, "state-first"),
        ({"P": P[0]}, "S x S"),
        ({"P": []}, "S x S"),
        ({"P": "text"}, "S x S"),
        ({"P": P * [[1], [0], [1]]}, "state 1 offers no action"),
        ({"R": R.T}, r"shape \(3, 2\)"),
        ({"R": R * np.nan}, "reward nan"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"start": 3}, "`start` must be"),
        ({"terminal": [5]}, "`terminal` must be"),
        ({"terminal": [0, 1, 2]}, "every start is terminal"),
        ({"actions": ["a", "a"]}, "different names"),
        ({"average": True, "terminal": [0]}, "excludes"),
    ],
)
def test_bad_arrays(changes, words):
    with pytest.raises(mdpspec.SpecError, match=words):
        mdpspec.from_arrays(**{"P": P, "R": R} | changes)


@pytest.mark.parametrize(
    ("name", "discount", "value"),
    [
        ("FrozenLake-v1", 1, 14 / 17),
        ("FrozenLake-v1", 0.99, 0.542025932),
        ("CliffWalking-v1", 1, -13),
    ],
)
def test_gymnasium_environments(name, discount, value):
    model = mdpspec.from_gymnasium(gymnasium.make(name), discount=discount)
    assert mdpspec.solve(model).value == pytest.approx(value, abs=1e-8)


def test_taxi_ends_although_its_table_goes_on():
    name = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
    model = mdpspec.from_gymnasium(name)
    assert mdpspec.solve(model).value == pytest.approx(7.93)
    assert model.objective.time_limit == 200


def test_done_into_a_state_that_is_also_played():
    class Table:
        def __init__(self):
            self.P = {0: {0: [(0.5, 0, 1, True), (0.5, 0, 1, False)]}}

    assert mdpspec.solve(mdpspec.from_gymnasium(Table())).value == pytest.approx(2)


def test_an_environment_without_a_table():
    with pytest.raises(mdpspec.SpecError, match="no table"):
        mdpspec.from_gymnasium(gymnasium.make("CartPole-v1"))
