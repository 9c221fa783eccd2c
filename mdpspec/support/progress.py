"""Long work reports how far it is; whoever started it decides whether that shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("progress", default=None)


def report(text: str, share: float | None = None) -> None:
    """Say what is going on, and what share of it is done if that is known. Cheap to call."""
    if listener := _listener.get():
        listener(text, share)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
