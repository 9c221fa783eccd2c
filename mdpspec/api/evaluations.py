"""`evaluate` and the evaluation that users hold."""

import os
from functools import cached_property
from typing import Any

from mdpspec.api.solutions import Solution, Valuation
from mdpspec.core.model import Model
from mdpspec.solvers import evaluation


class Evaluation(evaluation.Evaluation, Valuation):
    __doc__ = evaluation.Evaluation.__doc__

    @cached_property
    def optimum(self) -> Solution:
        return Solution.of(super().optimum)

    def _write_csv(self, path: str | os.PathLike[str]) -> None:
        from mdpspec.solvers.policy_files import write_evaluation

        write_evaluation(path, self, self._plan.weights, self.occupancy)


def evaluate(model: Model, policy: Any, *, tolerance: float | None = None) -> Evaluation:
    return Evaluation.of(evaluation.evaluate(model, policy, tolerance=tolerance))


evaluate.__doc__ = evaluation.evaluate.__doc__
