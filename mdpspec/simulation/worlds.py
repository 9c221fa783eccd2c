"""A built model as kernels simulate it, for agents and for environments.

Outcomes come from the model's table of draws or, where it has none, from the spec's step function.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpspec.build import sampling
from mdpspec.core.model import Model
from mdpspec.simulation.lottery import INDEX, Lottery, draw, lottery
from mdpspec.simulation.traits import once_per_model
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import SpecError
from mdpspec.support.jit import inlined

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
FAULTED = -1
# Tables of more transitions miss the cache so often that a light step function is quicker.
CACHED_TRANSITIONS, LIGHT_TRANSITIONS, LIGHT_WEIGHT = 2_000_000, 16, 2
KEYS_PER_STATE = 8  # The most at which keys count as dense.


class Tabled(NamedTuple):
    outcomes: Lottery
    target: Ints
    figures: Reals


class Numbering(NamedTuple):
    """How to find a state's number from its positions, without a search if keys are dense."""

    keys: Ints
    is_dense: bool
    strides: Ints
    by_key: Ints  # Empty if every key is a state's, and so is its number.


class Stepped(NamedTuple):
    step: Any
    machine: Any
    numbering: Numbering
    actions: int
    held: Ints  # One number: the state that the machine is in, or -1.


class World(NamedTuple):
    """`end` counts as one more state, which has no choices and no final reward."""

    first_choice: Ints
    action: Ints
    starts: Lottery
    start_state: Ints
    final_reward: Reals  # Already discounted by one step.
    law: Any  # Tabled or Stepped


class Dynamics(NamedTuple):
    """The functions that go with one kind of world."""

    name: str
    begin: Callable[..., int]  # (world, rng) -> state
    move: Callable[..., tuple[int, int]]  # (world, state, choice, rng) -> target, outcome
    figure: Callable[..., float]  # (world, outcome, k) -> the reward if k is 0, else a tracked one
    parting: Callable[..., float]  # (world, state) -> what the horizon adds to the last reward


class Simulation:
    """One user's hold on a model's world. Threads share the tables, but not a simulation."""

    def __init__(self, model: Model, stepped: bool = False) -> None:
        """It uses the step function if asked to, or if the model has no table of draws."""
        self._world, self.dynamics, self.simulator = _make_world(model), TABLED, None
        if stepped or model.draws is None:
            self.dynamics, self.simulator = STEPPED, model.simulator()
            machine, held = self.simulator.machine, np.full(1, -1)
            self._law: Any = Stepped(None, machine, _numbering(model), len(model.actions), held)
        else:
            self._law = _tabled(model)

    def world(self, compiled: bool) -> World:
        if self.simulator is None:
            return World(*self._world[:-1], self._law)
        step = self.simulator.step_function(compiled)
        return World(*self._world[:-1], Stepped(step, *self._law[1:]))

    def fault(self, status: int, choice: int) -> SpecError:
        """The error for a move whose target was `FAULTED`; its outcome is the status."""
        assert self.simulator is not None
        return self.simulator.fault(status, int(self._world.action[choice]))


def is_quicker_stepped(model: Model) -> bool:
    """For one walk at a time; a batch waits for many misses of the cache at once."""
    transitions, choices = len(model.tables.target), len(model.tables.action)
    is_long = CACHED_TRANSITIONS < transitions <= LIGHT_TRANSITIONS * choices
    return is_long and model.source is not None and model.simulator().code.weight <= LIGHT_WEIGHT


def specialised(kernel: Kernel, *names: str) -> Kernel:
    """Name a kernel that closes over functions after them; the cache files its code by name."""
    kernel.__qualname__ = "_".join([kernel.__name__, *names]).replace("-", "_")
    return kernel


@inlined
def begin(world: World, rng: np.random.Generator) -> int:
    return int(world.start_state[draw(world.starts, 0, rng)])


@inlined
def parting(world: World, state: int) -> float:
    return float(world.final_reward[state])


@inlined
def _move_by_table(
    world: World, state: int, choice: int, rng: np.random.Generator
) -> tuple[int, int]:
    outcome = draw(world.law.outcomes, choice, rng)
    return world.law.target[outcome], outcome


@inlined
def _tabled_figure(world: World, outcome: int, k: int) -> float:
    return float(world.law.figures[outcome, k])


@inlined
def _move_by_step(
    world: World, state: int, choice: int, rng: np.random.Generator
) -> tuple[int, int]:
    law, first = world.law, world.first_choice[state]
    offers_all = world.first_choice[state + 1] - first == law.actions
    status = step_from(law, state, choice - first if offers_all else world.action[choice], rng)
    if status == sampling.MOVED:
        return law.held[0], status
    return (len(law.numbering.keys) if status == sampling.ENDED else FAULTED), status


@inlined
def step_from(law: Stepped, state: int, action: int, rng: np.random.Generator) -> int:
    """Gives the status. After a move, the new state is `held`."""
    if law.held[0] != state:
        sampling.enter_state(law.machine, law.numbering.keys, state)
    status = sampling.sample_step(law.step, law.machine, action, rng)
    law.held[0] = _number(law.machine, law.numbering) if status == sampling.MOVED else -1
    return status


@inlined
def _number(machine: Any, numbering: Numbering) -> int:
    keys, is_dense, strides, by_key = numbering
    if not is_dense:
        return sampling.state_number(machine, keys)
    key = 0
    for slot in range(len(strides)):
        key += strides[slot] * sampling.get_position(machine, slot)
    return int(by_key[key & INDEX]) if len(by_key) else key


@inlined
def _stepped_figure(world: World, outcome: int, k: int) -> float:
    return sampling.figure(world.law.machine, k)


@once_per_model
def _make_world(model: Model) -> World:
    tables = model.tables
    starts = np.flatnonzero(tables.start)
    final = np.zeros(tables.state_count + 1)
    if tables.final_reward is not None:
        final[:-1] = model.objective.discount * tables.final_reward
    return World(
        np.append(tables.first_choice, tables.first_choice[-1]).astype(np.int32),
        np.ascontiguousarray(tables.action, np.int32),
        lottery(np.array([0, len(starts)]), tables.start[starts]),
        starts,
        final,
        None,
    )


@once_per_model
def _tabled(model: Model) -> Tabled:
    draws = model.draws
    assert draws is not None
    return Tabled(
        lottery(draws.first_outcome, draws.probability),
        np.ascontiguousarray(draws.target, np.int32),
        np.ascontiguousarray(draws.figures),
    )


@once_per_model
def _numbering(model: Model) -> Numbering:
    keys, space = model.states.keys, model.space
    span = int(keys[-1, 0]) + 1
    is_dense = space.words == 1 and span <= min(KEYS_PER_STATE * len(keys), INDEX)
    by_key = np.zeros(span if is_dense and span > len(keys) else 0, np.int32)
    if len(by_key):
        by_key[keys[:, 0]] = np.arange(len(keys))
    return Numbering(keys, is_dense, space.stride, by_key)


TABLED = Dynamics("tabled", begin, _move_by_table, _tabled_figure, parting)
STEPPED = Dynamics("stepped", begin, _move_by_step, _stepped_figure, parting)
