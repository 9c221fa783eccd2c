"""Experiments: agents x sweeps x runs.

Run k draws from a stream fixed by the seed and k alone, the same for every agent. Runs are batched
by the size of the experiment, never by the number of workers, and batches are summed in order. So
a seed fixes every figure, wherever the work is done.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.experiment import executors
from mdpspec.experiment.configs import configure, grid, identify, split_sweep
from mdpspec.experiment.context import Context, make_context
from mdpspec.experiment.results import Failure, Result, joined
from mdpspec.experiment.runner import AgentRunner, Run, Stream
from mdpspec.experiment.statistics import FirstRun, Statistics, qualified, summarise
from mdpspec.experiment.timeline import RunOptions, count
from mdpspec.support import threads
from mdpspec.support.diagnostics import SpecError, counted
from mdpspec.support.progress import report

STEPS_PER_BATCH, POINTS_PER_BATCH, FEWEST_BATCHES = 1_000_000, 64_000, 16
LARGEST_JOB = 64  # Runs.
# What repays starting processes: steps of an agent in Python, and models to draw and solve.
PYTHON_STEPS, DRAWN_MODELS = 300_000, 5000
STEPS_PER_DRAW = 50_000  # Compiled steps that take as long as drawing a model does.
SLOWNESS = 100  # And those that take as long as one step in Python.
MOST_RUNS, MOST_WORKERS = 10**7, 1024
MOST_RETURNS = 10_000_000  # Of single episodes, kept in a whole experiment.


class Request(NamedTuple):
    """An experiment, as `mdpspec.compare` describes it."""

    agents: Sequence[object]
    options: Mapping[str, Any]
    sweep: Mapping[str, Sequence[Any]]
    each_run: RunOptions
    runs: int
    seed: int
    build: bool
    score: bool


class Job(NamedTuple):
    context: int
    configs: range
    runs: range


class Work(NamedTuple):
    """Everything that a worker needs for any job."""

    contexts: list[Context]
    runs: int
    seed: int
    is_sweep: bool  # Then a fault ends only the runs of its own configuration.

    def jobs(self) -> Iterator[Job]:
        """Early runs come first, so that an interruption leaves some for every agent."""
        steps = max(c.timeline.likely_steps * (1 + SLOWNESS * _in_python(c)) for c in self.contexts)
        points = max(len(context.timeline.marks) for context in self.contexts)
        sizes = STEPS_PER_BATCH // steps, POINTS_PER_BATCH // points, self.runs // FEWEST_BATCHES
        size = max(1, min(*sizes, LARGEST_JOB))
        for first in range(0, self.runs, size):
            runs = range(first, min(first + size, self.runs))
            for number, context in enumerate(self.contexts):
                # Each run's draw is built and solved, so its agents share a job.
                shared = context.model.has_drawn_params and self.runs >= FEWEST_BATCHES
                together = len(context.configs) if shared else 1
                for config in range(0, len(context.configs), together):
                    yield Job(number, range(config, config + together), runs)

    def do(self, job: Job, watch: executors.Watch) -> tuple[Job, list[Statistics]]:
        """Statistics for each of the job's agents; none if it was stopped before a run finished."""
        try:
            return job, self._statistics(job, watch)
        except SpecError as problem:
            if not self.is_sweep:
                raise
            if len(job.configs) == 1:
                return job, [Statistics(problem)]
        statistics = []
        for number in job.configs:
            alone = job._replace(configs=range(number, number + 1))
            statistics += self.do(alone, watch)[1] or [Statistics()]
            watch.under_way.pop(alone, None)
        return job, statistics

    def _statistics(self, job: Job, watch: executors.Watch) -> list[Statistics]:
        most_returns = MOST_RETURNS // (self.runs * sum(len(c.configs) for c in self.contexts))
        base, done = self.contexts[job.context], list[list[Run]]()
        runners, optima, firsts = list[AgentRunner](), list[float](), list[FirstRun]()
        stream, waiting, most = Stream(self.seed), job.runs, base.most_draws

        def keep_going(runs: float) -> bool:
            watch.under_way[job] = (len(done) + runs) * len(job.configs)
            return not watch.should_stop()

        while waiting:
            runs = waiting[: most if waiting[0] else 1]
            try:
                context = base.for_runs(self.seed, runs)
                if not runners or context is not runners[0].context:
                    runners = [AgentRunner(context, number, keep_going) for number in job.configs]
                    for runner in runners:
                        runner.expect(self.runs * context.timeline.likely_steps)
                found = [runner.run(map(stream.at_run, runs), most_returns) for runner in runners]
            except SpecError:
                if len(runs) == 1:
                    raise
                most = 1  # Alone, a draw either works or reports a fault in its own terms.
                continue
            finished = [each for each in found if each is not None]
            if len(finished) < len(found):
                break
            if runs[0] == 0:
                firsts = [_first(*pair) for pair in zip(runners, finished, strict=True)]
            for run in zip(*finished, strict=True):
                done.append([Run(each.log, each.policy_values, None, None) for each in run])
            optima += np.broadcast_to(context.optimum.values, len(runs)).tolist()
            waiting = waiting[len(runs) :]
        statistics = [Statistics.of(base, list(runs), optima) for runs in zip(*done, strict=True)]
        for stats, first in zip(statistics, firsts, strict=False):
            stats.first = first
        return statistics


def carry_out(
    model: Model, request: Request, workers: int | None, scheduler: str | None
) -> tuple[list[Result], list[Failure], bool]:
    """The results, the points of the sweep that failed, and whether all runs finished."""
    cores = threads.cores() if workers is None else count("workers", workers, most=MOST_WORKERS)
    runs, seed = count("runs", request.runs, most=MOST_RUNS), request.seed
    points, contexts, failures = _prepare(model, request)
    work = Work(contexts, runs, seed, bool(request.sweep))
    statistics, complete = _gather(work, _pool(work, cores, scheduler))
    results = []
    for (at, number), stats in statistics.items():
        config = contexts[at].configs[number]
        if stats.problem:
            swept = qualified(points[at], config) | config.swept
            failures.append(Failure(swept, stats.problem, config.name))
        elif stats.curves:
            results.append(summarise(contexts[at], config, points[at], stats, seed, model))
    return results, failures, complete


def _prepare(
    model: Model, request: Request
) -> tuple[list[dict[str, Any]], list[Context], list[Failure]]:
    """The points of the sweep of parameters and a context for each, but for those that fail."""
    agents = [identify(model, agent) for agent in request.agents or ["random"]]
    param_sweep, option_sweep = split_sweep(model, agents, request.sweep)
    points, contexts, failures = [], [], []
    for params in grid(param_sweep):
        try:
            variant = model.with_params(**params).with_draw(request.seed)
            configs = configure(variant, agents, request.options, option_sweep)
            contexts.append(
                make_context(variant, configs, request.each_run, request.build, request.score)
            )
            points.append(params)
        except SpecError as problem:
            if not params:
                raise
            failures.append(Failure(params, problem))
    if not contexts:
        raise joined(failures)
    return points, contexts, failures


def _first(runner: AgentRunner, runs: list[Run]) -> FirstRun:
    return FirstRun(runner.learnt_actions(runs[0]), runner.learnt_values(runs[0]))


def _in_python(context: Context) -> int:
    """How many agents cannot be compiled."""
    return sum(each.kind == "python" for each in context.configs)


def _pool(work: Work, cores: int, scheduler: str | None) -> AbstractContextManager[executors.Pool]:
    if scheduler is not None:
        return executors.cluster(work.do, scheduler)
    python_steps = drawn = runs = 0
    for context in work.contexts:
        python_steps += _in_python(context) * work.runs * context.timeline.likely_steps
        drawn += context.model.has_drawn_params * work.runs // min(context.most_draws, LARGEST_JOB)
        runs += len(context.configs) * work.runs
    if min(cores, runs) > 1 and (python_steps > PYTHON_STEPS or drawn > DRAWN_MODELS):
        return executors.processes(work.do, min(cores, runs))
    steps = work.runs * sum(len(c.configs) * c.timeline.likely_steps for c in work.contexts)
    mostly_python = python_steps or drawn * STEPS_PER_DRAW > steps  # Threads would only take turns.
    return executors.threads(work.do, 1 if mostly_python else cores)


def _gather(
    work: Work, opening: AbstractContextManager[executors.Pool]
) -> tuple[dict[tuple[int, int], Statistics], bool]:
    """Statistics for each context and agent, and whether all their runs finished."""
    sizes = [len(context.configs) for context in work.contexts]
    statistics = {
        (at, number): Statistics() for at, size in enumerate(sizes) for number in range(size)
    }
    total, done = work.runs * len(statistics), 0

    def take(outcome: tuple[Job, list[Statistics]]) -> None:
        nonlocal done
        job, found = outcome
        for number, stats in zip(job.configs, found, strict=False):
            statistics[job.context, number].add(stats)
        done += len(job.runs) * len(job.configs)
        pool.watch.under_way.pop(job, None)

    def waiting() -> None:
        share = (done + sum(list(pool.watch.under_way.values()))) / total
        report(f"{done:,} of {counted(total, 'run')}{pool.pulse()}", share)

    with opening as pool:
        return statistics, executors.in_order(pool, work.jobs(), take, waiting)
