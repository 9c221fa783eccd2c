"""Agents that learn nothing: they act at random, or follow a given policy."""

from numpy.random import Generator

from mdpspec.agents.minds import Agent, Mind, Spot, Step, agent, any_entry, by_chance
from mdpspec.support.jit import inlined


@inlined
def at_random(mind: Mind, here: Spot, rng: Generator) -> int:
    return any_entry(here, rng.random())


@agent("random", at_random, options={}, scores=None, timeless=True)
def learn_nothing(mind: Mind, step: Step, rng: Generator) -> None:
    pass


@inlined
def by_policy(mind: Mind, here: Spot, rng: Generator) -> int:
    """The mind's own memory is a `Script`'s chances, in one row, and its sure choices."""
    chances, sure = mind.own
    nth: int = sure[here.time if len(sure) > 1 else 0, here.state]
    if nth < 0:
        return by_chance(chances, here, rng)
    rng.random()  # So that policies meet the same luck, whether or not they draw lots.
    return here.first + nth


FOLLOWER = Agent("follower", by_policy, learn_nothing, {}, scores=None)
