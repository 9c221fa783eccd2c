"""Hands a problem to the solver for its objective, and words what can go wrong."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.solvers.certificates.bounds import least_ending
from mdpspec.solvers.objectives.acyclic import solve_acyclic
from mdpspec.solvers.objectives.total import Loop, Method, UnboundedError, solve_total
from mdpspec.solvers.objectives.transient import finished, solve_transient
from mdpspec.solvers.problem import Answer, Problem
from mdpspec.solvers.search.default import default_search
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.diagnostics import SpecError, counted, error

if TYPE_CHECKING:
    from mdpspec.solvers.objectives.horizon import Stages

SHOWN_STEPS = 8


class Solved(NamedTuple):
    """An answer, with the parts that only some objectives have."""

    answer: Answer
    stages: "Stages | None" = None
    loss: Callable[[], Reals] | None = None  # See `solve_average`.
    actions: Ints | None = None  # For a model without tables of its choices, in the policy's place.


def solve_unstaged(
    model: Model, problem: Problem, tolerance: float, method: Method, origin: Array | None = None
) -> Solved:
    """`problem` has the model's states; `origin` gives the model's number for each choice."""
    tolerance *= 0.95  # The rest is for the mean over the starts.
    if model.objective.average:
        from mdpspec.solvers.objectives.average import solve_average

        answer, loss = solve_average(problem, tolerance, method)
        return Solved(answer, loss=loss)
    quick = solve_acyclic(problem) if method is default_search else None
    if quick and finished(quick, tolerance):
        return Solved(quick)
    if ending := least_ending(problem):
        return Solved(solve_transient(problem, tolerance, method(problem, None), ending=ending))
    if model.objective.must_end:
        from mdpspec.solvers.objectives.proper import solve_proper

        return Solved(solve_proper(problem, model.objective.minimise, tolerance, method))
    try:
        return Solved(solve_total(problem, model.start > 0, tolerance, method))
    except UnboundedError as found:
        choices = found.loop.choices if origin is None else origin[found.loop.choices]
        raise _unbounded(model, found.loop._replace(choices=choices)) from None


def _unbounded(model: Model, loop: Loop) -> SpecError:
    if not loop.gains:
        message = "a loop has rewards that average 0, so its total never settles"
    elif model.objective.minimise:
        message = "a loop has a negative cost on average, so the total cost falls without limit"
    else:
        message = "a loop gains on average, so the total reward grows without limit"
    notes = ["the loop:", *_steps(model, loop.choices[:SHOWN_STEPS])]
    if len(loop.choices) > SHOWN_STEPS:
        notes.append(f"  and {counted(len(loop.choices) - SHOWN_STEPS, 'more state')}")
    place = model.source.path if model.source else model.name
    return error(
        message, place, "add a `discount` below 1, a `horizon` or `objective average`", notes
    )


def _steps(model: Model, choices: Ints) -> list[str]:
    tables, word = model.tables, model.objective.reward_word
    states = np.searchsorted(tables.first_choice, choices, "right") - 1
    return [
        (f"  at {model.states[state]}: " if model.space.slots else "  ")
        + f"`{model.actions[tables.action[choice]]}`, "
        + f"{word} {model.objective.sign * tables.reward[choice] + 0:.6g}"
        for state, choice in zip(states, choices, strict=True)
    ]
