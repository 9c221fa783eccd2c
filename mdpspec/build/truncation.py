"""Builds a model deep enough into its infinite tails that the rest is negligible.

A tail is that of a count, of a rounded continuous draw, or of the rounds of a `while`. The first
build cuts each where it weighs 1e-24, and `tails` bounds what the rest can do. If that may matter,
the next goes as far as doubles can, and what the last values pay shows whether the mean exists.
Where the first shows no sign of trouble and the next would be long, the first is kept.
Where the far values would make the step fail, as in `stock' = arrivals`, the cut comes earlier.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from mdpspec.build.tabulation import Built
from mdpspec.build.tails import Effect, Interval, effect_of, is_unbounded
from mdpspec.codegen import memory as m
from mdpspec.codegen.code import Code
from mdpspec.core import distributions
from mdpspec.core.tables import Tables
from mdpspec.ir import nodes as ir
from mdpspec.ir import traversal
from mdpspec.support.arrays import Reals
from mdpspec.support.diagnostics import SpecError, error
from mdpspec.support.floats import UNIT
from mdpspec.support.limits import Refusal, limit, raise_limits

USUAL_CUTOFF = 1e-24
FAR_VALUE = 2.0**24
DEEP_CUTS = (1e-280, FAR_VALUE), (1e-280, 0.0), (1e-140, 0.0), (1e-70, 0.0), (1e-35, 0.0)
NEGLIGIBLE = 1e-10  # For the error in a value.
DIVERGENT = 1e-6  # The share of the mean that the last values may pay.
SPARE_WORK = 300_000  # For a deep build that is only a precaution.
GUESSED_STEPS = 1e3  # In an episode without a discount or a horizon.
STRETCH = 13  # Past this multiple of the last value listed, a log-concave tail is under 1e-300.


class Tails(NamedTuple):
    """What the cut tails of a build can do."""

    weight: float
    changes_course: bool
    payment: float  # The most that they add to an expected reward.
    largest_payment: float


def build_with_tails(code: Code, build: Callable[[Code], Built]) -> Built:
    """`build` is given the code with each cutoff that is tried."""
    if not _cut_statements(code.program):
        return _bounded(build(code))
    try:
        built = build(code.with_cutoff(USUAL_CUTOFF))
    except SpecError as problem:
        if isinstance(problem, Refusal) and problem.limit in ("states", "transitions", "work"):
            raise
        built = build(code)
        if _diverges(built):  # Then it is the failure that hides the rest of the mean.
            raise
        return _bounded(built)
    tails = _tails(built)
    if _is_negligible(_step_error(built, tails), built):
        return _bounded(built, tails)
    shallow, paid = code.with_cutoff(USUAL_CUTOFF), float(built.errors[m.FAR_PAYMENT])
    if not _is_precaution(built, tails):
        del built  # Two large builds need not fit in memory together.
        return _deeper(shallow, paid, build, "outcomes", "operations") or _bounded(build(shallow))
    spare = {name: min(limit(name), SPARE_WORK) for name in ("work", "operations")}
    try:
        with raise_limits(**spare):
            return _deeper(shallow, paid, build, "outcomes") or _bounded(built, tails)
    except Refusal as refusal:
        if refusal.limit not in spare:
            raise
    return _bounded(built, tails)


def with_tails_of(tables: Tables, twin: Tables) -> Tables:
    """Tables that were cut where their twin was, with the effect of that in their accuracy."""
    own, other = tables.accuracy, twin.accuracy
    misplaced = max(own.misplaced, other.misplaced)
    found = own._replace(step_error=other.step_error, misplaced=misplaced, start=other.start)
    return tables._replace(accuracy=found)


def _is_precaution(built: Built, tails: Tails) -> bool:
    """Whether the last values pay next to nothing, and a deep build either can only add transitions
    between the same states, or may be many times longer than that of one count."""
    far = float(built.errors[m.FAR_PAYMENT])
    if far > UNIT * _largest_reward(built) and not _is_negligible(far, built):
        return False
    if _holds_every_state(built) and _is_negligible(tails.payment, built):
        return True
    cut = _cut_statements(built.code.program)
    if len(cut) > 1 and not tails.changes_course:
        return True
    return any(isinstance(each, ir.While) or each.law == distributions.LOGNORMAL for each in cut)


def _deeper(
    code: Code, paid: float, build: Callable[[Code], Built], *passable: str
) -> Built | None:
    """The deepest build that works. Past one of the `passable` limits, the next cut is tried.

    `paid` is what the last values paid at the usual cutoff.
    """
    for cut in DEEP_CUTS:
        try:
            built = build(code.with_cutoff(*cut))
            if built.errors[m.TRUNCATED] > 1e12 * cut[0]:  # A `while` ran out of rounds.
                built = build(code.with_cutoff(10 * built.errors[m.TRUNCATED]))
        except Refusal as refusal:
            if refusal.limit not in passable:
                raise
        except SpecError:
            pass
        else:
            far = built.errors[m.FAR_PAYMENT]
            if built.code.cutoff < USUAL_CUTOFF**2 and far > max(paid, USUAL_CUTOFF):
                raise _no_mean(built)
            return _bounded(built)
    return None


def _bounded(built: Built, tails: Tails | None = None) -> Built:
    """With the effect of the cut tails in its accuracy."""
    if not (built.errors[[m.TRUNCATED, m.UNSURE]].any() or built.start_errors[m.TRUNCATED]):
        return built
    tails, accuracy = tails or _tails(built), built.tables.accuracy
    step_error = _step_error(built, tails)
    if not _is_negligible(step_error, built):
        if _diverges(built):
            raise _no_mean(built)
        step_error = min(tails.payment, float(built.errors[m.FAR_PAYMENT]))
    if tails.largest_payment < 1e100:  # Beyond that, the intervals are no guide.
        step_error += float(built.errors[m.UNSURE]) * tails.largest_payment
    accuracy = accuracy._replace(
        step_error=step_error,
        misplaced=accuracy.misplaced + tails.weight * tails.changes_course,
        start=accuracy.start + float(built.start_errors[m.TRUNCATED]),
    )
    return built._replace(tables=built.tables._replace(accuracy=accuracy))


def _diverges(built: Built) -> bool:
    """Whether the last values of a tail pay a part of the mean that is too large to be its end."""
    least = max(NEGLIGIBLE, DIVERGENT * _largest_reward(built))
    return bool(built.errors[m.FAR_SHARE] > DIVERGENT and built.errors[m.FAR_PAYMENT] > least)


def _no_mean(built: Built) -> SpecError:
    message = "the payments after this grow about as fast as their probability shrinks"
    hint = "the expected reward may be infinite; put a cap on it with `min`"
    return error(message, _cut_statements(built.code.program)[0].span, hint)


def _largest_reward(built: Built) -> float:
    rewards = built.tables.reward
    return float(max(rewards.max(initial=0), -rewards.min(initial=0)))


def _step_error(built: Built, tails: Tails) -> float:
    """A state that the model lacks can be worth whatever the largest payments add up to.

    In endless episodes any transition that it lacks may decide the value, however rare it is.
    """
    steps = _steps(built)
    if tails.changes_course and steps == math.inf:
        return math.inf
    if tails.changes_course and not _holds_every_state(built):
        return tails.payment + 2 * tails.weight * tails.largest_payment * steps
    return tails.payment


def _holds_every_state(built: Built) -> bool:
    return int(built.reachable.sum()) == math.prod(built.code.space.sizes.tolist())


def _is_negligible(step_error: float, built: Built) -> bool:
    steps = _steps(built)
    return step_error * (steps if steps < math.inf else GUESSED_STEPS) <= NEGLIGIBLE


def _steps(built: Built) -> float:
    """The steps over which an error adds up."""
    objective = built.code.program.objective
    discounted = 1 / objective.termination if objective.termination else math.inf
    return min(discounted, objective.horizon or math.inf)


def _cut_statements(program: ir.Program) -> list[ir.Draw | ir.While]:
    return [
        each
        for each in traversal.walk(program.step + program.start)
        if isinstance(each, ir.While) or (isinstance(each, ir.Draw) and is_unbounded(each))
    ]


def _tails(built: Built) -> Tails:
    program = built.code.program
    in_step = _effects(built.step_code, built.step_code.program.step, built.errors)
    in_start = _effects(built.code, program.start, built.start_errors)
    weight = float(max(built.errors[m.TRUNCATED], built.start_errors[m.TRUNCATED]))
    final = program.final_reward
    return Tails(
        weight,
        any(each.changes_course for each in in_step + in_start),
        weight and weight * max(each.variation for each in in_step),
        in_step[0].largest_payment + (max(-final.low, final.high) if final else 0),
    )


def _effects(code: Code, block: ir.Block, errors: Reals) -> list[Effect]:
    """The first is that of a `while`, if one was cut; then that of each tail of each draw."""
    records = errors[m.LABELS :].reshape(-1, m.RECORD)
    targets, ranges, tails = traversal.writes(block), {}, []
    for label in code.labels:
        draw, record = label.draw, records[label.number]
        if draw and draw.target in targets and draw.law >= distributions.POISSON:
            far = STRETCH * (float(record[m.FARTHEST]) + 1) if not draw.cuts else math.inf
            ranges[draw.target] = Interval(-far, far)
            ends = (-far, float(record[m.LOWER_CUT])), (float(record[m.UPPER_CUT]), far)
            tails += [(draw.target, Interval(*end, math.inf)) for end in ends if end[0] < end[1]]
    results, scale = code.program.next, code.program.reward_scale
    whole = effect_of(block, ranges, results)
    if errors[m.TRUNCATED] and any(isinstance(each, ir.While) for each in traversal.walk(block)):
        whole = Effect(True, 2 * whole.largest_payment, whole.largest_payment)
    effects = [whole]
    for var, tail in tails:
        is_upper = tail.high == ranges[var].high
        endless = tail._replace(high=math.inf) if is_upper else tail._replace(low=-math.inf)
        changes_course = effect_of(block, ranges | {var: endless}, results).changes_course
        found = effect_of(block, ranges | {var: tail}, results)
        variation = 2 * found.largest_payment if changes_course else found.variation
        effects.append(Effect(changes_course, variation, found.largest_payment))
    return [Effect(course, varies / scale, paid / scale) for course, varies, paid in effects]
