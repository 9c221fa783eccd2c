"""Parses Cassandra's format: a preamble, then entries, in free layout.

The tokens and the grammar follow pomdp-solve's. Places are the numbers of tokens.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from mdpspec.data.probabilities import wrong_sum
from mdpspec.formats.stored import with_all_digits
from mdpspec.support import progress
from mdpspec.support.arrays import Bools, Ints, Reals
from mdpspec.support.diagnostics import (
    Diagnostic,
    Source,
    Span,
    counted,
    error,
    listing,
    suggestion,
)
from mdpspec.support.limits import require_memory, require_within

BYTES_PER_TRANSITION = 200  # At the peak of reading.
PREAMBLE = ("discount", "values", "states", "actions", "start")

_NUMBER = re.compile(r"(?:[-+]\s*)?(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+(?!\.)")
_TOKEN = re.compile(rf"[:*]|{_NUMBER.pattern}|start\s+(?:in|ex)clude(?=\s*:)|[^\s:*]+")
_INDEX = re.compile(r"[0-9]{1,18}").fullmatch
ANY = -1


class Names:
    """The states or the actions: a count, and their names if they have any."""

    def __init__(self, noun: str, count: int, names: list[str]) -> None:
        self.noun, self.count, self.names = noun, count, names
        self.numbers = {name: number for number, name in enumerate(names)} | {"*": ANY}

    def name(self, number: int) -> str:
        return self.names[number] if self.names else str(number)


class Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.warnings: list[Diagnostic] = []
        self._text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), source.text)
        self.tokens: list[str] = _TOKEN.findall(self._text)
        statements = self._statements()
        self._preamble: dict[str, range] = {}  # The values after each keyword.
        for head, fields, values in statements:
            if fields:
                self._read_preamble()
                self._entry(head, fields, values)
                break
            self._declare(head, values)
        else:
            raise error("the file has no `T:` lines, so it gives no transitions", source.path)
        for head, fields, values in statements:
            self._entry(head, fields, values)

    def span(self, at: int) -> Span:
        """It scans the text again, so keep it for errors."""
        return Span(self.source, *next(islice(_TOKEN.finditer(self._text), at, None)).span())

    def _statements(self) -> Iterator[tuple[int, range, range]]:
        """The places of each keyword, of its fields if it opens an entry, and of its values."""
        tokens, head = [*self.tokens, "", ":"], 0
        if tokens[1] != ":":
            opening = "a file opens with `discount:`, `values:`, `states:` and `actions:`"
            raise error(opening, self.span(0) if self.tokens else self.source.path)
        while head < len(self.tokens):
            if head % 9973 == 0:
                progress.report("reading", head / len(tokens))
            last = head + 1
            if tokens[head] in ("T", "R", "O"):
                last += 1
                while tokens[last] not in ("", ":") and tokens[last + 1] == ":":
                    last += 2
                if tokens[last] in ("", ":"):
                    message = "two colons follow this" if tokens[last] else "the file ends here"
                    raise error(message, self.span(last - 2))
            elif tokens[last + 1] == ":":
                raise error("two colons follow this", self.span(head))
            following = tokens.index(":", last + 1) - 1
            yield head, range(head + 2, last + 1, 2), range(last + 1, following)
            head = following

    def _declare(self, head: int, values: range) -> None:
        keyword = self.tokens[head].split()[0]
        if keyword == "observations":
            raise _pomdp(self.span(head))
        if keyword not in PREAMBLE:
            hint = suggestion(keyword, [*PREAMBLE, "T", "R"])
            raise error(f"`{keyword}:` is not part of this format", self.span(head), hint)
        if not values:
            raise error(f"`{keyword}:` needs a value", self.span(head))
        if keyword in self._preamble:
            message = f"`{keyword}:` is given again, and replaces the earlier one"
            self.warnings.append(Diagnostic(message, self.span(head), severity="warning"))
        self._preamble[keyword] = values

    def _read_preamble(self) -> None:
        given, path = self._preamble, self.source.path
        if missing := [f"`{k}:`" for k in ("values", "states", "actions") if k not in given]:
            raise error(f"the preamble lacks {listing(missing)}", self.source.line_span(1))
        kind = " ".join(self.tokens[at] for at in given["values"]).lower().removesuffix("s")
        if kind not in ("reward", "cost"):
            raise error("`values:` is `reward` or `cost`", self.span(given["values"][0]))
        self.minimise = kind == "cost"
        self.discount = self._discount(given["discount"]) if "discount" in given else None
        self.states, self.actions = self._names("state"), self._names("action")
        require_room(self.states.count * self.actions.count, path)
        self.start = self._start()
        # The fields of an entry index these in order; its values fill the axes that remain.
        self._axes = self.actions, self.states, self.states
        self.tables = {kind: Overrides(*(axis.count for axis in self._axes)) for kind in "TR"}

    def _names(self, noun: str) -> Names:
        places = self._preamble[f"{noun}s"]
        first = self.tokens[places[0]]
        numbered = len(places) == 1 and _INDEX(first) and int(first) > 0
        count = int(first) if numbered else len(places)
        require_within(f"{noun}s", count, f"the model has {{}} {noun}s", self.span(places[0]))
        names: dict[str, None] = {}
        for at in () if numbered else places:
            name = self.tokens[at]
            if not re.fullmatch(r"[^\W\d][^,]*", name):
                hint = "give a count, or names that start with a letter, parted by spaces"
                raise error(f"`{name}` cannot name one of the {noun}s", self.span(at), hint)
            if name in names:
                raise error(f"`{name}` is listed twice", self.span(at))
            names[name] = None
        return Names(noun, count, list(names))

    def _start(self) -> Reals:
        count, places = self.states.count, self._preamble.get("start", range(0))
        words = [self.tokens[at] for at in places]
        if words in ([], ["uniform"]):
            return np.full(count, 1 / count)
        keyword = self.tokens[places[0] - 2]
        is_state = len(words) == 1 and _INDEX(words[0]) and (count > 1 or words != ["1"])
        if keyword == "start" and not is_state and _NUMBER.fullmatch(words[0]):
            weights = np.array(self._numbers(places, count))
            if wrong := wrong_sum(np.zeros(count, int), weights, lambda: words):
                message = f"the start probabilities sum to {wrong[1]:.12g}, not 1"
                raise error(message, self.span(places[0]))
        else:
            listed = [self._index(at, self.states) for at in places]
            weights = 1.0 * (np.isin(np.arange(count), listed) | (ANY in listed))
            weights = 1 - weights if keyword.endswith("exclude") else weights
            if not weights.any():
                raise error("this leaves no state to start in", self.span(places[0]))
        return np.asarray(weights / weights.sum())

    def _entry(self, head: int, fields: range, values: range) -> None:
        kind = self.tokens[head]
        if kind not in self.tables or len(fields) > 3:
            self._check_unusual(head, fields)
        table, free = self.tables[kind], max(3 - len(fields), 0)
        indices = list(map(self._index, fields, self._axes))
        if not free:
            table.set(indices, self._numbers(values, 1, kind == "T")[0], values[0])
            return
        count = self.states.count
        word = self.tokens[values[0]] if kind == "T" and len(values) == 1 else ""
        table.set(indices + [ANY] * free, 1 / count if word == "uniform" else 0, head)
        if word == "identity" and free == 2:
            for state in range(count):
                table.set([*indices, state, state], 1, head)
        elif word == "reset" and free == 1:
            for state in np.flatnonzero(self.start).tolist():
                table.set([*indices, state], self.start[state], head)
        elif word != "uniform":
            for at, number in enumerate(self._numbers(values, count**free, kind == "T")):
                if number:
                    table.set([*indices, *divmod(at, count)[-free:]], number, values[at])

    def _check_unusual(self, head: int, fields: range) -> None:
        """Of the entries that an MDP has no use for, only `R: a : s : s' : *` passes."""
        kind = self.tokens[head]
        if kind == "R" and len(fields) == 4 and self.tokens[fields[3]] == "*":
            return
        if kind == "T":
            raise error("`T:` takes at most three fields", self.span(head))
        if kind in ("R", "O", "observations"):
            raise _pomdp(self.span(head))
        if kind.split()[0] in PREAMBLE:
            raise error("this must precede `T:` and `R:`", self.span(head))
        raise error(f"`{kind}:` is not part of this format", self.span(head), "write `T:` or `R:`")

    def _index(self, at: int, axis: Names) -> int:
        word = self.tokens[at]
        if word not in axis.numbers:
            if not (_INDEX(word) and int(word) < axis.count):
                hint = suggestion(word, axis.names) or f"they count from 0 to {axis.count - 1}"
                raise error(f"there is no {axis.noun} `{word}`", self.span(at), hint)
            axis.numbers[word] = int(word)
        return axis.numbers[word]

    def _discount(self, places: range) -> float:
        return with_all_digits(self._numbers(places, 1)[0], self.tokens[places[0]])

    def _numbers(self, places: range, count: int, are_chances: bool = True) -> Sequence[float]:
        numbers = []
        for at in places:
            number = _number(self.tokens[at])
            if not (0 <= number <= 1 if are_chances else math.isfinite(number)):
                wanted = "a number from 0 to 1" if are_chances else "a finite number"
                raise error(f"`{self.tokens[at]}` is not {wanted}", self.span(at))
            numbers.append(number)
        if len(numbers) != count:
            place = self.span(places[count] if len(places) > count else places.start - 1)
            raise error(f"expected {counted(count, 'number')} but found {len(places):,}", place)
        return numbers


@lru_cache(4096)
def _number(word: str) -> float:
    return float("".join(word.split())) if _NUMBER.fullmatch(word) else math.nan


def require_room(transitions: int, path: str) -> None:
    """One short line such as `T: * uniform` can ask for any amount."""
    require_within("transitions", transitions, "the file gives {} transitions", path)
    size = transitions * BYTES_PER_TRANSITION
    require_memory(size, f"the file gives {transitions:,} transitions", path)


def _pomdp(place: Span) -> Exception:
    return error(
        "this is a POMDP: its agent sees observations, and mdpspec's agents see the state",
        place,
        "to solve the MDP beneath it, remove `observations:` and the `O:` entries",
    )


class Overrides:
    """A sparse array, 0 by default, whose entries may have wildcards; a later entry wins.

    Wildcards are never expanded just to be overwritten: `T: * : * : * 0` costs one entry. A key is
    an index into the flattened array.
    """

    def __init__(self, *shape: int) -> None:
        self.shape = shape
        # For each entry: its indices, its value, and the number of the token that gave it.
        self._indices, self._values, self._tokens = [ANY] * len(shape), [0.0], [0]

    def set(self, indices: list[int], value: float, token: int) -> None:
        self._indices += indices
        self._values.append(value)
        self._tokens.append(token)

    def size(self) -> int:
        """How many elements the entries that are not 0 cover, counting each entry's apart."""
        return sum(
            int(np.count_nonzero(self._amounts[entries])) * math.prod(self._extents(wild))
            for wild, _, entries in self._patterns
        )

    def support(self) -> Ints:
        """The key of every element that some entry gives a value other than 0, in order."""
        found = [np.zeros(0, np.int64)]
        for wild, keys, entries in self._patterns:
            if len(nonzero := keys[self._amounts[entries] != 0]):
                grid = np.indices(self._extents(wild), sparse=True)
                found.append(np.add.outer(nonzero, np.ravel_multi_index(grid, self.shape)).ravel())
        ordered = np.sort(np.concatenate(found))
        return ordered[np.diff(ordered, prepend=-1) > 0]

    def look_up(self, keys: Ints) -> tuple[Reals, Ints]:
        """The value of each element, and the token that gave it."""
        latest, indices = np.zeros(len(keys), np.int64), np.unravel_index(keys, self.shape)
        for wild, given, entries in self._patterns:
            wanted = self._keys(np.array(indices), wild)
            found = np.searchsorted(given, wanted, side="right") - 1
            latest = np.maximum(latest, entries[found] * (given[found] == wanted))
        return self._amounts[latest], np.array(self._tokens)[latest]

    @cached_property
    def _amounts(self) -> Reals:
        return np.array(self._values)

    @cached_property
    def _patterns(self) -> list[tuple[Bools, Ints, Ints]]:
        """By where the wildcards are: the sorted keys, with 0 for a wildcard, and the entries."""
        indices = np.array(self._indices).reshape(-1, len(self.shape)).T
        codes, patterns = 2 ** np.arange(len(self.shape)) @ (indices == ANY), []
        for code in np.unique(codes):
            entries = np.flatnonzero(codes == code)
            wild = indices[:, entries[0]] == ANY
            keys = self._keys(indices[:, entries], wild)
            order = np.argsort(keys, kind="stable")
            patterns.append((wild, keys[order], entries[order]))
        return patterns

    def _keys(self, indices: Ints, wild: Bools) -> Ints:
        return np.asarray(np.ravel_multi_index(tuple(indices * ~wild[:, None]), self.shape))

    def _extents(self, wild: Bools) -> list[int]:
        return [size if is_wild else 1 for size, is_wild in zip(self.shape, wild, strict=True)]
