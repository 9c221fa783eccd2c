"""Agents that learn action values from steps (Sutton and Barto, chapters 5 to 12).

After termination a spot has no entries and is worth 0. After truncation it keeps them, so every
rule bootstraps through a time limit.
"""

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
    best,
    epsilon_greedy,
    expected_value,
    greedy,
    nudge,
)
from mdpspec.agents.options import NOW, Option, rate, schedule
from mdpspec.core.model import Model
from mdpspec.simulation.traits import can_end
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import inlined
from mdpspec.support.limits import require_within

FAINTEST_TRACE = 1e-6
UNDISCOUNTED = {"alpha": ALPHA, "epsilon": EPSILON, "initial": INITIAL, "ties": TIES}
USUAL = {"alpha": ALPHA, "epsilon": EPSILON, "gamma": Option(None, "timed", 0, 1)} | UNDISCOUNTED


def _unbounded(model: Model, settings: dict[str, Any]) -> tuple[str, str] | None:
    if schedule("gamma", settings["gamma"]).last < 1 or model.objective.horizon or can_end(model):
        return None
    other = "use `differential-q`" if model.objective.average else "give the spec a `horizon`"
    reason = "nothing ends an episode and gamma is 1, so its values would grow without bound"
    return reason, f"{other}, or set gamma below 1"


@agent("q-learning", epsilon_greedy, options=USUAL, misfit=_unbounded)
def q_learning(mind: Mind, step: Step, rng: Generator) -> None:
    target = step.reward + mind.gamma[NOW] * best(mind.values, step.there)
    nudge(mind.values, mind.tries, mind.alpha, step.entry, target)


@agent("expected-sarsa", epsilon_greedy, options=USUAL, misfit=_unbounded)
def expected_sarsa(mind: Mind, step: Step, rng: Generator) -> None:
    target = step.reward + mind.gamma[NOW] * expected_value(mind, step.there)
    nudge(mind.values, mind.tries, mind.alpha, step.entry, target)


class Intent(NamedTuple):
    entry: Ints  # One number: the next entry, already chosen; -1 between episodes.

    @staticmethod
    def make(setup: Setup) -> "Intent":
        return Intent(np.full(1, -1))


@inlined
def as_intended(mind: Mind, here: Spot, rng: Generator) -> int:
    intended: int = mind.own.entry[0]
    return intended if intended >= 0 else epsilon_greedy(mind, here, rng)


@inlined
def _sarsa_target(mind: Mind, step: Step, rng: Generator) -> float:
    """Choose the next entry now, and count on its value."""
    mind.own.entry[0] = -1
    if step.there.first == step.there.last:
        return step.reward
    following = epsilon_greedy(mind, step.there, rng)
    if not step.over:
        mind.own.entry[0] = following
    return float(step.reward + mind.gamma[NOW] * mind.values[following])


@agent("sarsa", as_intended, options=USUAL, misfit=_unbounded, memory=Intent.make)
def sarsa(mind: Mind, step: Step, rng: Generator) -> None:
    nudge(mind.values, mind.tries, mind.alpha, step.entry, _sarsa_target(mind, step, rng))


class Traces(NamedTuple):
    entry: Ints  # As in `Intent`.
    trace: Reals
    live: Ints  # The entries that have a trace,
    size: Ints  # and their number.
    decay: float

    @staticmethod
    def make(setup: Setup) -> "Traces":
        size, decay = np.zeros(1, int), setup.settings["lambda"]
        return Traces(np.full(1, -1), setup.zeros(), setup.zeros(int), size, decay)


@agent(
    "sarsa-lambda",
    as_intended,
    options=USUAL | {"lambda": Option(0.9, "number", 0, 1)},
    misfit=_unbounded,
    memory=Traces.make,
)
def sarsa_lambda(mind: Mind, step: Step, rng: Generator) -> None:
    """With replacing traces."""
    _, trace, live, size, decay = mind.own
    surprise = _sarsa_target(mind, step, rng) - mind.values[step.entry]
    if trace[step.entry] == 0:
        live[size[0]] = step.entry
        size[0] += 1
    trace[step.entry] = 1.0
    mind.tries[step.entry] += 1
    for entry in range(size[0]):
        earlier = live[entry]
        mind.values[earlier] += rate(mind.alpha, mind.tries[earlier]) * surprise * trace[earlier]
    _fade(mind.own, 0.0 if step.over else mind.gamma[NOW] * decay)


@inlined
def _fade(traces: Traces, factor: float) -> None:
    kept = 0
    for at in range(traces.size[0]):
        entry = traces.live[at]
        traces.trace[entry] *= factor
        if traces.trace[entry] < FAINTEST_TRACE:
            traces.trace[entry] = 0.0
        else:
            traces.live[kept] = entry
            kept += 1
    traces.size[0] = kept


class Pair(NamedTuple):
    """Two independent estimates; the mind's values are their mean."""

    one: Reals
    one_tries: Ints
    two: Reals
    two_tries: Ints

    @staticmethod
    def make(setup: Setup) -> "Pair":
        one = setup.zeros() + setup.model.objective.sign * setup.settings["initial"]
        return Pair(one, setup.zeros(int), one.copy(), setup.zeros(int))


@agent("double-q", epsilon_greedy, options=USUAL, misfit=_unbounded, memory=Pair.make)
def double_q(mind: Mind, step: Step, rng: Generator) -> None:
    """One estimate, drawn by lot, picks the next entry and the other says what it is worth."""
    picker, tries, judge, judge_tries = mind.own
    if rng.random() < 0.5:
        picker, tries, judge = judge, judge_tries, picker
    target = step.reward
    if step.there.first < step.there.last:
        target += mind.gamma[NOW] * judge[greedy(picker, step.there, mind.first_tie, rng)]
    nudge(picker, tries, mind.alpha, step.entry, target)
    mind.values[step.entry] = (picker[step.entry] + judge[step.entry]) / 2


class Legs(NamedTuple):
    """An episode cut into legs at each first visit, so that its length costs no memory."""

    entry: Ints  # What each leg began with,
    earned: Reals  # its discounted rewards,
    discount: Reals  # and the discount over its length.
    size: Ints
    seen: Ints

    @staticmethod
    def make(setup: Setup) -> "Legs":
        zeros = setup.zeros
        return Legs(zeros(int), zeros(), zeros(), np.zeros(1, int), zeros(np.int8))


@agent("monte-carlo", epsilon_greedy, options=USUAL, misfit=_unbounded, memory=Legs.make)
def monte_carlo(mind: Mind, step: Step, rng: Generator) -> None:
    """First-visit control."""
    legs = mind.own
    _extend(legs, step, mind.gamma[NOW])
    if step.over:
        outcome = expected_value(mind, step.there)
        for leg in range(legs.size[0] - 1, -1, -1):
            outcome = legs.earned[leg] + legs.discount[leg] * outcome
            nudge(mind.values, mind.tries, mind.alpha, legs.entry[leg], outcome)
            legs.seen[legs.entry[leg]] = 0
        legs.size[0] = 0


@inlined
def _extend(legs: Legs, step: Step, gamma: float) -> None:
    if not legs.seen[step.entry]:
        new = legs.size[0]
        legs.entry[new], legs.earned[new], legs.discount[new] = step.entry, 0.0, 1.0
        legs.seen[step.entry] = 1
        legs.size[0] += 1
    leg = legs.size[0] - 1
    legs.earned[leg] += legs.discount[leg] * step.reward
    legs.discount[leg] *= gamma


class Recollections(NamedTuple):
    """The latest outcomes of each entry: a model to sample from, also of a random world.

    Rows are given out as entries are tried, so that a large model's other rows take no memory.
    """

    reward: Reals  # rows x kept
    there: Ints  # rows x kept x (first, last)
    seen: Ints  # How many outcomes each row has had.
    known: Ints  # The entry of each row,
    size: Ints  # and the number of rows in use.
    row_after: Ints  # For each entry, its row + 1; 0 if it has none.
    planning: int

    @staticmethod
    def make(setup: Setup) -> "Recollections":
        shape = setup.entries, setup.settings["memory"]
        require_within("transitions", shape[0] * shape[1], "`dyna-q` would keep {} outcomes")
        outcomes = np.zeros(shape), np.zeros((*shape, 2), np.int32)
        counts = setup.zeros(int), setup.zeros(int), np.zeros(1, int), setup.zeros(np.int32)
        return Recollections(*outcomes, *counts, setup.settings["planning"])


@agent(
    "dyna-q",
    epsilon_greedy,
    options=USUAL
    | {"planning": Option(10, "whole", 0, 1e6), "memory": Option(32, "whole", 1, 1e6)},
    misfit=_unbounded,
    memory=Recollections.make,
)
def dyna_q(mind: Mind, step: Step, rng: Generator) -> None:
    """Q-learning on the real step, then on some that are drawn from memory."""
    past = mind.own
    q_learning(mind, step, rng)
    _recall_later(past, step)
    for _ in range(past.planning):
        row = int(rng.random() * past.size[0])
        kept = int(rng.random() * min(past.seen[row], past.reward.shape[1]))
        there = Spot(0, 0, int(past.there[row, kept, 0]), int(past.there[row, kept, 1]))
        q_learning(
            mind, Step(step.here, past.known[row], past.reward[row, kept], there, False), rng
        )


@inlined
def _recall_later(past: Recollections, step: Step) -> None:
    if past.row_after[step.entry] == 0:
        past.known[past.size[0]] = step.entry
        past.size[0] += 1
        past.row_after[step.entry] = past.size[0]
    row = past.row_after[step.entry] - 1
    kept = past.seen[row] % past.reward.shape[1]
    past.reward[row, kept] = step.reward
    past.there[row, kept, 0], past.there[row, kept, 1] = step.there.first, step.there.last
    past.seen[row] += 1


class Gain(NamedTuple):
    estimate: Reals  # One number: the reward per step.
    eta: float

    @staticmethod
    def make(setup: Setup) -> "Gain":
        """Only differences of values matter here, so optimism lies in the first estimate."""
        first = setup.model.objective.sign * setup.settings["initial"]
        return Gain(np.full(1, first), setup.settings["eta"])


def _not_average(model: Model, settings: dict[str, Any]) -> tuple[str, str] | None:
    reason = "it learns the long-run reward per step, and the spec has no `objective average`"
    return None if model.objective.average else (reason, "try `q-learning`")


@agent(
    "differential-q",
    epsilon_greedy,
    options=UNDISCOUNTED | {"eta": Option(0.1, "number", 0)},
    misfit=_not_average,
    memory=Gain.make,
)
def differential_q(mind: Mind, step: Step, rng: Generator) -> None:
    """Wan, Naik and Sutton (2021): the gain moves by eta times each change of a value."""
    gain, eta = mind.own
    target = step.reward - gain[0] + best(mind.values, step.there)
    gain[0] += eta * nudge(mind.values, mind.tries, mind.alpha, step.entry, target)
