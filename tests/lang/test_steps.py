"""Declarations and statements: starts, the order of a step, numbering and objectives."""

import itertools
import math

import numpy as np
import pytest
from lang.shorthand import following, load, mean_reward, starts, value
from pytest import approx

import mdpspec

WAIT = "\naction wait: pass"


def test_starts_are_declared_drawn_or_uniform():
    model = load("state a: 0..9 = 4\nstate b: bool ~ bernoulli(0.25)\nstate c: {on, off}" + WAIT)
    assert starts(model) == {
        (4, b, c): 0.125 if b else 0.375 for b in (False, True) for c in ("on", "off")
    }
    assert model.program.uniform_starts == ("c",)


def test_a_first_value_may_read_a_later_one():
    model = load("state a: 0..9 = 2 * b\nstate b: 0..9 = c + 1\nstate c: 0..1" + WAIT)
    assert starts(model) == {(2, 1, 0): 0.5, (4, 2, 1): 0.5}


def test_the_start_block_sees_latest_values_and_what_is_left_is_rescaled():
    text = """
        state x: 0..9 ~ categorical({0: 0.1, 1: 0.2, 2: 0.3, 3: 0.4})
        let double = 2 * x
        start:
            x = double
            require double != 4
        terminal when x == 0
        action wait: pass
    """
    assert starts(load(text)) == approx({(4,): 3 / 7, (6,): 4 / 7})


def test_arrays_start_whole_or_element_by_element():
    text = """
        state a[{north, south}]: 0..5 = {south: 2, north: 1}
        state b[0..1][0..2]: 0..5 = [[0, 1, 2], [3, 4, 5]]
        state c[1..2]: bool ~ bernoulli(0.5)
        state d[1..12]: 0..99
        start:
            d[1] = 0
            for i in 2..12:
                if i % 2 == 0: d[i] = i + d[i - 1]
                else: d[i] = 0
        action wait: pass
    """
    model, evens = load(text), tuple(i * (i % 2 == 0) for i in range(1, 13))
    assert starts(model) == {
        ((1, 2), ((0, 1, 2), (3, 4, 5)), c, evens): 0.25
        for c in itertools.product((False, True), repeat=2)
    }
    assert model.program.uniform_starts == ()


@pytest.mark.parametrize(
    "block",
    ["for i in 0..1: a[0] = 1", "a[0] = 1", "if a[0] == 0: a[0] = 1", "a[0] = 1 + 0 * a[1]"],
)
def test_an_element_that_nothing_sets_starts_uniform(block):
    model = load(f"state a[0..1]: 0..1\nstart:\n    {block}" + WAIT)
    assert starts(model) == {((1, 0),): 0.5, ((1, 1),): 0.5}


@pytest.mark.parametrize(
    "block",
    [
        "let old = a[1]\n    a = 1\n    a[1] = old",
        "a[0] = 1\n    a[1] = sum(a) - 1",
        "a[0] = 1\n    var again = a[1] == 1\n    a[1] = 0\n    while again:\n"
        "        a[1] = 1\n        again = false",
    ],
)
def test_an_element_that_is_read_before_it_is_set_starts_uniform(block):
    model = load(f"state a[0..1]: 0..1\nstart:\n    {block}" + WAIT)
    assert starts(model) == {((1, 0),): 0.5, ((1, 1),): 0.5}


def test_next_values_begin_as_the_state_and_may_pass_outside_the_domain():
    text = """
        state x: 0..3 = 1
        state y: 0..3 = 2
        action go:
            x' = y
            y' = x + 10
            y' = y' - 8 * x
        each step: x' = max(x' - y' + 2, 0)
        terminal when y == 3
    """
    assert following(load(text), "go") == {(1, 3): 1}


def test_whole_arrays_and_rows():
    text = """
        state q[0..2]: 0..9 = [1, 2, 3]
        state b[0..1][0..1]: 0..1 = 0
        action turn:
            q' = [q'[(i + 1) % 3] for i in 0..2]
            b'[1] = [1, 0]
            b'[0][1] = b'[1][0]
    """
    assert following(load(text), "turn") == {((2, 3, 1), ((0, 1), (1, 0))): 1}


def test_end_drops_next_values_and_all_that_follows():
    text = """
        state x: 0..1 = 0
        action go:
            x' = 7
            reward 1
            end
            reward 10
        each step: reward 100
    """
    model = load(text)
    assert (len(model.states), model.outcomes(0, "go")) == (1, [(1, 0, 1, True)])


def test_a_var_takes_the_widest_type_that_it_is_given():
    statements = """
        var total = 0
        var best = nobody
        for i in 1..3:
            if best == i - 1: total = total + 0.25
            best = i
        reward total + best
    """
    assert mean_reward(statements, "let others = {nobody}") == 3.5


def test_loops_run_over_sets_lists_tables_and_rows():
    statements = """
        for i in 1..3:
            for j in 1..i: reward j
        for kind in pay: reward 100 * pay[kind]
        for town in roads[here]: reward 1000 * town
        for i in 1..0: reward 1e9
    """
    declarations = """
        state here: 0..1 = 0
        let kinds = {a, b}
        let pay = {a: 1, b: 2}
        let roads = [[4], [1, 2, 3]]
    """
    assert mean_reward(statements, declarations) == 10 + 300 + 4000


def test_forty_coins_merge():
    statements = """
        var heads = 0
        for i in 1..40:
            coin ~ bernoulli(0.5)
            heads = heads + coin
        reward heads * heads
    """
    assert mean_reward(statements) == approx(10 + 20**2)


def test_nested_whiles_and_chances():
    """A geometric number of geometric runs: by Wald's identity, the product of the means."""
    statements = """
        var outer = true
        while outer:
            var inner = true
            while inner:
                reward 1
                chance:
                    0.5: inner = false
                    0.25: pass
                    else:
                        chance:
                            0.8: inner = false
                            0.2: pass
            outer ~ bernoulli(0.25)
    """
    assert mean_reward(statements) == approx(1 / 0.7 / 0.75)


def test_a_while_may_take_ten_thousand_rounds():
    statements = "var n = 0\nwhile n < {}: n = n + 1\nreward n"
    assert mean_reward(statements.format(10_000)) == 10_000
    with pytest.raises(mdpspec.SpecError, match="10,000 rounds"):
        mean_reward(statements.format(10_001))


def test_probabilities_that_are_nearly_right_are_rescaled():
    assert mean_reward("reward ~ categorical([0.5, 0.5 + 9e-10])") == approx(
        0.5 + 4.5e-10, abs=1e-15
    )
    assert mean_reward("chance:\n    1 + 1e-13: reward 1\n    else: reward 1 / 0") == 1
    assert mean_reward("reward ~ categorical([1 - 0.9 - 0.1, 1])") == 1
    with pytest.raises(mdpspec.SpecError, match="sum to"):
        mean_reward("reward ~ categorical([0.5, 0.5 + 2e-9])")


def test_what_has_probability_0_raises_no_error():
    text = """
        state x: 0..2 = 0
        action go:
            chance:
                x / 2: x' = x - 1 // x * x
                else: x' ~ categorical({-1: 0, 1: 1 - x / 2, 2: x / 2})
    """
    assert len(load(text).states) == 3


def test_actions_and_states_are_numbered_in_the_order_written():
    text = """
        state b: {3, 1} | {off}
        state a: bool
        states all
        action z(k: {2, 0}, side: {left, right}): pass
        action a(): pass
    """
    model = load(text)
    assert model.actions == ("z(2, left)", "z(2, right)", "z(0, left)", "z(0, right)", "a")
    assert list(model.states) == list(itertools.product((3, 1, "off"), (False, True)))


def test_only_reachable_states_are_held_unless_all_are_asked_for():
    text = "state x: 0..9 = 4\naction up: x' = min(x + 2, 8)\nterminal when x == 6\n"
    assert list(load(text).states) == [(4,), (6,)]
    assert len(load(text + "states all").states) == 10


def test_costs_alone_are_minimised_and_shown_as_costs():
    text = "action cheap: cost 2\naction dear: cost 3\ndiscount 0.5\n"
    assert value(text) == approx(4)
    assert value(text + "each step: reward 0") == approx(-4)


def test_tracked_figures_add_up_and_are_not_optimised():
    text = """
        action a:
            units ~ uniform(1..3)
            track sold = units
        action b:
            reward -1
            track sold = 100
        each step: track sold = 0.5
        horizon 2
    """
    model = load(text)
    assert model.tables.tracked["sold"] == approx([2.5, 100.5])
    assert mdpspec.solve(model).value == 0


def test_policies():
    text = """
        state x: 0..2 = 0
        action add(k: 1..2) when x + k <= 2:
            x' = x + k
            reward k * k
        action rest: reward 0.25
        policy slow = add(1)
        policy table = {0: slow, 1: rest}[x]
        policy greedy = add(2 - x) if x < 2 else rest
        policy rash = add(x + 1)
        terminal when x == 2
        discount 0.5
    """
    model = load(text)
    worth = {name: mdpspec.evaluate(model, name).value for name in ("slow", "table", "greedy")}
    assert worth == approx({"slow": 1.5, "table": 1.25, "greedy": 4})
    later = 0.625 / (1 - 0.25)
    assert mdpspec.evaluate(model, "random").value == approx((5.25 + later / 2) / 3 / (1 - 1 / 6))
    with pytest.raises(mdpspec.SpecError, match="not offered"):
        mdpspec.evaluate(model, "rash")


SAVING = """
    state saved: 0..3 = 0
    action save: saved' = min(saved + 1, 3)
    final reward 8 * saved
    discount 0.5
    horizon 2
"""


@pytest.mark.parametrize("clock", ["", "    each step: reward 0 * time\n"])
def test_the_final_reward_is_discounted_and_not_paid_on_terminal_states(clock):
    assert value(SAVING + clock) == approx(4)
    assert value(SAVING + clock + "    terminal when saved == 2") == 0


def test_time_counts_from_0_and_is_the_last_variable():
    model = load("action go: reward 10 ** time\nstate x: bool = true\nhorizon 3")
    assert model.space.names == ("x", "time")
    assert mdpspec.solve(model).value == approx(111)


@pytest.mark.parametrize(
    "action",
    [
        "action go:\n    day' = day + 1\n    reward day + 1",
        "action go:\n    day' = min(day + 1, 3)\n    reward [1, 2, 3][day]",
        "action go when day < 3:\n    day' = [1, 2, 3, 3][day]\n    reward day + 1",
        "action go:\n    day' = (day + 1) % 4\n    reward ~ binomial(4, day / 2)",
        "param time = 1\naction go:\n    day' = day + time\n    reward day + time",
    ],
)
def test_a_fault_beyond_the_horizon_is_none(action):
    assert value(f"state day: 0..3 = 0\n{action}\nhorizon 3") == approx(6)
    with pytest.raises(mdpspec.SpecError):
        value(f"state day: 0..3 = 0\n{action}\nhorizon 4")


def test_the_average_is_taken_over_the_starts():
    text = "state x: 1..2\nstate on: bool = true\naction go:\n    on' = not on\n    reward x * on\n"
    assert value(text + "objective average") == approx(0.75)


def test_loops_at_discount_1():
    assert value("action idle: pass\naction fret: reward -1") == 0
    assert value("action fret: reward -1\ntime_limit 5") == -math.inf
    with pytest.raises(mdpspec.SpecError, match="discount"):
        value("action gain: reward 1")


def test_an_arm_reads_a_context_that_each_step_draws():
    text = """
        state user: 0..1
        arm show(k: 0..1): reward ~ bernoulli([[0.2, 0.6], [0.9, 0.1]][user][k])
        each step: user' ~ uniform(0..1)
        horizon 10
    """
    assert load(text).is_bandit
    assert value(text) == approx(7.5)


def test_drawn_parameters_follow_their_laws_and_their_seed():
    text = """
        let sides = {heads, tails}
        param centre ~ uniform(10..12)
        param means ~ [[normal(centre, 0.01) for j in 0..1] for i in 0..1]
        param lucky ~ uniform(sides)
        param fair ~ {side: bernoulli(0.5) for side in sides}
        arm pull(i: 0..1, j: 0..1): reward means[i][j]
        arm call(side: sides): reward (side == lucky) + 2 * fair[side]
        horizon 1
    """
    model = load(text)
    rewards = np.array([model.with_draw(seed).tables.reward for seed in [*range(60), 0]])
    assert (rewards[0] == rewards[-1]).all()
    assert set(rewards[:, :4].round().flat) == {10, 11, 12}
    assert (np.ptp(rewards[:, :4], axis=1) < 0.1).all()
    assert len(set(rewards[0, :4])) == 4
    assert (rewards[:, 4:] % 2).sum(axis=1).tolist() == [1] * 61
    assert set(rewards[:, 4]) == {0, 1, 2, 3}


def test_a_model_too_large_to_build_can_be_simulated():
    sampler = load("state on[1..200]: bool\naction go: on' ~ bernoulli(0.9)").sampler()
    rng = np.random.default_rng(0)
    sampler.start(rng)
    sampler.step(0, rng)
    assert 160 < sum(sampler.positions) < 200


def test_a_policy_may_come_from_a_table_of_symbols_or_a_function():
    text = """
        grid blank(1, 3)
        cell home where col == 0: start
        cell goal where col == 2: terminal
        moves left, right: cost 1
        action hop(k: 1..2):
            pos' = move(pos, right, k)
            cost 5
        let plan = [right, right, left]
        def rule(col) = hop(1) if col == 0 else plan[col]
        policy planned = plan[pos.col]
        policy ruled = rule(pos.col)
        let astray = up
        policy lost = astray
    """
    model = load(text)
    assert [mdpspec.evaluate(model, name).value for name in ("planned", "ruled")] == approx([2, 6])
    with pytest.raises(mdpspec.SpecError, match="no action `up`"):
        mdpspec.evaluate(model, "lost")


def test_a_probability_may_be_named_like_a_statement():
    statements = "chance:\n    0.25: reward 1\n    cost / 4: reward 10\n    track: reward 100"
    assert mean_reward(statements, "param cost = 1\nparam track = 0.5") == 52.75


def test_the_final_reward_need_only_be_defined_at_the_horizon():
    text = "state x: 0..2 = 0\naction go: x' = min(x + 1, 2)\nhorizon 2\nfinal reward 1 / x"
    assert value(text) == approx(0.5)
