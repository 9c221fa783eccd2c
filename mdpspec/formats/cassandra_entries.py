"""The `T:` and `R:` entries of a file in Cassandra's format, read all at once."""

import re
from collections.abc import Callable

import numpy as np

from mdpspec.arrays import Bools, Ints, Reals
from mdpspec.diagnostics import Span, counted, error, suggestion
from mdpspec.formats.overrides import ANY, Overrides
from mdpspec.formats.words import Words

INDEX = re.compile(r"[0-9]{1,18}")
UNKNOWN = -2
TRANSITION, REWARD, OBSERVATION, MISPLACED = range(1, 5)
_KINDS = {"T": TRANSITION, "R": REWARD, "O": OBSERVATION, "observations": OBSERVATION}
_KINDS |= dict.fromkeys(
    ("discount", "values", "states", "actions", "start", "include", "exclude"), MISPLACED
)


class Names:
    """The states or the actions, by name, by number or as `*`."""

    def __init__(self, noun: str, count: int, names: list[str]) -> None:
        self.noun, self.count, self.names = noun, count, names
        self._numbers = {name: number for number, name in enumerate(names)} | {"*": ANY}

    def number(self, text: str) -> int:
        if INDEX.fullmatch(text) and int(text) < self.count:
            return int(text)
        return self._numbers.get(text, UNKNOWN)

    def name(self, number: int) -> str:
        return self.names[number] if self.names else str(number)

    def unknown(self, word: Span) -> Exception:
        hint = suggestion(word.text, self.names) or f"they count from 0 to {self.count - 1}"
        return error(f"there is no {self.noun} `{word.text}`", word, hint)


class Entries:
    """An entry is a letter, up to four fields after colons, and values. Places count words."""

    def __init__(self, words: Words, actions: Names, states: Names, start: Reals) -> None:
        self._words, self._names, self._start = words, (actions, states, states), start
        self._find_heads()
        self._indices = np.array([self._field(n) for n in range(3)])
        last = np.minimum(self._head + self._fields, len(words) - 1)
        self._first, self._end = last + 1, np.append(self._head[1:], len(words))

    def tables(self) -> tuple[Overrides, Overrides]:
        """The probabilities and the rewards."""
        counts = len(self._start), self._names[0].count
        tables = {TRANSITION: Overrides(*counts), REWARD: Overrides(*counts)}
        values = self._words.numbers(self._end - 1)
        sound = (self._fields >= 3) & (self._end - self._first == 1) & ~self._has_wrong_head()
        sound &= are_valid(values, self._kind == TRANSITION)
        for kind, table in tables.items():
            own = np.flatnonzero(sound & (self._kind == kind))
            action, state, target = self._indices.take(own, axis=1)
            table.set(action, state, target, values[own], self._head[own])
        for entry in np.flatnonzero(~sound).tolist():  # Rows, matrices and faults.
            self._check_head(entry)
            self._block(tables[self._kind[entry]], entry)
        return tables[TRANSITION], tables[REWARD]

    def _find_heads(self) -> None:
        colon = self._words.before_colon
        head = np.flatnonzero(colon & np.append(True, ~colon[:-1]))
        kind = self._words.meanings(lambda word: _KINDS.get(word, 0), np.int8, head)
        self._head, self._kind = head[kind > 0], kind[kind > 0]
        padded, goes_on = np.append(colon, [False] * 4), np.ones(len(self._head), bool)
        self._fields = np.ones(len(self._head), np.int8)
        for field in range(1, 5):
            goes_on &= padded[field:].take(self._head)
            self._fields += goes_on

    def _field(self, number: int) -> Ints:
        given = self._fields > number
        places = self._head[given]
        places += 1 + number
        places.clip(max=len(self._words) - 1, out=places)
        indices = np.full(len(self._head), ANY, np.int32)
        indices[given] = self._words.meanings(self._names[number].number, np.int32, places)
        return indices

    def _has_wrong_head(self) -> Bools:
        wrong: Bools = (self._indices == UNKNOWN).any(axis=0) | (self._kind > REWARD)
        long = np.flatnonzero(self._fields > 3)
        is_any = self._words.meanings("*".__eq__, bool, self._first[long] - 1)
        wrong[long] |= ~is_any | (self._kind[long] != REWARD) | (self._fields[long] > 4)
        return wrong

    def _check_head(self, entry: int) -> None:
        words, head, kind = self._words, int(self._head[entry]), self._kind[entry]
        fields, last = self._fields[entry], int(self._first[entry]) - 1
        if kind == MISPLACED:
            raise error("this must precede `T:` and `R:`", words.span(head))
        if kind == TRANSITION and fields > 3:
            raise error("`T:` takes at most three fields", words.span(head).to(words.span(last)))
        if kind == OBSERVATION or fields > 4 or (fields == 4 and words[last] != "*"):
            raise pomdp(words.span(head).to(words.span(last)))
        if words.before_colon[last]:
            raise error("the file ends inside an entry", words.span(last))
        for field, index in enumerate(self._indices[:, entry].tolist()):
            if index == UNKNOWN:
                raise self._names[field].unknown(words.span(head + 1 + field))

    def _block(self, table: Overrides, entry: int) -> None:
        """A row of values, or without a state a whole matrix."""
        count, place, fields = len(self._start), self._head[entry], min(self._fields[entry], 3)
        action, state, _ = self._indices[:, entry].tolist()
        is_word = self._kind[entry] == TRANSITION and self._end[entry] - self._first[entry] == 1
        word = self._words[self._first[entry]] if is_word and fields < 3 else ""
        table.set(action, state, ANY, 1 / count if word == "uniform" else 0, place)
        if word == "identity" and fields == 1:
            table.set(action, np.arange(count), np.arange(count), 1, place)
        elif word != "uniform":
            resets = word == "reset" and fields == 2
            values = self._start if resets else self._numbers(entry, count ** (3 - int(fields)))
            given = np.flatnonzero(values)
            states = state if fields == 2 else given // count
            table.set(action, states, given % count, values[given], place)

    def _numbers(self, entry: int, count: int) -> Reals:
        first, end = int(self._first[entry]), int(self._end[entry])
        values, are_chances = (
            self._words.numbers(slice(first, end)),
            self._kind[entry] == TRANSITION,
        )
        return checked(values, count, are_chances, lambda at: self._words.span(first + at))


def are_valid(values: Reals, are_chances: Bools | bool) -> Bools:
    return np.where(are_chances, (values >= 0) & (values <= 1), np.isfinite(values))


def checked(values: Reals, count: int, are_chances: bool, span: Callable[[int], Span]) -> Reals:
    """`span` gives the place of each value, and at -1 that of what precedes them."""
    for at in np.flatnonzero(~are_valid(values, are_chances))[:1].tolist():
        wanted = "a number from 0 to 1" if are_chances else "a finite number"
        raise error(f"`{span(at).text}` is not {wanted}", span(at))
    if len(values) != count:
        place = span(count if len(values) > count else -1)
        raise error(f"expected {counted(count, 'number')} but found {len(values):,}", place)
    return values


def pomdp(place: Span) -> Exception:
    return error(
        "this is a POMDP: its agent sees observations, and mdpspec's agents see the state",
        place,
        "to solve the MDP beneath it, remove `observations:` and the `O:` entries",
    )
