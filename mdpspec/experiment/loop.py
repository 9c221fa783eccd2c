"""The run loop, in which any agent acts and learns on any simulator, and what it records."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from numpy.random import Generator

from mdpspec.agents.base import AgentState, Observation, Transition
from mdpspec.agents.options import advance
from mdpspec.simulate.alias import INDEX
from mdpspec.simulate.interface import FAULT, EpisodeStep, Interface, SimulatorData, episode_start
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.jit import inlined

# The columns of the totals. Tracked figures follow the reward.
STEPS, EPISODES, CUT, OPTIMAL, REGRET, REWARD = range(6)
# The entries of `Log.progress`.
STATE, TIME, TICKS, MARKS = range(4)
# Why the loop returned, if not for a `FAULT`.
PAUSED, NO_CHOICE = range(2)


class RunRules(NamedTuple):
    """A tick is a step if `by_step`, else an episode."""

    entries: Ints  # Each state's first entry in the agent's tables, on the first step.
    stride: int  # How far each step shifts the entries.
    shows_final: bool  # Whether the agent sees the final reward, which no arm of a bandit earns.
    time_limit: int  # 0 for none.
    gaps: Reals  # What each choice loses against the best: 0 if optimal, NaN if not known.
    gap_stride: int
    gap_mask: int  # 0 if the first gap stands for all.
    lost_gains: Reals  # What each choice loses again on every later step; empty if none does.
    by_step: bool
    marks: Ints  # The ticks at which the totals are recorded.
    schedules: Reals  # Empty if none changes with time.
    elapsed_figure: int  # The figure that holds a step's duration; 0 if steps take no time.


class Log(NamedTuple):
    progress: Ints
    episode: Reals  # The totals of the episode under way,
    finished: Reals  # and those of all earlier ones.
    spread: Reals  # The mean of the returns, and their summed squares about it.
    lost_gain: Reals  # One number: the sum of `lost_gains` in the episode under way.
    returns: Reals  # Those of the episodes, as far as there is room.
    marked: Reals  # columns x marks: both totals together.


def make_loop(
    act: Callable[..., int], learn: Callable[..., None], interface: Interface, step: EpisodeStep
) -> Callable[..., int]:
    """The kernel for one algorithm on one kind of simulator. Pausing changes no result."""
    start, actions, figure = episode_start(interface), interface.actions, interface.figure

    def run(
        sim: SimulatorData,
        agent: AgentState,
        rules: RunRules,
        log: Log,
        steps: int,
        marks: int,
        rng: Generator,
    ) -> int:
        """Go on for some steps, or until the log has this many marks."""
        progress, episode = log.progress, log.episode
        state, time, ticks = progress[STATE], progress[TIME], progress[TICKS]
        due = rules.marks[progress[MARKS]]
        first, last = actions(sim, state, False) if time else (0, 0)
        obs = _observe(rules, state, time, last - first)
        for _ in range(steps):
            if time == 0:
                state, first, last = start(sim, 0, rng)
                if state == FAULT:
                    return FAULT
                obs = _observe(rules, state, time, last - first)
            entry = act(sim, agent, obs, rng)
            if entry < 0:
                progress[STATE], progress[TIME] = state, time
                return NO_CHOICE
            entry &= INDEX
            choice = (first + entry - obs.first) & INDEX
            state, outcome, first, last, final, terminated = step(
                sim, obs.state, choice, time, 0, rng
            )
            if state == FAULT:
                return FAULT
            reward, gap = figure(sim, outcome, 0), _regret(rules, log, choice, time)
            for k in range(1, len(episode) - REWARD):
                episode[REWARD + k] += figure(sim, outcome, k)
            episode[REWARD] += reward + final
            episode[REGRET] += gap
            episode[OPTIMAL] += gap == 0
            time += 1
            done = terminated or time == rules.time_limit
            next_obs = _observe(rules, state, time, 0 if terminated else last - first)
            reward += final if rules.shows_final else 0.0
            elapsed = figure(sim, outcome, rules.elapsed_figure) if rules.elapsed_figure else 1.0
            learn(agent, Transition(obs, entry, reward, next_obs, done, elapsed), rng)
            obs = next_obs
            if done:
                _close(log, time, terminated)
                time = 0
            if done or rules.by_step:
                ticks += 1
                advance(rules.schedules, ticks)
                if ticks == due:
                    _mark(log, time)
                    if progress[MARKS] == marks:
                        break
                    due = rules.marks[progress[MARKS]]
        progress[STATE], progress[TIME], progress[TICKS] = state, time, ticks
        return PAUSED

    return run


shared_loop = cache(make_loop)  # One function for all runs, so that it is compiled once.


@cache
def model_free(choose: Callable[..., int]) -> Callable[..., int]:
    """An `act` for a `choose` that does not use the simulator."""

    @inlined
    def act(sim: SimulatorData, agent: AgentState, obs: Observation, rng: Generator) -> int:
        return choose(agent, obs, rng)

    return act


@inlined
def _observe(rules: RunRules, state: int, time: int, offered: int) -> Observation:
    first = (rules.entries[state & INDEX] + time * rules.stride) & INDEX
    return Observation(state & INDEX, time, first, (first + offered) & INDEX)


@inlined
def _regret(rules: RunRules, log: Log, choice: int, time: int) -> float:
    gap: float = rules.gaps[(time * rules.gap_stride + choice) & rules.gap_mask & INDEX]
    if len(rules.lost_gains):
        gap += log.lost_gain[0]
        log.lost_gain[0] += rules.lost_gains[choice]
    return gap


@inlined
def _close(log: Log, steps: int, terminated: bool) -> None:
    """Add an episode to the totals, and to the spread by Welford's method."""
    episode, finished, spread = log.episode, log.finished, log.spread
    episode[STEPS], episode[EPISODES], episode[CUT] = float(steps), 1.0, 0.0 if terminated else 1.0
    if finished[EPISODES] < len(log.returns):
        log.returns[int(finished[EPISODES])] = episode[REWARD]
    log.lost_gain[0] = 0.0
    deviation = episode[REWARD] - spread[0]
    spread[0] += deviation / (finished[EPISODES] + 1)
    spread[1] += deviation * (episode[REWARD] - spread[0])
    for column in range(len(episode)):
        finished[column] += episode[column]
        episode[column] = 0.0


@inlined
def _mark(log: Log, time: int) -> None:
    mark = log.progress[MARKS]
    for column in range(len(log.episode)):
        log.marked[column, mark] = log.finished[column] + log.episode[column]
    log.marked[STEPS, mark] += time
    log.progress[MARKS] += 1
