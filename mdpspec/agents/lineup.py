"""From the agents, options and sweeps that a user asks for to the entrants of an experiment."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from mdpspec.agents import bandits, control, fixed, own  # noqa: F401  (they fill AGENTS)
from mdpspec.agents.minds import AGENTS
from mdpspec.core.model import Model
from mdpspec.support.diagnostics import error, listing, suggestion

Sweep = dict[str, list[Any]]


class Entrant(NamedTuple):
    """One agent at one point of a sweep."""

    name: str
    kind: Literal["rule", "policy", "own"]
    source: Any  # A key of AGENTS; a policy in any form; the user's class or object.
    settings: dict[str, Any]
    swept: dict[str, Any]  # The settings that set it apart from its namesakes.


def identify(model: Model, agent: Any) -> Entrant:
    """What a user means by an agent. A spec's own policy overrides a built-in name."""
    if hasattr(agent, "act"):
        return Entrant(own.name_of(agent), "own", agent, {}, {})
    if not isinstance(agent, str | os.PathLike):
        return Entrant(getattr(agent, "__name__", "policy"), "policy", agent, {}, {})
    name = os.fspath(agent)
    if name in (*model.policy_names, "optimal") or name.lower().endswith(".csv"):
        return Entrant(name, "policy", name, {}, {})
    if name in AGENTS or name == "thompson":
        return Entrant(name, "rule", name, {}, {})
    if ".py:" in name:
        return identify(model, own.load_class(name))
    known = [*model.policy_names, "optimal", "thompson", *AGENTS]
    hint = suggestion(name, known) or f"try {listing(known, 'or', most=len(known))}"
    if name.endswith(".py"):
        hint = f"name the class too: {name}:MyAgent"
    raise error(f"there is no agent `{name}`", hint=hint)


def is_fixed(entrant: Entrant) -> bool:
    return entrant.kind == "policy" or (entrant.kind == "rule" and entrant.source == "random")


def has_policy(entrant: Entrant) -> bool:
    """Whether it learns a policy that can be evaluated."""
    return hasattr(entrant.source, "policy") if entrant.kind == "own" else not is_fixed(entrant)


def needs_no_tables(model: Model, entrant: Entrant) -> bool:
    return isinstance(entrant.source, str) and entrant.source in ("random", *model.policy_names)


def option_names(entrant: Entrant, given: Sequence[str] = ()) -> list[str]:
    if entrant.kind == "own":
        return own.option_names(entrant.source, [key.rpartition(".")[2] for key in given])
    if entrant.kind == "policy":
        return []
    if entrant.source == "thompson":
        return [*AGENTS["thompson-bernoulli"].options, *AGENTS["thompson-gaussian"].options]
    return list(AGENTS[entrant.source].options)


def split_sweep(
    model: Model, agents: Sequence[Entrant], sweep: Mapping[str, Any]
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


def entrants(
    model: Model, agents: Sequence[Entrant], options: Mapping[str, Any], sweep: Sweep
) -> list[Entrant]:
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


def _particular(model: Model, agent: Entrant) -> Entrant:
    is_thompson = agent.kind == "rule" and agent.source == "thompson"
    return agent._replace(source=bandits.thompson_for(model)) if is_thompson else agent


def _option_of(agent: Entrant, key: str, keys: Sequence[str]) -> str | None:
    """The agent's option that `option` or `name.option` sets, if any. `lambda_` is `lambda`."""
    owner, _, name = key.rpartition(".")
    name = name.removesuffix("_") if agent.kind == "rule" else name
    return (
        name if owner in ("", "agent", agent.name) and name in option_names(agent, keys) else None
    )


def _meant_for(agent: Entrant, given: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    """A key that names the agent overrides one that does not."""
    ordered = sorted(given, key=lambda key: key.startswith(f"{agent.name}."))
    return {name: given[key] for key in ordered if (name := _option_of(agent, key, keys))}


def _settings(model: Model, entrant: Entrant, given: dict[str, Any]) -> dict[str, Any]:
    if entrant.kind != "rule":
        return given
    agent = AGENTS[entrant.source]
    settings = {name: option.default for name, option in agent.options.items()}
    if "gamma" in settings:
        settings["gamma"] = model.objective.discount
    settings |= {name: agent.options[name].read(name, value) for name, value in given.items()}
    if misfit := agent.misfit(model, settings):
        raise error(f"`{entrant.name}` does not fit: {misfit[0]}", model.name, misfit[1])
    return settings


def _unknown_option(model: Model, agents: Sequence[Entrant], key: str) -> Exception:
    known = list(dict.fromkeys(name for agent in agents for name in option_names(agent)))
    hint = suggestion(key, [*known, *model.params])
    if key in model.params:
        hint = f"that is a parameter of the spec; replace it with `--set {key}=...` or in `load`"
    hint = hint or (f"try {listing(known, 'or', most=12)}" if known else None)
    names = listing(dict.fromkeys(f"`{agent.name}`" for agent in agents), "or")
    return error(f"`{key}` is no option of {names}", hint=hint)
