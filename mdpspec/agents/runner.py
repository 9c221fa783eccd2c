"""Runs of one entrant in one arena: sets up the loop, and calls it in chunks."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents import loop
from mdpspec.agents.arena import Arena, Worth
from mdpspec.agents.bandits import has_strayed
from mdpspec.agents.fixed import FOLLOWER
from mdpspec.agents.guests import HOST, Guest
from mdpspec.agents.loop import Course, Log, life
from mdpspec.agents.minds import AGENTS, Agent, Mind, Setup
from mdpspec.agents.options import FIRST, LAST, Schedule, schedule
from mdpspec.agents.scoring import greedy_policy, tabulated
from mdpspec.agents.unbuilt import WANDERER, Unbuilt
from mdpspec.simulation.lottery import INDEX
from mdpspec.simulation.traits import context_entries
from mdpspec.simulation.worlds import Simulation, is_quicker_stepped
from mdpspec.support.arrays import Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.jit import interpreted, is_compiled, sized
from mdpspec.support.limits import require_within

MOST_Q_VALUES = 20_000_000
WORK_PER_STEP, WORK_PER_SECOND = 10, 4_000_000
FIRST_CHUNK, CHUNK_SECONDS = 64, 0.02
COMMON_DIALS = ("alpha", "epsilon", "gamma")

_choosing = threading.Lock()


class Run(NamedTuple):
    log: Log
    worths: list[Worth]  # At each checkpoint; a fixed policy has just one.
    policy: Any  # The last greedy policy, if the agent learns.
    values: Reals | None

    @property
    def returns(self) -> Reals | None:
        """Of each finished episode; None if the log had no room for all."""
        episodes = int(self.log.finished[loop.EPISODES])
        return self.log.returns[:episodes] if episodes <= len(self.log.returns) else None


class Runner:
    """`keep_going` is told what share of a run is done; if it says no, the run is given up."""

    def __init__(self, arena: Arena, number: int, keep_going: Callable[[float], bool]) -> None:
        self.arena, self.entrant = arena, arena.entrants[number]
        self._script, self._keep_going = arena.scripts[number], keep_going
        model, entrant = arena.model, self.entrant
        self.simulation: Any = (
            Simulation(model, is_quicker_stepped(model))
            if arena.built
            else Unbuilt(model, entrant.source)
        )
        self._guest: Guest | None = None
        self.agent = self._agent()
        self._stages = 1 if self.agent.timeless else model.objective.stages or 1
        if self._script is not None:
            self._stages = len(self._script.chances)
        self._choices = len(model.tables.action) if arena.built else 1
        require_within("transitions", self._stages * self._choices, "the agent needs {} values")
        self._dial_names, self._dials = self._first_dials()
        self._course, self._chunk = self._make_course(), FIRST_CHUNK
        self.use(self.agent.choose, self.agent.learn, in_python=False)

    def use(self, choose: Callable[..., int], learn: Callable[..., None], in_python: bool) -> None:
        """Set the functions that choose, and that are shown each step."""
        make: Any = life.__wrapped__ if in_python else life
        with _choosing:
            self._kernel = make(self.agent.name, choose, learn, self.simulation.dynamics)
        self._adopt(interpreted(self._kernel))
        self._may_compile = not in_python

    def expect(self, steps: float) -> None:
        """Say how much work is coming, so that a long job is compiled from its start."""
        self._add_work(WORK_PER_STEP * steps)

    def run(self, rng: Generator, most_returns: int = 0) -> Run | None:
        layout, dials = self.arena.layout, self._dials.copy()
        mind, log = self._make_mind(dials, rng), self._make_log(most_returns)
        course = self._course._replace(dials=dials) if len(self._course.dials) else self._course
        learns = self.agent.scores is not None or self.agent is HOST
        worths, policy = [], None
        for marks in layout.checkpoints if learns else layout.checkpoints[-1:]:
            while log.place[loop.MARKS] < marks:
                if not self._keep_going(log.place[loop.TICKS] / layout.marks[-1]):
                    return None
                self._advance(mind, course, log, marks, rng)
            if learns:
                policy, worth = self._judge(mind)
                worths.append(worth)
        if self._guest:
            self._guest.leave()
        worths = worths or [self._script.worth if self._script else Worth()]
        return Run(log, worths, policy, mind.values)

    def learnt_actions(self, run: Run) -> Any:
        """The run's policy. That of a user's agent is tabulated, so that it can be saved."""
        if self.agent is not HOST or run.policy is None:
            return run.policy
        return tabulated(self.arena.model, run.policy)

    def learnt_values(self, run: Run) -> Reals | None:
        """[Steps x] states x actions, in the user's sign; NaN where an action is not offered."""
        if run.values is None or not (self.agent.scores and self.agent.values_are_q):
            return None
        model, tables = self.arena.model, self.arena.model.tables
        shape = self._stages, tables.state_count, len(model.actions)
        if math.prod(shape) > MOST_Q_VALUES:
            return None
        values = run.values.reshape(self._stages, -1)
        if self.agent.timeless:
            shifts = self._course.entries[:-2] - tables.first_choice[:-1]
            values = values[:, np.arange(self._choices) + shifts[tables.choice_states()]]
        values = model.objective.sign * values
        values += 0.0
        is_full = values.size == math.prod(shape)
        q = values.reshape(shape) if is_full else model.by_action(values, np.nan)
        return q[0] if len(q) == 1 else q

    def _advance(self, mind: Mind, course: Course, log: Log, marks: int, rng: Generator) -> None:
        began, guest, chunk = time.perf_counter(), self._guest, self._chunk
        if guest:
            mind = mind._replace(own=guest.line(is_compiled(self._live)))
        status = self._live(self._world, mind, course, log, chunk, marks, rng)
        if has_strayed(mind):
            message = f"`{self.entrant.name}` met a reward beyond its `low` and `high`"
            raise error(message, self.arena.model.name)
        if guest and guest.problem:
            raise guest.problem
        if status == loop.NO_CHOICE:
            raise self.arena.fault(self.entrant, *log.place[[loop.STATE, loop.TIME]].tolist())
        if status == loop.FAULTED:
            raise self.simulation.fault(*log.place[[loop.OUTCOME, loop.CHOICE]].tolist())
        seconds = time.perf_counter() - began
        if seconds > 8 * CHUNK_SECONDS:
            self._chunk = self._chunk // 4 + 1
        elif seconds < CHUNK_SECONDS and log.place[loop.MARKS] < marks:
            self._chunk *= 4
        # A user's agent may be slow, but compiling saves only the loop's own time.
        self._add_work(min(WORK_PER_SECOND * seconds, WORK_PER_STEP * chunk if guest else math.inf))

    def _add_work(self, work: float) -> None:
        if self._may_compile:
            with _choosing:
                live = sized(self._kernel, work)
            if is_compiled(live):
                self._adopt(live)
                self._may_compile = False
                self._chunk = self._chunk if self.agent is HOST else 64 * FIRST_CHUNK

    def _adopt(self, live: Callable[..., int]) -> None:
        self._live, self._world = live, self.simulation.world(is_compiled(live))

    def _judge(self, mind: Mind) -> tuple[Any, Worth]:
        if self._guest:
            policy = self._guest.policy()
            return policy, Worth() if policy is None else self.arena.worth_of_given(policy)
        assert self.agent.scores
        model, scores = self.arena.model, self.agent.scores(mind).reshape(self._stages, -1)
        policy = greedy_policy(model, scores, self._course.entries)
        return policy, self.arena.worth_of_learnt(policy)

    def _agent(self) -> Agent:
        if not self.arena.built:
            return WANDERER
        if self.entrant.kind == "rule":
            return AGENTS[self.entrant.source]
        return HOST if self.entrant.kind == "own" else FOLLOWER

    def _first_dials(self) -> tuple[list[str], Reals]:
        options, settings = self.agent.options, self.entrant.settings
        timed = [name for name, option in options.items() if option.kind in ("timed", "counted")]
        names = list(dict.fromkeys([*COMMON_DIALS, *timed]))
        schedules = [schedule(k, settings[k]) if k in timed else Schedule(0, 0) for k in names]
        length = self.arena.layout.marks[-1]
        return names, np.array([each.dial(length) for each in schedules], float)

    def _make_course(self) -> Course:
        arena, gaps, dials = self.arena, self.arena.truth.gaps, self._dials
        entries = self.simulation.world(False).first_choice
        pulls_arms = self.agent.timeless and self.agent.scores is not None
        if pulls_arms:
            entries = np.append(context_entries(arena.model), entries[-1])
        return Course(
            entries,
            self._choices if self._stages > 1 else 0,
            arena.model.objective.horizon or 0,
            not pulls_arms,
            arena.layout.time_limit,
            gaps.ravel(),
            self._choices if len(gaps) > 1 else 0,
            INDEX if gaps.size > 1 else 0,
            arena.truth.lost_gains,
            arena.layout.by_step,
            arena.layout.marks,
            dials if (dials[:, FIRST] != dials[:, LAST]).any() else dials[:0],
        )

    def _make_mind(self, dials: Reals, rng: Generator) -> Mind:
        model, entrant = self.arena.model, self.entrant
        size = self._stages * self._choices if self.agent.scores else 0
        settings = entrant.settings if self.agent.scores else {}
        own: Any
        if self.agent is HOST:
            own, self._guest = None, Guest(entrant.source, entrant.settings, model, rng)
        elif self._script is not None:
            own = self._script.chances.ravel(), self._script.sure
        else:
            named = dict(zip(self._dial_names, dials, strict=True))
            own = self.agent.memory(Setup(model, size, settings, named))
        values, tries, visits = np.zeros(size), np.zeros(size, int), np.zeros(size, int)
        if settings.get("initial"):
            values += model.objective.sign * settings["initial"]
        first_tie = settings.get("ties") == "first"
        return Mind(values, tries, visits, dials[0], dials[1], dials[2], first_tie, own)

    def _make_log(self, most_returns: int) -> Log:
        layout = self.arena.layout  # A run has no more episodes than ticks.
        may_fit = layout.by_step or layout.marks[-1] <= most_returns
        columns = loop.REWARD + 1 + len(self.arena.model.tracked_names)
        return Log(
            np.zeros(loop.OUTCOME + 1, int),
            np.zeros(columns),
            np.zeros(columns),
            np.zeros(2),
            np.zeros(1),
            np.empty(min(layout.marks[-1], most_returns) if may_fit else 0),
            np.empty((columns, len(layout.marks))),
        )
