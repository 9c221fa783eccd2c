"""One episode of a fixed or learnt policy, step by step, for looking at."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents.base import AgentState, Observation, Transition
from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.experiment.configs import configure, identify, needs_no_tables
from mdpspec.experiment.context import make_context
from mdpspec.experiment.results import Result
from mdpspec.experiment.runner import AgentRunner, Stream
from mdpspec.experiment.timeline import RunOptions, chosen_seed, count
from mdpspec.simulate.interface import SimulatorData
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
    requested = RunOptions(episodes=1, time_limit=None if objective.horizon else most, points=1)
    configs = configure(model, [identify(model, policy)], {}, {})
    build = not needs_no_tables(model, configs[0])
    runner = AgentRunner(
        make_context(model, configs, requested, build, score=False), 0, lambda share: True
    )
    recorder = _Recorder(runner, most)
    runner.act, runner.learn, runner.is_in_python = recorder.act, recorder.learn, True
    try:
        runner.run([Stream(chosen_seed(seed))])
    except _Finished as finished:
        return Episode(recorder.states, recorder.actions, recorder.rewards, finished.args[0])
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


class _Finished(Exception):
    """Leaves the loop; says whether the episode terminated."""


class _Recorder:
    """Stands between the loop and the agent."""

    def __init__(self, runner: AgentRunner, most: int) -> None:
        self._act, self._learn = runner.act, runner.learn
        self._simulator, self._most = runner.simulator, most
        self.states: list[State] = []
        self.actions: list[str] = []
        self.rewards: list[float] = []

    def act(self, sim: SimulatorData, agent: AgentState, obs: Observation, rng: Generator) -> int:
        if not self.states:
            self.states.append(self._simulator.variables(obs.state))
        if (entry := self._act(sim, agent, obs, rng)) >= 0:
            action = self._simulator.actions(obs.state)[entry - obs.first]
            self.actions.append(self._simulator.model.actions[action])
        return entry

    def learn(self, agent: AgentState, step: Transition, rng: Generator) -> None:
        self._learn(agent, step, rng)
        simulator, after = self._simulator, step.next_obs
        has_ended = after.state == simulator.end
        self.states.append(self.states[-1] if has_ended else simulator.variables(after.state))
        self.rewards.append(simulator.model.objective.sign * float(step.reward) + 0.0)
        if step.done or len(self.actions) == self._most:
            raise _Finished(after.first == after.last)
