"""The bare arrays that solvers work on, and ways to derive one problem from another.

Values have one entry more than there are states: the last, always 0, stands for the end. A policy
is the number of a choice for each state, or -1.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpspec.core.tables import Objective, Tables
from mdpspec.solvers.running import run_shared
from mdpspec.support.arrays import Array, Bools, Ints, Reals

UNDERFLOW = 1e-280  # Far more than is ever lost in numbers too small for a double.
NO_DOUBT, NO_LABELS = np.zeros(0), np.zeros(0, np.uint32)
BLOCK = 250_000  # Transitions that NumPy takes at once, so that its temporaries stay small.


class Errors(NamedTuple):
    """Bounds on the errors of a problem's numbers; see `Accuracy`."""

    leak: float = 0.0  # Relative, beyond its own rounding.
    probability: float = 0.0
    reward: float = 0.0
    misplaced: float = 0.0
    step: float = 0.0
    denominator: float = 0.0

    def absolute(self, largest_value: float) -> float:
        """What each step may add to the error, whatever its choice."""
        return self.step + 2 * self.misplaced * largest_value if self.misplaced else self.step


class Problem(NamedTuple):
    """Maximise the total reward, where each step ends the episode with the extra chance `leak`.

    The arrays are those of `Tables`, except that a choice may name a target twice. A state with no
    choice is worth 0. Indices are unsigned, which spares compiled code a test for negative ones;
    kernels write `index + 0` where they need a signed one.
    """

    first_choice: Array
    reward: Reals
    first_transition: Array
    target: Array
    probability: Reals
    leak: float = 0.0  # 1 - discount
    doubt: Reals = NO_DOUBT  # How far each reward may be from the true one; empty for not at all.
    errors: Errors = Errors()

    @property
    def states(self) -> int:
        return len(self.first_choice) - 1

    @property
    def size(self) -> int:
        """The rounds of an inner loop that one pass takes."""
        return len(self.target) + len(self.reward) + self.states

    def acting(self) -> Bools:
        """The states that have a choice."""
        return np.asarray(self.first_choice[1:] > self.first_choice[:-1])

    def has_options(self) -> bool:
        """Whether any state has two choices."""
        return len(self.reward) > int(np.count_nonzero(self.acting()))

    def endless(self) -> bool:
        """Whether only the leak ends an episode."""
        return bool(self.acting().all() and self.target.max(initial=0) < self.states)

    def owners(self) -> Ints:
        """The state of each choice."""
        return self.per_choice(np.arange(self.states, dtype=np.int32))

    def per_choice(self, per_state: Array) -> Array:
        return np.repeat(per_state, np.diff(self.first_choice))

    def per_transition(self, per_choice: Array) -> Array:
        return np.repeat(per_choice, np.diff(self.first_transition))

    def expected(self, values: Array) -> Reals:
        """The mean of the values over the targets of each choice."""
        return self.in_blocks(np.add, lambda at: self.probability[at] * values[self.target[at]])

    def in_blocks(self, combine: np.ufunc, figures: Callable[[slice], Array]) -> Array:
        """`over_targets` of figures that are made for a slice of the transitions at a time."""
        if len(self.target) <= BLOCK:
            return self.over_targets(combine, figures(slice(None)))
        combined = np.empty(len(self.reward), figures(slice(0)).dtype)
        rows = max(BLOCK * len(self.reward) // len(self.target), 1)
        for row in range(0, len(self.reward), rows):
            first = self.first_transition[row : row + rows + 1]
            block = figures(slice(first[0], first[-1]))
            combine.reduceat(block, first[:-1] - first[0], out=combined[row : row + rows])
        return combined

    def over_targets(self, combine: np.ufunc, per_transition: Array) -> Array:
        return np.asarray(combine.reduceat(per_transition, self.first_transition[:-1]))

    def over_choices(self, combine: np.ufunc, per_choice: Array, otherwise: Any = 0) -> Array:
        acting, combined = self.acting(), np.full(self.states, otherwise, per_choice.dtype)
        combined[acting] = combine.reduceat(per_choice, self.first_choice[:-1][acting])
        return combined

    def q_values(self, values: Reals) -> Reals:
        if self.leak == 1:
            return self.reward
        return self.reward + (1 - self.leak) * self.expected(values)

    def first_best(self, scores: Array) -> Ints:
        """The policy that takes the first choice with the highest score."""
        best = self.per_choice(self.over_choices(np.maximum, scores))
        numbers = np.where(scores == best, np.arange(len(scores)), len(scores))
        return self.over_choices(np.minimum, numbers, -1).astype(np.int32)


class Answer(NamedTuple):
    """The optimal values, and those of the policy, both lie within `bound` of `values`."""

    values: Reals
    policy: Ints
    bound: float
    cut_short: bool = False  # The proof ran out of digits or of time, not of accurate tables.
    unsure_loop: bool = False  # A loop was taken to pay nothing, which is not proven.


def problem_of(tables: Tables, objective: Objective = Objective()) -> Problem:  # noqa: B008
    leak, accuracy = max(objective.termination, 0.0), tables.accuracy
    errors = Errors(
        objective.discount_error / max(leak, 1e-300),
        accuracy.probability,
        accuracy.reward,
        accuracy.misplaced,
        accuracy.step_error,
        accuracy.denominator,
    )
    return Problem(
        unsigned(tables.first_choice),
        np.ascontiguousarray(tables.reward, np.float64),
        unsigned(tables.first_transition),
        unsigned(tables.target),
        np.ascontiguousarray(tables.probability, np.float64),
        leak,
        NO_DOUBT if tables.reward_error is None else tables.reward_error,
        Errors(*map(float, errors)),
    )


def unsigned(indices: Array) -> Array:
    kind = np.uint32 if indices.dtype == np.uint32 else np.int32
    return np.ascontiguousarray(indices, kind).view(np.uint32)


def offsets(lengths: Array) -> Array:
    """Where each of some consecutive runs begins, and where the last one ends."""
    first = np.zeros(len(lengths) + 1, np.uint32)
    np.cumsum(lengths, dtype=np.uint32, out=first[1:])
    return first


def selection(
    problem: Problem, first_choice: Array, choices: Array, label: Array = NO_LABELS
) -> Problem:
    """A problem made of some choices. With labels, each target t becomes `label[t]`."""
    first = offsets(problem.first_transition[1:][choices] - problem.first_transition[choices])
    doubt = problem.doubt[choices] if len(problem.doubt) else NO_DOUBT
    rows = first, np.empty(first[-1], np.uint32), np.empty(first[-1])
    reward = problem.reward[choices]
    selected = Problem(first_choice, reward, *rows, problem.leak, doubt, problem.errors)
    arguments = problem, unsigned(choices), unsigned(label), selected
    run_shared(_copy_rows, selected.size, len(choices), *arguments)
    return selected


def merged(problem: Problem, kept: Bools, label: Ints, count: int) -> tuple[Problem, Ints]:
    """Keep some choices, and make one state of all that share a label; `count` labels the end.

    Also gives the old number of each choice.
    """
    choices = np.flatnonzero(kept)
    owners = label[problem.owners()[choices]]
    choices = choices[np.argsort(owners, kind="stable")]
    first_choice = offsets(np.bincount(owners, minlength=count))
    return selection(problem, first_choice, choices, label), choices


def restricted(problem: Problem, states: Bools, kept: Bools) -> tuple[Problem, Ints]:
    """Keep some states and some of their choices. A step to any other state ends the episode."""
    count = int(states.sum())
    label = np.append(np.where(states, np.cumsum(states) - 1, count), count)
    return merged(problem, kept & states[problem.owners()], label, count)


def picked(numbers: Array, policy: Ints) -> Ints:
    """`numbers[policy]`, with -1 where the policy has no choice."""
    if not len(numbers):
        return np.full(policy.shape, -1, np.int32)
    return np.where(policy >= 0, numbers[policy], -1).astype(np.int32, copy=False)


def largest(values: Array) -> Any:
    """The largest magnitude: a float, or of decimals a decimal."""
    magnitude = max(values.max(initial=0), -values.min(initial=0))
    return magnitude if values.dtype == object else float(magnitude)


def _copy_rows(
    first: int, last: int, problem: Problem, choices: Array, label: Array, copy: Problem
) -> None:
    for row in range(first, last):
        to, choice = copy.first_transition[row], choices[row]
        for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
            copy.target[to] = label[problem.target[at]] if len(label) else problem.target[at]
            copy.probability[to] = problem.probability[at]
            to += 1
