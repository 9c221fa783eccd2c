"""What an agent is, and the parts from which update rules are made.

An agent keeps tables with an entry for each choice, and under a horizon for each step as well. It
is a `choose(mind, here, rng)` that returns an entry and a `learn(mind, step, rng)`, both kernels
(see `jit`). To add one, write its `learn` under the `agent` decorator in control.py or bandits.py.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from mdpspec.agents.options import Option, counted_rate, rate
from mdpspec.core.model import Model
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.jit import inlined

Learn = TypeVar("Learn", bound=Callable[..., None])


class Spot(NamedTuple):
    """Where an agent stands, and its entries there: none once the episode has terminated."""

    state: int
    time: int
    first: int
    last: int


class Step(NamedTuple):
    here: Spot
    entry: int
    reward: float
    there: Spot
    over: bool  # Terminated or truncated.


class Mind(NamedTuple):
    """An agent's memory. Figures about a spot are kept at its first entry."""

    values: Reals
    tries: Ints  # Updates of each entry.
    visits: Ints  # Choices made at each spot.
    alpha: Reals  # These three are dials; see `options`.
    epsilon: Reals
    gamma: Reals
    first_tie: bool
    own: Any  # What the agent's `memory` made.


class Setup(NamedTuple):
    """What an agent's `memory` is made from."""

    model: Model
    entries: int
    settings: dict[str, Any]
    dials: dict[str, Reals]

    def zeros(self, kind: type = float) -> Array:
        return np.zeros(self.entries, kind)


class Agent(NamedTuple):
    name: str
    choose: Callable[..., int]
    learn: Callable[..., None]
    options: dict[str, Option]
    memory: Callable[[Setup], Any] = lambda setup: 0
    # Why the agent cannot work on a model with these settings, and a hint; None if it can.
    misfit: Callable[[Model, dict[str, Any]], tuple[str, str] | None] = lambda model, settings: None
    # The greedy policy takes the best of these. None for an agent that does not learn.
    scores: Callable[[Mind], Reals] | None = lambda mind: mind.values
    values_are_q: bool = True  # Rather than counts, preferences or rescaled rewards.
    timeless: bool = False  # One table serves every step, even under a horizon.


AGENTS: dict[str, Agent] = {}

ALPHA = Option(0.1, "counted", 0, 1)
EPSILON = Option(0.1, "counted", 0, 1)
INITIAL = Option(0.0)
TIES = Option("random", "word", words=("random", "first"))


def agent(name: str, choose: Callable[..., int], **traits: Any) -> Callable[[Learn], Learn]:
    """Make the decorated function the `learn` of a new agent. `traits` are fields of `Agent`."""

    def register(learn: Learn) -> Learn:
        AGENTS[name] = Agent(name, choose, learn, **traits)
        return inlined(learn)

    return register


@inlined
def nudge(values: Reals, tries: Ints, alpha: Reals, entry: int, target: float) -> float:
    """Move an estimate one step towards a target; returns the change."""
    change: float = counted_rate(alpha, tries, entry) * (target - values[entry])
    values[entry] += change
    return change


@inlined
def visit(mind: Mind, spot: Spot) -> int:
    """Count a choice made at a spot; returns the new count."""
    mind.visits[spot.first] += 1
    return mind.visits[spot.first]  # type: ignore[no-any-return]


@inlined
def best(values: Reals, spot: Spot) -> float:
    """The highest value at a spot; 0 after termination."""
    if spot.first == spot.last:
        return 0.0
    highest: float = values[spot.first]
    for entry in range(spot.first + 1, spot.last):
        value = values[entry]
        highest = value if value > highest else highest
    return highest


@inlined
def greedy(values: Reals, spot: Spot, first_tie: bool, rng: Generator) -> int:
    """An entry with the highest value."""
    highest, chosen, ties = values[spot.first], spot.first, 1
    for entry in range(spot.first + 1, spot.last):
        value = values[entry]
        if value > highest:
            highest, chosen, ties = value, entry, 0
        ties += value == highest
    if ties > 1 and not first_tie:
        skipped = int(rng.random() * ties)
        while skipped > 0:
            chosen += 1
            skipped -= values[chosen] == highest
    return chosen


@inlined
def any_entry(spot: Spot, point: float) -> int:
    """The entry at a point from 0 up to 1."""
    return min(spot.first + int(point * (spot.last - spot.first)), spot.last - 1)


@inlined
def epsilon_greedy(mind: Mind, here: Spot, rng: Generator) -> int:
    """With chance epsilon any entry, the best included; else the best."""
    epsilon, point = counted_rate(mind.epsilon, mind.visits, here.first), rng.random()
    if point < epsilon:
        return any_entry(here, point / epsilon)
    return greedy(mind.values, here, mind.first_tie, rng)


@inlined
def expected_value(mind: Mind, spot: Spot) -> float:
    """The mean value of what `epsilon_greedy` would choose next; 0 after termination."""
    if spot.first == spot.last:
        return 0.0
    total, epsilon = 0.0, rate(mind.epsilon, mind.visits[spot.first] + 1)
    for entry in range(spot.first, spot.last):
        total += mind.values[entry]
    return (1 - epsilon) * best(mind.values, spot) + epsilon * total / (spot.last - spot.first)


@inlined
def soften(values: Reals, spot: Spot, temperature: float, chances: Reals) -> None:
    """Set the chances at a spot in proportion to exp(value / temperature)."""
    highest, total = best(values, spot), 0.0
    for entry in range(spot.first, spot.last):
        chances[entry] = math.exp((values[entry] - highest) / temperature)
        total += chances[entry]
    for entry in range(spot.first, spot.last):
        chances[entry] /= total


@inlined
def by_chance(chances: Reals, spot: Spot, rng: Generator) -> int:
    """An entry drawn with its chance; -1 if none has any."""
    point, chosen = rng.random(), -1
    for entry in range(spot.first, spot.last):
        if chances[entry] > 0:
            chosen, point = entry, point - chances[entry]
            if point < 0:
                break
    return chosen
