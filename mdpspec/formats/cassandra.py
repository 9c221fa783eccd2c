"""Anthony Cassandra's text format, as pomdp-solve reads it; without observations it holds an MDP.

Its files have no horizon, average objective or time limit, so those travel in comments of the form
`# mdpspec: horizon 30`, which other readers skip.
"""

import math
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from mdpspec.core.model import Model
from mdpspec.core.tables import Objective, Tables
from mdpspec.data.probabilities import sum_hint, wrong_sum
from mdpspec.data.spreadsheet import written
from mdpspec.data.text import decode
from mdpspec.formats.cassandra_parser import PREAMBLE, Parser, require_room
from mdpspec.formats.losses import beyond_tables, refuse_final_reward
from mdpspec.formats.naming import is_plain, named_states, numbered_states, plain_name, state_labels
from mdpspec.formats.stored import FLAGS, StoredModel, flags_of, long_discount, with_settings
from mdpspec.formats.transitions import (
    Transitions,
    absorbing_states,
    assemble,
    every_action,
    normalised,
    with_absorbing_states,
)
from mdpspec.support import progress
from mdpspec.support.arrays import Array, gather
from mdpspec.support.diagnostics import SpecError, error
from mdpspec.support.storage import replacing

TRANSITIONS_AT_ONCE = 20_000
KEYWORDS = {*PREAMBLE, "observations", "include", "exclude", "T", "O", "R"}
KEYWORDS |= {"uniform", "identity", "reset", "reward", "cost"}
_EXTRA = re.compile(
    rf"#(?<![^\n]#) mdpspec: (average|{'|'.join(FLAGS)}|(?:horizon|time_limit) [0-9]{{1,9}})\s*$",
    re.MULTILINE,
)


def read(path: str, file: BinaryIO, settings: dict[str, object]) -> Model:
    try:
        return _model(Parser(decode(path, file.read())), settings)
    except SpecError as problem:
        note = "this file was read as Cassandra's MDP format, not as an mdpspec spec"
        found = (each._replace(notes=(*each.notes, note)) for each in problem.diagnostics)
        raise type(problem)(*found) from None


def _model(parsed: Parser, settings: dict[str, object]) -> Model:
    path = parsed.source.path
    if parsed.discount is None and not settings.keys() & {"discount", "horizon", "average"}:
        hint = "add it, or give `--set discount=0.95`"
        raise error("the preamble lacks `discount:`", parsed.source.line_span(1), hint)
    given: dict[str, object] = {} if parsed.discount is None else {"discount": parsed.discount}
    for name, *number in map(str.split, _EXTRA.findall(parsed.source.text)):
        given[name] = int(number[0]) if number else True
    flags = {flag: given.pop(flag, False) for flag in FLAGS}
    objective = with_settings(Objective(minimise=parsed.minimise), given, path)
    rows, count, names = _rows(parsed, objective.sign), parsed.states.count, parsed.states.names
    # The format's way to end is an absorbing state that pays nothing.
    if not with_settings(objective, settings, path).average:
        rows = rows.where(~(absorbing_states(rows, count) & (parsed.start == 0))[rows.state])
    states = named_states(names) if names else numbered_states(range(count))
    actions = list(map(parsed.actions.name, range(parsed.actions.count)))
    model = StoredModel(path, objective, actions, states, assemble(rows, parsed.start)[0])
    model.reader_warnings = parsed.warnings
    return model.with_flags(flags).with_params(**settings)


def _rows(parsed: Parser, sign: float) -> Transitions:
    path, transitions = parsed.source.path, parsed.tables["T"]
    require_room(transitions.size(), path)
    keys = transitions.support()
    action, state, target = np.unravel_index(keys, transitions.shape)
    probability, tokens = transitions.look_up(keys)

    def pair(action: int, state: int) -> str:
        return f"action `{parsed.actions.name(action)}` in state `{parsed.states.name(state)}`"

    def fault(row: int, total: float) -> Exception:
        message = f"the probabilities of {pair(action[row], state[row])} sum to {total:.12g}, not 1"
        return error(message, parsed.span(int(tokens[row])), sum_hint(total))

    given = np.zeros(transitions.shape[:2], bool)
    given[action, state] = True
    if not given.all():
        missing = pair(*divmod(int(given.argmin()), parsed.states.count))
        raise error(f"no transitions are given for {missing}", path, "each needs a `T:` entry")
    choices = keys // parsed.states.count
    if wrong := wrong_sum(choices, probability, lambda: [parsed.tokens[at] for at in tokens]):
        raise fault(*wrong)
    reward = parsed.tables["R"].look_up(keys)[0] * sign + 0.0
    return normalised(Transitions(state, action, target, probability, reward), fault, math.inf)


def write(model: Model, path: str) -> list[str]:
    refuse_final_reward(model, path)
    tables, objective = with_absorbing_states(model.flat_tables), model.objective
    ending = ["end"] * (tables.state_count - len(model.states))
    states = _names(state_labels(model.states) + ending) if is_plain(model.states) else None
    actions = _names(model.actions)
    extras = {"horizon": objective.stages, "time_limit": objective.time_limit}
    comments = [f"{name} {value}" for name, value in extras.items() if value]
    comments += ["average"] * objective.average
    start = _start(tables)
    state_names = _or_numbers(states, tables.state_count)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(f"# mdpspec: {comment}\n" for comment in comments + flags_of(model))
        file.write(
            f"discount: {long_discount(objective) or _decimal(objective.discount)}\n"
            f"values: {objective.reward_word}\n"
            f"states: {' '.join(states) if states else tables.state_count}\n"
            f"actions: {' '.join(actions) if actions else len(model.actions)}\n"
            f"start: {' '.join(start)}\n\n"
        )
        action_names = _or_numbers(actions, len(model.actions))
        file.writelines(_entries(tables, state_names, action_names, objective.sign))
    losses = [f"`{text}` is only a comment, which other tools do not read" for text in comments]
    if len(start) > 1:
        losses.append("the start is a distribution; Cassandra's own reader takes one start state")
    if (np.diff(tables.first_choice)[~tables.terminal] < len(model.actions)).any():
        losses.append("every state needs every action, so one not offered copies the first offered")
    if ending:
        losses.append(f"the extra state {state_names[-1]} stands for `end`")
    return losses + beyond_tables(model)


def _names(texts: Sequence[str]) -> list[str] | None:
    """The texts as names of this format; None if they would not be valid and distinct."""
    names = [plain_name(text) for text in texts]
    valid = all(re.match("[A-Za-z]", name) and name not in KEYWORDS for name in names)
    return names if valid and len(set(names)) == len(names) else None


def _or_numbers(names: list[str] | None, count: int) -> Array:
    return np.array(names or list(map(str, range(count))), object)


def _start(tables: Tables) -> list[str]:
    starts = np.flatnonzero(tables.start)
    return [str(starts[0])] if len(starts) == 1 else list(written(tables.start, _decimal))


def _decimal(number: float) -> str:
    """The format wants digits on both sides of a point, and knows no exponents."""
    text = repr(number + 0.0)
    return np.format_float_positional(number, trim="0") if "e" in text else text


def _line_end(number: float) -> str:
    return f" {_decimal(number)}\n"


def _entries(tables: Tables, states: Array, actions: Array, sign: float) -> Iterator[str]:
    choices = every_action(tables, len(actions)).ravel()
    reach = np.cumsum(np.diff(tables.first_transition)[choices], dtype=np.int64)
    cuts = np.unique(np.searchsorted(reach, np.arange(0, reach[-1], TRANSITIONS_AT_ONCE)))
    for low, high in zip(cuts, [*cuts[1:], len(choices)], strict=True):
        progress.report("writing", low / len(choices))
        state, action = np.divmod(np.arange(low, high), len(actions))
        pairs = (actions + " : ")[action] + states[state] + " : "
        at, lengths = gather(tables.first_transition, choices[low:high])
        heads, targets = np.repeat(pairs, lengths), states[tables.target[at]]
        yield _lines("T: ", heads, targets, written(tables.probability[at], _line_end))
        if tables.transition_reward is None:
            heads, targets = pairs, np.full(len(pairs), "*", object)
            amounts = sign * tables.reward[choices[low:high]]
        else:
            amounts = sign * tables.transition_reward[at]
        paid = amounts != 0
        yield _lines("R: ", heads[paid], targets[paid], written(amounts[paid], _line_end))


def _lines(letter: str, *columns: Array) -> str:
    pieces = np.column_stack([np.full(len(columns[0]), letter, object), *columns])
    return "".join(pieces.ravel().tolist())
