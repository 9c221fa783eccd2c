"""The kernel that steps a batch of environments, and the three ways in which they are held.

Each environment has a row of `places`: its state's number or, where the model is not built, its
position in each slot's domain.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.build import sampling
from mdpspec.build.sampling import ENDED, MOVED, NOT_OFFERED, TERMINAL
from mdpspec.codegen.memory import NO_ACTION
from mdpspec.simulation.lottery import INDEX, pick
from mdpspec.simulation.worlds import World, specialised, step_from
from mdpspec.support.arrays import Array, Bools, Ints, Reals
from mdpspec.support.jit import inlined

STEP, RESTART, REST = 0, 1, 2


class Batch(NamedTuple):
    """The arguments and results of one call. All but the first three are written."""

    orders: Array  # STEP, RESTART or REST
    actions: Ints
    points: Reals  # A random number for each; NumPy draws them faster than a kernel can.
    places: Ints  # environments x places
    time: Ints
    figures: Reals  # (1 + tracked figures) x environments; 0 to begin with
    masks: Array  # environments x actions
    stopped: Bools  # The step ran `end` or reached a terminal state; false to begin with.
    replaced: Bools  # The action was not offered; false to begin with.


class Holding(NamedTuple):
    """Functions of (world, batch, environment, ...) that return a status."""

    name: str
    restart: Callable[..., int]  # (..., rng)
    advance: Callable[..., int]  # (..., action, rng)
    survey: Callable[..., int]  # Fills in the mask.


@cache
def batch_kernel(holding: Holding) -> Callable[..., tuple[int, int]]:
    """The kernel returns the environment at which it stopped, and the status that stopped it."""
    name, restart, advance, survey = holding

    def obey(
        world: Any, batch: Batch, replaces: bool, first: int, last: int, rng: Generator
    ) -> tuple[int, int]:
        for number in range(first, last):
            env = number & INDEX
            order, status = batch.orders[env], MOVED
            if order == STEP:
                action = batch.actions[env]
                if not 0 <= action < batch.masks.shape[1]:
                    return env, NOT_OFFERED
                while True:
                    status = advance(world, batch, env, action, rng)
                    if status != NOT_OFFERED or not replaces:
                        break
                    action = action + 1 if batch.replaced[env] else 0
                    batch.replaced[env] = True
                batch.time[env] += not sampling.is_fault(status)
            elif order == RESTART:
                status = restart(world, batch, env, rng)
                batch.time[env] = 0
            if status != MOVED and status != ENDED:
                return env, status
            found = survey(world, batch, env)
            if found != MOVED and found != TERMINAL:
                return env, found
            batch.stopped[env] = (status == ENDED) | (found == TERMINAL)
        return last, MOVED

    return specialised(obey, name)


@inlined
def _restart_by_number(world: World, batch: Batch, env: int, rng: Generator) -> int:
    batch.places[env, 0] = world.start_state[pick(world.starts, 0, batch.points[env])]
    return MOVED


@inlined
def _advance_by_table(world: World, batch: Batch, env: int, action: int, rng: Generator) -> int:
    outcomes, targets, figures = world.law
    choice = _choice(world, batch.places[env, 0] & INDEX, action, batch.masks.shape[1])
    if choice < 0:
        return NOT_OFFERED
    outcome = pick(outcomes, choice, batch.points[env])
    batch.figures[0, env] = figures[outcome, 0]
    for k in range(1, len(batch.figures)):
        batch.figures[k, env] = figures[outcome, k]
    target = targets[outcome]
    if target == len(world.final_reward) - 1:
        return ENDED
    batch.places[env, 0] = target
    return MOVED


@inlined
def _advance_by_step(world: World, batch: Batch, env: int, action: int, rng: Generator) -> int:
    status = step_from(world.law, batch.places[env, 0], action, rng)
    _copy_figures(world.law.machine, batch, env)
    if status == MOVED:
        batch.places[env, 0] = world.law.held[0]
    return status


@inlined
def _copy_figures(machine: Any, batch: Batch, env: int) -> None:
    for k in range(len(batch.figures)):
        batch.figures[k, env] = sampling.figure(machine, k)


@inlined
def _choice(world: World, state: int, action: int, actions: int) -> int:
    """The choice for an action, or -1 if it is not offered."""
    first: int = world.first_choice[state]
    last = end = world.first_choice[state + 1]
    if last - first == actions:
        return first + action
    while first < last:
        middle = (first + last) // 2
        if world.action[middle] < action:
            first = middle + 1
        else:
            last = middle
    return first if first < end and world.action[first] == action else -1


@inlined
def _survey_by_number(world: World, batch: Batch, env: int) -> int:
    """Masks begin as all ones, which most states leave as they are."""
    state, actions = batch.places[env, 0] & INDEX, batch.masks.shape[1]
    first, last = world.first_choice[state], world.first_choice[state + 1]
    if last - first == actions:
        return MOVED
    for action in range(actions):
        batch.masks[env, action] = 0
    for choice in range(first, last):
        batch.masks[env, world.action[choice]] = 1
    return MOVED if first < last else TERMINAL


@inlined
def _load(machine: Any, batch: Batch, env: int) -> None:
    for slot in range(batch.places.shape[1]):
        sampling.set_position(machine, slot, batch.places[env, slot])


@inlined
def _store(machine: Any, batch: Batch, env: int) -> None:
    for slot in range(batch.places.shape[1]):
        batch.places[env, slot] = sampling.get_position(machine, slot)


@inlined
def _restart_by_spec(world: Any, batch: Batch, env: int, rng: Generator) -> int:
    step, machine, _ = world
    status = sampling.sample_start(step, machine, rng)
    _store(machine, batch, env)
    return status


@inlined
def _advance_by_spec(world: Any, batch: Batch, env: int, action: int, rng: Generator) -> int:
    step, machine, _ = world
    _load(machine, batch, env)
    status = sampling.sample_step(step, machine, action, rng)
    _copy_figures(machine, batch, env)
    if status == MOVED:
        _store(machine, batch, env)
    return status


@inlined
def _survey_by_spec(world: Any, batch: Batch, env: int) -> int:
    step, machine, guarded = world
    _load(machine, batch, env)
    status, offers = sampling.inspect_state(step, machine), 0
    for action in range(batch.masks.shape[1]):
        offered = status == MOVED and (not guarded or sampling.is_offered(step, machine, action))
        batch.masks[env, action] = offered
        offers += offered
    return NO_ACTION if status == MOVED and not offers else status


TABLED = Holding("tabled", _restart_by_number, _advance_by_table, _survey_by_number)
STEPPED = Holding("stepped", _restart_by_number, _advance_by_step, _survey_by_number)
UNNUMBERED = Holding("unnumbered", _restart_by_spec, _advance_by_spec, _survey_by_spec)


def fresh_batch(orders: Array, actions: Ints, points: Reals, before: Batch) -> Batch:
    """New arrays for every result, so that users may keep them and a fault changes nothing."""
    count = len(orders)
    masks = np.empty(before.masks.shape, np.int8)
    masks.fill(1)
    return Batch(
        orders,
        actions,
        points,
        before.places.copy(),
        before.time.copy(),
        np.zeros(before.figures.shape),
        masks,
        np.zeros(count, np.bool_),
        np.zeros(count, np.bool_),
    )
