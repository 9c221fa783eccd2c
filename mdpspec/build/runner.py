"""Runs the enumerating kernels on a step function: interpreted at first, compiled if it pays."""

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpspec.build import expansion
from mdpspec.build import visit as search
from mdpspec.codegen import memory as m
from mdpspec.codegen.code import Code
from mdpspec.support import jit
from mdpspec.support.arrays import Bools, Ints, Reals
from mdpspec.support.limits import limit

# Calls of a step function that the interpreter makes in the time of a first compile, roughly.
INTERPRETED_CALLS = 100_000
CALLS_AT_A_TIME = 8_000_000  # Compiled, between looks at Ctrl-C.
FIRST_ROWS = 1023

_calls_made: Counter[str] = Counter()  # By source, so that a sweep of small models adds up.


def compiling_pays(calls: float, kernel: Callable[..., Any] = search.visit) -> bool:
    return calls >= INTERPRETED_CALLS or jit.pays(kernel, calls / INTERPRETED_CALLS)


class Outgrown(Exception):
    """The job should start again, compiled. The two speeds may round a `log` differently, so one
    job never mixes them.
    """


class Rows(NamedTuple):
    probability: Reals
    figures: Reals  # rows x figures
    positions: Ints  # rows x slots
    error: Reals  # Relative, of each probability.


class Runner:
    """Owns a machine with a pool, which it replaces when the pool is full or in disorder."""

    def __init__(self, code: Code, keep_figures_apart: bool = False, most_rows: int = 0) -> None:
        self.code, self.keep_figures_apart = code, keep_figures_apart
        self.most_rows, self.most_work = most_rows or limit("outcomes"), limit("operations")
        self.rows = min(FIRST_ROWS, self.most_rows)
        self.is_compiled = compiling_pays(_calls_made[code.source])
        self.calls = 0
        self._new_machine()

    def twin(self) -> "Runner":
        """The same with a machine of its own, for another thread."""
        other = copy.copy(self)
        other.renew()
        return other

    def renew(self) -> None:
        """Take a fresh machine, which keeps what the old one has noted of errors."""
        noted = self.machine.reals[: m.LABELS + m.RECORD * len(self.code.labels)]
        self._new_machine()
        fields = [slice(m.LABELS + at, len(noted), m.RECORD) for at in range(m.LOWER_CUT, m.RECORD)]
        for words in (slice(m.PROBABILITY_ERROR, m.SHOWN), *fields):
            self.machine.reals[words] = noted[words]

    def _new_machine(self) -> None:
        figures = 0 if self.keep_figures_apart else 1 + len(self.code.program.tracked)
        self.machine = expansion.pooled_machine(self.code, self.rows, self.most_rows, figures)
        self.pool = self.machine.ints[self.machine.ints[m.POOL] :]

    def outgrown(self) -> Outgrown:
        _calls_made[self.code.source] = INTERPRETED_CALLS
        return Outgrown()

    def call(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        run = jit.compiled(kernel) if self.is_compiled else jit.interpreted(kernel)
        return run(self.code.function(self.is_compiled), self.machine, *arguments)

    def drive(self, attempt: Callable[[int], int], calls: int) -> int:
        """Run `attempt(slack)`, which may pause after `calls`; again if its pool was too small."""
        weight, slack = self.code.weight, self.most_work
        if not self.is_compiled:
            slack = min(slack, INTERPRETED_CALLS // 8 // weight)
        while True:
            granted = slack + 1 + (CALLS_AT_A_TIME if self.is_compiled else calls) // weight
            self.pool[expansion.WORK] = granted
            status, used = attempt(slack), int(granted - self.pool[expansion.WORK])
            self.calls += used
            _calls_made[self.code.source] += used * weight
            if status == m.OUT_OF_WORK and not self.is_compiled:
                raise self.outgrown()
            if status != m.NEEDS_ROWS or self.rows == self.most_rows:
                return status
            self.rows = min(8 * self.rows + 7, self.most_rows)
            self.renew()

    def outcomes(
        self, entry: int, positions: list[int], action: int = -1
    ) -> tuple[int, Rows, Rows]:
        """The status of one start or step, its outcomes that move, and those that end."""

        def attempt(_slack: int) -> int:
            ints = self.machine.ints
            ints[m.ACTION], ints[ints[m.STATE] : ints[m.STATE] + len(positions)] = action, positions
            return int(self.call(expansion.expand_once, entry))

        try:
            status = self.drive(attempt, 0)
        except Outgrown:
            self.is_compiled = True
            self.renew()
            status = self.drive(attempt, 0)
        return status, self._rows(m.MOVED), self._rows(m.ENDED)

    def _rows(self, label: int) -> Rows:
        words = expansion.finished_rows(self.machine, label)
        first = expansion.VALUES + 1 + len(self.code.program.tracked)
        reals = words.view(np.float64)
        positions = words[:, first : first + len(self.code.space.slots)]
        figures, error = reals[:, expansion.VALUES : first], reals[:, expansion.PROBABILITY_ERROR]
        return Rows(reals[:, expansion.PROBABILITY], figures, positions, error)

    def compute(self, label: int, keys: Ints) -> tuple[Reals, Bools]:
        """The result from a label in each state, and where it failed."""
        results, faults = np.zeros(len(keys)), np.zeros(len(keys), bool)
        eagerness = 20 if self.is_compiled else 1  # Then only a small kernel is left to compile.
        is_large = compiling_pays(len(keys) * self.code.weight * eagerness, search.compute_all)
        run = jit.compiled(search.compute_all) if is_large else jit.interpreted(search.compute_all)
        step, size = self.code.function(is_large), max(1, CALLS_AT_A_TIME // self.code.weight)
        for first in range(0, len(keys), size):
            part = slice(first, first + size)
            run(step, self.machine, label, keys[part].ravel(), results[part], faults[part])
        return results, faults
