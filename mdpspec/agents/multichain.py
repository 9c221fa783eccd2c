"""Regret under `objective average`, where the optimal gain may differ from state to state.

A run can lose gain in two ways that V*(s) - Q*(s, a) does not count. A choice may lower the gain
that can still be had, which is then lost again on every later step. Or the run may stay in an end
component that an optimal policy leaves, and earn that component's lower gain.
"""

from typing import NamedTuple

import numpy as np

from mdpspec.core.model import Model
from mdpspec.core.tables import Objective
from mdpspec.formats.rows import assemble, table_rows
from mdpspec.solvers.graphs import end_components
from mdpspec.solvers.problem import problem_of
from mdpspec.solvers.solution import Solution, solve
from mdpspec.support.arrays import Bools, Ints, Reals


class Leaving(NamedTuple):
    """The problem of leaving such components: its choices among the model's, and its solution."""

    choices: Bools
    solution: Solution

    def policy(self, elsewhere: Ints) -> Ints:
        """It is still gain-optimal, and loses least on the way out."""
        return np.where(self.solution.policy >= 0, self.solution.policy, elsewhere)


def next_gains(solution: Solution) -> Reals:
    """For each choice, the expected optimal gain after it, as a reward."""
    model = solution.model
    gains = np.append(model.objective.sign * solution.values, 0)
    return problem_of(model.tables).expected(gains)


def solve_leaving(solution: Solution, keeps_gain: Bools) -> Leaving | None:
    """Each step inside earns its reward less the optimal gain, until a choice leaves for free.

    Along any loop, that problem's V - Q add up to the loop's shortfall against the optimal gain.
    """
    model, tables = solution.model, solution.model.tables
    owners, count = tables.choice_states(), tables.state_count
    label, inside = end_components(problem_of(tables), np.ones(len(owners), np.bool_))
    exits = owners[(tables.action == solution.policy[owners]) & ~inside]
    left = np.isin(label[:count], np.intersect1d(label[exits], label[owners[inside]]))
    if not left.any():
        return None
    choices, lengths = left[owners] & (inside | keeps_gain), np.diff(tables.first_transition)
    # Where staying gains as much as leaving, this margin keeps the total from being undefined.
    margin = 2 * solution.error_bound + 1e-9 * np.abs(tables.reward).max() + 1e-12
    shortfall = model.objective.sign * solution.values[owners] + margin - tables.reward
    rows = table_rows(tables)._replace(
        target=np.where(inside.repeat(lengths), tables.target, count),
        reward=np.where(inside, -shortfall, 0).repeat(lengths),
    )
    part = assemble(rows.where(choices.repeat(lengths)), left / left.sum())[0]
    leaving = Model(model.name, Objective(), model.actions, model.states, part)
    return Leaving(choices, solve(leaving))
