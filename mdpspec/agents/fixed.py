"""Agents that learn nothing: they act at random, or follow a given policy."""

from numpy.random import Generator

from mdpspec.agents.base import (
    AgentState,
    Algorithm,
    Observation,
    Transition,
    register,
    sample_entry,
    uniform_entry,
)
from mdpspec.simulate.step_function import Generative, policy_action
from mdpspec.support.jit import inlined


@inlined
def at_random(agent: AgentState, obs: Observation, rng: Generator) -> int:
    return uniform_entry(obs, rng.random())


@register("random", at_random, options={}, scores=None, stationary=True)
def learn_nothing(agent: AgentState, step: Transition, rng: Generator) -> None:
    pass


@inlined
def by_table(agent: AgentState, obs: Observation, rng: Generator) -> int:
    """`extra` holds each entry's probability, and each state's certain choice or else -1."""
    probabilities, certain = agent.extra
    nth: int = certain[obs.time if len(certain) > 1 else 0, obs.state]
    if nth < 0:
        return sample_entry(probabilities, obs, rng)
    rng.random()  # Common random numbers: deterministic and stochastic policies use one each.
    return obs.first + nth


@inlined
def by_spec(sim: Generative, agent: AgentState, obs: Observation, rng: Generator) -> int:
    """`extra` is the number of one of the spec's policies. Every action has an entry, from 0."""
    return policy_action(sim, obs.state, agent.extra)


TABULAR_POLICY = Algorithm("policy", by_table, learn_nothing, {}, scores=None)
SPEC_POLICY = TABULAR_POLICY._replace(choose=by_spec, stationary=True, uses_simulator=True)
