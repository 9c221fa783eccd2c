"""From the agents, options and sweeps that a user asks for to a configuration for each."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from mdpspec.agents import AGENTS, bandits
from mdpspec.agents.base import Settings
from mdpspec.core.model import Model
from mdpspec.experiment import python_agents
from mdpspec.support.diagnostics import error, listing, suggestion

Sweep = dict[str, list[Any]]


class AgentConfig(NamedTuple):
    """One agent at one point of a sweep."""

    name: str
    kind: Literal["built-in", "policy", "python"]
    source: Any  # A key of AGENTS; a policy in any form; the user's class or object.
    settings: Settings
    swept: Settings  # The settings that the sweep set.


def identify(model: Model, agent: object) -> AgentConfig:
    """What a user means by an agent. A spec's own policy overrides a built-in name."""
    if hasattr(agent, "act"):
        return AgentConfig(python_agents.name_of(agent), "python", agent, {}, {})
    if not isinstance(agent, str | os.PathLike):
        return AgentConfig(getattr(agent, "__name__", "policy"), "policy", agent, {}, {})
    name = os.fspath(agent)
    if name in (*model.policy_names, "optimal") or name.lower().endswith(".csv"):
        return AgentConfig(name, "policy", name, {}, {})
    if name in AGENTS or name == "thompson":
        return AgentConfig(name, "built-in", name, {}, {})
    if ".py:" in name:
        return identify(model, python_agents.load_class(name))
    known = [*model.policy_names, "optimal", "thompson", *AGENTS]
    hint = suggestion(name, known) or f"try {listing(known, 'or', most=len(known))}"
    if name.endswith(".py"):
        hint = f"name the class too: {name}:MyAgent"
    raise error(f"there is no agent `{name}`", hint=hint)


def is_fixed(config: AgentConfig) -> bool:
    return config.kind == "policy" or (config.kind == "built-in" and config.source == "random")


def has_policy(config: AgentConfig) -> bool:
    """Whether it learns a policy that can be evaluated."""
    return hasattr(config.source, "policy") if config.kind == "python" else not is_fixed(config)


def needs_no_tables(model: Model, config: AgentConfig) -> bool:
    plain = [name for name in model.policy_names if name not in model.mixed_policies]
    return isinstance(config.source, str) and config.source in ("random", *plain)


def option_names(config: AgentConfig, given: Sequence[str] = ()) -> list[str]:
    if config.kind == "python":
        return python_agents.option_names(config.source, [key.rpartition(".")[2] for key in given])
    if config.kind == "policy":
        return []
    if config.source == "thompson":
        return [*AGENTS["thompson-bernoulli"].options, *AGENTS["thompson-gaussian"].options]
    return list(AGENTS[config.source].options)


def split_sweep(
    model: Model, agents: Sequence[AgentConfig], sweep: Mapping[str, Any]
) -> tuple[Sweep, Sweep]:
    """The sweeps of the spec's parameters, and those of agents' options."""
    params: Sweep = {}
    options: Sweep = {}
    for key, values in sweep.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise error(f"the sweep of `{key}` needs a list of values")
        if key in model.params and any(key in option_names(agent) for agent in agents):
            hint = f"write `spec.{key}` or `agent.{key}`"
            raise error(f"`{key}` is both a parameter of the spec and an agent's option", hint=hint)
        side = params if is_param(model, key) else options
        side[key.removeprefix("spec.")] = list(values)
    return params, options


def is_param(model: Model, key: str) -> bool:
    return key in model.params or key.startswith("spec.")


def grid(sweep: Sweep) -> Iterator[dict[str, Any]]:
    return (dict(zip(sweep, point, strict=True)) for point in itertools.product(*sweep.values()))


def configure(
    model: Model, agents: Sequence[AgentConfig], options: Mapping[str, Any], sweep: Sweep
) -> list[AgentConfig]:
    """Each agent at each point of those sweeps that concern it."""
    agents = [_particular(model, agent) for agent in agents]
    keys = [*options, *sweep]
    for key in keys:
        if not any(_option_of(agent, key, keys) for agent in agents):
            raise _unknown_option(model, agents, key)
    found = []
    for agent in agents:
        given, swept = _meant_for(agent, options, keys), _meant_for(agent, sweep, keys)
        for name in given.keys() & swept.keys():
            raise error(f"`{name}` is both set and swept")
        for point in grid(swept):
            settings = _settings(model, agent, given | point)
            found.append(agent._replace(settings=settings, swept={k: settings[k] for k in point}))
    return found


def _particular(model: Model, agent: AgentConfig) -> AgentConfig:
    is_thompson = agent.kind == "built-in" and agent.source == "thompson"
    return agent._replace(source=bandits.thompson_for(model)) if is_thompson else agent


def _option_of(agent: AgentConfig, key: str, keys: Sequence[str]) -> str | None:
    """The agent's option that `option` or `name.option` sets, if any. `lambda_` is `lambda`."""
    owner, _, name = key.rpartition(".")
    name = name.removesuffix("_") if agent.kind == "built-in" else name
    return (
        name if owner in ("", "agent", agent.name) and name in option_names(agent, keys) else None
    )


def _meant_for(agent: AgentConfig, given: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """A key that names the agent overrides one that does not."""
    ordered = sorted(given, key=lambda key: key.startswith(f"{agent.name}."))
    return {name: given[key] for key in ordered if (name := _option_of(agent, key, keys))}


def _settings(model: Model, config: AgentConfig, given: dict[str, Any]) -> dict[str, Any]:
    if config.kind != "built-in":
        return given
    agent = AGENTS[config.source]
    settings = {name: option.default for name, option in agent.options.items()}
    if "gamma" in settings:
        settings["gamma"] = model.objective.discount_per_time or model.objective.discount
    settings |= {name: agent.options[name].read(name, value) for name, value in given.items()}
    if incompatibility := agent.incompatibility(model, settings):
        raise error(
            f"`{config.name}` does not fit: {incompatibility[0]}", model.name, incompatibility[1]
        )
    return settings


def _unknown_option(model: Model, agents: Sequence[AgentConfig], key: str) -> Exception:
    known = list(dict.fromkeys(name for agent in agents for name in option_names(agent)))
    hint = suggestion(key, [*known, *model.params])
    if key in model.params:
        hint = f"that is a parameter of the spec; replace it with `--set {key}=...` or in `load`"
    hint = hint or (f"try {listing(known, 'or', most=12)}" if known else None)
    names = listing(dict.fromkeys(f"`{agent.name}`" for agent in agents), "or")
    return error(f"`{key}` is no option of {names}", hint=hint)
