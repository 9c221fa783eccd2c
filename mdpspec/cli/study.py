"""What `solve` finds: for one model, and as a table over a sweep or several policies."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from mdpspec.api.solutions import Evaluation, Solution, evaluate, solve
from mdpspec.cli.printing import Rounding, relayed_warnings, rounding_for, say_json, say_table, warn
from mdpspec.core.domains import show
from mdpspec.core.model import Model
from mdpspec.experiment.results import Failure, joined
from mdpspec.lang.check.declarations import Constant
from mdpspec.render import is_picture
from mdpspec.solvers.valuation import PrecisionWarning
from mdpspec.support.diagnostics import SpecError

FIGURES = ("states", "value", "error_bound", "optimal_value", "gap")
Point = dict[str, Any]


class Findings(NamedTuple):
    solution: Solution
    evaluation: Evaluation | None  # Of the policy asked about.
    figures: dict[str, Any]  # As in the JSON object.

    @property
    def subject(self) -> Solution | Evaluation:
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

    def _evaluate(self, policy: str | Solution) -> Evaluation:
        return evaluate(self.model, policy, **self._accuracy)


class Study:
    """A row that fails holds its `error`, and the rest go on."""

    def __init__(
        self, policies: Sequence[str], method: str | None, tolerance: float | None
    ) -> None:
        self._policies: list[str | None] = [*policies] or [None]  # None is the optimal one.
        self._method, self._tolerance = method, tolerance
        self._model: Model | None = None  # The first that compiled.
        self._results: list[dict[str, Any]] = []  # As in the JSON object.
        self._texts: list[dict[str, Any]] = []  # The same, rounded for printing.
        self._failures: list[Failure] = []

    def solve(self, open_at: Callable[[Point], Model], sweeps: dict[str, list[Any]]) -> None:
        for values in product(*sweeps.values()):
            point = dict(zip(sweeps, values, strict=True))
            try:
                model = self._model.with_params(**point) if self._model else open_at(point)
                self._model = self._model or model
                question = Question(model, self._method, self._tolerance)
            except SpecError as problem:
                if not sweeps:
                    raise
                written = {k: v.text if isinstance(v, Constant) else v for k, v in point.items()}
                for policy in self._policies:
                    self._fail(written, policy, problem)
            else:
                self._ask(question, {name: model.params[name] for name in point})

    def deliver(self, outputs: Sequence[str], as_json: bool) -> None:
        """Write and print the rows, if any succeeded; then raise the faults of the others."""
        if len(self._failures) < len(self._results):
            for output in outputs:
                self._save(output)
            if as_json:
                say_json({"results": self._results})
            else:
                header, rows = self._table(self._texts)
                texts = [["" if cell is None else str(cell) for cell in row] for row in rows]
                say_table([header, *texts], ">" * len(header))
        if self._failures:
            raise joined(self._failures)

    def _ask(self, question: Question, settings: Point) -> None:
        for policy in self._policies:
            try:
                findings = question.answer(policy)
            except SpecError as problem:
                self._fail(settings, policy, problem)
            else:
                self._results.append({"settings": settings} | findings.figures)
                self._texts.append(self._results[-1] | _rounded(findings, self._tolerance))

    def _fail(self, settings: Point, policy: str | None, problem: SpecError) -> None:
        self._failures.append(failure := Failure(settings, problem, policy))
        row = {"settings": settings} | ({"policy": policy} if policy else {})
        self._results.append(row | {"error": failure.message})
        self._texts.append(row | {"value": "failed"})

    def _save(self, output: str) -> None:
        if is_picture(output):
            from mdpspec.render.curves import save_study

            assert self._model
            save_study(self._model, [{"value": None} | each for each in self._results], output)
        else:
            from mdpspec.data.spreadsheet import write_csv

            header, rows = self._table(self._results)
            write_csv(output, header, list(zip(*rows, strict=True)))

    def _table(self, results: list[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
        """A header, and for each result its settings, its figures and its tracked figures."""
        keys = ["policy"] * (len(self._policies) > 1)
        keys += [key for key in (*FIGURES, "error") if any(key in each for each in results)]
        tracked = list(dict.fromkeys(name for each in results for name in each.get("tracked", {})))
        rows = [
            [
                *map(show, each["settings"].values()),
                *map(each.get, keys),
                *map(each.get("tracked", {}).get, tracked),
            ]
            for each in results
        ]
        return [*results[0]["settings"], *keys, *tracked], rows


def _rounded(findings: Findings, tolerance: float | None) -> dict[str, Any]:
    """`error_bound` is that of the printed value."""
    (best, own, gap), figures = findings.roundings(tolerance), findings.figures
    value, bound = own.text_and_bound(figures["value"])
    tracked = {name: own.unproven().text(x) for name, x in figures.get("tracked", {}).items()}
    texts = {"value": value, "error_bound": bound, "tracked": tracked}
    if findings.evaluation:
        texts["optimal_value"] = best.text(figures["optimal_value"])
        texts["gap"] = gap.text(figures["gap"])
    return texts
