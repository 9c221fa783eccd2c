"""A user's own agent, a Python class or object: loading it, calling it, and its faults."""

import copy
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial, wraps
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents.base import AgentState, Algorithm, Observation, Settings, Transition
from mdpspec.core.states import States
from mdpspec.simulate.interface import Simulator
from mdpspec.support.diagnostics import SpecError, error, listing, suggestion


class Task(NamedTuple):
    """What an agent may know: the states and actions, but no probability and no reward."""

    states: States
    actions: tuple[str, ...]
    discount: float
    horizon: int | None


class PythonAgent:
    """A fresh copy of the user's agent, for one run. The loop that calls it is not compiled."""

    def __init__(
        self, source: object, settings: Settings, simulator: Simulator, rng: Generator
    ) -> None:
        self._simulator, self._name, self._action = simulator, name_of(source), 0
        if isinstance(source, type):
            self._agent = self._call(lambda: source(**copy.deepcopy(settings)))
        else:
            self._agent = self._call(copy.deepcopy, source)
            for name, value in copy.deepcopy(settings).items():
                setattr(self._agent, name, value)
        if hasattr(self._agent, "start"):
            model, objective = simulator.model, simulator.model.objective
            discount = objective.discount_per_time or objective.discount
            task = Task(model.states, model.actions, discount, objective.horizon)
            self._call(self._agent.start, task, rng)

    def choose(self, obs: Observation) -> int:
        model, offered = self._simulator.model, self._simulator.actions(obs.state)
        action = self._call(self._agent.act, obs.state, offered.copy(), obs.time)
        if not isinstance(action, int | np.integer | str):
            raise error(f"`{self._name}.act` returned {action!r}, not an action's number or name")
        self._action = model.action_index(action)
        if self._action not in offered:
            raise model.not_offered(model.states[obs.state], self._action)
        return obs.first + offered.index(self._action)

    def learn(self, step: Transition) -> None:
        if (learn := getattr(self._agent, "learn", None)) is None:
            return
        state, (after, _, first, last) = step.obs.state, step.next_obs
        after, terminated = state if after == self._simulator.end else after, first == last
        truncated = step.done and not terminated
        if self._simulator.model.objective.is_timed:
            learn = partial(learn, elapsed=step.elapsed)
        self._call(learn, state, self._action, step.reward, after, terminated, truncated)

    def policy(self) -> Any:
        policy = self._call(self._agent.policy) if hasattr(self._agent, "policy") else None
        return wraps(policy)(partial(self._call, policy)) if callable(policy) else policy

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except Exception as problem:
            raise _users_fault(f"the agent `{self._name}`", problem) from problem


def _choose(agent: AgentState, obs: Observation, rng: Generator) -> int:
    entry: int = agent.extra.choose(obs)
    return entry


def _learn(agent: AgentState, step: Transition, rng: Generator) -> None:
    agent.extra.learn(step)


IN_PYTHON = Algorithm("python", _choose, _learn, {}, scores=None, stationary=True)


def name_of(source: object) -> str:
    return (source if isinstance(source, type) else type(source)).__name__


def option_names(source: object, wanted: list[str]) -> list[str]:
    """The keywords that a class takes, or the attributes of an object."""
    if not isinstance(source, type):
        return [name for name in getattr(source, "__dict__", ()) if not name.startswith("_")]
    parameters = inspect.signature(source).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return wanted
    return [parameter.name for parameter in parameters]


def load_class(reference: str) -> type:
    """The class that `file.py:Class` names. It pickles by value, so workers need no file."""
    file, _, name = reference.rpartition(":")
    path, module = Path(file), ModuleType(f"mdpspec_agent_{Path(file).stem}")
    source, module.__file__ = path.read_bytes(), file
    sys.modules[module.__name__] = module
    sys.path.append(str(path.resolve().parent))  # As a script, it may import its neighbours.
    try:
        exec(compile(source, file, "exec"), vars(module))
    except Exception as problem:
        raise _users_fault(f"loading `{path.name}`", problem) from problem
    finally:
        del sys.modules[module.__name__]
    found = getattr(module, name, None)
    if not (isinstance(found, type) and hasattr(found, "act")):
        classes = [k for k, v in vars(module).items() if isinstance(v, type) and hasattr(v, "act")]
        hint = suggestion(name, classes) or (f"try {listing(classes, 'or')}" if classes else None)
        raise error(f"there is no class `{name}` with a method `act`", file, hint)
    return found


def _users_fault(what: str, problem: Exception) -> SpecError:
    """An exception in the user's code, as a diagnostic that points at their line."""
    frames = [frame for frame in _frames(problem) if frame.filename != __file__]
    place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else None
    notes = "".join(traceback.format_list(frames[-5:])).splitlines()
    return error(f"{what} raised {type(problem).__name__}: {problem}", place, notes=notes)


def _frames(problem: Exception) -> Iterator[traceback.FrameSummary]:
    """Code that was sent to a worker has lost the name of its file, but its globals keep that."""
    for frame, line in traceback.walk_tb(problem.__traceback__):
        file = frame.f_code.co_filename
        if file == "<dynamic-code>":
            file = frame.f_globals.get("__file__", file)
        yield traceback.FrameSummary(file, line, frame.f_code.co_name)
