"""The bound against arithmetic to 120 digits on the spec's own text."""

import decimal
import math
import re
import warnings
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdpspec
from mdpspec.build import runner
from mdpspec.lang.check.declarations import Constant

FUNCTIONS = {"exp": Decimal.exp, "log": Decimal.ln, "sqrt": Decimal.sqrt, "D": Decimal}


@pytest.fixture(autouse=True)
def many_digits():
    with decimal.localcontext(prec=120):
        yield


def exact(text, **names):
    """Python works the text out, with a decimal for every number."""
    code = re.sub(r"(?<![\w.])\d[\d.]*(e-?\d+)?", lambda number: f"D('{number[0]}')", text)
    return eval(code, FUNCTIONS | {name: Decimal(value) for name, value in names.items()})


def check(spec, truth, bound=1e-6, **params):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        solution = mdpspec.solve(mdpspec.loads(spec, **params))
    assert abs(Decimal(solution.value) - Decimal(truth)) <= solution.error_bound <= bound
    assert bool(warned) == (solution.error_bound > 1e-6)
    return solution


RATES = st.integers(1, 2000).map(lambda n: f"{n / 10_000}")
PERIODS = st.sampled_from([12, 365, 8760, 525_600])
FORMS = ["(1 + {r}) ** (-1 / {n})", "exp(-{r} / {n})", "1 / (1 + {r} / {n})", "1 - {r} / {n}"]


@given(st.sampled_from(FORMS), RATES, PERIODS)
def test_any_discount(form, rate, periods):
    discount = form.format(r=rate, n=periods)
    truth = 1 / (1 - exact(discount))
    check(f"action go: reward 1\ndiscount {discount}", truth, max(1e-6, 4e-15 * float(truth)))


@pytest.mark.parametrize(
    "discount",
    ["0.99999912345678901234", "1 - 1e-17", "1 / (1 + mean([1e-6, 2e-6, 4e-6]))", "0.999999"],
)
@pytest.mark.parametrize("name", ["a.npz", "a.csv", "a.mdp"])
def test_a_discount_keeps_its_digits_when_saved_or_set(discount, name, tmp_path):
    truth = 1 / (1 - exact(discount.replace("mean([1e-6, 2e-6, 4e-6])", "7e-6 / 3")))
    model = check(f"action go: reward 1e-12\ndiscount {discount}", truth / 10**12).model
    model.save(tmp_path / name)
    settings = {"discount": Constant(discount)}
    for opened in (mdpspec.load(tmp_path / name, **each) for each in ({}, settings)):
        found = mdpspec.solve(opened)
        assert abs(Decimal(found.value) - truth / 10**12) <= found.error_bound < 1e-5 * found.value


NUMBERS = st.one_of(
    st.sampled_from(
        ["x", "0.1", "1000000.1", "1000000", "(1 / 3)", "exp(1e-9)", "sqrt(2)", "1e-7"]
    ),
    st.integers(1, 10**7).map(lambda n: f"{n / 1000}"),
)
FORMULAS = st.recursive(
    NUMBERS,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})"),
                *("({} / (1 + abs({})))", "({} * log(1.5 + abs({})))", "sqrt(abs({} - {}))"),
                *("({} * exp(-1e-3 / (1 + abs({}))))", "({} + abs({}) ** 0.3)"),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)
PAYMENTS = [
    "reward {a} - {b}",
    "reward {a}\n    cost {b}",
    "let gain = {a}\n    let loss = {b}\n    reward gain - loss",
    "var net = {a}\n    for i in 1..4: net = net - {b} / 4\n    reward net",
    "chance:\n        1 / 3: reward 3 * {a}\n        else: cost 1.5 * {b}",
    "k ~ binomial(7, 0.3)\n    reward k * {a} / 2.1\n    cost {b}",
    "k ~ poisson(2.5)\n    reward k * {a} / 2.5 - {b}",
    "z ~ normal({b} / 1e20, 1)\n    reward {a} - z * 1e20",
    "reward [{a} - {b} for x in 1..3][x - 1]",
]


@given(st.sampled_from(PAYMENTS), FORMULAS, FORMULAS, st.booleans())
def test_any_payments_that_nearly_cancel(body, one, other, is_close):
    other = f"({one} - 1e-9 * {other})" if is_close else other
    text = body.format(a=one, b=other)
    if "for x" in body:
        text = re.sub(r"\bx\b(?! - 1\]$)", "y", text)
    spec = f"state x: 1..3 = 3\ndiscount 0.999\naction go:\n    {text}"
    check(spec, 1000 * (exact(one, x=3) - exact(other, x=3)), bound=math.inf)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    "lasting",
    [
        "1 - (1e-5 * x) ** 3",
        "1 / (1 + exp(-10 * x))",
        "0.5 * exp(-1e-7 * x) + 0.5",
        "[exp(-1e-8 * k) for k in 0..3][x]",
    ],
)
def test_a_rare_else_is_kept(lasting, compiled, monkeypatch):
    monkeypatch.setattr(runner, "compiling_pays", lambda *_: compiled)
    rest = 1 - exact(lasting.replace("[exp(-1e-8 * k) for k in 0..3][x]", "exp(-3e-8)"), x=3)
    body = f"    chance:\n        {lasting}: pass\n        else: cost 1e9"
    truth = 10**10 * rest
    check(f"state x: 1..3 = 3\nhorizon 10\naction go:\n{body}", truth, float(truth) / 10)


def test_cells_keep_the_digits_of_their_attributes():
    spec = 'grid """S."""\nmoves stay\ndiscount 0.999999\ncell all "S", ".": start, '
    check(spec + "reward 1000000.1 + col - (1000000 + col)", 100_000)
    each = "keep = exp(-1e-9)\neach step:\n    lasts ~ bernoulli(pos.keep)\n    reward not lasts"
    check(spec + each, 10**6 * (1 - exact("exp(-1e-9)")), 1e-9)


def test_a_final_reward_that_cancels():
    spec = "state x: 1..2 = 1\naction go: pass\nhorizon 1\n"
    spec += "final reward 1e12 * sqrt(2 * x) - 1414213562373"
    check(spec, exact("1e12 * sqrt(2) - 1414213562373"), bound=1e-2)


def test_a_loop_that_only_seems_fair_has_no_bound():
    bet = "action bet:\n    chance:\n        1 / 3: reward 2e9\n        else: cost 1e9 - 1e-9\n"
    with pytest.warns(mdpspec.PrecisionWarning, match="were taken to be 0"):
        assert mdpspec.solve(mdpspec.loads(bet + "action leave: end")).error_bound == math.inf


def once(*lines):
    return "action go:\n" + "".join(f"    {line}\n" for line in (*lines, "end"))


@given(st.integers(2, 95), st.integers(0, 90), st.booleans())
def test_any_growth_in_a_geometric_tail(percent, share, as_a_loop):
    p = Decimal(percent) / 100
    growth = round(1 + Decimal(share) / 100 * p / (1 - p), 4)
    spec = once(f"n ~ geometric({p})", f"reward {growth} ** n")
    if as_a_loop and percent > 20:
        body = f"    pot = pot * {growth}", f"    done ~ bernoulli({p})"
        spec = once("var pot = 1.0", "var done = false", "while not done:", *body, "reward pot")
    check(spec, p * growth / (1 - (1 - p) * growth))


@pytest.mark.parametrize(
    ("draw", "amount", "truth"),
    [
        ("n ~ poisson(2)", "5 ** n", "exp(8)"),
        ("n ~ poisson(3)", "n ** 3", "57"),
        ("n ~ negative_binomial(0.5, 0.5)", "1.5 ** n", "sqrt(2)"),
        ("n ~ geometric(0.5)", "2.0 ** 100 if n > 100 else 0", "1"),
        ("n ~ geometric(0.5)", "1e30 * max(n - 100, 0)", "1e30 * 2 ** -99"),
        ("z ~ exponential(1)", "2 ** floor(z)", "(1 - exp(-1)) / (1 - 2 * exp(-1))"),
    ],
)
def test_what_other_tails_pay(draw, amount, truth):
    check(once(draw, f"reward {amount}"), exact(truth))


@pytest.mark.parametrize(
    "lines",
    [
        ("n ~ geometric(0.5)", "reward 2 ** n"),
        ("n ~ geometric(0.5)", "reward 3 ** n"),
        ("n ~ geometric(0.5)", "reward 1 + 1e-12 * 2 ** n"),
        ("z ~ exponential(1)", "cost exp(floor(z))"),
        (
            *("var pot = 1.0", "var on = true", "while on:", "    pot = 1.02 * pot"),
            *("    on ~ bernoulli(0.99)", "reward pot"),
        ),
    ],
)
def test_a_mean_that_does_not_exist_is_refused(lines):
    with pytest.raises(mdpspec.SpecError, match="grow about as fast as their probability shrinks"):
        mdpspec.solve(mdpspec.loads(once(*lines)))


@pytest.mark.parametrize(
    "lines",
    [
        ("n ~ poisson(1)", "if n > 20: level' = 90"),
        ("n ~ poisson(1)", "if n == 60: level' = 90"),
        ("n ~ poisson(1)", "if n > 900: level' = 90"),
        ("n ~ poisson(1)", "if level < 50: level' = min(n, 99)"),
        ("n ~ poisson(1)", "if level < 50: level' = n"),
        ("z ~ normal(0, 1)", "if round(z) < -15: level' = 90"),
    ],
)
def test_where_a_tail_leads(lines):
    """However rare the jump, in the long run it happens."""
    body = "".join(f"    {line}\n" for line in (*lines, "cost level >= 50"))
    check(f"state level: 0..99 = 0\nobjective average\naction go:\n{body}", 1, math.inf)


def test_a_tail_may_lead_to_a_state_that_is_known_already():
    spec = """
state dead: bool = false
action risky when not dead:
    n ~ poisson(1)
    dead' = n > 40
    reward 1
action die: dead' = true
objective average
"""
    check(spec, 0)


def test_a_loop_that_keeps_a_sum_is_not_followed_further_than_it_pays():
    lines = "var on = true", "var sum = 0", "while on:", "    die ~ uniform(1..6)"
    with mdpspec.raise_limits(operations=5e6):
        check(once(*lines, "    sum = sum + die", "    on = die != 6", "reward sum"), 21)


def test_several_tails_are_not_followed_further_than_they_pay():
    draws = (f"{name} ~ geometric(0.7)" for name in "abc")
    with mdpspec.raise_limits(operations=200_000):
        check(once(*draws, "cost 1.1 ** (a + b + c)"), exact("(0.77 / 0.67) ** 3"))


def test_the_fault_that_hides_a_mean_is_the_one_reported():
    lines = "var wait = 1", "var on = true", "while on:", "    wait = 2 * wait"
    with pytest.raises(mdpspec.SpecError, match="beyond 2"):
        mdpspec.solve(mdpspec.loads(once(*lines, "    on ~ bernoulli(0.4)", "cost wait")))


def test_a_rare_large_cost_is_not_taken_for_a_mean_that_does_not_exist():
    spec = "state d: 0..25 = 0\nhorizon 1\naction go(k: {0, 20}):\n    d' ~ poisson(3)\n"
    truth = sum(exact("1e7 * exp(-3)") * (d - 20) * 3**d / math.factorial(d) for d in range(21, 99))
    check(spec + "    cost 1e7 * max(d' - k, 0)", truth, 1e-5)


@pytest.mark.parametrize(
    "lines",
    [
        "fails ~ bernoulli(1 - 1 / (1 + exp(-10 * x)))",
        "let odds = exp(10 * x)\n    let p = odds / (odds + 1)\n    fails ~ bernoulli(1 - p)",
        "fails ~ bernoulli(1 - [1 / (1 + exp(-10 * k)) for k in 0..3][x])",
    ],
)
def test_a_logistic_chance_keeps_the_digits_of_its_complement(lines):
    spec = f"state x: 1..3 = 3\nhorizon 1\naction go:\n    {lines}\n    cost 1e13 * fails"
    check(spec, exact("1e13 / (1 + exp(30))"), 1e-12)


@pytest.mark.parametrize(
    ("draw", "amount", "bound"),
    [
        ("n ~ hypergeometric(5, 5, 4)", "n - 2", 1e-6),
        ("n ~ bernoulli(1 / x)", "n * x - 1", 1e-6),
        ("n ~ poisson(2)", "n - 2", math.inf),
    ],
)
def test_other_fair_bets(draw, amount, bound):
    spec = f"state x: 1..9 = 3\naction quit: end\naction bet:\n    {draw}\n    reward {amount}"
    assert check(spec, 0, bound).value == 0


def test_a_rare_state_with_a_huge_cost():
    spec = "state hit: bool = false\nhorizon 2\naction go:\n    n ~ geometric(0.5)\n"
    found = check(spec + "    hit' = n > 120\n    cost 2.0 ** 120 * hit", 1, math.inf)
    assert found.value == pytest.approx(1)


def test_a_tail_that_would_leave_the_domain_is_cut_short():
    check("state d: 0..25 = 0\nhorizon 2\naction go:\n    d' ~ poisson(3)\n    reward d", 3)


def test_a_small_value_gets_six_digits():
    spec = "state s: 0..2000 = 0\ndiscount 0.99\nterminal when s == 2000\naction go:\n"
    spec += "    s' ~ uniform([max(s - 1, 0), s + 1])\n    reward s == 60"
    solution = mdpspec.solve(mdpspec.loads(spec))
    root = (1 - math.sqrt(1 - 0.99**2)) / 0.99  # Of 0.99 (r + 1 / r) / 2 = 1; images give the rest.
    truth = (root**60 + root**61) / math.sqrt(1 - 0.99**2)
    assert abs(solution.value - truth) <= solution.error_bound <= 1e-6 * truth


def test_endless_work_is_refused():
    with pytest.raises(mdpspec.SpecError, match="backward induction over this horizon"):
        mdpspec.solve(mdpspec.loads("action go: reward 1\nhorizon 1000000000"))
    spec = "state x: 0..900\naction go:\n    a ~ uniform(0..900)\n    reward a * x % 7\nhorizon 1"
    with mdpspec.raise_limits(work=20_000), pytest.raises(mdpspec.SpecError, match="limit work"):
        mdpspec.solve(mdpspec.loads(spec))
