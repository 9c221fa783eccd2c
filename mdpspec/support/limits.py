"""The sizes past which work is refused. A caller can raise them; a spec cannot."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mdpspec.support import resources
from mdpspec.support.diagnostics import Diagnostic, Span, SpecError, error, listing

DEFAULTS = {
    "source": 4_000_000,
    "nesting": 50,
    "nodes": 50_000,
    "operations": 100_000_000,
    "cells": 25_000_000,
    "actions": 100_000,
    "outcomes": 1_000_000,
    "states": 50_000_000,
    "transitions": 500_000_000,
    "work": 4 * 10**9,
    "backups": 10**12,
}
LARGEST = 2**31 - 2  # The tables number their entries in 32 bits.
LARGEST_WORK = 10**18  # It numbers no table, and is counted in 64 bits.

_in_force = ContextVar("limits", default=DEFAULTS)


class Refusal(SpecError):
    """The job is too large. Nothing else need be wrong with it."""

    limit: str | None = None  # The name of the limit, if it is one that can be raised.


def limit(name: str) -> int:
    return _in_force.get()[name]


def limits_in_force() -> dict[str, int]:
    """Every limit, to hand to `raise_limits` in another thread or process."""
    return dict(_in_force.get())


@contextmanager
def raise_limits(**sizes: float) -> Iterator[None]:
    """Replace some limits inside a `with` block: `raise_limits(states=1e8)`."""
    for name, size in sizes.items():
        if name not in DEFAULTS:
            names = listing(DEFAULTS, "or", len(DEFAULTS))
            raise error(f"there is no limit `{name}`", hint=f"try {names}")
        largest = LARGEST_WORK if name in ("work", "backups") else LARGEST
        if not 1 <= size <= largest:
            raise error(f"the limit `{name}` must be from 1 to {largest:,}")
    token = _in_force.set(_in_force.get() | {name: int(size) for name, size in sizes.items()})
    try:
        yield
    finally:
        _in_force.reset(token)


def refusal(name: str, finding: str, place: Span | str | None = None) -> Refusal:
    """The error for a size past its limit. `finding` names the size: "the grid has 9 cells"."""
    hint = f"raise it with `--limit {name}=N`, or `mdpspec.raise_limits({name}=N)` in Python"
    refused = Refusal(Diagnostic(f"{finding}; the limit is {limit(name):,}", place, hint))
    refused.limit = name
    return refused


def require_memory(size: int, finding: str, place: str, hint: str | None = None) -> None:
    """Refuse a job that needs more bytes than it may have, before the system kills it."""
    if size > resources.memory() or not resources.can_map(size):
        message = f"{finding}, and the {size / 1e6:,.0f} MB that they need do not fit in memory"
        raise Refusal(Diagnostic(message, place, hint))


def require_within(name: str, size: int, finding: str, place: Span | str | None = None) -> None:
    """Refuse a size past its limit. `finding` has a `{}` for the size."""
    if size > limit(name):
        shown = f"{size:,}" if size < 10**18 else f"over 10^{int((size.bit_length() - 1) * 0.301)}"
        raise refusal(name, finding.replace("{}", shown), place)
