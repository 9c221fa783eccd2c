"""A user's agent during a run. It lives in the same loop as the others, which calls back to it."""

import copy
import ctypes
from collections.abc import Callable
from functools import cached_property, partial, wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents.minds import Agent, Mind, Spot, Step
from mdpspec.agents.own import name_of, their_fault
from mdpspec.core.model import Model
from mdpspec.core.states import States
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.jit import call_step, inlined, raw

TIME, ENDING = range(2)
GOING_ON, TERMINATED, TRUNCATED = range(3)
Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)


class Task(NamedTuple):
    """What an agent may know: the states and actions, but no probability and no reward."""

    states: States
    actions: tuple[str, ...]
    discount: float
    horizon: int | None


class Line(NamedTuple):
    """Two functions of a state, in the form that `call_step` takes, and their other arguments."""

    act: Any
    learn: Any
    facts: Ints
    reward: Reals


class Guest:
    """A fresh copy of the user's agent, for one run.

    No exception can pass through compiled code, so one waits in `problem` while the loop stops.
    """

    def __init__(self, source: Any, settings: dict[str, Any], model: Model, rng: Generator) -> None:
        self.problem: BaseException | None = None
        self._model, self._title = model, name_of(source)
        self._first_choice, self._action = model.tables.first_choice.data, model.tables.action.data
        self._every_action, self._end = list(range(len(model.actions))), len(model.states)
        self._arrays = np.zeros(ENDING + 1, np.int64), np.zeros(1)
        self._facts, self._reward = (array.data for array in self._arrays)
        self._state = self._taken = 0
        if isinstance(source, type):
            self._agent = self._call(lambda: source(**copy.deepcopy(settings)))
        else:
            self._agent = self._call(copy.deepcopy, source)
            for name, value in copy.deepcopy(settings).items():
                setattr(self._agent, name, value)
        self._learns = getattr(self._agent, "learn", None) is not None
        if hasattr(self._agent, "start"):
            objective = model.objective
            task = Task(model.states, model.actions, objective.discount, objective.horizon)
            self._call(self._agent.start, task, rng)

    def line(self, compiled: bool) -> Line:
        if not compiled:
            return Line(self._act, self._learn, *self._arrays)
        act, learn = (ctypes.cast(each, ctypes.c_void_p).value for each in self._callbacks)
        return Line(act, learn, *self._arrays)

    def policy(self) -> Any:
        policy = self._call(self._agent.policy) if hasattr(self._agent, "policy") else None
        return wraps(policy)(partial(self._call, policy)) if callable(policy) else policy

    def leave(self) -> None:
        """The callbacks refer back to this, which would keep the agent's tables alive."""
        vars(self).pop("_callbacks", None)

    @cached_property
    def _callbacks(self) -> tuple[Any, Any]:
        return Callback(self._act), Callback(self._learn)

    def _act(self, state: int, _facts: Any, _reward: Any) -> int:
        """Which of the state's choices the agent makes; -1 after a problem."""
        if self.problem is not None:
            return -1
        try:
            first, last = self._first_choice[state], self._first_choice[state + 1]
            offered = self._every_action
            if last - first < len(offered):
                offered = self._action[first:last].tolist()
            try:
                action = self._agent.act(state, offered.copy(), self._facts[TIME])
            except Exception as problem:
                raise their_fault(f"the agent `{self._title}`", problem) from problem
            number = int(action) if type(action) is np.int64 else action
            if not (type(number) is int and 0 <= number < len(self._every_action)):
                number = self._number_of(action)
            self._state, self._taken = state, number
            return number if offered is self._every_action else self._place_of(number, offered)
        except BaseException as problem:
            self.problem = problem
            return -1

    def _learn(self, after: int, _facts: Any, _reward: Any) -> int:
        if not self._learns:
            return 0
        try:
            state, ending = self._state, self._facts[ENDING]
            after, reward = state if after == self._end else after, self._reward[0]
            try:
                self._agent.learn(
                    state, self._taken, reward, after, ending == TERMINATED, ending == TRUNCATED
                )
            except Exception as problem:
                raise their_fault(f"the agent `{self._title}`", problem) from problem
        except BaseException as problem:
            self.problem = problem
        return 0

    def _number_of(self, action: Any) -> int:
        if not isinstance(action, int | np.integer | str):
            raise error(f"`{self._title}.act` returned {action!r}, not an action's number or name")
        return self._model.action_index(action)

    def _place_of(self, action: int, offered: list[int]) -> int:
        if action not in offered:
            raise self._model.not_offered(self._model.states[self._state], action)
        return offered.index(action)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as problem:
            raise their_fault(f"the agent `{self._title}`", problem) from problem


@inlined
def _choose(mind: Mind, here: Spot, rng: Generator) -> int:
    act, _, facts, reward = mind.own
    facts[TIME] = here.time
    nth = call_step(act, here.state, raw(facts), raw(reward))
    return here.first + nth if nth >= 0 else -1


@inlined
def _learn(mind: Mind, step: Step, rng: Generator) -> None:
    _, learn, facts, reward = mind.own
    terminated = step.there.first == step.there.last
    facts[ENDING] = TERMINATED if terminated else TRUNCATED if step.over else GOING_ON
    reward[0] = step.reward
    call_step(learn, step.there.state, raw(facts), raw(reward))


HOST = Agent("own", _choose, _learn, {}, scores=None, timeless=True)
