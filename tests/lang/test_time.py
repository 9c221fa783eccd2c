"""Steps that take time, against closed forms and against equations solved for every policy."""

import itertools
import math
import pickle

import numpy as np
import pytest
from lang.shorthand import load, value
from scipy import integrate, stats
from support import run_cli

import mdpspec
from mdpspec.ir.verifier import verify

DECAY = -math.log(0.9)
QUEUE = """
    state n: 0..5 = 0
    action gate(open: bool) when not open or n < 5:
        cost 2 * n per time
        track queue = n per time
        rates:
            3:
                if open:
                    n' = n + 1
                    reward 5
            4 if n > 0 else 0: n' = n - 1
    policy admit = gate(n < 5)
"""


def one_step(body, ending="discount 0.9"):
    return "action go:\n" + "".join(f"    {line}\n" for line in body.split("; ")) + ending


def test_a_queue_against_its_stationary_law():
    shares = 0.75 ** np.arange(6) / (0.75 ** np.arange(6)).sum()
    found = mdpspec.evaluate(load(QUEUE + "    objective average"), "admit")
    assert found.value == pytest.approx(15 * (1 - shares[5]) - 2 * shares @ range(6), abs=1e-6)
    assert found.tracked["queue"] == pytest.approx(shares @ range(6))
    assert found.occupancy == pytest.approx(shares)
    # In the empty queue, the next event is an arrival: it pays 5 and takes a third of a unit.
    empty, one, *_ = found.relative_values
    assert empty - one == pytest.approx(5 - found.value / 3, abs=1e-5)


def test_a_discounted_queue_against_its_generator():
    generator = np.diag([3.0] * 5, 1) + np.diag([4.0] * 5, -1)
    generator -= np.diag(generator.sum(axis=1))
    flows = 15 * (np.arange(6) < 5) - 2 * np.arange(6)
    model = pickle.loads(pickle.dumps(load(QUEUE, discount=0.9)))
    verify(model.program)
    found = mdpspec.evaluate(model, "admit")
    assert found.values == pytest.approx(np.linalg.solve(DECAY * np.eye(6) - generator, flows))
    assert found.episode_length == math.inf


@pytest.mark.parametrize(
    ("written", "law"),
    [
        ("exponential(2)", stats.expon(scale=2)),
        ("gamma(2.5, 3)", stats.gamma(2.5, scale=3)),
        ("uniform_real(1, 4)", stats.uniform(1, 3)),
        ("binomial(4, 0.5)", stats.binom(4, 0.5)),
    ],
)
def test_a_drawn_duration_is_discounted(written, law):
    weight = law.expect(lambda t: 0.9**t)
    model = load(one_step(f"reward 1; t ~ {written}; reward 2 per time; takes t; reward 7; end"))
    wanted = 1 + 2 * (1 - weight) / DECAY + 7 * weight
    assert mdpspec.solve(model).value == pytest.approx(wanted, abs=1e-6)
    assert model.outcomes(0, 0) == [(pytest.approx(1), 0, pytest.approx(wanted), True)]


def test_a_flow_reaches_each_step_and_a_terminal_worth_waits():
    spec = """
        state done: bool = false
        action go:
            takes 1
            reward 1 per time
            done' = true
        each step: takes 2
        terminal when done: reward 10
    """
    assert value(spec) == pytest.approx(12)
    assert value(spec, discount=0.9) == pytest.approx((0.9 - 0.9**3) / DECAY + 10 * 0.9**3)


def test_age_replacement():
    body = "life ~ gamma(3, 2); takes min(life, 4); cost 10 if life < 4 else 1"
    life = stats.gamma(3, scale=2)
    wanted = (1 + 9 * life.cdf(4)) / integrate.quad(life.sf, 0, 4)[0]
    assert value(one_step(body, "objective average")) == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_random_problems_against_every_policy(seed):
    """Action 0 of states 0 and 1 is instant. Every policy has one recurrent class."""
    rng = np.random.default_rng(seed)
    weights, lumps, flows = rng.integers(1, 9, (3, 2, 3)), *rng.integers(-9, 9, (2, 3, 2))
    times = rng.integers(1, 20, (3, 2)) / 4
    times[:2, 0] = 0
    spec = f"""
        state s: 0..2 = 0
        action go(a: 0..1):
            reward {flows.tolist()}[s][a] per time
            takes {times.tolist()}[s][a]
            reward {lumps.tolist()}[s][a]
            s' ~ categorical(normalize({weights.tolist()}[s][a]))
    """
    gains, values = [], []
    for policy in itertools.product(range(2), repeat=3):
        weight, lump, flow, time = (
            each[range(3), policy] for each in (weights, lumps, flows, times)
        )
        chain, kept = weight / weight.sum(axis=1, keepdims=True), 0.9**time
        shares = np.linalg.matrix_power(chain, 500)[0]
        gains.append(shares @ (lump + flow * time) / (shares @ time))
        paid = flow * (1 - kept) / DECAY + kept * lump
        values.append(np.linalg.solve(np.eye(3) - kept[:, None] * chain, paid)[0])
    for ending, wanted in (("objective average", gains), ("discount 0.9", values)):
        solution = mdpspec.solve(load(f"{spec}    {ending}"))
        assert abs(solution.value - max(wanted)) <= solution.error_bound + 1e-11
        assert solution.error_bound <= 1e-6


@pytest.mark.parametrize("ending", ["objective average", "discount 0.9"])
def test_users_see_the_real_outcomes(ending, tmp_path):
    model = load(f"{QUEUE}    {ending}")
    outcomes = {to: p for p, to, _, _ in model.outcomes(2, "gate(true)")}
    assert outcomes == pytest.approx({1: 4 / 7, 3: 3 / 7})
    edges = [(to, about) for _, to, about in model.graph().out_edges(2, data=True)]
    assert sorted(about["probability"] for _, about in edges) == pytest.approx(
        [3 / 7] * 2 + [4 / 7] * 2
    )
    (tmp_path / "queue.mdp").write_text(model.source.text)
    assert "0.571429" in run_cli("explain", tmp_path / "queue.mdp", "--at", "n=2").stdout
    with pytest.raises(mdpspec.SpecError, match="time that steps take"):
        model.save(tmp_path / "queue.csv")


def test_simulation_draws_the_durations():
    env = load(one_step("reward 1 per time; rates:;   2: reward 100")).env()
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(500)]
    times = np.array([info["elapsed"] for *_, info in steps])
    assert stats.kstest(times, stats.expon(scale=0.5).cdf).pvalue > 0.01
    assert [step[1] for step in steps] == pytest.approx((1 - 0.9**times) / DECAY + 100 * 0.9**times)
    assert not any(step[2] for step in steps)


def test_the_new_words_are_still_names():
    spec = """
        param takes = 0.25
        param rates = 0.5
        param per = 2
        action go:
            chance:
                0.125: pass
                rates: reward per
                takes + 0.125: reward 8
            end
    """
    assert value(spec) == 4


@pytest.mark.parametrize(
    ("agent", "ending"),
    [
        ("q-learning", "discount 0.9"),
        ("dyna-q", "discount 0.9"),
        ("differential-q", "objective average"),
    ],
)
def test_learners_count_the_time(agent, ending):
    """Step for step the slow job pays more."""
    model = load(
        f"action slow:\n  reward 3\n  takes 4\naction quick:\n  reward 1\n  takes 0.5\n{ending}"
    )
    result = mdpspec.run(model, agent, steps=300, seed=0)
    assert result.policy_value == pytest.approx(1 / (1 - 0.9**0.5) if "0.9" in ending else 2)


def test_questions_about_steps_are_refused():
    found = mdpspec.evaluate(load(QUEUE, discount=0.9), "admit")
    for ask in (found.trace, found.distribution, lambda: found.stationary):
        with pytest.raises(mdpspec.SpecError, match="steps take time"):
            ask()


def test_a_python_agent_is_told_the_time():
    class Clock:
        def act(self, state, offered, time):
            return 0

        def learn(self, *transition, elapsed):
            raise ValueError(f"{elapsed} passed")

    with pytest.raises(mdpspec.SpecError, match=r"2\.5 passed"):
        mdpspec.run(load(one_step("takes 2.5")), Clock(), steps=1, seed=0)
