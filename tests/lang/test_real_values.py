"""Sets of reals, and continuous draws that are cut at their kinks."""

import itertools
import math

import numpy as np
import pytest
from lang.shorthand import following, load, mean_reward, paid, value
from scipy import integrate, stats

import mdpspec
from mdpspec.ir.verifier import verify

WALK = """
    state x: linspace(0, 1, 11) = 0.3
    action step(by: {-0.1, 0.1}) when -0.01 < x + by < 1.01:
        x' = x + by
        reward x'
    policy rise = step(0.3 - 0.2) if x < 1 else step(-0.1)
    discount 0.5
"""


def test_members_are_found_despite_rounding(tmp_path):
    model = load(WALK)
    verify(model.program)
    assert [state.x for state in model.states] == [k / 10 for k in range(11)]
    assert model.actions == ("step(-0.1)", "step(0.1)")
    assert model.index(x=0.1 + 0.2) == 3
    solution = mdpspec.solve(model)
    path = itertools.chain(range(4, 10), itertools.cycle([10, 9]))
    wanted = sum(0.5**t * x / 10 for t, x in zip(range(60), path, strict=False))
    model.save(tmp_path / "walk.npz")
    solution.save(tmp_path / "policy.csv")
    assert "0.3," in (tmp_path / "policy.csv").read_text()
    saved = mdpspec.load(tmp_path / "walk.npz")
    assert list(saved.states) == list(model.states)
    for policy in ("rise", tmp_path / "policy.csv"):
        assert mdpspec.evaluate(saved, policy).value == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(
    ("x", "wanted"), [(-9, 0), (0.24, 0), (0.25, 0), (0.26, 0.5), (1.3, 2), (50, 2)]
)
def test_nearest(x, wanted):
    assert paid(f"nearest({x}, {{2, 0, 0.5}})") == wanted
    assert paid(f"nearest(one * {x}, {{2, 0, 0.5}})", "state one: 1..2 = 1") == wanted


def test_a_tie_goes_down_however_it_was_rounded():
    model = load("""
        let marks = linspace(0, 1, 11)
        state x: marks
        action go: x' = nearest(x + 0.05, marks)
    """)
    assert all(model.outcomes(state, 0)[0].next_state == state for state in range(11))


@pytest.mark.parametrize(
    ("x", "wanted"),
    [(0.8, {0.5: 0.8, 2: 0.2}), (0, {0: 1}), (2, {2: 1}), ("0.7 - 0.2", {0.5: 1})],
)
def test_between(x, wanted):
    model = load(f"let s = {{2, 0, 0.5}}\nstate x: s = 0\naction go: x' ~ between({x} + 0 * x, s)")
    assert following(model, "go") == pytest.approx({(k,): p for k, p in wanted.items()})


def test_tauchen():
    model = load("""
        let levels = linspace(-0.6, 0.6, 7)
        state z: levels = 0.4
        action wait:
            shock ~ normal(0, 0.1)
            z' = nearest(0.9 * z + shock, levels)
    """)
    edges = stats.norm(0.36, 0.1).cdf([-np.inf, -0.5, -0.3, -0.1, 0.1, 0.3, 0.5, np.inf])
    assert list(following(model, "wait").values()) == pytest.approx(np.diff(edges), rel=1e-12)


LAWS = {
    "normal(2, 1.5)": stats.norm(2, 1.5),
    "lognormal(0.5, 0.4)": stats.lognorm(0.4, scale=math.exp(0.5)),
    "exponential(2)": stats.expon(scale=2),
    "gamma(3, 0.5)": stats.gamma(3, scale=0.5),
    "weibull(3, 2)": stats.weibull_min(3, scale=2),
    "beta(2, 3)": stats.beta(2, 3),
    "uniform_real(-1, 4)": stats.uniform(-1, 5),
}
# Each means the same to Python. All their kinks and jumps lie on multiples of a quarter.
PAYMENTS = [
    "5 * min(z, n) - 2 * max(z - n, 0)",
    "abs(1 - 2 * z) + clamp(n - z, 0.25, 1.5)",
    "z * (z > 0.5) + (min(z, n) == n)",
    "max(z / 2, 1.5 - z, 0.75)",
    "clamp(round(n - z), 0, 2) + min(z, 0.75)",
    "round(clamp(z / 2, 0, 2)) * z",
    "min(floor(n * z + 0.5), 3)",
]


@pytest.mark.parametrize(("law", "payment"), list(itertools.product(LAWS, PAYMENTS)))
def test_piecewise_linear_payments_against_quadrature(law, payment):
    model = load(f"state n: 0..3 = 2\naction go:\n  z ~ {law}\n  reward {payment}\n  end")
    names = {"n": 2, "floor": math.floor, "clamp": lambda x, low, high: min(max(x, low), high)}
    nodes, weights = np.polynomial.legendre.leggauss(20)
    points = np.arange(-16, 80, 0.25)[:, None] + (nodes + 1) / 8
    pays = np.vectorize(eval(f"lambda z: float({payment})", names))
    wanted = (pays(points) * LAWS[law].pdf(points) * weights).sum() / 8
    solution = mdpspec.solve(model, tolerance=1e-10)
    assert solution.value == pytest.approx(wanted, abs=1e-10)


def test_a_slope_that_depends_on_the_state():
    model = load("""
        state n: -1..2
        action go:
            z ~ exponential(1)
            reward floor(n * z + 0.5)
            end
    """)
    unit = 1 / (2 * math.sinh(0.5))
    wanted = [-unit, 0, unit, 1 / (2 * math.sinh(0.25))]
    assert mdpspec.solve(model).values == pytest.approx(wanted, abs=1e-9)


def test_the_bound_covers_a_narrow_piece():
    spec = "action go:\n  z ~ normal(0, 1)\n  reward 1e6 * clamp(z - 1, 0, 1e-6)\n  end"
    solution = mdpspec.solve(load(spec))
    wanted = integrate.quad(lambda u: stats.norm.sf(1 + 1e-6 * u), 0, 1)[0]
    assert abs(solution.value - wanted) <= solution.error_bound <= 1e-6


def test_simulation_pays_what_was_drawn():
    spec = "action stock:\n  demand ~ normal(50, 10)\n  reward min(demand, 50)\nhorizon 400"
    env = load(spec).env()
    env.reset(seed=1)
    rewards = np.array([env.step(0)[1] for _ in range(400)])
    assert 150 < len(set(rewards)) < 250 and rewards.max() == 50
    assert value(spec) == pytest.approx(400 * (50 - 10 * stats.norm.pdf(0)))


def test_a_law_that_has_shrunk_to_a_point():
    assert mean_reward("z ~ normal(3, 0)\nreward min(z, 2) + max(z, 1)") == 5


@pytest.mark.parametrize(
    "body",
    [
        "reward 5 * min(d, q) - 2 * (q - x); x' = clamp(round(q - d), 0, 150)",
        "reward x - q / 2; x' = min(floor(d * (1 + q / 40)), 150)",
    ],
)
def test_shared_rows_keep_the_cuts(body):
    lines = "".join(f"  {line}\n" for line in body.split("; "))
    head = "state x: 0..150 = 0\naction order(q: 0..150) when q >= x:\n  d ~ gamma(9, 5)\n"
    model = load(f"{head}{lines}discount 0.9")
    values = mdpspec.solve(model).values
    assert model.tables.sharing
    for state in (0, len(values) // 2):
        worths = [
            sum(
                p * (reward + 0.9 * values[to])
                for p, to, reward, _ in model.outcomes(state, action)
            )
            for action in model.offered(state)[::20]
        ]
        wanted = mdpspec.solve(model).q[state, model.offered(state)[::20]]
        assert worths == pytest.approx(wanted, abs=1e-5)
