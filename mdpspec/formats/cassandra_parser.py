"""Reads Cassandra's format: a preamble, then `T:` and `R:` entries in free layout."""

import re

import numpy as np

from mdpspec.arrays import Reals
from mdpspec.diagnostics import Source, Span, error, listing
from mdpspec.formats.cassandra_entries import (
    INDEX,
    UNKNOWN,
    Entries,
    Names,
    checked,
    pomdp,
)
from mdpspec.formats.naming import named_states, numbered_states
from mdpspec.formats.overrides import ANY
from mdpspec.formats.rows import SUM_TOLERANCE, Rows, assemble, idle_states, normalised
from mdpspec.formats.stored import StoredModel, settled
from mdpspec.formats.words import NUMBER, Words, number_in
from mdpspec.limits import require_memory, require_within
from mdpspec.model import Model
from mdpspec.tables import Objective

BYTES_PER_TRANSITION = 200  # At the peak of reading.
PREAMBLE = ("discount", "values", "states", "actions")
KEYWORDS = {*PREAMBLE, "observations", "start", "include", "exclude", "T", "O", "R"}
KEYWORDS |= {"uniform", "identity", "reset", "reward", "cost"}

_ENTRY = re.compile(r"(?<![^\s])[TRO]\s*:")
_KEYWORD = re.compile(
    r"(?<![^\s])(discount|values|states|actions|observations|start(?:\s+(?:in|ex)clude)?)\s*:"
)
_WORD = re.compile(r"\S+")
_EXTRA = re.compile(
    r"#(?<![^\n]#) mdpspec: (?:average|(horizon|time_limit) ([0-9]{1,9}))\s*$", re.MULTILINE
)


class Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), source.text)
        self.preamble: dict[str, Span] = {}  # What follows each keyword's colon.
        first = _ENTRY.search(self.text)
        self._read_preamble(first.start() if first else len(self.text))
        self.states, self.actions = self._names("state"), self._names("action")
        pairs = self.states.count * self.actions.count
        require_within("transitions", pairs, "the model has at least {} transitions", source.path)
        _require_memory(pairs, source.path)
        if first is None:
            raise error("the file has no `T:` lines, so it gives no transitions", source.path)
        self.start = self._start()
        self.words = Words(source, self.text, first.start())
        entries = Entries(self.words, self.actions, self.states, self.start)
        self.transitions, self.rewards = entries.tables()

    def model(self, settings: dict[str, object]) -> Model:
        path, objective = self.source.path, self._objective()
        rows = self._rows(objective.sign)
        objective = settled(objective, settings, path)
        if not objective.average:  # The format's way to end is a state that rests for ever.
            rows = rows.where(
                ~(idle_states(rows, self.states.count) & (self.start == 0))[rows.state]
            )
        tables, _ = assemble(rows, self.start)
        names = self.states.names
        states = named_states(names) if names else numbered_states(range(self.states.count))
        actions = [self.actions.name(number) for number in range(self.actions.count)]
        return StoredModel(path, objective, actions, states, tables)

    def _words(self, start: int, end: int) -> list[Span]:
        return [Span(self.source, *word.span()) for word in _WORD.finditer(self.text, start, end)]

    def _read_preamble(self, end: int) -> None:
        heads = list(_KEYWORD.finditer(self.text, 0, end))
        starts = [*(head.start() for head in heads), end]
        for stray in self._words(0, starts[0])[:1]:
            raise error("a file opens with `discount:`, `values:`, `states:` and `actions:`", stray)
        for head, following in zip(heads, starts[1:], strict=True):
            keyword, place = " ".join(head[1].split()), Span(self.source, *head.span())
            if keyword == "observations":
                raise pomdp(place)
            if keyword.split()[0] in (known.split()[0] for known in self.preamble):
                raise error(f"`{keyword}` is given twice", place)
            rest = self.text[head.end() : following]
            if not rest.strip():
                raise error(f"`{keyword}:` needs a value", place)
            ends = following - len(rest.lstrip()), head.end() + len(rest.rstrip())
            self.preamble[keyword] = Span(self.source, *ends)
        if missing := [f"`{keyword}:`" for keyword in PREAMBLE if keyword not in self.preamble]:
            raise error(f"the preamble lacks {listing(missing)}", self.source.line_span(1))

    def _names(self, noun: str) -> Names:
        span = self.preamble[f"{noun}s"]
        words = self._words(span.start, span.end)
        numbered = len(words) == 1 and INDEX.fullmatch(span.text) and int(span.text) > 0
        count = int(span.text) if numbered else len(words)
        require_within(f"{noun}s", count, f"the model has {{}} {noun}s", span)
        names: dict[str, None] = {}
        for word in [] if numbered else words:
            if not re.fullmatch(r"[^\W\d][^:,]*", word.text):
                hint = "give a count, or names that start with a letter, parted by spaces"
                raise error(f"`{word.text}` cannot name one of the {noun}s", word, hint)
            if word.text in names:
                raise error(f"`{word.text}` is listed twice", word)
            names[word.text] = None
        return Names(noun, count, list(names))

    def _objective(self) -> Objective:
        values, discount = self.preamble["values"], self.preamble["discount"]
        if values.text not in ("reward", "cost"):
            raise error("`values:` is `reward` or `cost`", values)
        given: dict[str, object] = {"discount": self._chances(discount, 1)[0]}
        for name, number in _EXTRA.findall(self.source.text):
            given[name or "average"] = int(number) if name else True
        return settled(Objective(minimise=values.text == "cost"), given, self.source.path)

    def _start(self) -> Reals:
        count = self.states.count
        keyword = next((keyword for keyword in self.preamble if keyword.startswith("start")), None)
        if keyword is None or self.preamble[keyword].text == "uniform":
            return np.full(count, 1 / count)
        span = self.preamble[keyword]
        words = self.text[span.start : span.end].split()
        one_state = len(words) == 1 and (count > 1 or span.text != "1") and "." not in span.text
        if keyword == "start" and not one_state and NUMBER.fullmatch(words[0]):
            weights = self._chances(span, count)
            if abs(weights.sum() - 1) > SUM_TOLERANCE:
                raise error(f"the start probabilities sum to {weights.sum():.9g}, not 1", span)
        else:
            weights = np.zeros(count)
            for word in self._words(span.start, span.end):
                if (number := self.states.number(word.text)) == UNKNOWN:
                    raise self.states.unknown(word)
                weights[slice(None) if number == ANY else number] = 1
            weights = 1 - weights if keyword == "start exclude" else weights
            if not weights.any():
                raise error("this leaves no state to start in", span)
        start: Reals = weights / weights.sum()
        return start

    def _chances(self, span: Span, count: int) -> Reals:
        values = np.array(list(map(number_in, self.text[span.start : span.end].split())))
        return checked(values, count, True, lambda at: self._words(span.start, span.end)[at])

    def _rows(self, sign: float) -> Rows:
        path, size = self.source.path, self.transitions.size()
        require_within("transitions", size, "the file gives {} transitions", path)
        _require_memory(size, path)
        keys = self.transitions.support()
        state, action, target = self.transitions.indices(keys)
        probability, places = self.transitions.look_up(keys)
        reward = self.rewards.look_up(keys)[0] * sign + 0.0
        given = np.zeros((self.states.count, self.actions.count), bool)
        given[state, action] = True
        if not given.all():
            pair = self._pair(*divmod(int(given.argmin()), self.actions.count))
            raise error(f"no transitions are given for {pair}", path, "each needs a `T:` entry")

        def wrong_sum(row: int, total: float) -> Exception:
            pair = self._pair(state[row], action[row])
            place = self.words.span(int(places[row]))
            return error(f"the probabilities of {pair} sum to {total:.9g}, not 1", place)

        return normalised(Rows(state, action, target, probability, reward), wrong_sum)

    def _pair(self, state: int, action: int) -> str:
        return f"action `{self.actions.name(action)}` in state `{self.states.name(state)}`"


def _require_memory(transitions: int, path: str) -> None:
    """One short line such as `T: * uniform` can ask for any amount."""
    size = transitions * BYTES_PER_TRANSITION
    require_memory(size, f"the file gives {transitions:,} transitions", path)
