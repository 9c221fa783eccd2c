"""Every distribution against SciPy's, in the model and in simulation."""

import numpy as np
import pytest
from lang.shorthand import following, load, mean_reward
from pytest import approx
from scipy import stats

from mdpspec import SpecError
from mdpspec.build.runner import Runner
from mdpspec.codegen import memory

# The parameters read `n`, a state variable that is 4.
DISCRETE = {
    "bernoulli(n / 10)": stats.bernoulli(0.4),
    "binomial(3 * n, 0.3)": stats.binom(12, 0.3),
    "binomial(n, n / 4)": stats.binom(4, 1),
    "binomial(n - 4, 0.5)": stats.binom(0, 0.5),
    "binomial(500 * n, 0.01)": stats.binom(2000, 0.01),
    "poisson(n / 2)": stats.poisson(2),
    "poisson(n - 4)": stats.poisson(0),
    "poisson(10 * n)": stats.poisson(40),
    "geometric(1 / n)": stats.geom(0.25),
    "geometric(n / 4)": stats.randint(1, 2),
    "negative_binomial(n, 0.4)": stats.nbinom(4, 0.4),
    "negative_binomial(1 / n, 0.2)": stats.nbinom(0.25, 0.2),
    "hypergeometric(n + 3, 5, 2 * n)": stats.hypergeom(12, 7, 8),
    "hypergeometric(n, 0, n)": stats.hypergeom(4, 4, 4),
    "uniform([n, 1, n, 2])": stats.rv_discrete(values=([1, 2, 4], [0.25, 0.25, 0.5])),
    "uniform(3..8)": stats.randint(3, 9),
    "categorical([1 / n, 0, 3 / n])": stats.rv_discrete(values=([0, 2], [0.25, 0.75])),
    "categorical({7: 1 / n, 2: 3 / n})": stats.rv_discrete(values=([2, 7], [0.75, 0.25])),
    "categorical(normalize([k < n for k in 0..9]))": stats.randint(0, 4),
    "poisson(3) if n > 4 else binomial(n, 0.5) if n > 3 else 0": stats.binom(4, 0.5),
}
CONTINUOUS = {
    "normal(n, n / 2)": stats.norm(4, 2),
    "lognormal(n / 4, 0.5)": stats.lognorm(0.5, scale=np.e),
    "exponential(n)": stats.expon(scale=4),
    "beta(n / 2, 3)": stats.beta(2, 3),
    "beta(1 / n, 0.5)": stats.beta(0.25, 0.5),
    "gamma(n, 1.5)": stats.gamma(4, scale=1.5),
    "gamma(1 / n, 3)": stats.gamma(0.25, scale=3),
    "gamma(100 * n, 0.01)": stats.gamma(400, scale=0.01),
    "weibull(n / 2, 3)": stats.weibull_min(2, scale=3),
    "uniform_real(-1, n + 0.25)": stats.uniform(-1, 5.25),
}
STATE = "state n: 0..9 = 4\n"


def drawn_into_x(law, use="z"):
    text = f"state x: -999..999 = -999\naction go:\n    z ~ {law}\n    x' = {use}\n"
    return load(STATE + text + "terminal when x > -999")


def samples(model, count=400):
    sampler, rng, found = model.sampler(), np.random.default_rng(0), []
    for _ in range(count):
        sampler.start(rng)
        (reward,), _ = sampler.step(0, rng)
        found.append((reward, model.space.state(sampler.positions)[-1]))
    return np.array(found).T


def assert_follows(model, mass, cumulative):
    values, chances = np.array([(x, p) for (_, x), p in following(model, "go").items()]).T
    assert chances == approx(mass(values), rel=1e-9, abs=2e-15)
    assert chances.sum() == approx(1, abs=1e-14)
    seen = samples(model)[1]
    assert set(seen) <= set(values)
    assert np.abs((seen[:, None] <= values).mean(axis=0) - cumulative(values)).max() < 0.12


@pytest.mark.parametrize("text", DISCRETE)
def test_discrete(text):
    assert_follows(drawn_into_x(text), DISCRETE[text].pmf, DISCRETE[text].cdf)


def test_an_infinite_support_is_cut_where_the_rest_is_negligible():
    model = load("state x: 0..99 = 0\naction go: x' ~ poisson(3)\ndiscount 0.9")
    last = len(model.states) - 1
    assert stats.poisson.sf(last, 3) < 1e-24 <= stats.poisson.sf(last - 1, 3)


@pytest.mark.parametrize("text", CONTINUOUS)
def test_added_to_the_reward(text):
    law, statements = CONTINUOUS[text], f"z ~ {text}\nlet half = z / 2\ncost 1 - n * half - z"
    assert mean_reward(statements, STATE) == approx(3 * law.mean() - 1)
    rewards = samples(load(f"{STATE}action go: reward ~ {text}"))[0]
    assert stats.kstest(rewards, law.cdf).pvalue > 1e-4


@pytest.mark.parametrize("text", CONTINUOUS)
def test_compared_with_thresholds(text):
    cuts = np.array([-np.inf, 0.3, 0.8, 4, np.inf])
    model = drawn_into_x(text, "0 if z < 0.3 else 1 if 0.3 <= z <= n / 5 else 2 + (n < z)")

    def below(x):
        return CONTINUOUS[text].cdf(cuts[x.astype(int) + 1])

    assert_follows(model, lambda x: below(x) - below(x - 1), below)


@pytest.mark.parametrize(("rounding", "reach"), [("floor", 1), ("round", 0.5), ("ceil", 0)])
@pytest.mark.parametrize("text", CONTINUOUS)
def test_rounded(text, rounding, reach):
    def below(x):
        return CONTINUOUS[text].cdf(x + reach)

    assert_follows(drawn_into_x(text, f"{rounding}(z)"), lambda x: below(x) - below(x - 1), below)


@pytest.mark.parametrize(
    ("statements", "wanted"),
    [
        (
            "z ~ normal(0, 1)\nreward sum(z > bar for bar in [-1, 0, n])",
            stats.norm.sf([-1, 0, 4]).sum(),
        ),
        (
            "z ~ exponential(1)\nfor i in 1..3:\n    let bar = i / 2\n    reward z > bar",
            np.exp([-0.5, -1, -1.5]).sum(),
        ),
        ("bar ~ uniform(0..1)\nz ~ uniform_real(0, 2)\nreward z > bar", 0.75),
        ("z ~ uniform_real(0, 1)\nif n < 2: reward z > [0.1, 0.2][n]\nelse: reward z > 0.3", 0.7),
        ("z ~ uniform_real(0, 1)\nreward round(z) * 10 + ceil(z) + floor(z)", 6),
        ("z ~ beta(1, 1)\nfor i in [[1, 2], [0]][n // 4]: reward z > [0.1, 0.2, 0.3][i]", 0.9),
        ("z ~ beta(1, 1) if n > 5 else uniform_real(0, 4)\nreward floor(z)", 1.5),
        ("c ~ bernoulli(0.5)\nz ~ uniform_real(0, 4) if c else 2\nreward z > 1", 0.875),
        ("var z ~ uniform_real(0, 3)\nreward floor(z)", 1),
        ("z ~ normal(2, 0)\nreward (z >= 2) + (z > 2)", 1),
        ("a ~ normal(2, 1)\nb ~ exponential(3)\nk ~ uniform(1..3)\nreward a * b * k", 12),
        (
            "var t = 0\nfor i in 1..30:\n    z ~ normal(i, 1)\n    t = t + z\nreward t",
            465,
        ),
        (
            "var on = true\nwhile on:\n    z ~ beta(1, 1)\n    on = z < 0.2\n    reward 1",
            1.25,
        ),
        ("reward ~ normal(1, 1) if n > 5 else exponential(2)", 2),
        ("z ~ normal(3, 1)\nreward sum(z * k for k in 1..3) + (z if n > 0 else 0)", 21),
    ],
)
def test_continuous_draws_in_context(statements, wanted):
    assert mean_reward(statements, STATE) == approx(wanted)


@pytest.mark.parametrize(
    "use",
    [
        "max(z, 0) * z",
        "sqrt(abs(z))",
        "z ** 2",
        "1 / z",
        "exp(z)",
        "z * z > 1",
        "z == 0",
        "z // 1",
        "z > round(z)",
        "floor(z) + z",
        "floor(z) + (z > 0)",
        "z > w",
        "round(z + w)",
        "round(z) * z",
        "z in {0.5}",
        "max([z, 1])",
        "prod([z, z])",
        "max([z, 0])",
        "normalize([z, 1])[0]",
    ],
)
def test_any_other_use_of_a_continuous_draw_is_refused(use):
    with pytest.raises(SpecError, match="continuous"):
        mean_reward(f"z ~ normal(0, 1)\nw ~ normal(0, 1)\nreward w\nreward {use}")


@pytest.mark.parametrize(
    "law",
    [
        "bernoulli(-0.1)",
        "binomial(-1, 0.5)",
        "binomial(2, 1.5)",
        "poisson(-1)",
        "geometric(0)",
        "negative_binomial(0, 0.5)",
        "hypergeometric(1, 1, 3)",
        "normal(0, -1)",
        "lognormal(0, -1)",
        "exponential(-1)",
        "beta(0, 1)",
        "gamma(1, 0)",
        "uniform_real(1, 0)",
    ],
)
def test_parameters_out_of_range_are_refused_by_model_and_simulation(law):
    model = load(f"action go: reward ~ {law}")
    for attempt in (lambda: model.tables, lambda: samples(model)):
        with pytest.raises(SpecError, match="needs"):
            attempt()


def test_compiled_and_interpreted_agree():
    uses = [(law, "z") for law in DISCRETE]
    uses += [(law, use) for law in CONTINUOUS for use in ("z > 0.8", "round(z)")]
    text = STATE + "state x: -999..999 = -999\nterminal when x > -999\n"
    for number, (law, use) in enumerate(uses):
        text += f"action go{number}:\n    z ~ {law}\n    x' = {use}\n"
    model = load(text)
    runners = Runner(model.code), Runner(model.code)
    for action in range(len(uses)):
        found = []
        for runner, is_compiled in zip(runners, (False, True), strict=True):
            runner.is_compiled = is_compiled
            runner.renew()
            found.append(runner.outcomes(memory.STEP, [4, 0], action)[1])
            assert runner.is_compiled == is_compiled
        assert found[0].positions.tolist() == found[1].positions.tolist() != []
        assert found[0].probability == approx(found[1].probability, rel=1e-9, abs=1e-15)
