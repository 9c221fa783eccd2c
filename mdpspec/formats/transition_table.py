"""A model as a spreadsheet: a row for each state, action and next state."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import BinaryIO

import numpy as np

from mdpspec.arrays import Bools, Ints, Reals
from mdpspec.diagnostics import error, listing, suggestion
from mdpspec.formats.losses import beyond_tables
from mdpspec.formats.naming import named_states, numbered_states, state_labels
from mdpspec.formats.rows import (
    SUM_TOLERANCE,
    Rows,
    assemble,
    closed,
    idle_states,
    normalised,
    stops,
    table_rows,
)
from mdpspec.formats.stored import SETTINGS, StoredModel, check_fit, settled
from mdpspec.formats.table_columns import Table
from mdpspec.limits import require_within
from mdpspec.model import Model
from mdpspec.reading.records import Cells
from mdpspec.reading.spreadsheet import Column, Labels, write_csv
from mdpspec.reading.text import decode
from mdpspec.tables import Objective

_DIGITS = re.compile(r"0*([0-9]+)")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
MOST_STRAYS, MOST_COMPARED = 5, 10_000  # More strays are no slips; more states were not typed.


def write(model: Model, path: str) -> list[str]:
    tables, objective = closed(model.tables, add_end=False), model.objective
    rows, labels = table_rows(tables), state_labels(model.states)
    first_rows = tables.first_transition[tables.first_choice[:-1]]

    def by_state(numbers: Reals) -> Column:
        """Written once for each state, in its first row, unless it is 0."""
        column = np.full(len(rows.state), np.nan)
        column[first_rows] = np.where(numbers == 0, np.nan, numbers)
        return column

    paid = objective.reward_word
    ended = rows.target == tables.state_count
    columns: dict[str, Column] = {
        "state": Labels(labels, rows.state),
        "action": Labels(model.actions, rows.action),
        "next_state": Labels(labels, np.where(ended, rows.state, rows.target)),
        "probability": rows.probability,
        paid: objective.sign * rows.reward,
        "done": stops(model.tables)[rows.target],
        "start": by_state(tables.start),
    }
    if tables.final_reward is not None:
        columns[f"final_{paid}"] = by_state(objective.sign * tables.final_reward)
    only_first = np.where(np.arange(len(rows.state)), np.int8(-1), np.int8(0))
    for name, value in objective._replace(horizon=objective.stages)._asdict().items():
        if name == "discount" or (name in SETTINGS and value):
            columns[name] = Labels([value], only_first)
    write_csv(path, list(columns), list(columns.values()))
    return beyond_tables(model)


def read(path: str, file: BinaryIO, settings: dict[str, object]) -> Model:
    table = Table(decode(path, file.read()))
    given = table.settings()
    objective = settled(Objective(minimise=table.minimises), given, path)
    objective = settled(objective, {k: v for k, v in settings.items() if k != "start"}, path)
    reading = _Reading(table)
    start, final = reading.start(settings.get("start")), reading.final_reward()
    rows = reading.rows(never_terminal=(start > 0) | (final != 0) | objective.average)
    tables, draws = assemble(rows, reading.checked_start(start, rows))
    if final.any():
        tables = tables._replace(final_reward=np.where(tables.terminal, 0.0, final))
    check_fit(objective, tables, path)
    names = reading.states
    numbered = all(map(_INTEGER.fullmatch, names))
    states = numbered_states(np.array(names, np.int64)) if numbered else named_states(names)
    model = StoredModel(path, objective, reading.actions, states, tables)
    model.draws, model.remarks = draws, table.remarks
    if not {"discount", "horizon", "average"} & (given.keys() | settings.keys()):
        table.remark("the table gives no discount; the default is 1", "try `--set discount=0.95`")
    return model


class _Reading:
    """Names the states and actions of a table, and gives its rows their meaning."""

    def __init__(self, table: Table) -> None:
        self.table = table
        state, action, target = (
            _whole_numbers(table.cells(role)) for role in ("state", "action", "next_state")
        )
        # A row that holds only a state says that the state is terminal.
        filled = [table.filled(role) for role in ("action", "next_state", "probability")]
        self.moves: Ints = np.flatnonzero(np.logical_or.reduce(filled))
        if not len(self.moves):
            raise error("the table has no transitions", table.sheet.header_place)
        table.require_filled("next_state", self.moves)
        table.require_filled("state", np.array([0]))
        table.require_filled("action", self.moves[:1])
        self.states, self.actions = _distinct(state.texts + target.texts), _distinct(action.texts)
        path = table.sheet.source.path
        require_within("states", len(self.states), "the table has {} states", path)
        require_within("actions", len(self.actions), "the table has {} actions", path)
        require_within("transitions", len(self.moves), "the table has {} transitions", path)
        self.state = _filled_down(_codes(state, self.states))
        self.action = _filled_down(_codes(action, self.actions))
        self.target = _codes(target, self.states)
        self._refuse_twins(self.states, "state", self.state)
        self._refuse_twins(self.actions, "action", self.action)

    def rows(self, never_terminal: Bools) -> Rows:
        """The checked rows, less the loops of states that rest for ever: those are terminal."""
        table, moves = self.table, self.moves
        probability = table.amounts("probability", moves, 1.0)
        for row in moves[(probability < 0) | (probability > 1 + SUM_TOLERANCE)][:1]:
            hint = "write 0.25, 25% or 1/4"
            raise error("a probability lies from 0 to 1", table.place(row, "probability"), hint)
        with np.errstate(over="ignore"):
            reward = table.amounts("reward", moves, 0.0) - table.amounts("cost", moves, 0.0)
        for row in moves[np.isinf(reward)][:1]:
            raise error("this reward is too large", table.place(row, "reward"))
        rows = Rows(self.state[moves], self.action[moves], self.target[moves], probability, reward)
        count = len(self.states)
        self._refuse_unpaid()
        rowless = np.bincount(rows.state, minlength=count) == 0
        terminal = idle_states(rows, count) & ~never_terminal
        done = table.truths("done")[moves]
        if "done" in table.roles:
            terminal[rows.state[~done]] = terminal[rows.target[~done]] = False
        self._check_dead_ends(confirmed=np.bincount(rows.target[~done], minlength=count) == 0)
        self._note_strays()
        ends = done & ~(terminal | rowless)[rows.target]
        rows = normalised(rows._replace(target=np.where(ends, count, rows.target)), self._wrong_sum)
        moving = ~terminal[rows.state]
        return rows.where(moving) if moving.any() else rows

    def start(self, chosen: object) -> Reals:
        """The weights that a setting or a column gives; all 0 if there are none."""
        weights = np.zeros(len(self.states))
        if chosen is None:
            return self._by_state("start") if "start" in self.table.roles else weights
        for name in map(str, chosen if isinstance(chosen, list | tuple) else [chosen]):
            if name not in self.states:
                place, hint = self.table.sheet.source.path, suggestion(name, self.states)
                raise error(f"there is no state `{name}` to start in", place, hint)
            weights[self.states.index(name)] = 1
        return weights

    def checked_start(self, weights: Reals, rows: Rows) -> Reals:
        acting = np.bincount(rows.state, minlength=len(weights)) > 0
        place = self.table.sheet.header_place
        if not weights.any() and "start" not in self.table.roles:
            weights = acting.astype(float)
        marks = np.isin(weights, (0, 1)).all() and weights.any()
        if weights.min() < 0 or not (marks or abs(weights.sum() - 1) <= SUM_TOLERANCE):
            raise error(
                "the column `start` must mark states, or hold probabilities that sum to 1", place
            )
        for state in np.flatnonzero((weights > 0) & ~acting)[:1]:
            raise error(f"the start `{self.states[state]}` is terminal", place)
        start: Reals = weights / weights.sum()
        return start

    def final_reward(self) -> Reals:
        return self._by_state("final_reward") - self._by_state("final_cost")

    def _by_state(self, role: str) -> Reals:
        """A figure that belongs to the state, and may be written in any or all of its rows."""
        figures, rows = np.zeros(len(self.states)), np.flatnonzero(self.table.filled(role))
        given = self.table.marks_or_amounts(role, rows)
        figures[self.state[rows][::-1]] = given[::-1]
        for row in rows[figures[self.state[rows]] != given][:1]:
            message = f"an earlier row gives `{self.states[self.state[row]]}` another {role}"
            raise error(message, self.table.place(row, role))
        return figures

    def _wrong_sum(self, move: int, total: float) -> Exception:
        row = self.moves[move]
        state, action = self.states[self.state[row]], self.actions[self.action[row]]
        message = f"the probabilities of `{action}` in `{state}` sum to {total:.9g}, not 1"
        hint = "look for a missing or repeated row"
        if "probability" not in self.table.roles:
            hint = "the table has no column `probability`"
        elif abs(total - 1) < 0.02:
            hint = "a spreadsheet saves numbers as it shows them: show more decimals, or write 1/3"
        return error(message, self.table.place(row, "probability"), hint)

    def _refuse_unpaid(self) -> None:
        """Only a transition pays, so an amount beside a bare state would be lost."""
        for role in ("reward", "cost"):
            rows = np.setdiff1d(np.flatnonzero(self.table.filled(role)), self.moves, True)
            for row in rows[self.table.amounts(role, rows, 0.0) != 0][:1] if len(rows) else ():
                message = f"this row has no transition, so its {role} would never count"
                hint = "if the state is terminal, add the amount to the rows that lead to it"
                raise error(message, self.table.place(row, role), hint)

    def _note_strays(self) -> None:
        """A state that no row leads to may be a start, or a misspelling of another."""
        entered = np.bincount(self.target[self.moves], minlength=len(self.states)) > 0
        strays = np.flatnonzero(~entered)
        if len(strays) <= MOST_STRAYS and len(self.states) <= MOST_COMPARED:
            for name in (self.states[state] for state in strays):
                if near := _near_miss(name, list(compress(self.states, entered))):
                    self.table.remark(f"no row leads to `{name}`", f"did you mean `{near}`?")

    def _check_dead_ends(self, confirmed: Bools) -> None:
        """A state without rows may be meant as terminal, or be mistyped; only its author knows."""
        listed = np.bincount(self.state, minlength=len(self.states)) > 0
        dead_ends = [self.states[state] for state in np.flatnonzero(~listed & ~confirmed)]
        if not dead_ends:
            return
        name, *others = dead_ends
        hint = "if it is terminal, add a row with only its name, or a column `done`"
        if near := _near_miss(name, list(compress(self.states, listed))):
            hint = f"did you mean `{near}`? Or, {hint}"
        also = f", nor for {listing(f'`{other}`' for other in others)}" if others else ""
        row = int(np.argmax(self.target == self.states.index(name)))
        place = self.table.place(row, "next_state")
        raise error(f"the table has no rows for the state `{name}`{also}", place, hint)

    def _refuse_twins(self, names: list[str], role: str, codes: Ints) -> None:
        """Refuse two names that differ only in spacing, or longer ones that differ only in case."""
        seen: dict[str, str] = {}
        for code, name in enumerate(names):
            folded = " ".join(name.split()).casefold() if len(name) > 2 else name
            if seen.setdefault(folded, name) != name and (codes == code).any():
                place = self.table.place(int(np.argmax(codes == code)), role)
                raise error(f"`{name}` is also spelt `{seen[folded]}`", place, "spell it one way")


def _near_miss(name: str, known: list[str]) -> str | None:
    """A known name that is nearly this one. `s10` and `s11` differ on purpose."""
    from difflib import get_close_matches

    digits = _DIGITS.findall(name)
    alike = {other.casefold(): other for other in known if _DIGITS.findall(other) == digits}
    if name.isdigit() and (padded := [other for other in alike if other.isdigit()]):
        return padded[0]
    near = get_close_matches(name.casefold(), alike, n=1, cutoff=0.75)
    return alike[near[0]] if near else None


def _whole_numbers(cells: Cells) -> Cells:
    """A column with an empty cell is often saved as reals; its 3.0 is another column's 3."""
    if ".0" not in "".join(cells.texts):
        return cells
    return cells.rewritten(lambda text: re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text))


def _filled_down(codes: Ints) -> Ints:
    """A merged cell is saved in its first row only."""
    return codes[np.maximum.accumulate(np.where(codes < 0, 0, np.arange(len(codes))))]


def _distinct(texts: list[str]) -> list[str]:
    """In the order of first appearance; integers in their own order."""
    names = [name for name in dict.fromkeys(texts) if name]
    return sorted(names, key=int) if all(map(_INTEGER.fullmatch, names)) else names


def _codes(cells: Cells, names: Sequence[str]) -> Ints:
    numbers = {"": -1} | {name: number for number, name in enumerate(names)}
    return cells.mapped(map(numbers.__getitem__, cells.texts), np.int32)
