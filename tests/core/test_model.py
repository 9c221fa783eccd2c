"""States, their numbering, and the model's own interface."""

import copy
import itertools
import pickle
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SPECS

import mdpspec
from mdpspec.build import runner, tabulation
from mdpspec.core.domains import Domain, Variable
from mdpspec.core.states import Space, States


@given(st.lists(st.integers(1, 2**40), min_size=1, max_size=6), st.data())
def test_keys_sort_as_the_values_do(sizes, data):
    space = Space([Variable(f"v{n}", Domain(range(size))) for n, size in enumerate(sizes)])
    state = st.tuples(*(st.integers(0, size - 1) for size in sizes))
    ordered = sorted(data.draw(st.sets(state, min_size=1, max_size=8)))
    keys = space.pack(np.array(ordered))
    assert keys.tolist() == sorted(keys.tolist())
    states = States(space, keys)
    assert list(states) == ordered
    assert [states.index(each) for each in ordered] == list(range(len(ordered)))
    assert states.find_all(np.array(ordered)).tolist() == list(range(len(ordered)))


def test_states_are_named_tuples_with_any_names():
    model = mdpspec.loads("state class: {a, b}\nstate count[1..2]: bool\naction go: end")
    assert list(model.states) == list(
        itertools.product("ab", itertools.product([False, True], repeat=2))
    )
    state = model.states[6]
    assert (getattr(state, "class"), state.count) == ("b", (True, False))
    assert model.index(state._replace(count=[True, True])) == 7
    assert pickle.loads(pickle.dumps(state))._asdict() == state._asdict()


def test_a_state_of_more_than_64_bits():
    model = mdpspec.loads(
        "state lit[range(100)]: bool = false\n"
        "action light(i: {0, 50, 99}): lit'[i] = true\n"
        "terminal when sum(lit) == 3"
    )
    lit = [[state.lit[i] for i in (0, 50, 99)] for state in model.states]
    assert lit == [list(each) for each in itertools.product([False, True], repeat=3)]


def test_taxi_by_number_and_by_name():
    model = mdpspec.load(SPECS / "taxi.mdp")
    assert model.states[328] == ((3, 1), (4, 0), (0, 0))
    assert model.outcomes(model.states[328], "north") == [(1, 228, -1, False)]
    assert model.offered(328) == list(range(6))
    assert model.is_terminal(0) and model.offered(0) == []
    with pytest.raises(mdpspec.SpecError, match="did you mean `north`"):
        model.outcomes(328, "nort")


def test_an_unoffered_action_shows_its_guard():
    with pytest.raises(mdpspec.SpecError, match=r"stock \+ n <= capacity"):
        mdpspec.load(SPECS / "inventory.mdp").outcomes({"stock": 2}, "order(3)")


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_keeps_its_files(duplicate, tmp_path):
    (tmp_path / "prize.json").write_text("[7]")
    (tmp_path / "a.mdp").write_text('param k = 1\naction go: reward k * file("prize.json")[0]')
    model = mdpspec.load(tmp_path / "a.mdp")
    (tmp_path / "prize.json").unlink()
    assert duplicate(model).with_params(k=2).outcomes(0, "go")[0].reward == 14


def test_threads_write_the_same_tables(monkeypatch):
    monkeypatch.setattr(runner, "INTERPRETED_CALLS", 0)
    alone = mdpspec.load(SPECS / "gambler.mdp").tables
    monkeypatch.setattr(tabulation, "CALLS_PER_THREAD", 100)
    monkeypatch.setattr(tabulation, "CALLS_AT_A_TIME", 1000)
    monkeypatch.setattr(tabulation, "cores", lambda: 3)
    np.testing.assert_equal(tuple(mdpspec.load(SPECS / "gambler.mdp").tables), tuple(alone))


def test_a_huge_sparse_domain():
    model = mdpspec.loads(
        "state x: 0..10 ** 15 = 0\naction go: x' = x + 10 ** 9\nterminal when x == 6000 * 10 ** 9"
    )
    assert [state.x for state in model.states] == list(range(0, 6001 * 10**9, 10**9))
    assert model.tables.target.tolist() == list(range(1, 6001))


def test_a_model_far_past_the_limit_is_refused_on_a_forecast(monkeypatch):
    monkeypatch.setattr("mdpspec.ir.staging.LEAST_TRANSITIONS", float("inf"))
    # 2^16 states, 17 actions, and 2^15 or 2^16 outcomes each: counting to the limit takes a minute.
    with pytest.raises(mdpspec.SpecError, match=r"about [2-6]\d,000,000,000 transitions"):
        len(mdpspec.load(SPECS / "sysadmin.mdp", n=16).states)


def test_a_dense_start_does_not_mislead_the_forecast(monkeypatch):
    monkeypatch.setattr("mdpspec.ir.staging.LEAST_TRANSITIONS", float("inf"))
    monkeypatch.setattr(runner, "INTERPRETED_CALLS", 0)
    monkeypatch.setattr(runner, "CALLS_AT_A_TIME", 100)
    spec = "state x: 0..999 = 0\naction go: x' ~ uniform(0..999) if x < 3 else x"
    with mdpspec.raise_limits(transitions=3 * 1000 + 997):
        assert len(mdpspec.loads(spec).tables.target) == 3997


def test_sums_nested_too_deep_are_refused_by_their_true_work():
    term = "x"
    for level in range(20):
        term = f"sum({term} for i{level} in 0..2)"
    with pytest.raises(mdpspec.SpecError, match=r"one step would take \d,\d{3},\d{3},\d{3} oper"):
        mdpspec.loads(f"state x: 0..3 = 0\naction go: reward {term}")


@pytest.mark.parametrize(
    ("threshold", "at_two"), [("6 / x", 3), ("-6 // -x", 3), ("(x - 0.5) ** 0.5", 1.5**0.5)]
)
def test_a_threshold_may_be_undefined_where_it_is_not_reached(threshold, at_two):
    body = f"z ~ normal(0, 1)\n    if x > 0:\n        if z < {threshold}: reward 1"
    rewards = mdpspec.loads(f"state x: 0..2\naction go:\n    {body}").tables.reward
    assert rewards[[0, 2]] == pytest.approx([0, NormalDist().cdf(at_two)], rel=1e-12)


def test_a_raised_limit_on_outcomes_is_reserved_only_once():
    code = mdpspec.loads("action go:\n    k ~ poisson(2)\n    reward k").code
    with mdpspec.raise_limits(outcomes=10**7):
        assert code.machine().ints.size < 3.1 * 10**7


def test_a_long_double_is_taken_as_a_real():
    spec = "param pay = [0.0]\naction go: reward pay[1]"
    assert mdpspec.loads(spec, pay=np.array([1, 2.5], np.longdouble)).tables.reward[0] == 2.5
