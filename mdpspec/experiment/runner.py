"""The runs of one agent in one context: sets up the loop, and calls it in chunks."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpspec.agents import AGENTS
from mdpspec.agents.bandits import is_out_of_range
from mdpspec.agents.base import AgentState, Algorithm, Setup
from mdpspec.agents.fixed import SPEC_POLICY, TABULAR_POLICY
from mdpspec.agents.options import FIRST, LAST, Schedule, schedule
from mdpspec.agents.traits import context_entries
from mdpspec.build.batch import first_states
from mdpspec.experiment import loop
from mdpspec.experiment.context import Context
from mdpspec.experiment.loop import Log, RunRules, make_loop, model_free, shared_loop
from mdpspec.experiment.python_agents import IN_PYTHON, PythonAgent
from mdpspec.experiment.scoring import greedy_policy, tabulated
from mdpspec.simulate import numbered_simulator
from mdpspec.simulate.alias import INDEX
from mdpspec.simulate.interface import FAULT, episode_step
from mdpspec.simulate.step_function import GenerativeSimulator
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import error
from mdpspec.support.limits import require_within

MOST_Q_VALUES = 20_000_000
# Work, as `jit.sized` counts it: the least in a step, and what the interpreter does in a second.
WORK_PER_STEP, WORK_PER_SECOND = 10, 4_000_000
FIRST_CHUNK, CHUNK_SECONDS = 64, 0.02
COMMON_SCHEDULES = ("alpha", "epsilon", "gamma")
JUMP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # That of NumPy's `jumped`: 2^128 over the golden ratio.

_kernel_lock = threading.Lock()  # So that threads share one kernel, and compile it once.


class Stream(np.random.Generator):
    """A generator that can move to the start of any run, which is quicker than making a new one."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64DXSM(np.random.SeedSequence(seed, spawn_key=(0, 0))))
        self._origin = self.bit_generator.state

    def at_run(self, run: int) -> "Stream":
        bits: Any = self.bit_generator
        bits.state = self._origin
        bits.advance(run * JUMP % 2**128)
        return self


class Run(NamedTuple):
    log: Log
    policy_values: Reals  # A row for each checkpoint; a fixed policy has just one.
    policy: Any  # The last greedy policy, if the agent learns.
    values: Reals | None

    @property
    def returns(self) -> Reals | None:
        """Of each finished episode; None if the log had no room for all."""
        episodes = int(self.log.finished[loop.EPISODES])
        return self.log.returns[:episodes] if episodes <= len(self.log.returns) else None


class AgentRunner:
    """`keep_going` is told how many runs are done; if it says no, they are given up."""

    def __init__(self, context: Context, number: int, keep_going: Callable[[float], bool]) -> None:
        self.context, self.config = context, context.configs[number]
        self._fixed_policy, self._keep_going = context.fixed_policies[number], keep_going
        model = context.model
        self.algorithm = algorithm = self._find_algorithm()
        self.simulator = (
            numbered_simulator(model, sequential=True)
            if context.built
            else GenerativeSimulator(model, tests_guards=algorithm is not SPEC_POLICY)
        )
        self._stages = 1 if algorithm.stationary else model.objective.stages or 1
        if self._fixed_policy is not None:
            self._stages = len(self._fixed_policy.probabilities)
        self._choices = len(model.tables.action) if context.built else 0
        require_within("transitions", self._stages * self._choices, "the agent needs {} values")
        self._width = self._choices  # The entries of an agent, for each step.
        if context.draws > 1 and algorithm.scores:
            self._width = int(np.diff(model.tables.first_choice[first_states(model)]).max())
        self._schedule_names, self._schedules = self._first_schedules()
        self._rules, self._chunk, self._work = self._make_rules(), FIRST_CHUNK, 0.0
        self.is_in_python, self.learn = algorithm is IN_PYTHON, algorithm.learn
        with _kernel_lock:
            self.act = (
                algorithm.choose if algorithm.uses_simulator else model_free(algorithm.choose)
            )

    def expect(self, steps: float) -> None:
        """Say how much work is coming, so that a long job is compiled from its start."""
        self._work += WORK_PER_STEP * steps

    def run(self, streams: Iterable[Generator], most_returns: int = 0) -> list[Run] | None:
        """A run in each of the context's draws. At a checkpoint, all are evaluated at once."""
        timeline, last_draw = self.context.timeline, self.context.draws - 1
        learns = self.algorithm.scores is not None or self.algorithm is IN_PYTHON
        checkpoints = timeline.checkpoints if learns else timeline.checkpoints[-1:]
        scores: dict[int, list[Reals]] = {}  # By checkpoint, of the runs before the last.
        runs, values, policy = [], [], None
        for draw, rng in enumerate(streams):
            schedules, rules = self._schedules.copy(), self._rules
            agent, log = self._make_agent(schedules, rng), self._make_log(most_returns)
            rules = rules._replace(schedules=schedules) if len(rules.schedules) else rules
            self.simulator.start_in(draw)
            for marks in checkpoints:
                while log.progress[loop.MARKS] < marks:
                    if not self._keep_going(draw + log.progress[loop.TICKS] / timeline.marks[-1]):
                        return None
                    self._run_chunk(agent, rules, log, marks, rng)
                if self.algorithm.scores and draw < last_draw:
                    scores.setdefault(marks, []).append(self.algorithm.scores(agent).copy())
                elif learns:
                    policy, found = self._evaluate(agent, scores.pop(marks, []))
                    values.append(found)
            runs.append((log, agent.values))
        fixed = self._fixed_policy.values if self._fixed_policy else self.context.no_values
        by_draw = np.stack(values or [fixed], axis=1)
        return [Run(log, own, policy, q) for (log, q), own in zip(runs, by_draw, strict=True)]

    def learnt_actions(self, run: Run) -> Any:
        """The run's policy. That of a user's agent is tabulated, so that it can be saved."""
        if self.algorithm is not IN_PYTHON or run.policy is None:
            return run.policy
        return tabulated(self.context.model, run.policy)

    def learnt_values(self, run: Run) -> Reals | None:
        """[Steps x] states x actions, in the user's sign; NaN where an action is not offered."""
        if run.values is None or not (self.algorithm.scores and self.algorithm.values_are_q):
            return None
        model, tables = self.context.model, self.context.model.tables
        shape = self._stages, tables.state_count, len(model.actions)
        if math.prod(shape) > MOST_Q_VALUES:
            return None
        values = run.values.reshape(self._stages, -1)
        if self.algorithm.stationary:
            shifts = self._rules.entries[:-1] - tables.first_choice[:-1]
            values = values[:, np.arange(self._choices) + shifts[tables.choice_states()]]
        values = model.objective.sign * values
        values += 0.0
        is_full = values.size == math.prod(shape)
        q = values.reshape(shape) if is_full else model.by_action(values, np.nan)
        return q[0] if len(q) == 1 else q

    def _run_chunk(
        self, agent: AgentState, rules: RunRules, log: Log, marks: int, rng: Generator
    ) -> None:
        """Chunks last about `CHUNK_SECONDS`, so that progress shows and Ctrl-C is noticed."""
        with _kernel_lock:
            run = self._bind_loop(agent, rules, log)
        began = time.perf_counter()
        status = run(self._chunk, marks, rng)
        seconds = time.perf_counter() - began
        if is_out_of_range(agent):
            message = f"`{self.config.name}` met a reward beyond its `low` and `high`"
            raise error(message, self.context.model.name)
        if status == FAULT or (status == loop.NO_CHOICE and self.algorithm.uses_simulator):
            raise self.simulator.fault()
        if status == loop.NO_CHOICE:
            raise self.context.fault(self.config, *log.progress[[loop.STATE, loop.TIME]].tolist())
        if seconds > 8 * CHUNK_SECONDS:
            self._chunk = self._chunk // 4 + 1
        elif seconds < CHUNK_SECONDS and log.progress[loop.MARKS] < marks:
            self._chunk *= 4
        self._work = WORK_PER_SECOND * seconds

    def _bind_loop(self, *arguments: object) -> Callable[..., int]:
        """A loop that calls Python is never compiled, but the step within it may be."""
        simulator, interface = self.simulator, self.simulator.interface
        step = episode_step(interface)
        if not self.is_in_python:
            kernel = shared_loop(self.act, self.learn, interface, step)
            return simulator.bind(kernel, self._work, *arguments)
        bound = simulator.bind(step, simulator.work_per_step * self._chunk)
        kernel = make_loop(self.act, self.learn, interface, lambda _, *rest: bound(*rest))
        return simulator.bind(kernel, None, *arguments)

    def _evaluate(self, agent: AgentState, earlier: list[Reals]) -> tuple[Any, Reals]:
        """The policy learnt so far, and its values. `earlier` has the scores in the other draws."""
        context = self.context
        if self.algorithm.scores is None:
            policy = agent.extra.policy()
            return policy, context.no_values if policy is None else context.values_of_given(policy)
        scores, entries = self.algorithm.scores(agent), self._rules.entries
        if earlier:
            scores = np.reshape([*earlier, scores], (context.draws, self._stages, -1)).swapaxes(
                0, 1
            )
            entries = (entries[:-1] + self._width * context.model.states.column(0)).astype(np.int32)
        scores = np.ascontiguousarray(scores).reshape(self._stages, -1)
        policy = greedy_policy(context.model, scores, entries)
        return policy, context.values_of_learnt(policy)

    def _find_algorithm(self) -> Algorithm:
        if self.config.kind == "built-in":
            return AGENTS[self.config.source]
        if self.config.kind == "python":
            return IN_PYTHON
        return TABULAR_POLICY if self.context.built else SPEC_POLICY

    def _first_schedules(self) -> tuple[list[str], Reals]:
        options, settings = self.algorithm.options, self.config.settings
        timed = [name for name, option in options.items() if option.kind in ("timed", "counted")]
        names = list(dict.fromkeys([*COMMON_SCHEDULES, *timed]))
        schedules = [schedule(k, settings[k]) if k in timed else Schedule(0, 0) for k in names]
        length = self.context.timeline.marks[-1]
        return names, np.array([each.as_array(length) for each in schedules], float)

    def _make_rules(self) -> RunRules:
        context, gaps, schedules = self.context, self.context.optimum.gaps, self._schedules
        pulls_arms = self.algorithm.stationary and self.algorithm.scores is not None
        return RunRules(
            self._entries(pulls_arms),
            self._width if self._stages > 1 else 0,
            not pulls_arms,
            context.timeline.time_limit,
            gaps.ravel(),
            self._choices if len(gaps) > 1 else 0,
            INDEX if gaps.size > 1 else 0,
            context.optimum.lost_gains,
            context.timeline.by_step,
            context.timeline.marks,
            schedules if (schedules[:, FIRST] != schedules[:, LAST]).any() else schedules[:0],
            len(context.model.tracked_names) if context.model.objective.is_timed else 0,
        )

    def _entries(self, pulls_arms: bool) -> Ints:
        """For each state, and `end`. Agents that need no built model keep no tables."""
        if not self.context.built:
            return np.zeros(self.simulator.end + 1, np.int32)
        model = self.context.model
        first_choice = np.asarray(model.tables.first_choice, np.int32)
        entries = context_entries(model) if pulls_arms else first_choice
        if self.context.draws == 1 or self.algorithm.scores is None:
            return entries
        own = entries[:-1] - first_choice[first_states(model)[model.states.column(0)]]
        return np.append(own, np.int32(self._width))  # A learner meets just one draw.

    def _make_agent(self, schedules: Reals, rng: Generator) -> AgentState:
        model, config, algorithm = self.context.model, self.config, self.algorithm
        size = self._stages * self._width if algorithm.scores else 0
        settings = config.settings if algorithm.scores else {}
        extra: object
        if algorithm is IN_PYTHON:
            extra = PythonAgent(config.source, config.settings, self.simulator, rng)
        elif algorithm is SPEC_POLICY:
            extra = model.policy_names.index(config.source)
        elif self._fixed_policy is not None:
            extra = self._fixed_policy.probabilities.ravel(), self._fixed_policy.certain
        else:
            named = dict(zip(self._schedule_names, schedules, strict=True))
            extra = algorithm.make_extra(Setup(model, size, settings, named))
        values, counts, visits = np.zeros(size), np.zeros(size, int), np.zeros(size, int)
        if settings.get("initial"):
            values += model.objective.sign * settings["initial"]
        first_tie = settings.get("ties") == "first"
        return AgentState(
            values, counts, visits, schedules[0], schedules[1], schedules[2], first_tie, extra
        )

    def _make_log(self, most_returns: int) -> Log:
        timeline = self.context.timeline  # A run has no more episodes than ticks.
        may_fit = timeline.by_step or timeline.marks[-1] <= most_returns
        columns = loop.REWARD + 1 + len(self.context.model.tracked_names)
        return Log(
            np.zeros(loop.MARKS + 1, int),
            np.zeros(columns),
            np.zeros(columns),
            np.zeros(2),
            np.zeros(1),
            np.empty(min(timeline.marks[-1], most_returns) if may_fit else 0),
            np.empty((columns, len(timeline.marks))),
        )
