"""Agents that learn action values from steps (Sutton and Barto, chapters 5 to 12).

After termination an observation has no entries and is worth 0. After truncation it keeps them, so
every rule bootstraps through a time limit.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents.base import (
    ALPHA,
    EPSILON,
    INITIAL,
    TIES,
    AgentState,
    Observation,
    Settings,
    Setup,
    Transition,
    epsilon_greedy,
    expected_value,
    greedy,
    max_value,
    register,
    td_update,
)
from mdpspec.agents.options import NOW, Option, rate, schedule
from mdpspec.agents.traits import can_end
from mdpspec.core.model import Model
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import inlined
from mdpspec.support.limits import require_within

SMALLEST_TRACE = 1e-6
UNDISCOUNTED = {"alpha": ALPHA, "epsilon": EPSILON, "initial": INITIAL, "ties": TIES}
USUAL = {"alpha": ALPHA, "epsilon": EPSILON, "gamma": Option(None, "timed", 0, 1)} | UNDISCOUNTED


@inlined
def _discount(agent: AgentState, step: Transition) -> float:
    """Gamma is for each unit of time (Bradtke and Duff, 1994)."""
    gamma: float = agent.gamma[NOW]
    return gamma if step.elapsed == 1 else float(gamma**step.elapsed)


def _unbounded(model: Model, settings: Settings) -> tuple[str, str] | None:
    if schedule("gamma", settings["gamma"]).last < 1 or model.objective.horizon or can_end(model):
        return None
    other = "use `differential-q`" if model.objective.average else "give the spec a `horizon`"
    reason = "nothing ends an episode and gamma is 1, so its values would grow without bound"
    return reason, f"{other}, or set gamma below 1"


@register("q-learning", epsilon_greedy, options=USUAL, incompatibility=_unbounded)
def q_learning(agent: AgentState, step: Transition, rng: Generator) -> None:
    """Watkins (1989): the target is r + gamma max_a Q(s', a)."""
    target = step.reward + _discount(agent, step) * max_value(agent.values, step.next_obs)
    td_update(agent.values, agent.counts, agent.alpha, step.entry, target)


@register("expected-sarsa", epsilon_greedy, options=USUAL, incompatibility=_unbounded)
def expected_sarsa(agent: AgentState, step: Transition, rng: Generator) -> None:
    """The target is r + gamma E[Q(s', a')], under the epsilon-greedy policy."""
    target = step.reward + _discount(agent, step) * expected_value(agent, step.next_obs)
    td_update(agent.values, agent.counts, agent.alpha, step.entry, target)


class NextAction(NamedTuple):
    entry: Ints  # One number: the next entry, already chosen; -1 between episodes.

    @staticmethod
    def make(setup: Setup) -> "NextAction":
        return NextAction(np.full(1, -1))


@inlined
def as_chosen(agent: AgentState, obs: Observation, rng: Generator) -> int:
    chosen: int = agent.extra.entry[0]
    return chosen if chosen >= 0 else epsilon_greedy(agent, obs, rng)


@inlined
def _sarsa_target(agent: AgentState, step: Transition, rng: Generator) -> float:
    """r + gamma Q(s', a'), where a' is chosen now and taken on the next step."""
    agent.extra.entry[0] = -1
    if step.next_obs.first == step.next_obs.last:
        return step.reward
    following = epsilon_greedy(agent, step.next_obs, rng)
    if not step.done:
        agent.extra.entry[0] = following
    return float(step.reward + _discount(agent, step) * agent.values[following])


@register("sarsa", as_chosen, options=USUAL, incompatibility=_unbounded, make_extra=NextAction.make)
def sarsa(agent: AgentState, step: Transition, rng: Generator) -> None:
    td_update(agent.values, agent.counts, agent.alpha, step.entry, _sarsa_target(agent, step, rng))


class Traces(NamedTuple):
    entry: Ints  # As in `NextAction`.
    trace: Reals
    live: Ints  # The entries that have a trace,
    size: Ints  # and their number.
    decay: float

    @staticmethod
    def make(setup: Setup) -> "Traces":
        size, decay = np.zeros(1, int), setup.settings["lambda"]
        return Traces(np.full(1, -1), setup.zeros(), setup.zeros(int), size, decay)


@register(
    "sarsa-lambda",
    as_chosen,
    options=USUAL | {"lambda": Option(0.9, "number", 0, 1)},
    incompatibility=_unbounded,
    make_extra=Traces.make,
)
def sarsa_lambda(agent: AgentState, step: Transition, rng: Generator) -> None:
    """SARSA(lambda) with replacing eligibility traces (Singh and Sutton, 1996)."""
    _, trace, live, size, decay = agent.extra
    td_error = _sarsa_target(agent, step, rng) - agent.values[step.entry]
    if trace[step.entry] == 0:
        live[size[0]] = step.entry
        size[0] += 1
    trace[step.entry] = 1.0
    agent.counts[step.entry] += 1
    for entry in range(size[0]):
        earlier = live[entry]
        agent.values[earlier] += (
            rate(agent.alpha, agent.counts[earlier]) * td_error * trace[earlier]
        )
    _decay(agent.extra, 0.0 if step.done else _discount(agent, step) * decay)


@inlined
def _decay(traces: Traces, factor: float) -> None:
    kept = 0
    for at in range(traces.size[0]):
        entry = traces.live[at]
        traces.trace[entry] *= factor
        if traces.trace[entry] < SMALLEST_TRACE:
            traces.trace[entry] = 0.0
        else:
            traces.live[kept] = entry
            kept += 1
    traces.size[0] = kept


class TwoEstimates(NamedTuple):
    """Two independent estimates; the agent's values are their mean."""

    one: Reals
    one_counts: Ints
    two: Reals
    two_counts: Ints

    @staticmethod
    def make(setup: Setup) -> "TwoEstimates":
        one = setup.zeros() + setup.model.objective.sign * setup.settings["initial"]
        return TwoEstimates(one, setup.zeros(int), one.copy(), setup.zeros(int))


@register(
    "double-q",
    epsilon_greedy,
    options=USUAL,
    incompatibility=_unbounded,
    make_extra=TwoEstimates.make,
)
def double_q(agent: AgentState, step: Transition, rng: Generator) -> None:
    """Van Hasselt (2010): one estimate, chosen at random, selects a'; the other evaluates it."""
    selector, counts, evaluator, other_counts = agent.extra
    if rng.random() < 0.5:
        selector, counts, evaluator = evaluator, other_counts, selector
    target = step.reward
    if step.next_obs.first < step.next_obs.last:
        target += (
            _discount(agent, step)
            * evaluator[greedy(selector, step.next_obs, agent.first_tie, rng)]
        )
    td_update(selector, counts, agent.alpha, step.entry, target)
    agent.values[step.entry] = (selector[step.entry] + evaluator[step.entry]) / 2


class Segments(NamedTuple):
    """An episode cut into segments at each first visit, so that its length costs no memory."""

    entry: Ints  # What each segment began with,
    earned: Reals  # its discounted rewards,
    discount: Reals  # and the discount over its length.
    size: Ints
    seen: Ints

    @staticmethod
    def make(setup: Setup) -> "Segments":
        zeros = setup.zeros
        return Segments(zeros(int), zeros(), zeros(), np.zeros(1, int), zeros(np.int8))


@register(
    "monte-carlo",
    epsilon_greedy,
    options=USUAL,
    incompatibility=_unbounded,
    make_extra=Segments.make,
)
def monte_carlo(agent: AgentState, step: Transition, rng: Generator) -> None:
    """First-visit Monte Carlo control: the target is the return from the first visit."""
    segments = agent.extra
    _extend(segments, step, _discount(agent, step))
    if step.done:
        target = expected_value(agent, step.next_obs)
        for segment in range(segments.size[0] - 1, -1, -1):
            target = segments.earned[segment] + segments.discount[segment] * target
            td_update(agent.values, agent.counts, agent.alpha, segments.entry[segment], target)
            segments.seen[segments.entry[segment]] = 0
        segments.size[0] = 0


@inlined
def _extend(segments: Segments, step: Transition, gamma: float) -> None:
    if not segments.seen[step.entry]:
        new = segments.size[0]
        segments.entry[new], segments.earned[new], segments.discount[new] = step.entry, 0.0, 1.0
        segments.seen[step.entry] = 1
        segments.size[0] += 1
    segment = segments.size[0] - 1
    segments.earned[segment] += segments.discount[segment] * step.reward
    segments.discount[segment] *= gamma


class SampleModel(NamedTuple):
    """The latest outcomes of each entry: a model to sample from, also where steps are random.

    Rows are given out as entries are tried, so that a large model's other rows take no memory.
    """

    reward: Reals  # rows x kept
    elapsed: Reals  # likewise; empty unless steps take time
    next_entries: Ints  # rows x kept x (first, last)
    seen: Ints  # How many outcomes each row has had.
    known: Ints  # The entry of each row,
    size: Ints  # and the number of rows in use.
    row_after: Ints  # For each entry, its row + 1; 0 if it has none.
    planning: int

    @staticmethod
    def make(setup: Setup) -> "SampleModel":
        shape = setup.entries, setup.settings["memory"]
        require_within("transitions", shape[0] * shape[1], "`dyna-q` would keep {} outcomes")
        is_timed = setup.model.objective.is_timed
        elapsed = np.ones(shape if is_timed else (0, 0))
        outcomes = np.zeros(shape), elapsed, np.zeros((*shape, 2), np.int32)
        counts = setup.zeros(int), setup.zeros(int), np.zeros(1, int), setup.zeros(np.int32)
        return SampleModel(*outcomes, *counts, setup.settings["planning"])


@register(
    "dyna-q",
    epsilon_greedy,
    options=USUAL
    | {"planning": Option(10, "whole", 0, 1e6), "memory": Option(32, "whole", 1, 1e6)},
    incompatibility=_unbounded,
    make_extra=SampleModel.make,
)
def dyna_q(agent: AgentState, step: Transition, rng: Generator) -> None:
    """Sutton (1990): Q-learning on the real step, then on some sampled from the learnt model."""
    model = agent.extra
    q_learning(agent, step, rng)
    _remember(model, step)
    for _ in range(model.planning):
        row = int(rng.random() * model.size[0])
        kept = int(rng.random() * min(model.seen[row], model.reward.shape[1]))
        elapsed = model.elapsed[row, kept] if len(model.elapsed) else 1.0
        after = Observation(
            0, 0, int(model.next_entries[row, kept, 0]), int(model.next_entries[row, kept, 1])
        )
        q_learning(
            agent,
            Transition(step.obs, model.known[row], model.reward[row, kept], after, False, elapsed),
            rng,
        )


@inlined
def _remember(model: SampleModel, step: Transition) -> None:
    if model.row_after[step.entry] == 0:
        model.known[model.size[0]] = step.entry
        model.size[0] += 1
        model.row_after[step.entry] = model.size[0]
    row = model.row_after[step.entry] - 1
    kept = model.seen[row] % model.reward.shape[1]
    model.reward[row, kept] = step.reward
    if len(model.elapsed):
        model.elapsed[row, kept] = step.elapsed
    model.next_entries[row, kept, 0], model.next_entries[row, kept, 1] = (
        step.next_obs.first,
        step.next_obs.last,
    )
    model.seen[row] += 1


class Gain(NamedTuple):
    estimate: Reals  # One number: the reward per step.
    eta: float

    @staticmethod
    def make(setup: Setup) -> "Gain":
        """Only differences of values matter obs, so optimism lies in the first estimate."""
        first = setup.model.objective.sign * setup.settings["initial"]
        return Gain(np.full(1, first), setup.settings["eta"])


def _not_average(model: Model, settings: Settings) -> tuple[str, str] | None:
    reason = "it learns the long-run reward per step, and the spec has no `objective average`"
    return None if model.objective.average else (reason, "try `q-learning`")


@register(
    "differential-q",
    epsilon_greedy,
    options=UNDISCOUNTED | {"eta": Option(0.1, "number", 0)},
    incompatibility=_not_average,
    make_extra=Gain.make,
)
def differential_q(agent: AgentState, step: Transition, rng: Generator) -> None:
    """Wan, Naik and Sutton (2021): the gain moves by eta times each change of a value."""
    gain, eta = agent.extra
    target = step.reward - gain[0] * step.elapsed + max_value(agent.values, step.next_obs)
    gain[0] += eta * td_update(agent.values, agent.counts, agent.alpha, step.entry, target)
