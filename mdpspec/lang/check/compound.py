"""Distributions that are lowered to draws from simpler ones."""

import itertools
import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from mdpspec.core import distributions as laws
from mdpspec.core.domains import show, tolerance
from mdpspec.ir import builder
from mdpspec.ir.nodes import (
    BOOL,
    INTEGER,
    REAL,
    SHOWN,
    Assign,
    Block,
    Draw,
    Expr,
    For,
    If,
    Statement,
    Var,
    Verify,
)
from mdpspec.lang.check import real_sets, type_checks
from mdpspec.lang.check.containers import Items, Series, Value
from mdpspec.lang.check.functions import CallSite
from mdpspec.support.diagnostics import error

MOST_TRIALS = 10_000
ONE = builder.constant(1.0)


class Compound(NamedTuple):
    lower: Callable[..., tuple[Block, Value]]
    arity: int


def _ratio(part: Expr, whole: Expr) -> Expr:
    return builder.apply("divide", REAL, part, whole, bounds=(0, 1))


def _require(site: CallSite, holds: Expr, needs: str, shown: Expr) -> Verify:
    message = f"`{site.name}` needs {needs}, not {SHOWN}"
    return Verify(builder.check(holds, builder.ZERO, site.span, message, shown))


def _coin(site: CallSite, yes: Expr, no: Expr) -> tuple[Draw, Expr]:
    """1 with the probability `yes`, and 0 with the probability `no`."""
    coin = Var(site.name, BOOL, "local")
    draw = Draw(coin, laws.BERNOULLI, (yes,), site.span, rest=no)
    return draw, builder.retyped(builder.read(coin), INTEGER)


def _named(site: CallSite, value: Expr) -> tuple[Assign, Expr]:
    var = Var(site.name, value.type, "local")
    return Assign(var, value), builder.read(var, None, (value.low, value.high))


def _weights(site: CallSite, given: Value) -> list[Expr]:
    span = site.spans[-1]
    if not (isinstance(given, Series) and given.length.is_constant and given.most) or given.is_set:
        raise type_checks.mismatch(given, span, "a list of numbers, of a fixed length")
    return [type_checks.of_type(each, REAL, span) for each in given.elements()]


def _between(site: CallSite, given: Value, among: Value) -> tuple[Block, Value]:
    """Linear interpolation, as a lottery between the two neighbours."""
    members = site.grid(among)
    rising, slack = np.sort(members.array), tolerance(members.array)
    naming, value = _named(site, type_checks.of_type(given, REAL, site.spans[0]))
    first, last = rising[0].item(), rising[-1].item()
    is_inside = builder.within(value, first - slack, last + slack)
    block = naming, _require(site, is_inside, f"a value from {show(first)} to {show(last)}", value)
    if members.most == 1:
        return block, members.at(builder.ZERO)
    ranking, place = _named(site, real_sets.rank(rising[1:-1], value, 0.0))
    low, high = (
        builder.retyped(members.at(real_sets.by_rank(members, at)), REAL)
        for at in (place, builder.add(place, builder.ONE))
    )
    is_low, is_high = (real_sets.is_close(members, value, end) for end in (low, high))
    width, never = builder.subtract(high, low), builder.constant(0.0)
    up, down = (_ratio(builder.subtract(*ends), width) for ends in ((value, low), (high, value)))
    draw, goes_up = _coin(
        site,
        builder.choose(is_low, never, builder.choose(is_high, ONE, up)),
        builder.choose(is_low, ONE, builder.choose(is_high, never, down)),
    )
    return (*block, ranking, draw), members.at(
        real_sets.by_rank(members, builder.add(place, goes_up))
    )


def _multinomial(site: CallSite, trials: Value, given: Value) -> tuple[Block, Value]:
    """Each count is binomial, given those before it."""
    left, shares = type_checks.of_type(trials, INTEGER, site.spans[0]), _weights(site, given)
    block: list[Statement] = [_require(site, builder.within(left, 0, math.inf), "n >= 0", left)]
    for share in shares:
        holds = builder.within(share, -laws.ROUNDING, math.inf)
        block.append(_require(site, holds, "probabilities that are not negative", share))
    shares = [builder.extreme("max", share, builder.ZERO) for share in shares]
    tails = list(itertools.accumulate(reversed(shares), builder.add))[::-1]
    sums_to_1 = builder.within(tails[0], 1 - 1e-9, 1 + 1e-9)
    block.append(_require(site, sums_to_1, "probabilities that sum to 1", tails[0]))
    counts, bounds = [], (0, max(left.high, 0))
    for share, tail, later in zip(shares, tails, tails[1:], strict=False):
        naming, left = _named(site, builder.retyped(left, INTEGER, bounds))
        is_last = builder.compare("<=", later, builder.ZERO)
        chance = builder.choose(is_last, ONE, _ratio(share, tail))
        rest = builder.choose(is_last, builder.constant(0.0), _ratio(later, tail))
        count = Var(site.name, INTEGER, "local")
        block += [naming, Draw(count, laws.BINOMIAL, (left, chance), site.span, rest=rest)]
        counts.append(builder.read(count, None, bounds))
        left = builder.subtract(left, counts[-1])
    naming, left = _named(site, builder.retyped(left, INTEGER, bounds))
    return (*block, naming), Items([*counts, left])


def _beta_binomial(site: CallSite, trials: Value, *shapes: Value) -> tuple[Block, Value]:
    """Polya's urn: each success makes the next more likely."""
    n = type_checks.of_type(trials, INTEGER, site.spans[0])
    a, b = (
        type_checks.of_type(each, REAL, at) for each, at in zip(shapes, site.spans[1:], strict=True)
    )
    if (most := max(int(n.high), 0)) > MOST_TRIALS:
        hint = "give it a bound, as in `min(n, 100)`"
        raise error(
            f"`beta_binomial` needs an n that is at most {MOST_TRIALS:,}", site.spans[0], hint
        )
    checks = [_require(site, builder.within(n, 0, math.inf), "n >= 0", n)]
    checks += [
        _require(site, builder.compare(">", each, builder.ZERO), "a and b above 0", each)
        for each in (a, b)
    ]
    total, (counter, done) = Var(site.name, INTEGER, "local"), builder.counter(most)
    successes = builder.read(total, None, (0, most))
    failures = builder.retyped(builder.subtract(done, successes), INTEGER, (0, most))
    balls = builder.add(builder.add(a, b), done)
    draw, success = _coin(
        site, _ratio(builder.add(a, successes), balls), _ratio(builder.add(b, failures), balls)
    )
    trial = If(
        ((builder.compare("<", done, n), (draw, Assign(total, builder.add(successes, success)))),)
    )
    return (*checks, Assign(total, builder.ZERO), For(counter, most, (trial,))), successes


def _dirichlet(site: CallSite, given: Value) -> tuple[Block, Value]:
    """Stick breaking: each share is a beta part of what those before it have left."""
    weights, left = _weights(site, given), ONE
    block: list[Statement] = [
        _require(site, builder.compare(">", each, builder.ZERO), "weights above 0", each)
        for each in weights
    ]
    shares = []
    for at, weight in enumerate(weights[:-1]):
        var = Var(site.name, REAL, "local")
        block.append(
            Draw(var, laws.BETA, (weight, reduce(builder.add, weights[at + 1 :])), site.span)
        )
        part = builder.read(var, None, (0.0, 1.0))
        shares.append(builder.multiply(left, part))
        naming, left = _named(site, builder.multiply(left, builder.subtract(ONE, part)))
        block.append(naming)
    return tuple(block), Items([*shares, left])


COMPOUND = {
    "between": Compound(_between, 2),
    "multinomial": Compound(_multinomial, 2),
    "beta_binomial": Compound(_beta_binomial, 3),
    "dirichlet": Compound(_dirichlet, 1),
}
