"""Agents for bandits. Each state is a context, with estimates of its own."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents.minds import (
    ALPHA,
    EPSILON,
    INITIAL,
    TIES,
    Mind,
    Setup,
    Spot,
    Step,
    agent,
    any_entry,
    by_chance,
    epsilon_greedy,
    greedy,
    nudge,
    soften,
    visit,
)
from mdpspec.agents.options import Option, rate
from mdpspec.core.model import Model
from mdpspec.simulation.traits import is_bandit, reward_levels
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import inlined, jitable

MEAN = ALPHA._replace(default="1/n")
RANGE = {"low": Option(None), "high": Option(None)}
NEWTON_ROUNDS, NEWTON_TOLERANCE = 50, 1e-7


def _not_bandit(model: Model, settings: dict[str, Any]) -> tuple[str, str] | None:
    if not is_bandit(model):
        reason = (
            "it weighs only the next reward, and this is no bandit: not every action is an `arm`"
        )
        return reason, "try `differential-q`" if model.objective.average else "try `q-learning`"
    if "low" in settings and None in (settings["low"], settings["high"]):
        if reward_levels(model) is None:
            hint = "set `low` and `high` if they are bounded; else try `ucb1` or `thompson`"
            kind = "continuous, or too many to list"
            return f"it needs rewards within known bounds, and these are {kind}", hint
    elif "low" in settings and settings["low"] >= settings["high"]:
        return "its `low` must be less than its `high`", "they are the bounds of one step's figure"
    return None


BANDIT: dict[str, Any] = {"misfit": _not_bandit, "timeless": True}


class Scale(NamedTuple):
    """Scratch space, and the rewards that count as 0 and 1."""

    scratch: Reals
    low: float
    high: float
    strayed: Ints  # One number, set once a reward has lain outside them.

    @staticmethod
    def make(setup: Setup) -> "Scale":
        sign, levels = setup.model.objective.sign, reward_levels(setup.model) or (0.0, 1.0)
        low, high = sorted((sign * levels[0], sign * levels[-1]))
        if low == high:
            low, high = min(low, 0.0), max(high, 1.0)
        given = setup.settings["low"], setup.settings["high"]
        ends = (low if given[0] is None else given[0], high if given[1] is None else given[1])
        low, high = sorted(sign * end for end in ends)
        return Scale(setup.zeros(), low, high, np.zeros(1, int))


def has_strayed(mind: Mind) -> bool:
    """Whether a reward lay outside the `low` and `high` that the agent was given."""
    return isinstance(mind.own, Scale) and bool(mind.own.strayed[0])


@inlined
def _scaled(scale: Scale, reward: float) -> float:
    if not scale.low <= reward <= scale.high or scale.low == scale.high:
        scale.strayed[0] = 1
        return 0.0
    return (reward - scale.low) / (scale.high - scale.low)


@inlined
def _average(mind: Mind, entry: int, reward: float) -> None:
    mind.tries[entry] += 1
    mind.values[entry] += (reward - mind.values[entry]) / mind.tries[entry]


def _tried_values(mind: Mind) -> Reals:
    return np.where(mind.tries > 0, mind.values, -np.inf)


@agent(
    "epsilon-greedy",
    epsilon_greedy,
    options={"epsilon": EPSILON, "alpha": MEAN, "initial": INITIAL, "ties": TIES},
    **BANDIT,
)
def estimate_reward(mind: Mind, step: Step, rng: Generator) -> None:
    nudge(mind.values, mind.tries, mind.alpha, step.entry, step.reward)


class Heat(NamedTuple):
    chances: Reals
    temperature: Reals


@inlined
def by_softmax(mind: Mind, here: Spot, rng: Generator) -> int:
    soften(mind.values, here, rate(mind.own.temperature, visit(mind, here)), mind.own.chances)
    return by_chance(mind.own.chances, here, rng)


agent(
    "softmax",
    by_softmax,
    options={"temperature": Option(0.1, "counted", 1e-9), "alpha": MEAN, "initial": INITIAL},
    memory=lambda setup: Heat(setup.zeros(), setup.dials["temperature"]),
    **BANDIT,
)(estimate_reward)


class Confidence(NamedTuple):
    bounds: Reals
    width: Reals  # c / sqrt(tries); infinite for an arm not yet tried.
    c: float


@inlined
def by_upper_bound(mind: Mind, here: Spot, rng: Generator) -> int:
    bounds, width, _ = mind.own
    growth = math.sqrt(math.log(max(visit(mind, here) - 1, 2)))
    for entry in range(here.first, here.last):
        bounds[entry] = mind.values[entry] + growth * width[entry]
    return greedy(bounds, here, mind.first_tie, rng)


@agent(
    "ucb1",
    by_upper_bound,
    options={"c": Option(math.sqrt(2), "number", 0), "ties": TIES},
    memory=lambda setup: Confidence(setup.zeros(), setup.zeros() + np.inf, setup.settings["c"]),
    scores=_tried_values,
    **BANDIT,
)
def ucb1(mind: Mind, step: Step, rng: Generator) -> None:
    """Auer, Cesa-Bianchi and Fischer (2002): the mean plus c sqrt(ln t / n)."""
    _average(mind, step.entry, step.reward)
    mind.own.width[step.entry] = mind.own.c / math.sqrt(mind.tries[step.entry])


@jitable
def kl_bound(mean: float, slack: float) -> float:
    """The largest q whose Bernoulli divergence KL(mean, q) is at most `slack`."""
    if mean <= 0 or mean >= 1 or slack <= 0:
        return 1 - (1 - mean) * math.exp(-slack)
    entropy = -mean * math.log(mean) - (1 - mean) * math.log(1 - mean)
    # Both guesses lie above the root, from where Newton's method descends a convex function.
    q = min(mean + math.sqrt(slack / 2), 1 - math.exp(-(slack + entropy) / (1 - mean)))
    for _ in range(NEWTON_ROUNDS):
        if not mean < q < 1:
            break
        excess = -entropy - mean * math.log(q) - (1 - mean) * math.log(1 - q) - slack
        q -= excess * q * (1 - q) / (q - mean)
        if excess < NEWTON_TOLERANCE * slack:
            break
    return q


@inlined
def by_kl_bound(mind: Mind, here: Spot, rng: Generator) -> int:
    bounds, allowance = mind.own.scratch, math.log(max(visit(mind, here) - 1, 1))
    for entry in range(here.first, here.last):
        tries = mind.tries[entry]
        bounds[entry] = kl_bound(mind.values[entry], allowance / tries) if tries else math.inf
    return greedy(bounds, here, mind.first_tie, rng)


@agent(
    "kl-ucb",
    by_kl_bound,
    options=RANGE | {"ties": TIES},
    memory=Scale.make,
    values_are_q=False,
    scores=_tried_values,
    **BANDIT,
)
def kl_ucb(mind: Mind, step: Step, rng: Generator) -> None:
    """Garivier and Cappé (2011)."""
    _average(mind, step.entry, _scaled(mind.own, step.reward))


@inlined
def by_beta_draw(mind: Mind, here: Spot, rng: Generator) -> int:
    """The values count successes."""
    for entry in range(here.first, here.last):
        successes = mind.values[entry]
        mind.own.scratch[entry] = rng.beta(1 + successes, 1 + mind.tries[entry] - successes)
    return greedy(mind.own.scratch, here, True, rng)


@agent(
    "thompson-bernoulli",
    by_beta_draw,
    options=RANGE,
    memory=Scale.make,
    values_are_q=False,
    scores=lambda mind: (mind.values + 1) / (mind.tries + 2),
    **BANDIT,
)
def thompson_bernoulli(mind: Mind, step: Step, rng: Generator) -> None:
    """A reward between the bounds is the chance of a success (Agrawal and Goyal, 2012)."""
    share = _scaled(mind.own, step.reward)
    mind.tries[step.entry] += 1
    if share == 1 or (share > 0 and rng.random() < share):
        mind.values[step.entry] += 1


class Noise(NamedTuple):
    drawn: Reals
    squares: Reals  # For each context, the summed squares of its rewards about their mean,
    mean: Reals  # which is this.
    sigma: float  # 0 if it is to be estimated.

    @staticmethod
    def make(setup: Setup) -> "Noise":
        return Noise(setup.zeros(), setup.zeros(), setup.zeros(), setup.settings["sigma"] or 0.0)


@inlined
def by_normal_draw(mind: Mind, here: Spot, rng: Generator) -> int:
    drawn, squares, _, sigma = mind.own
    seen = visit(mind, here) - 1
    sigma = sigma if sigma > 0 else math.sqrt(squares[here.first] / max(seen - 1, 1))
    for entry in range(here.first, here.last):
        tries, noise = mind.tries[entry], sigma * rng.standard_normal()
        drawn[entry] = mind.values[entry] + noise / math.sqrt(tries) if tries else math.inf
    return greedy(drawn, here, False, rng)


@agent(
    "thompson-gaussian",
    by_normal_draw,
    options={"sigma": Option(None, "number", 1e-300)},
    memory=Noise.make,
    scores=_tried_values,
    **BANDIT,
)
def thompson_gaussian(mind: Mind, step: Step, rng: Generator) -> None:
    """A flat prior. Without a sigma, the spread of all the context's rewards stands in for it."""
    _average(mind, step.entry, step.reward)
    noise, context = mind.own, step.here.first
    surprise = step.reward - noise.mean[context]
    noise.mean[context] += surprise / mind.visits[context]
    noise.squares[context] += surprise * (step.reward - noise.mean[context])


def thompson_for(model: Model) -> str:
    """The agent that `thompson` stands for."""
    levels = reward_levels(model)
    return "thompson-bernoulli" if levels and len(levels) <= 2 else "thompson-gaussian"


class Baseline(NamedTuple):
    chances: Reals
    mean: Reals  # Of each context's earlier rewards.
    used: bool

    @staticmethod
    def make(setup: Setup) -> "Baseline":
        return Baseline(setup.zeros(), setup.zeros(), setup.settings["baseline"] == "true")


@inlined
def by_preference(mind: Mind, here: Spot, rng: Generator) -> int:
    soften(mind.values, here, 1.0, mind.own.chances)
    return by_chance(mind.own.chances, here, rng)


@agent(
    "gradient",
    by_preference,
    options={
        "alpha": Option(0.1, "counted", 0),
        "baseline": Option("true", "word", words=("true", "false")),
    },
    memory=Baseline.make,
    values_are_q=False,
    **BANDIT,
)
def gradient(mind: Mind, step: Step, rng: Generator) -> None:
    """The values are preferences, which climb the gradient of the expected reward."""
    chances, mean, used = mind.own
    context, seen = step.here.first, visit(mind, step.here)
    baseline = (mean[context] if seen > 1 else step.reward) if used else 0.0
    push = rate(mind.alpha, seen) * (step.reward - baseline)
    for entry in range(step.here.first, step.here.last):
        mind.values[entry] -= push * chances[entry]
    mind.values[step.entry] += push
    mean[context] += (step.reward - mean[context]) / seen


@inlined
def by_weight(mind: Mind, here: Spot, rng: Generator) -> int:
    soften(mind.values, here, 1.0, mind.own.scratch)
    epsilon, point = rate(mind.epsilon, visit(mind, here)), rng.random()
    if point < epsilon:
        return any_entry(here, point / epsilon)
    return by_chance(mind.own.scratch, here, rng)


@agent(
    "exp3",
    by_weight,
    options={"epsilon": EPSILON} | RANGE,
    memory=Scale.make,
    values_are_q=False,
    **BANDIT,
)
def exp3(mind: Mind, step: Step, rng: Generator) -> None:
    """Auer, Cesa-Bianchi, Freund and Schapire (2002). The values are logarithms of weights."""
    arms = step.here.last - step.here.first
    epsilon = rate(mind.epsilon, mind.visits[step.here.first])
    chance = (1 - epsilon) * mind.own.scratch[step.entry] + epsilon / arms
    mind.values[step.entry] += epsilon / arms * _scaled(mind.own, step.reward) / chance
