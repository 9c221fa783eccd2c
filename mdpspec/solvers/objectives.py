"""Hands a problem to the solver for its objective, and words what can go wrong."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.solvers.acyclic import solve_acyclic
from mdpspec.solvers.bounds import least_ending
from mdpspec.solvers.problem import Answer, Problem, largest
from mdpspec.solvers.searching import default_search
from mdpspec.solvers.total import Loop, Method, UnboundedError, solve_total
from mdpspec.solvers.transient import FINEST, finished, solve_transient
from mdpspec.support.arrays import Array, Ints, Reals
from mdpspec.support.diagnostics import SpecError, counted, error

if TYPE_CHECKING:
    from mdpspec.solvers.horizon import Stages

TOLERANCE = 1e-6
LARGEST_REWARD = 1e250  # Leaves room for sums and for the search.
SHOWN_STEPS = 8


class PrecisionWarning(UserWarning):
    """The bound that could be proven is wider than the tolerance."""


class Solved(NamedTuple):
    """An answer, with the parts that only some objectives have."""

    answer: Answer
    stages: "Stages | None" = None
    loss: Callable[[], Reals] | None = None  # See `solve_average`.


def solve_unstaged(
    model: Model, problem: Problem, tolerance: float, method: Method, origin: Array | None = None
) -> Solved:
    """`problem` has the model's states; `origin` gives the model's number for each choice."""
    tolerance *= 0.95  # The rest is for the mean over the starts.
    if model.objective.average:
        from mdpspec.solvers.average import solve_average

        answer, loss = solve_average(problem, tolerance, method)
        return Solved(answer, loss=loss)
    quick = solve_acyclic(problem) if method is default_search else None
    if quick and finished(quick, tolerance):
        return Solved(quick)
    if ending := least_ending(problem):
        return Solved(solve_transient(problem, tolerance, method(problem, None), ending=ending))
    try:
        return Solved(solve_total(problem, model.start > 0, tolerance, method))
    except UnboundedError as found:
        choices = found.loop.choices if origin is None else origin[found.loop.choices]
        raise _unbounded(model, found.loop._replace(choices=choices)) from None


def check_input(model: Model, tolerance: float | None) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model, as from mdpspec.load, not {type(model).__name__}")
    if not (
        tolerance is None or (isinstance(tolerance, numbers.Real) and 0 < tolerance < math.inf)
    ):
        raise error(f"the tolerance must be a positive number, not {tolerance!r}")
    if not (reward := largest(model.tables.reward)) <= LARGEST_REWARD:
        message = f"a reward of size {reward:g} is too large to add up"
        raise error(message, model.name, "use a larger unit")


def warn_if_wide(answer: Answer, bound: float, tolerance: float) -> None:
    """`bound` also covers the mean over the starts."""
    if bound <= tolerance:
        return
    size = largest(answer.values[np.isfinite(answer.values)])
    if answer.unsure_loop:
        cause = "a loop's rewards cancel as far as doubles can tell, and were taken to be 0"
    elif bound <= 2 * FINEST * size:
        cause = f"doubles hold too few digits for values as large as {size:.2g}"
    elif answer.cut_short:
        cause = "episodes are too long to prove more in a reasonable time"
    else:
        cause = "the rounding of the model's probabilities, rewards and discount adds up to more"
    message = f"the tolerance {tolerance:g} is out of reach: {cause}; "
    warnings.warn(f"{message}the bound reached is {bound:.2g}", PrecisionWarning, stacklevel=5)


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
