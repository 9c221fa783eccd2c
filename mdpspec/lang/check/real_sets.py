"""Sets of numbers as grids: making one, and finding the members that are next to a real."""

from fractions import Fraction

import numpy as np

from mdpspec.core.domains import tolerance
from mdpspec.ir import balls, builder
from mdpspec.ir.nodes import INTEGER, REAL, Expr
from mdpspec.lang.check.containers import Constants, Derived
from mdpspec.support.arrays import Array


def linspace(low: Expr, high: Expr, count: int) -> Constants:
    """Each member is rounded once, so that the fourth of 0, 0.1, ... equals 0.3."""
    first, last, members = balls.of(low), balls.of(high), []
    for index in range(count):
        exact = first.middle + (last.middle - first.middle) * Fraction(index, max(count - 1, 1))
        members.append(builder.constant(float(exact)))
        members[-1].precise = balls.Ball(exact, max(first.radius, last.radius))
    members[0].payload = low.payload  # So that a comparison with an end is exact.
    members[-1].payload = (high if count > 1 else low).payload
    found = Derived(members)
    found.is_set = True
    return found


def rank(edges: Array, value: Expr, slack: float) -> Expr:
    """How many of the rising edges lie more than `slack` below the value."""
    if value.is_constant or not len(edges):
        found = np.searchsorted(edges, value.payload - slack) if len(edges) else 0
        return builder.after(value, builder.constant(int(found)))
    operands = builder.retyped(value, REAL), builder.constant(slack)
    return Expr("rank", INTEGER, operands, edges.astype(np.float64), (0, len(edges)))


def by_rank(members: Constants, place: Expr) -> Expr:
    """The position of the member that has this place in rising order."""
    order = np.argsort(members.array)
    return place if (np.diff(order) > 0).all() else builder.lookup(order, place, INTEGER)


def nearest(members: Constants, value: Expr) -> Expr:
    """The position of the closest member. A tie goes to the lower one, however it was rounded."""
    if (position := _known_position(members, value)) is not None:
        return position
    rising = np.sort(members.array)
    slack = min(tolerance(rising), np.diff(rising).min(initial=2**53) / 1000)
    return by_rank(members, rank(rising[:-1] / 2 + rising[1:] / 2, value, slack))


def find(members: Constants, value: Expr) -> tuple[Expr, Expr]:
    """Whether the value is a member, up to rounding; and if so its position."""
    if (position := _known_position(members, value)) is not None:
        return builder.TRUE, position
    position = nearest(members, value)
    return is_close(members, value, members.at(position)), position


def is_close(members: Constants, value: Expr, member: Expr) -> Expr:
    gap = builder.absolute(builder.subtract(value, member))
    return builder.compare("<=", gap, builder.constant(tolerance(members.array)))


def _known_position(members: Constants, value: Expr) -> Expr | None:
    """A value that was picked from the same set needs no search."""
    if value.op == "lookup" and np.array_equal(value.payload, members.array):
        return builder.retyped(value.operands[0], INTEGER, (0, members.most - 1))
    return None
