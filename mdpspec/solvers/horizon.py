"""Backward induction over a fixed number of steps, with one copy of the transitions.

Mostly plain doubles will do: a step then errs by a few roundings of the largest value that the
rewards allow, and errors add up over the steps that the discount leaves.

Otherwise each step adds the best advantage (see `residuals`) to a state's value, and keeps what the
addition rounds off for the next step. Errors thus grow with the rewards, not with their running
total. Each state carries a bound e on its error: a choice is uncertain by its own doubt plus the
expected e of its targets, and the new e is how far any choice may then lie above the one taken, or
that one below. By induction both the optimum and the policy's value lie within e.

Values and policies of later steps are recomputed on demand, a block of steps at a time, from values
kept at the ends of about sqrt(horizon) blocks.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpspec.solvers.backups import back_up
from mdpspec.solvers.problem import UNDERFLOW, Answer, Problem, largest
from mdpspec.solvers.running import batches, run_steps
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.floats import UNIT, two_sum
from mdpspec.support.limits import require_within
from mdpspec.support.progress import report

BLOCK_ENTRIES = 2_000_000
LEAST_WORK = 10_000  # That a step counts for, which keeps the horizon itself within bounds.
VALUE, REST, ERROR = range(3)

# The chance of each choice at each of some steps; a single row stands for them all.
Weights = Callable[[range], Reals]


class Block(NamedTuple):
    """A row for each of some consecutive steps; `values` has one more."""

    values: Reals
    policy: Ints


class Stages:
    """The optimum, or the values of a policy; these are nan where it may come to have no choice."""

    def __init__(
        self,
        problem: Problem,
        horizon: int,
        final: Reals | None,
        tolerance: float,
        weights: Weights | None = None,
    ) -> None:
        finding = "backward induction over this horizon takes {} operations"
        require_within("backups", horizon * max(problem.size, LEAST_WORK), finding)
        self.problem, self.horizon, self.weights = problem, horizon, weights
        self.final = np.zeros(problem.states + 1) if final is None else np.append(final, 0)
        self.stride = max(math.isqrt(horizon), BLOCK_ENTRIES // problem.states, 1)
        self._kept: tuple[int, Block] | None = None
        self._grain = (int(np.diff(problem.first_transition).max(initial=0)) + 4) * UNIT
        self._absolute = problem.errors.absolute(self._largest_value())
        plain_bound = math.inf if weights else self._plain_bound()
        self._is_plain = plain_bound <= tolerance / 10
        self._bound = plain_bound if self._is_plain else 4 * UNIT * largest(self.final)
        carried, block = self._carrying(self.final), self._block(0)
        for first in reversed(range(0, horizon, self.stride)):
            block = self._block(horizon if horizon <= self.stride else 1)
            carried = self._induct(first, carried, block)
        if horizon <= self.stride:
            self._kept = 0, block
        policy = block.policy[0] if horizon else np.full(problem.states, -1, np.int32)
        self.answer = Answer(carried[:, VALUE].copy(), policy, self._bound + UNDERFLOW)

    def at(self, step: int) -> tuple[Reals, Ints]:
        """The values and the policy at a step from 0 to the horizon."""
        if step == self.horizon:
            return self.final, np.full(self.problem.states, -1, np.int32)
        if step == 0:
            return self.answer.values, self.answer.policy
        first = step - step % self.stride
        if self._kept is None or self._kept[0] != first:
            self._kept = None
            block = self._block(min(self.stride, self.horizon - first))
            self._induct(first, self._carrying(self._block_ends[first]), block)
            self._kept = first, block
        return self._kept[1].values[step - first], self._kept[1].policy[step - first]

    @cached_property
    def _block_ends(self) -> dict[int, Reals]:
        ends, carried = {}, self._carrying(self.final)
        for first in reversed(range(0, self.horizon, self.stride)):
            ends[first] = carried[:, VALUE].copy()
            if first:
                carried = self._induct(first, carried, self._block(0))
        return ends

    def _steps(self) -> float:
        """Their number, as the discount counts them."""
        leak = self.problem.leak * max(1 - self.problem.errors.leak, 0)
        return min(self.horizon, 1 / leak) if leak else self.horizon

    def _largest_value(self) -> float:
        reward = largest(self.problem.reward) + largest(self.problem.doubt)
        return float(largest(self.final) + reward * (self._steps() + 1))

    def _plain_bound(self) -> float:
        """One grain is for the rounding of a step, and one for a choice that is passed over."""
        problem, steps, errors = self.problem, self._steps(), self.problem.errors
        share = 2 * self._grain + errors.probability + errors.reward + problem.leak * errors.leak
        each = share * self._largest_value() + largest(problem.doubt) + self._absolute
        error = steps * each + 4 * UNIT * largest(self.final)
        return float(1.01 * error) if steps * share < 1e-3 else math.inf

    def _block(self, steps: int) -> Block:
        states = self.problem.states
        return Block(np.zeros((steps + 1, states + 1)), np.empty((steps, states), np.int32))

    def _carrying(self, values: Reals) -> Reals:
        if self._is_plain:
            return values[:, None]
        carried = np.zeros((len(values), 3))
        carried[:, VALUE], carried[:, ERROR] = values, 4 * UNIT * np.abs(values)
        return carried

    def _induct(self, first: int, carried: Reals, block: Block) -> Reals:
        """Go back over the steps of the block at `first`; record as many as `block` holds."""
        problem, last = self.problem, min(first + self.stride, self.horizon)
        if self._is_plain:
            return self._induct_plainly(range(first, last), carried, block)
        both = np.zeros((2, *carried.shape))
        both[last % 2] = carried
        for steps in batches(range(first, last), problem.size):
            report("backward induction", 1 - steps.stop / self.horizon)
            weights = self.weights(steps) if self.weights else np.zeros((0, 0))
            work, arguments = (
                problem.size * len(steps),
                (problem, weights, both, block, first, self._absolute),
            )
            errors = run_steps(_step_back, work, problem.states, steps, *arguments)
            self._bound = max(self._bound, *errors)
        carried = both[first % 2]
        # Dropping the rests here lets a later pass repeat this one exactly from the values alone.
        carried[:, ERROR] += np.abs(carried[:, REST])
        carried[:, REST] = 0
        return np.asarray(carried)

    def _induct_plainly(self, steps: range, carried: Reals, block: Block) -> Reals:
        values, policy = block if len(block.policy) else self._block(1)
        values[len(steps) % len(values)] = carried[:, VALUE]
        for some in batches(range(len(steps)), self.problem.size):
            report("backward induction", 1 - (steps.start + some.stop) / self.horizon)
            back_up(self.problem, some, values, policy, self._grain)
        return values[0, :, None]


def _step_back(
    first: int,
    last: int,
    first_step: int,
    last_step: int,
    problem: Problem,
    weights: Reals,
    both: Reals,
    block: Block,
    block_begins: int,
    absolute: float,
) -> float:
    """Gives the largest error of a value without its rest."""
    first_choice, reward, first_transition, target, probability, leak, given, errors = problem
    worst = 0.0
    for step in range(last_step - 1, first_step - 1, -1):
        now, later, row = step & 1, 1 - (step & 1), min(step - first_step, len(weights) - 1)
        for state in range(first, last):
            own = both[later, state, VALUE]
            own = own if own == own else 0.0
            chosen, count = -1, first_choice[state + 1] - first_choice[state]
            best, error, high, to_beat = 0.0, 0.0, -np.inf, -np.inf
            for choice in range(first_choice[state] + 0, first_choice[state + 1]):
                if row >= 0 and not weights[row, choice]:
                    continue
                begin, end = first_transition[choice], first_transition[choice + 1]
                drift = spread = carried = 0.0
                for at in range(begin, end):
                    to = target[at]
                    term = probability[at] * (both[later, to, VALUE] - own + both[later, to, REST])
                    drift, spread = drift + term, spread + abs(term)
                    carried += probability[at] * both[later, to, ERROR]
                advantage = reward[choice] + (1 - leak) * drift - leak * own
                size = abs(reward[choice]) + spread + abs(leak * own) + carried
                doubt = (end - begin + 10) * UNIT * size + (1 - leak) * carried + absolute
                doubt += errors.probability * (spread + carried) + errors.reward * abs(
                    reward[choice]
                )
                doubt += errors.leak * leak * (abs(own) + spread + carried)
                doubt += given[choice] if len(given) else 0.0
                if row >= 0:
                    chosen, best = choice, best + weights[row, choice] * advantage
                    error += weights[row, choice] * (doubt + (2 * count + 4) * UNIT * size)
                    continue
                high = max(high, advantage + doubt)
                if advantage > to_beat:
                    chosen, best, error = choice, advantage, doubt
                    to_beat = advantage + 4 * UNIT * size  # Noise must not break ties.
            if chosen < 0:
                own = np.nan if count else 0.0
            value, rest = two_sum(own, best)
            both[now, state, VALUE], both[now, state, ERROR] = value, max(error, high - best)
            both[now, state, REST] = rest
            if value == value:
                worst = max(worst, both[now, state, ERROR] + 2 * UNIT * abs(value))
            if step - block_begins < len(block.policy):
                block.values[step - block_begins, state] = value
                block.policy[step - block_begins, state] = chosen
    return worst
