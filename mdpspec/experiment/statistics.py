"""From finished runs to a result: a row of totals for each run, and the curves' moments."""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.experiment.configs import AgentConfig, is_fixed
from mdpspec.experiment.context import Context
from mdpspec.experiment.loop import CUT, EPISODES, OPTIMAL, REGRET, REWARD, STEPS
from mdpspec.experiment.results import Curve, Result
from mdpspec.experiment.runner import Run
from mdpspec.experiment.timeline import is_endless
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import SpecError, counted


class Moments(NamedTuple):
    """The mean of some samples, and their summed squares about it."""

    samples: int
    mean: Reals
    squares: Reals

    @staticmethod
    def of(samples: Reals) -> "Moments":
        with np.errstate(invalid="ignore"):
            mean = samples.mean(axis=0)
            about = samples - mean
        return Moments(len(samples), mean, np.einsum("i...,i...->...", about, about))

    def joined(self, other: "Moments") -> "Moments":
        count = self.samples + other.samples
        with np.errstate(invalid="ignore"):
            mean = self.mean * (self.samples / count) + other.mean * (other.samples / count)
            between = (other.mean - self.mean) ** 2 * (self.samples * other.samples / count)
        return Moments(count, mean, self.squares + other.squares + between)

    def standard_error(self) -> Reals:
        if self.samples < 2:
            return np.full_like(self.mean, np.nan)
        return np.sqrt(self.squares / (self.samples * (self.samples - 1)))


class Totals(NamedTuple):
    """A row for each run."""

    finished: Reals  # The totals of its finished episodes,
    whole: Reals  # and those of all its steps.
    spread: Reals
    policy_values: Reals  # checkpoints x (value, limited)
    optimal_value: Reals


class FirstRun(NamedTuple):
    """What is kept of the first run alone."""

    policy: Any
    q: Reals | None


class Statistics:
    """Batches must be added in the order of their runs, for sums that repeat to the last bit."""

    def __init__(self, problem: SpecError | None = None) -> None:
        self.problem = problem  # The first fault in any run.
        self._returns: list[Reals | None] = []
        self.curves: dict[str, Moments] = {}
        self.first: FirstRun | None = None
        self._totals: list[Totals] = []

    @staticmethod
    def of(context: Context, runs: list[Run], optimal_values: list[float]) -> "Statistics":
        stats, marked = Statistics(), np.array([run.log.marked for run in runs])
        stats.curves = {
            name: Moments.of(rows) for name, rows in _run_curves(context, marked).items()
        }
        totals = Totals(
            np.array([run.log.finished for run in runs]),
            marked[:, :, -1].copy(),
            np.array([run.log.spread for run in runs]),
            np.array([run.policy_values for run in runs]),
            np.array(optimal_values, float),
        )
        stats._totals.append(totals)
        stats._returns.append(_joined([run.returns for run in runs]))
        return stats

    def add(self, other: "Statistics") -> None:
        self.problem = self.problem or other.problem
        if not other.curves:
            return
        mine, theirs = self.curves, other.curves
        curves = {name: mine[name].joined(theirs[name]) for name in mine} or theirs
        self.curves, self.first = curves, self.first or other.first
        self._totals += other._totals
        self._returns += other._returns

    def returns(self) -> Reals | None:
        return _joined(self._returns)

    def totals(self) -> Totals:
        return Totals(*map(np.concatenate, zip(*self._totals, strict=True)))


def _joined(parts: list[Reals | None]) -> Reals | None:
    whole = [part for part in parts if part is not None]
    return np.concatenate(whole) if len(whole) == len(parts) else None


def _run_curves(context: Context, marked: Reals) -> dict[str, Reals]:
    """Runs x marks for each curve, from the running totals (runs x columns x marks)."""
    by_step, sign, ticks = (
        context.timeline.by_step,
        context.model.objective.sign,
        context.timeline.marks,
    )
    widths = np.diff(ticks, prepend=0).astype(float)

    def gained(column: int) -> Reals:
        amounts = marked[:, column].copy()
        amounts[:, 1:] -= marked[:, column, :-1]
        return amounts

    figure, steps = ("reward", widths) if by_step else ("return", gained(STEPS))
    curves = {
        figure: gained(REWARD) / (sign * widths),
        f"mean_{figure}": marked[:, REWARD] / (sign * ticks),
    }
    if not by_step:
        curves["steps"] = steps / gained(EPISODES)
    if not np.isnan(context.optimum.gaps[0, 0]):
        curves |= {"regret": marked[:, REGRET], "optimal_share": gained(OPTIMAL) / steps}
    for column, name in enumerate(context.model.tracked_names, REWARD + 1):
        curves[f"tracked_{name}"] = gained(column) / widths
    return curves


def summarise(
    context: Context,
    config: AgentConfig,
    params: dict[str, Any],
    stats: Statistics,
    seed: int,
    given: Model,
) -> Result:
    """`params` are the swept parameters of the context's model, which was made from `given`."""
    model, totals, sign = context.model, stats.totals(), context.model.objective.sign
    finished, whole = totals.finished.sum(axis=0), totals.whole.sum(axis=0)
    episodes, runs = finished[EPISODES] or np.nan, len(totals.whole)
    regret, exact = _known(whole[REGRET] / runs), Moments.of(totals.policy_values[:, -1]).mean
    per_step = Moments.of(totals.whole[:, REWARD] / totals.whole[:, STEPS])
    params, returns = qualified(params, config), stats.returns()
    tracked = zip(model.tracked_names, finished[REWARD + 1 :] / episodes, strict=True)
    first = stats.first
    return Result(
        agent=config.name,
        settings=params | config.settings,
        swept=params | config.swept,
        seed=seed,
        runs=runs,
        steps=int(whole[STEPS]),
        episodes=int(finished[EPISODES]),
        truncated=int(finished[CUT]),
        time_limit=context.timeline.time_limit or None,
        mean_return=_known(sign * finished[REWARD] / episodes),
        standard_error=_known(_return_error(context, config, totals)),
        mean_steps=_known(finished[STEPS] / episodes),
        mean_reward=float(sign * whole[REWARD] / whole[STEPS]) + 0.0,
        reward_error=_known(per_step.standard_error()),
        regret=regret,
        optimal_share=None if regret is None else float(whole[OPTIMAL] / whole[STEPS]),
        policy_value=_known(exact[0]),
        policy_return=_known(exact[1]),
        optimal_value=_known(totals.optimal_value.mean()),
        tracked={name: _known(amount) for name, amount in tracked},
        notes=_notes(context, int(finished[CUT])),
        axis="step" if context.timeline.by_step else "episode",
        curves=_curves(context, config, stats, totals),
        model=model,
        returns=None if returns is None else sign * returns + 0.0,
        given_model=given,
        policy=config.source if is_fixed(config) else first and first.policy,
        q=first and first.q,
    )


def qualified(params: dict[str, Any], config: AgentConfig) -> dict[str, Any]:
    """The parameters under names that none of the config's options has."""
    return {f"spec.{k}" if k in config.settings else k: value for k, value in params.items()}


def _known(value: float | Reals) -> float | None:
    return None if np.isnan(value) else float(value) + 0.0


def _return_error(context: Context, config: AgentConfig, totals: Totals) -> float:
    """From the spread between runs; between episodes if those are alike, or all there is."""
    counts, sums = totals.finished[:, EPISODES], totals.finished[:, REWARD]
    runs, episodes = len(counts), counts.sum()
    if episodes < 2:
        return np.nan
    mean = sums.sum() / episodes
    if runs > 1 and (context.model.has_drawn_params or not is_fixed(config)):
        return float(np.sqrt(((sums - mean * counts) ** 2).sum() * runs / (runs - 1)) / episodes)
    means, within = totals.spread.T
    squares = within.sum() + counts @ (means - counts @ means / episodes) ** 2
    return float(np.sqrt(squares / (episodes * (episodes - 1))))


def _curves(
    context: Context, config: AgentConfig, stats: Statistics, totals: Totals
) -> dict[str, Curve]:
    marks = context.timeline.marks
    curves = {name: _curve(marks, moments) for name, moments in stats.curves.items()}
    checkpoints = marks[np.array(context.timeline.checkpoints) - 1]
    for name, values in zip(("policy_value", "policy_return"), totals.policy_values.T, strict=True):
        if not (is_fixed(config) or np.isnan(values).all()):
            curves[name] = _curve(checkpoints, Moments.of(values.T))
    return curves


def _curve(x: Ints, moments: Moments) -> Curve:
    mean: Reals = moments.mean + 0.0
    return Curve(x.copy(), mean, moments.standard_error())


def _notes(context: Context, truncated: int) -> list[str]:
    notes = [context.optimum.note] if context.optimum.note else []
    if truncated and context.timeline.is_limit_ours:
        limit = counted(context.timeline.time_limit, "step")
        if is_endless(context.model, context.built):
            notes.append(f"nothing ends an episode, so each was cut after {limit}")
        else:
            notes.append(f"cut {counted(truncated, 'episode')} that had not ended after {limit}")
    return notes
