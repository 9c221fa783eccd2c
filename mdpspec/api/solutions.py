"""`solve` and `evaluate`, and the results that users hold, which can be drawn and saved."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

from mdpspec.core.model import Model
from mdpspec.render import is_picture
from mdpspec.solvers import evaluation, solution, valuation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mdpspec.render.figures import AxesLike
    from mdpspec.support.arrays import Array


class Valuation(valuation.Valuation):
    """What users can do with both a solution and an evaluation."""

    @classmethod
    def of(cls, found: valuation.Valuation) -> Self:
        """A solver's result as an instance of this subclass."""
        held = cls.__new__(cls)
        vars(held).update(vars(found))
        return held

    def plot(
        self,
        ax: "AxesLike | None" = None,
        *,
        at: Mapping[str, object] | None = None,
        q: bool = False,
        step: int = 0,
    ) -> "Axes | Array":
        """Draw the values and the policy, or the Q-values, and return the Matplotlib axes."""
        from mdpspec.render.plots import plot_valuation

        return plot_valuation(self, ax, at, q, step)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy, values and Q-values as CSV, which `evaluate` reads back.

        A name that ends in .png, .svg or .pdf gets the picture of `plot`.
        """
        if is_picture(path):
            from mdpspec.render.plots import save_valuation

            save_valuation(self, path)
        else:
            self._write_csv(path)

    def _write_csv(self, path: str | os.PathLike[str]) -> None:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from mdpspec.render.display import valuation_html

        return valuation_html(self)


class Solution(solution.Solution, Valuation):
    __doc__ = solution.Solution.__doc__

    def _write_csv(self, path: str | os.PathLike[str]) -> None:
        from mdpspec.solvers.policy_files import write_solution

        write_solution(path, self)


def solve(model: Model, *, method: str | None = None, tolerance: float | None = None) -> Solution:
    return Solution.of(solution.solve(model, method=method, tolerance=tolerance))


solve.__doc__ = solution.solve.__doc__


class Evaluation(evaluation.Evaluation, Valuation):
    __doc__ = evaluation.Evaluation.__doc__

    @cached_property
    def optimum(self) -> Solution:
        return Solution.of(super().optimum)

    def _write_csv(self, path: str | os.PathLike[str]) -> None:
        from mdpspec.solvers.policy_files import write_evaluation

        write_evaluation(path, self, self._policy.weights, self.occupancy)


def evaluate(model: Model, policy: object, *, tolerance: float | None = None) -> Evaluation:
    return Evaluation.of(evaluation.evaluate(model, policy, tolerance=tolerance))


evaluate.__doc__ = evaluation.evaluate.__doc__
