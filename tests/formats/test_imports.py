"""Tables and arrays in the forms that other libraries and courses give them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.sparse import csr_matrix

import mdpspec

LAKE = 14 / 17


def value(model):
    return mdpspec.solve(model).value


def lake():
    return gymnasium.make("FrozenLake-v1")


class Corridor(gymnasium.Env):
    """Two steps that pay 1 and 10."""

    def __init__(self, last=-1, **attributes):
        self.P = {0: {0: [(1.0, 1, 1, False)]}, 1: {0: [(1.0, last, 10, True)]}}
        vars(self).update(attributes)


@pytest.mark.parametrize("name", ["isd", "initial_state_distrib"])
@pytest.mark.parametrize("last", [-1, None, 2, 99, 0, 1])
def test_the_start_is_read_and_done_may_lead_anywhere(name, last):
    assert value(mdpspec.from_gymnasium(Corridor(last, **{name: [1, 0]}))) == approx(11)


def test_an_unknown_start_is_said():
    with pytest.warns(UserWarning, match="the start is uniform"):
        assert value(mdpspec.from_gymnasium(Corridor())) == approx(10.5)


def test_a_bare_table():
    table = lake().unwrapped.P
    assert value(mdpspec.from_gymnasium(table, start=0)) == approx(LAKE)
    as_lists = [list(row.values()) for row in table.values()]
    assert value(mdpspec.from_gymnasium(as_lists, start=0)) == approx(LAKE)


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [
        ([(1, -1, 0, False)], "needs `done`"),
        ([(1, None, 0, False)], "needs `done`"),
        ([(1, 1, 0, False)], "names state 1"),
        ([(1, 0, None, False)], "reward nan"),
        ([(0.5, 0, 0), (0.5, 0, 0, False, 0)], "must list"),
        ((1, 0, 0, False), "must list"),
        ([], "number its states"),
    ],
)
def test_bad_tables(outcomes, words):
    with pytest.raises(mdpspec.SpecError, match=words):
        mdpspec.from_gymnasium({0: {0: outcomes}})


class Doubled(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.P = {
            state: {a: [(p, s, 2 * r, d) for p, s, r, d in law] for a, law in row.items()}
            for state, row in env.unwrapped.P.items()
        }


class Fined(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, reward - 1, *rest


class Showing(Fined):
    @property
    def P(self):
        return self.unwrapped.P


class Monitor(Fined):
    """It only has the name of a harmless wrapper."""


class Helpful(gymnasium.Wrapper):
    def describe(self):
        return "a lake"


def test_a_wrappers_own_table_counts():
    assert value(mdpspec.from_gymnasium(Helpful(Doubled(lake())))) == approx(2 * LAKE)


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.NormalizeReward,
        lambda env: wrappers.ClipReward(env, 0, 0.5),
        lambda env: wrappers.StickyAction(env, 0.5),
        lambda env: wrappers.DelayObservation(env, 1),
        lambda env: wrappers.TransformObservation(env, lambda state: state // 4, None),
        lambda env: Fined(Doubled(env)),
        Showing,
        Monitor,
    ],
)
def test_a_wrapper_that_may_change_the_problem_is_refused(wrap):
    env = wrap(lake())
    with pytest.raises(mdpspec.SpecError, match=f"`{type(env).__name__}` may change"):
        mdpspec.from_gymnasium(wrappers.RecordEpisodeStatistics(env))


@pytest.mark.parametrize("wrap", [Helpful, wrappers.FlattenObservation, wrappers.Autoreset])
def test_harmless_wrappers_are_looked_through(wrap):
    assert value(mdpspec.from_gymnasium(wrap(lake()))) == approx(LAKE)


@pytest.mark.parametrize(("outer", "limit"), [(30, 30), (500, 100)])
def test_the_shortest_time_limit_holds(outer, limit):
    assert mdpspec.from_gymnasium(wrappers.TimeLimit(lake(), outer)).objective.time_limit == limit


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99), st.booleans())
def test_quantecons_layout(states, actions, seed, by_transition):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.ones(states), (states, actions))
    paid = rng.normal(size=moves.shape)
    rewards, values = (moves * paid).sum(axis=2), np.zeros(states)
    for _ in range(60):
        values = (rewards + 0.5 * moves @ values).max(axis=1)
    model = mdpspec.from_arrays(
        moves, paid if by_transition else rewards, discount=0.5, layout="state-first"
    )
    assert mdpspec.solve(model).values == approx(values, abs=1e-6)


# From `low`, `sell` pays 1 and stays, and `grow` leads to `high`, where `sell` pays 9 and ends.
P = np.array([np.eye(3)[[0, 2, 2]], np.eye(3)[[1, 1, 2]]])
R = np.array([[1, 0], [9, 0], [0, 0]])
NAMED = {"discount": 0.5, "states": ["low", "high", "sold"], "actions": ["sell", "grow"]}


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_object_arrays_of_matrices(form):
    moves, rewards = np.empty(2, object), np.empty(2, object)
    for action in range(2):
        moves[action], rewards[action] = form(P[action]), form(P[action] * R[:, [action]])
    assert value(mdpspec.from_arrays(moves, rewards, discount=0.5, start=0)) == approx(4.5)


@pytest.mark.parametrize("terminal", ["sold", ["sold"], {2}, 2, [0, 0, 1], np.arange(3) == 2])
def test_states_by_name(terminal, tmp_path):
    start = {"low": 0.5, "high": 0.5}
    model = mdpspec.from_arrays(P, R, start=start, terminal=terminal, **NAMED)
    assert model.tables.terminal.tolist() == [False, False, True]
    model.save(tmp_path / "a.npz")
    solution = mdpspec.solve(mdpspec.load(tmp_path / "a.npz"))
    assert (solution.value, solution.action("low")) == (approx(6.75), "grow")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"start": "lo"}, "did you mean `low`"),
        ({"states": ["a", "b"]}, "3 different names"),
        ({"states": [1, 2, 3], "start": 1}, "one state's number and another's name"),
        ({"terminal": [True, False]}, "`terminal` must be"),
        ({"P": P * [[1], [0.5], [1]]}, "in state high, action sell"),
        ({"layout": "sas"}, "state-first"),
        ({"layout": "state-first"}, "A x S"),
    ],
)
def test_bad_names_and_layouts(changes, words):
    with pytest.raises(mdpspec.SpecError, match=words):
        mdpspec.from_arrays(**{"P": P, "R": R} | NAMED | changes)
