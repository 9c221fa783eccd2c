"""What is asked of a solver, and how far it may go for it."""

from typing import NamedTuple

from mdpspec.solvers.problem import Answer, largest
from mdpspec.solvers.search.default import Method, default_search
from mdpspec.support.floats import UNIT

FINEST = 24 * UNIT  # Of the largest value: the roundings of the rewards, discount and answer.


class Request(NamedTuple):
    tolerance: float
    method: Method = default_search
    allows_decimals: bool = (
        True  # They take long, which a digit that is merely nice does not repay.
    )
    allows_aggregation: bool = True  # See `total`.

    @property
    def is_default(self) -> bool:
        """A textbook method must find the values itself, so it rules out the shortcuts."""
        return self.method is default_search

    def scaled(self, share: float) -> "Request":
        return self._replace(tolerance=self.tolerance * share)

    def is_met(self, answer: Answer) -> bool:
        """Whether the bound is within the tolerance, or about as small as doubles can make it."""
        if answer.bound <= self.tolerance:
            return True
        return answer.bound <= FINEST * largest(answer.finite_values())
