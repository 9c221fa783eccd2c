"""A model that is too large to build, as the loop sees it: one state with one choice.

The true state is in the simulator's machine, and a move also picks its action there. So only
`random` and the spec's policies can act here.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents.fixed import learn_nothing
from mdpspec.agents.minds import Agent, Mind, Spot
from mdpspec.build import faults, sampling
from mdpspec.build.simulator import policy_label
from mdpspec.codegen.memory import FINAL, NO_ACTION
from mdpspec.core.model import Model
from mdpspec.core.states import State
from mdpspec.simulation.worlds import FAULTED, Dynamics
from mdpspec.support.arrays import Ints
from mdpspec.support.diagnostics import SpecError
from mdpspec.support.jit import inlined

RUNNING, OVER = 0, 1
AT_RANDOM = -1
# The entries of `Bare.notes`, and the phases in which a fault may lie.
ACTION, PHASE, STATUS = range(3)
STARTING, PICKING, STEPPING, LOOKING = range(4)


class Bare(NamedTuple):
    first_choice: Ints
    step: Any
    machine: Any
    policy: int  # Its label, or AT_RANDOM.
    guarded: bool
    offered: Ints  # Room for every action.
    notes: Ints
    discount: float


class Unbuilt:
    """Stands in for a `Simulation`."""

    def __init__(self, model: Model, policy: str) -> None:
        self.dynamics = UNBUILT
        self._model, self._policy, self._simulator = model, policy, model.simulator()
        simulator, is_named = self._simulator, policy in model.policy_names
        self._world = Bare(
            np.array([0, 1, 1], np.int32),
            None,
            simulator.machine,
            policy_label(simulator.program, policy) if is_named else AT_RANDOM,
            simulator.has_guards,
            np.arange(len(model.actions)),
            np.zeros(STATUS + 1, int),
            float(model.objective.discount),
        )

    @property
    def state(self) -> State:
        return self._model.space.state(self._simulator.positions)

    @property
    def action(self) -> int:
        """The last one taken."""
        return int(self._world.notes[ACTION])

    def world(self, compiled: bool) -> Bare:
        return self._world._replace(step=self._simulator.step_function(compiled))

    def fault(self, status: int, choice: int) -> SpecError:
        simulator, (action, phase, status) = self._simulator, self._world.notes.tolist()
        if phase == STARTING:
            return faults.fault(simulator.code, simulator.machine, status, ["while making a start"])
        if phase == PICKING:
            simulator.policy_action(self._policy)  # It raises, and knows the policy's line.
        return simulator.fault(status, action if phase == STEPPING else None)


@inlined
def _failed(world: Bare, phase: int, status: int) -> int:
    world.notes[PHASE], world.notes[STATUS] = phase, status
    return FAULTED


@inlined
def _begin(world: Bare, rng: Generator) -> int:
    status = sampling.sample_start(world.step, world.machine, rng)
    return _failed(world, STARTING, status) if sampling.is_fault(status) else RUNNING


@inlined
def _pick(world: Bare, rng: Generator) -> int:
    """An offered action, or FAULTED."""
    _, step, machine, policy, guarded, offered, _, _ = world
    if policy != AT_RANDOM:
        status = sampling.compute(step, machine, policy)
        action = int(sampling.result(machine))
        if sampling.is_fault(status) or not sampling.is_offered(step, machine, action):
            return _failed(world, PICKING, status)
        return action
    count = 0 if guarded else len(offered)
    for action in range(len(offered) - count):
        offered[count] = action
        count += sampling.is_offered(step, machine, action)
    return int(offered[int(rng.random() * count)]) if count else _failed(world, LOOKING, NO_ACTION)


@inlined
def _move(world: Bare, state: int, choice: int, rng: Generator) -> tuple[int, int]:
    action = world.notes[ACTION] = _pick(world, rng)
    if action == FAULTED:
        return FAULTED, 0
    status = sampling.sample_step(world.step, world.machine, action, rng)
    if status != sampling.MOVED:
        return OVER if status == sampling.ENDED else _failed(world, STEPPING, status), 0
    status = sampling.inspect_state(world.step, world.machine)
    if sampling.is_fault(status):
        return _failed(world, LOOKING, status), 0
    return OVER if status == sampling.TERMINAL else RUNNING, 0


@inlined
def _figure(world: Bare, outcome: int, k: int) -> float:
    return sampling.figure(world.machine, k)


@inlined
def _parting(world: Bare, state: int) -> float:
    if state == OVER:
        return 0.0
    status = sampling.compute(world.step, world.machine, FINAL)
    if sampling.is_fault(status):
        _failed(world, LOOKING, status)
        return np.nan
    return world.discount * sampling.result(world.machine)


@inlined
def _only_entry(mind: Mind, here: Spot, rng: Generator) -> int:
    return here.first


UNBUILT = Dynamics("unbuilt", _begin, _move, _figure, _parting)
WANDERER = Agent("wanderer", _only_entry, learn_nothing, {}, scores=None, timeless=True)
