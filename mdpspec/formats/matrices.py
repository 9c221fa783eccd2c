"""A model as the matrices that QuantEcon and pymdptoolbox take."""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_matrix

from mdpspec.core.model import Model
from mdpspec.formats.transitions import every_action, with_absorbing_states
from mdpspec.support.arrays import Bools, Ints, Reals
from mdpspec.support.limits import require_within

Sparse: TypeAlias = "csr_matrix[np.float64]"


class Arrays:
    """Matrices with the model's optimal values, as rewards to maximise.

    States keep their numbers. A terminal state stays put and pays nothing; if a step can `end`, one
    more such state comes last. In `P` and `R` an action that is not offered copies the state's
    first offered action, so read a policy from them through `offered`.
    """

    def __init__(self, model: Model, dense: bool = False) -> None:
        self._tables = tables = with_absorbing_states(model.flat_tables)
        self._action_count, self._dense = len(model.actions), dense
        self.discount = model.objective.discount
        self.horizon = model.objective.stages
        self.start = tables.start
        final = tables.final_reward
        self.final_reward: Reals = np.zeros(tables.state_count) if final is None else final

    @cached_property
    def P(self) -> "Reals | list[Sparse]":
        """A states x states matrix for each action."""
        matrices = [self._matrix[choices] for choices in self._choices.T]
        return np.stack(self._densely(matrices)) if self._dense else matrices

    @cached_property
    def R(self) -> Reals:
        """States x actions: the expected reward."""
        return self._tables.reward[self._choices]

    @cached_property
    def offered(self) -> Bools:
        """States x actions: where `P` and `R` hold the action's own row."""
        own = self._tables.action[self._choices] == np.arange(self._action_count)
        offered: Bools = own & ~self._tables.terminal[:, None]
        return offered

    @cached_property
    def pairs(self) -> tuple[Reals, "Reals | Sparse", float, Ints, Ints]:
        """The arguments of QuantEcon's `DiscreteDP`, with a row for each offered action only."""
        tables = self._tables
        matrix = self._densely([self._matrix])[0] if self._dense else self._matrix
        return tables.reward, matrix, self.discount, tables.choice_states(), tables.action

    @cached_property
    def _choices(self) -> Ints:
        return every_action(self._tables, self._action_count)

    @cached_property
    def _matrix(self) -> Sparse:
        tables = self._tables
        # pymdptoolbox refuses a row whose sum is off by ten rounding errors.
        sums = np.add.reduceat(tables.probability, tables.first_transition[:-1])
        probability = tables.probability / np.repeat(sums, np.diff(tables.first_transition))
        parts = probability, tables.target.copy(), tables.first_transition
        matrix = csr_matrix(parts, shape=(len(tables.action), tables.state_count))
        matrix.sort_indices()
        return matrix

    def _densely(self, matrices: list[Sparse]) -> list[Reals]:
        size = sum(matrix.shape[0] * matrix.shape[1] for matrix in matrices)
        require_within("transitions", size, "the dense matrices have {} entries")
        return [matrix.toarray() for matrix in matrices]
