"""Points of a sweep that failed. The other points go on, and each fault is told once."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mdpspec.core.domains import show
from mdpspec.support.diagnostics import Diagnostic, SpecError, listing


class Failure(NamedTuple):
    settings: dict[str, Any]  # Those that the sweep set.
    problem: SpecError
    agent: str | None = None  # Or policy; None if the point failed for all of them.

    @property
    def label(self) -> str:
        return label_of(self.agent, self.settings)

    @property
    def message(self) -> str:
        return self.problem.diagnostics[0].message


def label_of(agent: str | None, settings: Mapping[str, Any]) -> str:
    """As in "sarsa alpha=0.5"."""
    words = [f"{name}={show(value)}" for name, value in settings.items()]
    return " ".join([agent, *words] if agent else words)


def joined(failures: Iterable[Failure]) -> SpecError:
    """One error with each different diagnostic, which names the points that had it."""
    labels: dict[Diagnostic, list[str]] = {}
    for failure in failures:
        for diagnostic in failure.problem.diagnostics:
            labels.setdefault(diagnostic, []).append(failure.label)
    named = (
        each._replace(notes=(*each.notes, f"failed for {listing(points)}"))
        for each, points in labels.items()
    )
    return SpecError(*named)
