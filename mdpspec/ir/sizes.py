"""Rough sizes of a step, by which `staging` chooses. A poor estimate costs only time."""

import math
from collections.abc import Iterable

from mdpspec.core import distributions
from mdpspec.core.states import Space
from mdpspec.ir import nodes as ir
from mdpspec.ir import traversal
from mdpspec.ir.dataflow import Definition, GuardedDraw, is_total, reads_of
from mdpspec.ir.hoisting import branches
from mdpspec.ir.nodes import REAL, Expr, Var


def most_outcomes(block: ir.Block) -> float:
    count = 1.0
    for each in block:
        inner = max(map(most_outcomes, traversal.inner_blocks(each)), default=1.0)
        count *= outcomes(each) if isinstance(each, ir.Draw) else inner
        count *= inner ** min(each.rounds - 1, 8) if isinstance(each, ir.For) else 1
        count = min(count, 1e12)
    return count


def outcomes(draw: ir.Draw) -> float:
    """A rough count of the values that matter."""
    if draw.law < distributions.BERNOULLI:
        return draw.arguments[0].high + (draw.law == distributions.WITH_REMAINDER)
    if draw.law in (distributions.BERNOULLI, distributions.BINOMIAL):
        return 2 if draw.law == distributions.BERNOULLI else min(draw.arguments[0].high + 1, 1000)
    if draw.law >= distributions.NORMAL and not draw.bins:
        return draw.cuts[1].high + 1 if draw.cuts else 1
    return 25


class Sizes:
    """Estimates how many combinations of values some live variables take.

    A live value counts by its own range, or else by the inputs and draws that it is made of.
    """

    def __init__(self, program: ir.Program, space: Space) -> None:
        self.counts: dict[object, float] = {program.action: len(program.action_names)}
        self.sources: dict[Var, frozenset[object]] = {program.drawn: frozenset()}
        self.ranges: dict[Var, float] = {}
        sizes = iter(space.sizes.tolist())
        for var in program.state:
            slots = [(var, at) for at in range(1 if var.length is None else var.length)]
            self.counts |= zip(slots, sizes, strict=False)
            self.sources[var] = frozenset(slots)
        self.sources[program.action] = frozenset((program.action,))

    def note(self, definitions: Iterable[Definition]) -> None:
        for each in definitions:
            if isinstance(each, ir.Assign):
                self.sources[each.target] = self._sources(each.value)
                self.ranges[each.target] = self._range(each.value)
            elif isinstance(each, GuardedDraw):
                target = each.draw.target
                self.counts[target] = outcomes(each.draw)
                given = [] if branches(each) else [self.sources[var] for var in reads_of(each)]
                self.sources[target] = frozenset((target,)).union(*given)

    def of(self, live: frozenset[Var]) -> float:
        sources = {source for var in live for source in self.sources[var]}
        by_range: frozenset[Var] = frozenset()
        best = self._count(live, by_range)
        while trials := [by_range | {v for v in live if s in self.sources[v]} for s in sources]:
            found = min([*trials, live], key=lambda trial: self._count(live, trial))
            if not self._count(live, found) < best:
                break
            best, by_range = self._count(live, found), found
        return best

    def _count(self, live: frozenset[Var], by_range: frozenset[Var]) -> float:
        def product(sources: Iterable[object]) -> float:
            return math.prod(float(self.counts[source]) for source in sources)

        rest = frozenset[object]().union(*(self.sources[var] for var in live - by_range))
        own = (min(self.ranges.get(v, math.inf), product(self.sources[v] - rest)) for v in by_range)
        return product(rest) * math.prod(own)

    def _sources(self, expr: Expr) -> frozenset[object]:
        found, waiting, seen = set[object](), [expr], {expr}
        while waiting:
            part = waiting.pop()
            if part.op == "read" and part.payload.role == "state" and is_total(part):
                found.add((part.payload, part.operands[0].payload if part.operands else 0))
            elif part.op == "read":
                found |= self.sources.get(part.payload, frozenset())
            waiting += [each for each in part.operands if each not in seen]
            seen.update(part.operands)
        return frozenset(found)

    def _range(self, expr: Expr) -> float:
        if expr.op == "read":
            own = self.ranges.get(expr.payload, self.counts.get(expr.payload, math.inf))
        else:
            own = math.prod(map(self._range, expr.operands)) if expr.size < 500 else math.inf
        is_counted = expr.type != REAL and not expr.type.symbols
        return min(own, expr.high - expr.low + 1) if is_counted else own
