"""The one loop in which every agent lives, and what it writes down."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from numpy.random import Generator

# Compiled loops hold these modules' rules; the imports let the cache notice when those change.
from mdpspec.agents import bandits, control, fixed, guests, unbuilt  # noqa: F401
from mdpspec.agents.minds import Mind, Spot, Step
from mdpspec.agents.options import turn
from mdpspec.simulation.lottery import INDEX
from mdpspec.simulation.worlds import Dynamics, World, specialised
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import inlined

# The columns of a tally. Tracked figures follow the reward.
STEPS, EPISODES, CUT, OPTIMAL, REGRET, REWARD = range(6)
# The entries of `Log.place`.
STATE, TIME, TICKS, MARKS, CHOICE, OUTCOME = range(6)
# Why the loop returned.
PAUSED, NO_CHOICE, FAULTED = range(3)


class Course(NamedTuple):
    """The rules of a run. A tick is a step if `by_step`, else an episode."""

    entries: Ints  # Each state's first entry in the agent's tables, on the first step.
    stride: int  # How far each step shifts the entries.
    horizon: int  # 0 for none.
    shows_final: bool  # Whether the agent sees the final reward, which is no arm's doing.
    time_limit: int  # 0 for none.
    gaps: Reals  # What each choice loses against the best: 0 if optimal, NaN if not known.
    gap_stride: int
    gap_mask: int  # 0 if the first gap stands for all, which spares a large model a cache miss.
    lost_gains: Reals  # What each choice loses again on every later step; empty if none does.
    by_step: bool
    marks: Ints  # The ticks at which the tallies are written down.
    dials: Reals  # Empty if none changes with time.


class Log(NamedTuple):
    place: Ints
    episode: Reals  # The tally of the episode under way,
    finished: Reals  # and that of all earlier ones.
    spread: Reals  # The mean of the returns, and their summed squares about it.
    lost_gain: Reals  # One number: the sum of `lost_gains` in the episode under way.
    returns: Reals  # Those of the episodes, as far as there is room.
    marked: Reals  # columns x marks: both tallies together.


@cache
def life(
    name: str, choose: Callable[..., int], learn: Callable[..., None], dynamics: Dynamics
) -> Callable[..., int]:
    """The kernel for one agent in one kind of world. Where it pauses makes no difference."""
    world_name, begin, move, figure, parting = dynamics

    def live(
        world: World, mind: Mind, course: Course, log: Log, steps: int, marks: int, rng: Generator
    ) -> int:
        """Go on for some steps, or until the log has this many marks."""
        place, episode = log.place, log.episode
        state, time, ticks = place[STATE], place[TIME], place[TICKS]
        due, here = course.marks[place[MARKS]], _spot(world, course, state, time, False)
        for _ in range(steps):
            if time == 0:
                state = begin(world, rng)
                if state < 0:
                    return FAULTED
                state &= INDEX
                here = _spot(world, course, state, time, False)
            entry = choose(mind, here, rng)
            if entry < 0:
                place[STATE], place[TIME] = state, time
                return NO_CHOICE
            entry &= INDEX
            choice = (world.first_choice[state] + entry - here.first) & INDEX
            target, outcome = move(world, state, choice, rng)
            if target < 0:
                place[CHOICE], place[OUTCOME] = choice, outcome
                return FAULTED
            reward = figure(world, outcome, 0)
            for k in range(1, len(episode) - REWARD):
                episode[REWARD + k] += figure(world, outcome, k)
            gap = _regret(course, log, choice, time)
            state, time = int(target) & INDEX, time + 1
            episode[REWARD] += reward
            if time == course.horizon:
                final = parting(world, state)
                if math.isnan(final):
                    return FAULTED
                episode[REWARD] += final
                reward += final if course.shows_final else 0.0
            episode[REGRET] += gap
            episode[OPTIMAL] += gap == 0
            there = _spot(world, course, state, time, time == course.horizon)
            terminated = there.first == there.last
            over = terminated or time == course.time_limit
            learn(mind, Step(here, entry, reward, there, over), rng)
            here = there
            if over:
                _close(log, time, terminated)
                time = 0
            if over or course.by_step:
                ticks += 1
                turn(course.dials, ticks)
                if ticks == due:
                    _mark(log, time)
                    if place[MARKS] == marks:
                        break
                    due = course.marks[place[MARKS]]
        place[STATE], place[TIME], place[TICKS] = state, time, ticks
        return PAUSED

    return specialised(live, name, world_name)


@inlined
def _spot(world: World, course: Course, state: int, time: int, at_horizon: bool) -> Spot:
    first = (course.entries[state] + time * course.stride) & INDEX
    count = 0 if at_horizon else world.first_choice[state + 1] - world.first_choice[state]
    return Spot(state, time, first, (first + count) & INDEX)


@inlined
def _regret(course: Course, log: Log, choice: int, time: int) -> float:
    gap: float = course.gaps[(time * course.gap_stride + choice) & course.gap_mask & INDEX]
    if len(course.lost_gains):
        gap += log.lost_gain[0]
        log.lost_gain[0] += course.lost_gains[choice]
    return gap


@inlined
def _close(log: Log, steps: int, terminated: bool) -> None:
    episode, finished, spread = log.episode, log.finished, log.spread
    episode[STEPS], episode[EPISODES], episode[CUT] = float(steps), 1.0, 0.0 if terminated else 1.0
    if finished[EPISODES] < len(log.returns):
        log.returns[int(finished[EPISODES])] = episode[REWARD]
    log.lost_gain[0] = 0.0
    surprise = episode[REWARD] - spread[0]
    spread[0] += surprise / (finished[EPISODES] + 1)
    spread[1] += surprise * (episode[REWARD] - spread[0])
    for column in range(len(episode)):
        finished[column] += episode[column]
        episode[column] = 0.0


@inlined
def _mark(log: Log, time: int) -> None:
    mark = log.place[MARKS]
    for column in range(len(log.episode)):
        log.marked[column, mark] = log.finished[column] + log.episode[column]
    log.marked[STEPS, mark] += time
    log.place[MARKS] += 1
