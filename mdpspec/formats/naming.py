"""States as single texts, for formats that know no variables."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from mdpspec.core.domains import FIRST_SYMBOL, Domain, Variable, show
from mdpspec.core.states import Space, States
from mdpspec.support.arrays import Array, Ints

PLAIN = "state"  # The one variable of a model whose states are just names or numbers.


def named_states(names: Sequence[str]) -> States:
    return _plain_states(Domain.of_names(names))


def numbered_states(numbers: range | Ints) -> States:
    return _plain_states(Domain(numbers))


def _plain_states(domain: Domain) -> States:
    keys = np.arange(len(domain), dtype=np.int64)[:, None]
    return States(Space([Variable(PLAIN, domain)]), keys)


def is_plain(states: States) -> bool:
    return states.space.names == (PLAIN,) and not states.space.variables[0].indices


def state_labels(states: States, order: Sequence[str] | None = None) -> list[str]:
    """Each state as `str` writes it, or its bare value if the states are plain.

    `order` lists the variables' names, if they are wanted in another order.
    """
    columns = [_slot_texts(states, slot) for slot in range(len(states.space.slots))]
    if is_plain(states):
        return list(columns[0])
    slots = count()
    parts = {v.name: f"{_braced(v.name)}={_gaps(v.shape, slots)}" for v in states.space.variables}
    pattern = ", ".join(parts[name] for name in order or parts)
    return list(map(pattern.format, *columns)) if pattern else ["()"]


def plain_name(text: str) -> str:
    """The text in the few characters that every format allows in a name."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")


def state_label(states: States, number: int) -> str:
    return state_labels(States(states.space, states.keys[number : number + 1]))[0]


def _slot_texts(states: States, slot: int) -> Array:
    domain = states.space.slots[slot].domain
    held, codes = np.unique(states.column(slot), return_inverse=True)
    if domain.kind == "cell" and domain.codes_at(held).max() < FIRST_SYMBOL:
        rows, columns = domain.cells_at(held)
        texts = list(map("at({}, {})".format, rows.tolist(), columns.tolist()))
    else:
        texts = [show(domain.decode(code)) for code in domain.codes_at(held).tolist()]
    return np.array(texts, object)[codes]


def _gaps(shape: tuple[int, ...], slots: Iterator[int]) -> str:
    if not shape:
        return f"{{{next(slots)}}}"
    return f"[{', '.join(_gaps(shape[1:], slots) for _ in range(shape[0]))}]"


def _braced(name: str) -> str:
    return name.replace("{", "{{").replace("}", "}}")
