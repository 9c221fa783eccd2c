"""One episode of a fixed or learnt policy, step by step, for looking at."""

import secrets
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents import lineup
from mdpspec.agents.experiments import make_arena
from mdpspec.agents.layout import Plan, count
from mdpspec.agents.minds import Mind, Spot, Step
from mdpspec.agents.results import Result
from mdpspec.agents.runner import Runner
from mdpspec.agents.streams import Stream
from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.support.diagnostics import error

STEPS = 1000


class Episode(NamedTuple):
    """There is one more state than actions; after `end` the last state repeats the one before."""

    states: list[State]
    actions: list[str]
    rewards: list[float]  # In the user's sign.
    terminated: bool  # False if it was cut.


def play(
    model: Model, policy: Any = "random", *, seed: int | None = None, steps: int | None = None
) -> Episode:
    """Play one episode, of at most `steps` steps: by default the spec's own limit, or 1,000.

    The policy is a `Result`, "optimal", an agent, or anything that `evaluate` takes. A result is
    played with its first run's draw of `param ~`; in the model that it came from, also at its point
    of the sweep.
    """
    if isinstance(policy, Result):
        model, policy = _model_for(policy, model), policy.policy
    objective = model.objective
    most = count("steps", steps or objective.horizon or objective.time_limit or STEPS)
    plan = Plan(episodes=1, time_limit=None if objective.horizon else most, points=1)
    entrants = lineup.entrants(model, [lineup.identify(model, policy)], {}, {})
    build = not lineup.needs_no_tables(model, entrants[0])
    runner = Runner(make_arena(model, entrants, plan, build, score=False), 0, lambda share: True)
    recorder = _Recorder(runner, most)
    runner.use(recorder.choose, recorder.learn, in_python=True)
    seed = secrets.randbelow(10**9) if seed is None else count("seed", seed, 0, 2**128)
    try:
        runner.run(Stream(seed))
    except _Enough as enough:
        return Episode(recorder.states, recorder.actions, recorder.rewards, enough.args[0])
    raise AssertionError("the episode outlasted its limit")


def _model_for(result: Result, model: Model) -> Model:
    if result.policy is None:
        raise error(f"`{result.agent}` has no policy to play", hint="give it a method `policy`")
    own = result.model
    if model is result.given_model or model is own:
        return own
    model = model.with_draw(result.seed)
    if isinstance(result.policy, np.ndarray) and not (
        model.actions == own.actions and list(model.states) == list(own.states)
    ):
        message = "this result is for a model with other states or actions"
        raise error(message, hint="play it in `result.model`")
    return model


class _Enough(Exception):
    """Leaves the loop; says whether the episode terminated."""


class _Recorder:
    def __init__(self, runner: Runner, most: int) -> None:
        self._runner, self._model, self._most = runner, runner.arena.model, most
        self.states: list[State] = []
        self.actions: list[str] = []
        self.rewards: list[float] = []

    def choose(self, mind: Mind, here: Spot, rng: Generator) -> int:
        if not self.states:
            self.states.append(self._state(here.state))
        return self._runner.agent.choose(mind, here, rng)

    def learn(self, mind: Mind, step: Step, rng: Generator) -> None:
        self._runner.agent.learn(mind, step, rng)
        self.states.append(self._state(step.there.state))
        self.actions.append(self._model.actions[self._action(step)])
        self.rewards.append(self._model.objective.sign * float(step.reward) + 0.0)
        if step.over or len(self.actions) == self._most:
            raise _Enough(step.there.first == step.there.last)

    def _state(self, number: int) -> State:
        if not self._runner.arena.built:
            return self._runner.simulation.state  # type: ignore[no-any-return]
        states = self._model.states
        return states[number] if number < len(states) else self.states[-1]

    def _action(self, step: Step) -> int:
        if not self._runner.arena.built:
            return self._runner.simulation.action  # type: ignore[no-any-return]
        first = self._model.tables.first_choice[step.here.state]
        return int(self._model.tables.action[first + step.entry - step.here.first])
