"""Prints proven numbers so that the bound beside them also covers the rounding of the print."""

import math
from typing import NamedTuple

from mdpspec.solvers.objectives import TOLERANCE

DIGITS = 6  # The significant digits of a small value, as far as its error allows.
SMALLEST_FIXED = 1e-4  # Smaller values get an exponent.


class Rounding(NamedTuple):
    """`bound` covers `error` and the rounding of whatever `text` prints."""

    decimals: int
    bound: float
    error: float

    def text(self, value: float, digits: int = DIGITS) -> str:
        if math.isnan(value):
            return "undefined"
        if abs(value) >= 1e20:
            return f"{value:.20g}"
        value = 0.0 if self._is_noise(value) else value
        decimals = self._decimals_of(value, digits)
        if decimals > self.decimals and abs(value) < SMALLEST_FIXED:
            return f"{value:.{decimals + _exponent(value)}e}"
        return f"{value:z.{decimals}f}"

    def with_bound(self, value: float) -> str:
        if not math.isfinite(value):
            return str(value)
        return "{} (within {})".format(*self.text_and_bound(value))

    def text_and_bound(self, value: float) -> tuple[str, str]:
        """The bound is this value's own: narrower beside more digits, wider if 0 needs that."""
        bound, size = self.bound, abs(value)
        if size <= self.error < math.inf:
            if not self._is_noise(value):
                bound = _rounded_up(size + self.error)
            value = 0.0
        elif math.isfinite(value) and (decimals := self._decimals_of(value)) > self.decimals:
            unit = 10.0**-decimals
            bound = min(bound, unit if self.error < 0.499 * unit else 2 * unit)
        return self.text(value), f"{bound:g}"

    def unproven(self) -> "Rounding":
        """For figures that were found to the same tolerance, but have no bound of their own."""
        return self._replace(error=self.bound)

    def _is_noise(self, value: float) -> bool:
        return abs(value) <= self.error and abs(value) + self.error < self.bound

    def _decimals_of(self, value: float, digits: int = DIGITS) -> int:
        if abs(value) <= self.error or self.decimals < digits:  # A coarse tolerance asks for few.
            return self.decimals
        wanted = digits - 1 - _exponent(value)
        proven = math.floor(-math.log10(self.error)) if self.error else wanted
        return max(self.decimals, min(wanted, proven) if proven >= -_exponent(value) else 0)


def rounding_for(error: float, tolerance: float | None = None) -> Rounding:
    """The fewest decimals that keep the tolerance, or else a round figure just above the error."""
    if not math.isfinite(error):
        return Rounding(0, math.inf, math.inf)
    bound = float(f"{tolerance or TOLERANCE:g}")
    if error > 0.999 * bound:
        bound = _rounded_up(error)
    return Rounding(max(math.ceil(-math.log10(1.99 * (bound - error))), 0), bound, error)


def _rounded_up(error: float) -> float:
    unit = 10.0 ** (_exponent(error) - 1)
    return float(f"{(math.ceil(error / unit) + 1) * unit:.3g}")


def _exponent(value: float) -> int:
    return int(f"{value:.16e}".partition("e")[2])
