"""What `solve` finds for one model: the optimum, and the worth of a policy beside it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpspec.api.solutions import Solution, solve
from mdpspec.cli.printing import relayed_warnings, warn
from mdpspec.cli.rounding import Rounding, rounding_for
from mdpspec.core.model import Model
from mdpspec.solvers.objectives import PrecisionWarning

if TYPE_CHECKING:
    from mdpspec.api.evaluations import Evaluation


class Findings(NamedTuple):
    solution: Solution
    evaluation: "Evaluation | None"  # Of the policy asked about.
    figures: dict[str, Any]  # As in the JSON object.

    @property
    def subject(self) -> "Solution | Evaluation":
        return self.evaluation or self.solution

    def roundings(self, tolerance: float | None) -> tuple[Rounding, Rounding, Rounding]:
        """For the optimal value, the subject's, and the gap between them."""
        best = rounding_for(self.solution.error_bound, tolerance)
        own = rounding_for(self.subject.error_bound, tolerance)
        return best, own, Rounding(own.decimals, own.bound + best.bound, own.error + best.error)


class Question:
    """Several policies share one solution."""

    def __init__(self, model: Model, method: str | None, tolerance: float | None) -> None:
        self.model, self._method = model, method
        self._accuracy = {} if tolerance is None else {"tolerance": tolerance}
        warn(model.warnings())

    @cached_property
    def solution(self) -> Solution:
        return solve(self.model, method=self._method, **self._accuracy)

    def answer(self, policy: str | None) -> Findings:
        model = self.model
        with relayed_warnings(always=PrecisionWarning):
            evaluation = None if policy is None else self._evaluate(policy)
            solution = self.solution
            subject = evaluation or solution
            figures: dict[str, Any] = {"states": len(model.states), "actions": len(model.actions)}
            figures |= {"value": subject.value, "error_bound": subject.error_bound}
            if evaluation:
                evaluation.optimum = solution
                figures |= {"policy": policy, "optimal_value": solution.value}
                figures |= {"gap": evaluation.gap, "episode_length": evaluation.episode_length}
            if model.tracked_names:
                figures["tracked"] = (evaluation or self._evaluate(solution)).tracked
        return Findings(solution, evaluation, figures)

    def _evaluate(self, policy: str | Solution) -> "Evaluation":
        from mdpspec.api.evaluations import evaluate

        return evaluate(self.model, policy, **self._accuracy)
