"""Rounding in the tables must not change an answer that is exact in the spec's decimals."""

import decimal
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdpspec
from mdpspec.build import runner

RARE_ENDINGS = [
    "chance:\n        {p}: pass\n        else: end",
    "chance:\n        {p}: pass\n        1 - {p}: end",
    "lasts ~ bernoulli({p})\n    if not lasts: end",
    "fails ~ bernoulli(1 - {p})\n    if fails: end",
]


@pytest.mark.parametrize("ending", RARE_ENDINGS)
@pytest.mark.parametrize("nines", [2, 4, 6, 8])
def test_a_decimal_remainder_keeps_its_digits(ending, nines):
    spec = "action go:\n    cost 1\n    " + ending.format(p="0." + "9" * nines)
    solution = mdpspec.solve(mdpspec.loads(spec))
    assert abs(solution.value - 10**nines) <= solution.error_bound <= 1e-6


@pytest.mark.parametrize("chance", [2.0**-40, 2.0**-54, 1.00001e-12, 1 / 999_999_900, 1 / 3])
def test_other_small_chances_are_left_alone(chance):
    model = mdpspec.loads(
        "param p = 0.5\naction go:\n    chance:\n        p: end\n        else: pass", p=chance
    )
    assert model.outcomes(0, "go")[-1].probability == chance


@given(st.integers(1, 99), st.sampled_from(["pass", "x' = not x"]))
def test_a_fair_bet_is_a_free_loop(percent, move):
    model = mdpspec.loads(
        "state x: bool = false\n"
        "action bet:\n"
        "    chance:\n"
        f"        {percent / 100}: reward {100 - percent}\n"
        "        else:\n"
        f"            reward -{percent}\n"
        f"            {move}\n"
        "action leave:\n    reward -1\n    end"
    )
    assert mdpspec.solve(model).value == 0


@pytest.mark.parametrize(
    "body",
    [
        "heads ~ binomial(20, 0.3)\n    reward heads - 6",
        "die ~ uniform(1..6)\n    reward die - 3.5",
        "reward 0.3\n    cost 0.1\n    cost 0.2",
    ],
)
def test_rewards_that_cancel_are_zero(body):
    assert mdpspec.loads(f"action play:\n    {body}").tables.reward.tolist() == [0]


def test_a_rare_large_reward_does_not_swamp_the_usual_one():
    for move in ("pass", "end"):
        rare = f"        1e-12:\n            reward 1e12\n            {move}\n"
        spec = f"action go:\n    chance:\n{rare}        else: reward 0.1"
        assert mdpspec.loads(spec).tables.reward[0] == pytest.approx(1.1 - 1e-13, rel=1e-15)


def test_a_fair_bet_in_a_table_is_zero(tmp_path):
    rows = [
        "state,action,next state,probability,reward",
        "a,bet,a,0.7,3",
        "a,bet,b,0.3,-7",
        "b,rest,a,1,0",
    ]
    (tmp_path / "bet.csv").write_text("\n".join(rows))
    assert mdpspec.load(tmp_path / "bet.csv").tables.reward.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("discount", "steps"),
    [("1 - 1 / 300000", 300_000), ("1 / (1 + 0.000003)", 1_000_003 / 3), ("0.999999", 10**6)],
)
def test_a_discount_near_one_means_its_ratio(discount, steps):
    solution = mdpspec.solve(mdpspec.loads(f"action go: reward 1\ndiscount {discount}"))
    assert abs(solution.value - steps) <= solution.error_bound <= 1e-6


def solved(spec, exact, bound=1e-6):
    solution = mdpspec.solve(mdpspec.loads(spec))
    assert abs(Fraction(solution.value) - Fraction(exact)) <= solution.error_bound <= bound


@pytest.mark.parametrize(
    "ending",
    [
        *RARE_ENDINGS,
        "failures ~ binomial(1, 1 - {p})\n    if failures == 1: end",
        "working ~ binomial(1, {p})\n    if working == 0: end",
        "pick ~ categorical([{p}, 1 - {p}])\n    if pick == 1: end",
        "chance:\n        [{p}, 0.5][x - 1]: pass\n        else: end",
        "chance:\n        {p} if x == 1 else 0.5: pass\n        else: end",
    ],
)
@pytest.mark.parametrize(
    ("lasting", "steps"),
    [
        ("(1 - 1 / 300000)", 300_000),
        ("(299999 / 300000)", 300_000),
        ("exp(-0.000003)", 1 / -math.expm1(-3e-6)),
        ("(1 - 1 / 700000) ** 2", Fraction(700_000**2, 2 * 700_000 - 1)),
    ],
)
def test_what_is_left_of_a_constant_chance_keeps_its_digits(ending, lasting, steps):
    solved("state x: 1..2 = 1\naction go:\n    cost 1\n    " + ending.format(p=lasting), steps)


@pytest.mark.parametrize("ending", RARE_ENDINGS)
@pytest.mark.parametrize(
    ("lasting", "steps"),
    [
        ("(1 - x / 300000)", 300_000),
        ("((300000 - x) / 300000)", 300_000),
        ("exp(-0.000003 * x)", 1 / -math.expm1(-3e-6)),
        ("(1 - 1 / 300000) ** x", 300_000),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_so_does_one_that_depends_on_the_state(ending, lasting, steps, compiled, monkeypatch):
    monkeypatch.setattr(runner, "compiling_pays", lambda *_: compiled)
    solved("state x: 1..2 = 1\naction go:\n    cost 1\n    " + ending.format(p=lasting), steps)


def test_a_chance_that_is_nothing_in_decimals_makes_no_transition():
    spec = """
state x: 0..1 = 0
action go:
    chance:
        0.7: pass
        0.3: x' = 1
        1 - 0.7 - 0.3: x' = x + 2
"""
    assert len(mdpspec.loads(spec).outcomes(0, "go")) == 2


def test_comparisons_and_rounding_keep_the_doubles_of_python():
    spec = "action go: reward floor(0.29 * 100) + (0.1 + 0.2 == 0.3)"
    assert mdpspec.loads(spec).tables.reward[0] == math.floor(0.29 * 100)


WITHOUT_LOCALS = [
    "reward {gain}\n    cost {loss}",
    "reward {gain} - {loss}",
    "reward {gain} * x - {loss} * x",
    "reward [{gain}, 3][x - 1]\n    cost {loss}",
    "reward sum([[{gain}, -{loss}][i] * x for i in 0..1])",
    "reward min({gain} * x - {loss}, 1e12)",
]
CANCELLING = [
    *WITHOUT_LOCALS,
    "let margin = {gain} * x - {loss}\n    b ~ bernoulli(0.5)\n    if b or x > 0: reward margin",
    "var net = 0\n    for i in 0..1: net = net + [{gain}, -{loss}][i] * x\n    reward net",
    "reward {gain}\n    for i in 1..1000: cost {loss} / 1000",
    "reward {gain} * x - {loss} if x == 1 else 5",
]


def forever(body):
    return f"state x: 1..2 = 1\ndiscount 0.999999\naction go:\n    {body}"


@pytest.mark.parametrize("body", CANCELLING)
@pytest.mark.parametrize("gain", ["1000000.1", "1000000.07", "1000001"])
def test_payments_that_nearly_cancel_keep_their_decimals(body, gain):
    solved(forever(body.format(gain=gain, loss=10**6)), (Fraction(gain) - 10**6) * 10**6)


@pytest.mark.filterwarnings("ignore:.*bound")
@pytest.mark.parametrize(
    ("body", "net"),
    [
        *(
            (each.format(gain="(1e6 + 1 / 3)", loss=10**6), Fraction(1, 3))
            for each in WITHOUT_LOCALS
        ),
        ("chance:\n        0.3: reward 7000001\n        else: cost 3000000", Fraction(3, 10)),
        (
            "k ~ binomial(9, 0.3)\n    reward 1e6 * k\n"
            "    b ~ bernoulli(0.1)\n    cost 2699999 + b",
            0.9,
        ),
    ],
)
def test_other_cancellation_is_within_the_bound(body, net):
    solved(forever(body), net * 10**6, bound=0.1)


@pytest.mark.parametrize(
    ("body", "reward"),
    [
        ("var v = 0.0\n    for i in 1..100: v = v + 0.5 * (10 * x - v)\n    reward v", 10),
        (
            "var v = 1.0\n    for i in 1..60: v = v - (v * v - 2 * x) / (2 * v)\n    reward v",
            2**0.5,
        ),
        ("reward prod([(x + 0.5) - 0.5 for i in 1..200])", 1),
        ("reward 3 - 1e15 * max(x - 1.0, 0)", 3),
        ("reward sqrt(2 * x) - 1e9 * max(0.1 * x - 0.1, 0)", 2**0.5),
        ("reward 1 - 2 ** (x + 2)", -7),
    ],
)
def test_terms_that_only_seem_to_cancel_cost_no_digits(body, reward):
    solved(forever(body), Fraction(reward) * 10**6, bound=1e-7)


def test_a_gamble_that_is_never_taken_leaves_the_bound_alone():
    gamble = "action bet:\n    chance:\n        0.5: reward 1e9\n        0.5: cost 1.1e9\n"
    solved(gamble + "action rest: reward 1\ndiscount 0.99", 100, bound=1e-11)


def test_a_chance_too_small_for_a_subtraction_keeps_its_branch():
    spec = "action go:\n    chance:\n        1 - exp(-1e-18): reward 1e18\n        else: pass"
    solved(spec + "\nhorizon 1", 1)


def test_the_callers_decimal_context_changes_nothing():
    spec = (
        "state x: 0..1\naction go:\n    chance:\n        [1 / 3, 1 / 7][x]: end\n        else: pass"
    )
    with decimal.localcontext(prec=4, traps=[decimal.FloatOperation]):
        chances = mdpspec.loads(spec).tables.probability
    assert sorted(chances) == [1 / 7, 1 / 3, 2 / 3, 6 / 7]


CENTS = st.one_of(st.integers(0, 999), st.integers(10**8 - 99, 10**8 + 99))
PRICES = st.tuples(st.sampled_from("+-"), CENTS, st.sampled_from(["1", "x", "(3 - x)"]))


@given(st.lists(st.lists(PRICES, min_size=1, max_size=3), min_size=1, max_size=4))
def test_any_sum_of_prices_is_right_to_a_few_roundings_of_itself(payments):
    def written(terms):
        return " ".join(f"{sign} {cents / 100} * {count}" for sign, cents, count in terms)

    body = "".join(f"    reward {written(terms)}\n" for terms in payments)
    rewards = mdpspec.loads(f"state x: 0..3\naction go:\n{body}").tables.reward
    for x, reward in enumerate(rewards):
        counts = {"1": 1, "x": x, "(3 - x)": 3 - x}
        cents = sum(int(f"{s}{c}") * counts[count] for terms in payments for s, c, count in terms)
        assert reward == pytest.approx(cents / 100, rel=1e-15, abs=0)


@pytest.mark.filterwarnings("ignore:.*bound")
@pytest.mark.parametrize("rate", ["2e-8", "5e-9", "1e-9", "1e-10", "3e-12"])
def test_a_discount_that_only_rounds_to_a_decimal_is_not_read_as_one(rate):
    spec, steps = "action go: reward 1\ndiscount ", 1 / Fraction(rate)
    solved(spec + f"exp(-{rate})", steps + Fraction(1, 2), bound=steps / 1000)
    solved(spec + f"1 / (1 + {rate})", steps + 1, bound=steps / 1000)
    solved(spec + f"1 - {rate}", steps, bound=steps * 1e-14)
