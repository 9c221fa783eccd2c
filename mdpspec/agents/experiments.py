"""Experiments: agents x sweeps x runs.

Run k draws from a stream fixed by the seed and k alone, the same for every agent. Runs are batched
by the size of the experiment, never by the number of workers, and batches are summed in order. So
a seed fixes every figure, wherever the work is done.
"""

import secrets
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from mdpspec.agents import lineup
from mdpspec.agents import workers as pools
from mdpspec.agents.arena import Arena
from mdpspec.agents.failures import Failure, joined
from mdpspec.agents.layout import POINTS, Plan, count, lay_out
from mdpspec.agents.lineup import Entrant
from mdpspec.agents.results import Experiment, Result
from mdpspec.agents.runner import Run, Runner
from mdpspec.agents.streams import Stream
from mdpspec.agents.summaries import qualified, summarise
from mdpspec.agents.tallies import First, Tally
from mdpspec.core.model import Model
from mdpspec.simulation.worlds import is_quicker_stepped
from mdpspec.support import threads
from mdpspec.support.diagnostics import SpecError, counted, error
from mdpspec.support.limits import Refusal
from mdpspec.support.progress import report

STEPS_PER_BATCH, POINTS_PER_BATCH, FEWEST_BATCHES = 1_000_000, 64_000, 16
# What repays starting processes: steps of an agent in Python, and models to draw and solve.
PYTHON_STEPS, DRAWN_MODELS = 300_000, 5000
STEPS_PER_DRAW = 50_000  # Compiled steps that take as long as drawing a model does.
SLOWNESS = 100  # And those that take as long as one step in Python.
MOST_RUNS, MOST_WORKERS = 10**7, 1024
MOST_RETURNS = 10_000_000  # Of single episodes, kept in a whole experiment.


class FailureWarning(RuntimeWarning):
    """Some points of a sweep failed, and the experiment has no results for them."""


class Job(NamedTuple):
    arena: int
    entrants: range
    runs: range


class Work(NamedTuple):
    """Everything that a worker needs for any job."""

    arenas: list[Arena]
    runs: int
    seed: int
    is_sweep: bool  # Then a fault ends only its own entrant.

    def jobs(self) -> Iterator[Job]:
        """Early runs come first, so that an interruption leaves some for every entrant."""
        steps = max(a.layout.likely_steps * (1 + SLOWNESS * _in_python(a)) for a in self.arenas)
        points = max(len(arena.layout.marks) for arena in self.arenas)
        sizes = STEPS_PER_BATCH // steps, POINTS_PER_BATCH // points, self.runs // FEWEST_BATCHES
        size = max(1, min(*sizes, 64))
        for first in range(0, self.runs, size):
            runs = range(first, min(first + size, self.runs))
            for number, arena in enumerate(self.arenas):
                # A drawn model is built and solved for each run, so its entrants share a job.
                shared = arena.model.has_drawn_params and self.runs >= FEWEST_BATCHES
                together = len(arena.entrants) if shared else 1
                for entrant in range(0, len(arena.entrants), together):
                    yield Job(number, range(entrant, entrant + together), runs)

    def do(self, job: Job, watch: pools.Watch) -> tuple[Job, list[Tally]]:
        """A tally for each of the job's entrants; none if it was stopped before a run finished."""
        try:
            return job, self._tallies(job, watch)
        except SpecError as problem:
            if not self.is_sweep:
                raise
            if len(job.entrants) == 1:
                return job, [Tally(problem)]
        tallies = []
        for number in job.entrants:
            alone = job._replace(entrants=range(number, number + 1))
            tallies += self.do(alone, watch)[1] or [Tally()]
            watch.under_way.pop(alone, None)
        return job, tallies

    def _tallies(self, job: Job, watch: pools.Watch) -> list[Tally]:
        most_returns = MOST_RETURNS // (self.runs * sum(len(a.entrants) for a in self.arenas))
        base, done = self.arenas[job.arena], list[list[Run]]()
        runners, optima, firsts = list[Runner](), list[float | None](), list[First]()

        stream = Stream(self.seed)

        def keep_going(share: float) -> bool:
            watch.under_way[job] = (len(done) + share) * len(job.entrants)
            return not watch.should_stop()

        for run in job.runs:
            arena = base.for_run(self.seed, run)
            if not runners or arena is not runners[0].arena:
                runners = [Runner(arena, number, keep_going) for number in job.entrants]
                for runner in runners:
                    runner.expect(self.runs * arena.layout.likely_steps)
            found = [runner.run(stream.at_run(run), most_returns) for runner in runners]
            finished = [each for each in found if each is not None]
            if len(finished) < len(found):
                break
            if run == 0:
                firsts = list(map(_first, runners, finished))
            done.append([each._replace(policy=None, values=None) for each in finished])
            optima.append(arena.truth.value)
        tallies = [Tally.of(base, list(runs), optima) for runs in zip(*done, strict=True)]
        for tally, first in zip(tallies, firsts, strict=False):
            tally.first = first
        return tallies


def run(model: Model, agent: Any = "random", **arguments: Any) -> Result:
    """Run one agent. The arguments are those of `compare`, but for `sweep`."""
    if arguments.get("sweep") or (isinstance(agent, list | tuple) and _are_agents(model, agent)):
        raise TypeError("`run` takes one agent and no sweep; `mdpspec.compare` takes several")
    return compare(model, [agent], **arguments)[0]


def compare(
    model: Model,
    agents: Sequence[Any] = ("random",),
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 1,
    seed: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    time_limit: int | None = None,
    checkpoints: int | None = None,
    points: int = POINTS,
    score: bool = True,
    build: bool = True,
    workers: int | None = None,
    scheduler: str | None = None,
    options: Mapping[str, Any] | None = None,
    **more_options: Any,
) -> Experiment:
    """Run each agent at each point of a sweep, and score it against the exact optimum.

    After Ctrl-C this warns and returns the finished runs, if there are any. It also warns if some
    points of a sweep fail, and lists them in `failures`; if all do, it raises.

    Args:
        agents: Names of agents or of the spec's policies; policies in any form that `evaluate`
            takes; classes or objects with a method `act`; or "file.py:Class".
        episodes: The length of each run, by default 10; or give it in `steps`.
        runs: How often each agent starts afresh, each time with a new draw of `param ~`.
        sweep: Lists of values for parameters and options, which make a full grid.
        time_limit: Replaces the spec's.
        checkpoints: How often in a run a learner's greedy policy is evaluated.
        points: The most points in a curve.
        score: Whether to solve the model, for regret and exact values.
        build: If false, `random` and the spec's policies are simulated without tables, as they
            are for a model past the limits.
        workers: The number of cores to use, by default all; or give a Dask `scheduler`'s address.
        options: For the agents that have them; they may also be given as keywords. A key such as
            "sarsa.alpha" is for one agent.
    """
    if not isinstance(model, Model):
        raise TypeError(f"expected a model, as from mdpspec.load, not {type(model).__name__}")
    plan = Plan(episodes, steps, time_limit, points, checkpoints).checked()
    seed = secrets.randbelow(10**9) if seed is None else count("seed", seed, 0, 2**128)
    cores = threads.cores() if workers is None else count("workers", workers, most=MOST_WORKERS)
    runs = count("runs", runs, most=MOST_RUNS)
    agents = agents if isinstance(agents, list | tuple) else [agents]
    named = [lineup.identify(model, agent) for agent in agents or ["random"]]
    param_sweep, option_sweep = lineup.split_sweep(model, named, sweep or {})
    places, arenas, failures = [], [], []
    options = {**(options or {}), **more_options}
    for params in lineup.grid(param_sweep):
        try:
            variant = (model.with_params(**params) if params else model).with_draw(seed)
            entrants = lineup.entrants(variant, named, options, option_sweep)
            arenas.append(make_arena(variant, entrants, plan, build, score))
            places.append(params)
        except SpecError as problem:
            if not params:
                raise
            failures.append(Failure(params, problem))
    if not arenas:
        raise joined(failures)
    work = Work(arenas, runs, seed, bool(sweep))
    tallies, complete = _gather(work, _pool(work, cores, scheduler))
    experiment = Experiment([], seed, not complete, failures)
    for (at, number), tally in tallies.items():
        entrant = arenas[at].entrants[number]
        if tally.problem:
            swept = qualified(places[at], entrant) | entrant.swept
            experiment.failures.append(Failure(swept, tally.problem, entrant.name))
        elif tally.curves:
            experiment.append(summarise(arenas[at], entrant, places[at], tally, seed, model))
    if not complete:
        _report_interruption(experiment)
    if experiment.failures:
        _report_failures(experiment)
    return experiment


def _report_failures(experiment: Experiment) -> None:
    problem = joined(experiment.failures)
    if not experiment:
        raise problem
    warnings.warn(f"part of the sweep failed:\n{problem}", FailureWarning, stacklevel=3)


def _report_interruption(results: Sequence[Result]) -> None:
    if not results:
        raise KeyboardInterrupt
    kept = counted(sum(result.runs for result in results), "finished run")
    warnings.warn(f"interrupted; kept {kept}", RuntimeWarning, stacklevel=3)


def make_arena(
    model: Model, entrants: list[Entrant], plan: Plan, build: bool, score: bool
) -> Arena:
    needy = [each for each in entrants if not lineup.needs_no_tables(model, each)]
    if needy and not build:
        hint = "only `random` and the spec's policies can do without"
        raise error(f"`{needy[0].name}` needs the model to be built", model.name, hint)
    if build or model.source is None:
        try:
            is_quicker_stepped(model) or model.draws  # Either builds the model.
        except Refusal:
            if needy:
                raise
        else:
            return Arena(model, entrants, lay_out(model, plan, True), True, score)
    arena = Arena(model, entrants, lay_out(model, plan, False), False, score)
    if build:
        note = "the model is past the limits, so it was simulated unbuilt and has no exact figures"
        arena.truth = arena.truth._replace(note=note)
    return arena


def _are_agents(model: Model, items: Sequence[Any]) -> bool:
    """Rather than a policy's actions."""
    return any(hasattr(x, "act") or (isinstance(x, str) and x not in model.actions) for x in items)


def _first(runner: Runner, run: Run) -> First:
    return First(runner.learnt_actions(run), runner.learnt_values(run))


def _in_python(arena: Arena) -> int:
    """How many entrants cannot be compiled."""
    return sum(each.kind == "own" for each in arena.entrants)


def _pool(work: Work, cores: int, scheduler: str | None) -> AbstractContextManager[pools.Pool]:
    if scheduler is not None:
        return pools.cluster(work.do, scheduler)
    python_steps = drawn = runs = 0
    for arena in work.arenas:
        python_steps += _in_python(arena) * work.runs * arena.layout.likely_steps
        drawn += arena.model.has_drawn_params * work.runs
        runs += len(arena.entrants) * work.runs
    if min(cores, runs) > 1 and (python_steps > PYTHON_STEPS or drawn > DRAWN_MODELS):
        return pools.processes(work.do, min(cores, runs))
    steps = work.runs * sum(len(a.entrants) * a.layout.likely_steps for a in work.arenas)
    mostly_python = python_steps or drawn * STEPS_PER_DRAW > steps  # Threads would only take turns.
    return pools.threads(work.do, 1 if mostly_python else cores)


def _gather(
    work: Work, opening: AbstractContextManager[pools.Pool]
) -> tuple[dict[tuple[int, int], Tally], bool]:
    """A tally for each arena and entrant, and whether all their runs finished."""
    sizes = [len(arena.entrants) for arena in work.arenas]
    tallies = {(at, number): Tally() for at, size in enumerate(sizes) for number in range(size)}
    total, done = work.runs * len(tallies), 0

    def take(outcome: tuple[Job, list[Tally]]) -> None:
        nonlocal done
        job, found = outcome
        for number, tally in zip(job.entrants, found, strict=False):
            tallies[job.arena, number].add(tally)
        done += len(job.runs) * len(job.entrants)
        pool.watch.under_way.pop(job, None)

    def waiting() -> None:
        share = (done + sum(list(pool.watch.under_way.values()))) / total
        report(f"{done:,} of {counted(total, 'run')}{pool.pulse()}", share)

    with opening as pool:
        return tallies, pools.in_order(pool, work.jobs(), take, waiting)
