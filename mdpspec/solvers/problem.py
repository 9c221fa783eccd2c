"""The bare arrays that solvers work on, and ways to derive one problem from another.

Values have one entry more than there are states: the last, always 0, stands for the end. A policy
is the number of a choice for each state, or -1.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpspec.core.tables import Objective, Sharing, Tables
from mdpspec.solvers.scheduling import run, run_shared
from mdpspec.support.arrays import Array, Bools, Ints, Reals

UNDERFLOW = 1e-280  # Far more than is ever lost in numbers too small for a double.
EMPTY, NO_INDICES = np.zeros(0), np.zeros(0, np.uint32)
SAMPLE = 1000


class Errors(NamedTuple):
    """Bounds on the errors of a problem's numbers; see `Accuracy`."""

    termination: float = 0.0  # Relative, beyond its own rounding.
    probability: float = 0.0
    reward: float = 0.0
    misplaced: float = 0.0
    step: float = 0.0
    denominator: float = 0.0

    def absolute(self, largest_value: float) -> float:
        """What each step may add to the error, whatever its choice."""
        return self.step + 2 * self.misplaced * largest_value if self.misplaced else self.step


class SharedRows(NamedTuple):
    """`Sharing`, as kernels take it. Flat tables are the case in which every array is empty."""

    row: Array = NO_INDICES
    offset: Array = NO_INDICES
    slot: Array = NO_INDICES
    first_end: int = 0
    first_post: int = 0
    post_row: Array = NO_INDICES  # For each slot from `first_post` on.
    post_offset: Array = NO_INDICES
    posts: Array = NO_INDICES  # Those in use, level by level.
    first_in_level: Array = np.zeros(1, np.uint32)
    flat_size: int = 0
    row_length: float = 0.0  # About how many transitions a choice has,
    post_length: float = 0.0  # and a post-decision state.
    # Empty for flat tables. Its length is part of the type, so their kernels compile with no test.
    flag: tuple[bool, ...] = ()


UNSHARED = SharedRows()


class Problem(NamedTuple):
    """Maximise the total reward, where each step also ends with the probability `termination`.

    The arrays are those of `Tables`, except that a choice may name a target twice. A state with no
    choice is worth 0. Indices are unsigned, which spares compiled code a test for negative ones;
    kernels write `index + 0` where they need a signed one.
    """

    first_choice: Array
    reward: Reals
    first_transition: Array
    target: Array
    probability: Reals
    termination: float = 0.0  # 1 - discount
    reward_error: Reals = EMPTY  # For each choice, besides those in `errors`; empty if all are 0.
    errors: Errors = Errors()
    shared: SharedRows = UNSHARED

    @property
    def states(self) -> int:
        return len(self.first_choice) - 1

    @property
    def size(self) -> int:
        """The rounds of an inner loop that one pass takes."""
        return self._size_with(len(self.reward))

    def policy_size(self) -> int:
        """The same for the choices of one policy."""
        return self._size_with(min(self.states, len(self.reward)))

    def posts_size(self, count: int) -> int:
        return int(count * (self.shared.post_length + 1))

    def _size_with(self, choices: int) -> int:
        flat_length = len(self.target) / max(len(self.reward), 1)
        length = self.shared.row_length if self.is_shared else flat_length
        return self.states + round(choices * (length + 1)) + self.posts_size(len(self.shared.posts))

    @property
    def is_shared(self) -> bool:
        return bool(self.shared.flag)

    @property
    def slots(self) -> int:
        """The length of the vector that targets point into."""
        shared = self.shared
        return shared.first_post + len(shared.post_row) if self.is_shared else self.states + 1

    def state_slots(self) -> Array | slice:
        return self.shared.slot if len(self.shared.slot) else slice(self.states)

    def longest_row(self) -> int:
        return int(np.diff(self.first_transition).max(initial=0))

    def acting(self) -> Bools:
        """The states that have a choice."""
        return np.asarray(self.first_choice[1:] > self.first_choice[:-1])

    def has_options(self) -> bool:
        """Whether any state has two choices."""
        return len(self.reward) > int(np.count_nonzero(self.acting()))

    def never_ends(self) -> bool:
        """Whether only the discount ends an episode."""
        if not self.acting().all():
            return False
        if not self.is_shared:
            return bool(self.target.max(initial=0) < self.states)
        shared, highest = self.shared, self.over_targets(np.maximum, self.target)
        posts = shared.post_row[shared.posts], shared.post_offset[shared.posts]
        return not any(
            any(run_shared(_may_end, len(rows), len(rows), self, rows, begins, highest))
            for rows, begins in ((shared.row, shared.offset), posts)
        )

    def may_end(self) -> Bools:
        """The flat choices that can lead to the end, or to a state without a choice."""
        ends, found = np.append(~self.acting(), True), np.empty(len(self.reward), np.bool_)
        run_shared(_mark_choices, self.size, len(found), self, ends, found)
        return found

    def with_rewards(self, reward: Reals, error: Reals) -> "Problem":
        """`error` is all that they have."""
        errors = self.errors._replace(reward=0.0, step=0.0)
        return self._replace(reward=reward, reward_error=error, errors=errors)

    def owners(self) -> Ints:
        """The state of each choice."""
        return self.per_choice(np.arange(self.states, dtype=np.int32))

    def per_choice(self, per_state: Array) -> Array:
        return np.repeat(per_state, np.diff(self.first_choice))

    def per_transition(self, per_choice: Array) -> Array:
        return np.repeat(per_choice, np.diff(self.first_transition))

    def over_targets(self, combine: np.ufunc, per_transition: Array) -> Array:
        return np.asarray(combine.reduceat(per_transition, self.first_transition[:-1]))

    def over_choices(self, combine: np.ufunc, per_choice: Array, otherwise: int = 0) -> Array:
        acting, combined = self.acting(), np.full(self.states, otherwise, per_choice.dtype)
        combined[acting] = combine.reduceat(per_choice, self.first_choice[:-1][acting])
        return combined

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
    has_unproven_loop: bool = False  # A loop was taken to pay nothing, which is not proven.

    def finite_values(self) -> Reals:
        return np.asarray(self.values[np.isfinite(self.values)])

    def of_first(self, states: int) -> "Answer":
        return self._replace(values=np.append(self.values[:states], 0), policy=self.policy[:states])

    def completed(self, states: Bools, origin: Ints, part: "Answer") -> "Answer":
        """In place, with the answer of the subproblem for these states; see `reductions`."""
        self.values[:-1][states], self.policy[states] = (
            part.values[:-1],
            picked(origin, part.policy),
        )
        bound = math.nextafter(self.bound + part.bound, math.inf)
        return part._replace(values=self.values, policy=self.policy, bound=bound)


def problem_of(tables: Tables, objective: Objective = Objective()) -> Problem:  # noqa: B008
    termination, accuracy = max(objective.termination, 0.0), tables.accuracy
    errors = Errors(
        objective.discount_error / termination if termination else 0.0,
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
        termination,
        EMPTY if tables.reward_error is None else tables.reward_error,
        Errors(*map(float, errors)),
        UNSHARED if tables.sharing is None else _shared_rows(tables.sharing, tables),
    )


def _shared_rows(sharing: Sharing, tables: Tables) -> SharedRows:
    def mean_length(rows: Ints) -> float:
        lengths = tables.first_transition[rows + 1] - tables.first_transition[rows]
        return float(lengths.sum() / max(len(rows), 1))

    some_posts = sharing.posts[:: len(sharing.posts) // SAMPLE + 1]
    return SharedRows(
        unsigned(sharing.row),
        unsigned(sharing.offset),
        unsigned(sharing.slot),
        int(sharing.first_end),
        int(sharing.first_post),
        unsigned(sharing.post_row),
        unsigned(sharing.post_offset),
        unsigned(sharing.posts),
        unsigned(sharing.first_in_level) if len(sharing.posts) else UNSHARED.first_in_level,
        int(sharing.flat_size),
        mean_length(sharing.row[:: len(sharing.row) // SAMPLE + 1]),
        mean_length(sharing.post_row[some_posts]),
        (True,),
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
    problem: Problem, first_choice: Array, choices: Array, label: Array = NO_INDICES
) -> Problem:
    """A problem made of some choices. With labels, each target t becomes `label[t]`."""
    error = problem.reward_error[choices] if len(problem.reward_error) else EMPTY
    if problem.is_shared:  # It takes no labels.
        shared = with_posts_of(problem, choices).shared
        shared = shared._replace(
            row=shared.row[choices],
            offset=shared.offset[choices],
            flat_size=shared.flat_size * len(choices) // max(len(problem.reward), 1),
        )
        reward = problem.reward[choices]
        return problem._replace(
            first_choice=first_choice, reward=reward, reward_error=error, shared=shared
        )
    first = offsets(problem.first_transition[1:][choices] - problem.first_transition[choices])
    rows = first, np.empty(first[-1], np.uint32), np.empty(first[-1])
    reward = problem.reward[choices]
    selected = Problem(first_choice, reward, *rows, problem.termination, error, problem.errors)
    arguments = problem, unsigned(choices), unsigned(label), selected
    run_shared(_copy_rows, selected.size, len(choices), *arguments)
    return selected


def with_posts_of(problem: Problem, choices: Array) -> Problem:
    """With only the post-decision states that these choices can lead to."""
    shared = problem.shared
    if not len(shared.posts):
        return problem
    is_used = np.zeros(len(shared.post_row), np.bool_)
    run(_mark_posts, problem.policy_size(), problem, unsigned(choices), is_used)
    kept = is_used[shared.posts]
    first_in_level = offsets(kept)[shared.first_in_level]
    shared = shared._replace(posts=shared.posts[kept], first_in_level=first_in_level)
    return problem._replace(shared=shared)


def chain_under(problem: Problem, policy: Ints) -> tuple[Problem, Ints]:
    """The problem with just the policy's choices, and their old numbers."""
    acting = policy >= 0
    used = policy[acting]
    return selection(problem, offsets(acting), used), used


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
    label = np.full(problem.states + 1, count, np.uint32)
    label[:-1][states] = np.arange(count, dtype=np.uint32)
    kept = kept & problem.per_choice(states)
    choices, first_choice = np.flatnonzero(kept), offsets(kept)[problem.first_choice]
    first_choice = np.append(first_choice[:-1][states], first_choice[-1])
    return selection(problem, first_choice, choices, label), choices


def picked(numbers: Array, policy: Ints) -> Ints:
    """`numbers[policy]`, with -1 where the policy has no choice."""
    if not len(numbers):
        return np.full(policy.shape, -1, np.int32)
    return np.where(policy >= 0, numbers[policy], -1).astype(np.int32, copy=False)


def largest(values: Array) -> float:
    """The largest magnitude."""
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _mark_posts(problem: Problem, choices: Array, is_used: Bools) -> None:
    shared, count = problem.shared, len(choices)
    for number in range(count + len(shared.posts)):
        if number < count:
            row, offset = shared.row[choices[number]], shared.offset[choices[number]]
        else:
            post = shared.posts[count + len(shared.posts) - 1 - number]
            if not is_used[post]:
                continue
            row, offset = shared.post_row[post], shared.post_offset[post]
        for at in range(problem.first_transition[row], problem.first_transition[row + 1]):
            reached = offset + 0 - shared.first_post + problem.target[at]
            if reached >= 0:
                is_used[reached] = True


def _mark_choices(first: int, last: int, problem: Problem, states: Bools, found: Bools) -> None:
    for choice in range(max(first, 0), last):
        hit = False
        for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
            hit |= states[problem.target[at]]
        found[choice] = hit


def _may_end(
    first: int, last: int, problem: Problem, rows: Array, begins: Array, highest: Array
) -> bool:
    """Whether a row, at its offset, leads to the end. `highest` has each row's largest target."""
    first_end, first_post = problem.shared.first_end, problem.shared.first_post
    for number in range(max(first, 0), last):
        row, begin = rows[number], begins[number] + 0
        if begin < first_post and begin + highest[row] >= first_end:
            for at in range(problem.first_transition[row], problem.first_transition[row + 1]):
                if first_end <= begin + problem.target[at] < first_post:
                    return True
    return False


def _copy_rows(
    first: int, last: int, problem: Problem, choices: Array, label: Array, copy: Problem
) -> None:
    for row in range(first, last):
        to, choice = copy.first_transition[row], choices[row]
        for at in range(problem.first_transition[choice], problem.first_transition[choice + 1]):
            copy.target[to] = label[problem.target[at]] if len(label) else problem.target[at]
            copy.probability[to] = problem.probability[at]
            to += 1
