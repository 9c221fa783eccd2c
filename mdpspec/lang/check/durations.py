"""Lowers the passing of time: semi-Markov decision processes, as in Puterman's chapter 11.

With a discount d for each unit of time, let b = -log(d). A duration t pays each flow
(1 - exp(-b t)) / b, and weighs all that follows with exp(-b t). Each `Purpose` has its lowering:

    solving      that weight is the probability of going on, so the problem needs no discount
    showing      the probabilities are the real ones, and later rewards carry the mean weight
    simulating   durations are really drawn, and later rewards carry their weight
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple, TypeAlias

from mdpspec.core import distributions as laws
from mdpspec.ir import builder, traversal
from mdpspec.ir.nodes import (
    BOOL,
    REAL,
    SHOWN,
    Assign,
    Block,
    Draw,
    Expr,
    If,
    Pay,
    Stop,
    Var,
    Verify,
)
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import Span, error

Purpose: TypeAlias = Literal["solving", "showing", "simulating"]
ELAPSED = "elapsed"
TRANSFORMABLE = (laws.EXPONENTIAL, laws.GAMMA, laws.UNIFORM_REAL)
HINT = (
    "under a discount, a continuous duration is `exponential`, `gamma` or `uniform_real`, "
    "and is used only by a `takes` in the block that draws it; or round it"
)
NOTHING, ONE = builder.constant(0.0), builder.constant(1.0)


class Duration(NamedTuple):
    """Its length, its weight exp(-b t), and 1 less that; or the mean of each."""

    length: Expr
    weight: Expr
    loss: Expr


class Timing:
    def __init__(self, declarations: object, discount: Expr, purpose: Purpose) -> None:
        payments = [each for each in syntax.walk(declarations) if isinstance(each, syntax.Payment)]
        for name in (
            each.figure for each in payments if each.figure and each.figure.text == ELAPSED
        ):
            hint = "choose another name"
            raise error(f"where steps take time, `{ELAPSED}` is tracked already", name.span, hint)
        self.purpose = purpose
        self.tracked = [
            *dict.fromkeys(each.figure.text for each in payments if each.figure),
            ELAPSED,
        ]
        self.flows = {
            1 + self.tracked.index(each.figure.text) if each.figure else 0: Var(
                "flow", REAL, "local"
            )
            for each in payments
            if each.flows
        }
        is_discounted = discount.payload < 1
        self.decay = builder.negate(builder.apply("log", REAL, discount)) if is_discounted else None
        self.ends = is_discounted and purpose == "solving"
        self.weight = Var("weight", REAL, "local") if is_discounted and not self.ends else None
        self.transforms: dict[Var, Duration] = {}  # Of continuous draws that only `takes` reads.

    def beginning(self) -> Block:
        weighing = [Assign(self.weight, ONE)] if self.weight else []
        return *weighing, *(Assign(flow, NOTHING) for flow in self.flows.values())

    def weighted(self, block: Block) -> Block:
        """The block, with each reward discounted by the time that has passed before it."""
        return _weighted(block, _share(self.weight)) if self.weight else block

    def flowing(self, figure: int, amount: Expr, span: Span) -> Block:
        flow = self.flows[figure]
        return (Assign(flow, builder.add(builder.read(flow), amount), None, span),)

    def transform(self, draw: Draw) -> Block:
        """Note the Laplace transform of a duration's law, while its parameters are as they were."""
        if self.decay is None or self.purpose == "simulating" or draw.law not in TRANSFORMABLE:
            return ()
        naming, values = _named(draw.arguments)
        if draw.law == laws.UNIFORM_REAL:
            naming += (Verify(_not_negative(values[0], draw.span)),)
        self.transforms[draw.target] = _laplace(
            draw.law, self.decay, builder.read(draw.target), values
        )
        return naming

    def takes(self, length: Expr, span: Span) -> Block:
        if length.op == "read" and (duration := self.transforms.get(length.payload)):
            return self._passing(duration, span)
        naming, (length,) = _named([_not_negative(length, span)])
        return *naming, *self._passing(self._fixed(length), span)

    def waiting(
        self, rates: Sequence[Expr], spans: Sequence[Span], span: Span
    ) -> tuple[Block, list[Expr]]:
        """The time up to the first event, and the weights of the branches.

        If discounting ends the episode, it is one more event, with the last weight.
        """
        naming, rates = _named(
            [_not_negative(*each, "a rate") for each in zip(rates, spans, strict=True)]
        )
        total = reduce(builder.add, rates)
        hint = "give the action a guard, or make the state terminal"
        holds, message = builder.compare(">", total, NOTHING), "all of these rates are 0"
        checking = Verify(builder.check(holds, builder.ZERO, span, message, hint=hint), span)
        mean = _ratio(ONE, total)
        if self.purpose == "simulating":
            wait = Var("wait", REAL, "local")
            drawing = Draw(wait, laws.EXPONENTIAL, (mean,), span)
            duration = self._fixed(builder.read(wait, None, (0, laws.LARGEST_DRAW)))
            return (*naming, checking, drawing, *self._passing(duration, span)), rates
        both = builder.add(total, self.decay or builder.ZERO)
        duration = Duration(mean, _ratio(total, both), _ratio(self.decay or NOTHING, both))
        if self.ends and self.decay:
            return (*naming, checking, *self._paying(duration, span)), [*rates, self.decay]
        return (*naming, checking, *self._passing(duration, span)), rates

    def _fixed(self, length: Expr) -> Duration:
        return Duration(length, *_decayed(builder.multiply(self.decay or NOTHING, length)))

    def _passing(self, duration: Duration, span: Span) -> Block:
        paying = self._paying(duration, span)
        if self.weight:
            return *paying, Assign(
                self.weight, builder.multiply(_share(self.weight), duration.weight)
            )
        if not self.ends:
            return paying
        goes_on = Var("goes on", BOOL, "local")
        drawing = Draw(goes_on, laws.BERNOULLI, (duration.weight,), span, rest=duration.loss)
        return *paying, drawing, If(((builder.negation(builder.read(goes_on)), (Stop("ended"),)),))

    def _paying(self, duration: Duration, span: Span) -> Block:
        """Simulation adds up tracked figures as they come, without a discount."""
        discounted = _ratio(duration.loss, self.decay) if self.decay else duration.length
        tracked = discounted if self.ends else duration.length
        flows = [
            Pay(
                figure,
                builder.multiply(builder.read(flow), tracked if figure else discounted),
                span,
            )
            for figure, flow in self.flows.items()
        ]
        return *flows, Pay(len(self.tracked), tracked, span)


def _not_negative(value: Expr, span: Span, what: str = "a duration") -> Expr:
    message, bounds = f"{what} cannot be negative, but this is {SHOWN}", (0, math.inf)
    return builder.check(builder.within(value, *bounds), value, span, message, value, bounds=bounds)


def _share(weight: Var) -> Expr:
    return builder.read(weight, None, (0.0, 1.0))


def _ratio(part: Expr, whole: Expr) -> Expr:
    return builder.apply("divide", REAL, part, whole, bounds=(0, math.nextafter(math.inf, 0)))


def _named(values: Sequence[Expr]) -> tuple[Block, list[Expr]]:
    """Each value in a variable of its own, unless it is constant."""
    naming, named = [], []
    for value in values:
        if not value.is_constant:
            naming.append(Assign(var := Var("duration", REAL, "local"), value))
            value = builder.read(var, None, (value.low, value.high))
        named.append(value)
    return tuple(naming), named


def _decayed(exponent: Expr) -> tuple[Expr, Expr]:
    """exp(-x), and 1 less that."""
    negated = builder.negate(exponent)
    loss = builder.negate(builder.apply("expm1", REAL, negated, bounds=(-1, 0)))
    return builder.apply("exp", REAL, negated, bounds=(0, 1)), loss


def _laplace(law: int, decay: Expr, length: Expr, parameters: Sequence[Expr]) -> Duration:
    scaled = builder.multiply(decay, parameters[-1])
    if law == laws.EXPONENTIAL:
        whole = builder.add(ONE, scaled)
        return Duration(length, _ratio(ONE, whole), _ratio(scaled, whole))
    if law == laws.GAMMA:
        growth = builder.apply("log", REAL, builder.add(ONE, scaled), bounds=(0, 710))
        return Duration(length, *_decayed(builder.multiply(parameters[0], growth)))
    width = builder.multiply(decay, builder.subtract(parameters[1], parameters[0]))
    is_wide = builder.compare(">", width, NOTHING)
    spread = builder.choose(is_wide, _ratio(_decayed(width)[1], width), ONE)
    weight = builder.multiply(_decayed(builder.multiply(decay, parameters[0]))[0], spread)
    return Duration(length, weight, builder.subtract(ONE, weight))


def _weighted(block: Block, weight: Expr) -> Block:
    return tuple(
        each._replace(amount=builder.multiply(weight, each.amount))
        if isinstance(each, Pay) and each.figure == 0
        else traversal.with_blocks(
            each, [_weighted(b, weight) for b in traversal.inner_blocks(each)]
        )
        for each in block
    )
