"""What is kept of finished runs: a row of totals for each, and the curves' running moments."""

from typing import Any, NamedTuple

import numpy as np

from mdpspec.agents.arena import Arena
from mdpspec.agents.loop import EPISODES, OPTIMAL, REGRET, REWARD, STEPS
from mdpspec.agents.runner import Run
from mdpspec.support.arrays import Reals
from mdpspec.support.diagnostics import SpecError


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

    finished: Reals  # The tally of its finished episodes,
    whole: Reals  # and that of all its steps.
    spread: Reals
    worths: Reals  # checkpoints x (value, limited)
    optimal_value: Reals


class First(NamedTuple):
    """What is kept of the first run alone."""

    policy: Any
    q: Reals | None


class Tally:
    """Batches must be added in the order of their runs, for sums that repeat to the last bit."""

    def __init__(self, problem: SpecError | None = None) -> None:
        self.problem = problem  # The first fault in any run.
        self._returns: list[Reals | None] = []
        self.curves: dict[str, Moments] = {}
        self.first: First | None = None
        self._totals: list[Totals] = []

    @staticmethod
    def of(arena: Arena, runs: list[Run], optimal_values: list[float | None]) -> "Tally":
        tally, marked = Tally(), np.array([run.log.marked for run in runs])
        tally.curves = {name: Moments.of(rows) for name, rows in _curves(arena, marked).items()}
        totals = Totals(
            np.array([run.log.finished for run in runs]),
            marked[:, :, -1].copy(),
            np.array([run.log.spread for run in runs]),
            np.array([run.worths for run in runs]),
            np.array(optimal_values, float),
        )
        tally._totals.append(totals)
        tally._returns.append(_joined([run.returns for run in runs]))
        return tally

    def add(self, other: "Tally") -> None:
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


def _curves(arena: Arena, marked: Reals) -> dict[str, Reals]:
    """Runs x marks for each curve, from the running tallies (runs x columns x marks)."""
    by_step, sign, ticks = arena.layout.by_step, arena.model.objective.sign, arena.layout.marks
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
    if not np.isnan(arena.truth.gaps[0, 0]):
        curves |= {"regret": marked[:, REGRET], "optimal_share": gained(OPTIMAL) / steps}
    for column, name in enumerate(arena.model.tracked_names, REWARD + 1):
        curves[f"tracked_{name}"] = gained(column) / widths
    return curves
