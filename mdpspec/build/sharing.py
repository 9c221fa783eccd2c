"""Builds a model from a staged step, with rows of transitions that its choices share."""

import numpy as np

from mdpspec.build import faults, tabulation, visit_shared
from mdpspec.build.expansion import FAR_POWER
from mdpspec.build.exploration import NO_OUTPUT, Search, resized
from mdpspec.build.runner import Runner
from mdpspec.build.size_estimate import refuse_if_vast
from mdpspec.build.tabulation import Built
from mdpspec.build.visit import ACTION, CHOICES, NEEDED, STATE, Found, Output
from mdpspec.build.visit_shared import END, EXPANDED, FIRST_ROW, ROWS, ROWS_BEFORE, Choices, Memo
from mdpspec.codegen import memory as m
from mdpspec.codegen.code import Code
from mdpspec.core.tables import Sharing
from mdpspec.ir.staging import Staged
from mdpspec.support import jit
from mdpspec.support.arrays import Ints, Reals
from mdpspec.support.diagnostics import SpecError
from mdpspec.support.floats import UNIT
from mdpspec.support.limits import require_memory

FIRST_SIZE = 4096
NO_CHOICES = Choices(NO_OUTPUT, NO_OUTPUT.action, NO_OUTPUT.action)


class UnsharableError(Exception):
    """The staged step failed where the plain one does not, so the tables must be flat."""


class SharedSearch(Search):
    """`code` is the plain step, which makes the starts and explains faults."""

    cursor_size = visit_shared.CURSOR_SIZE

    def __init__(self, code: Code, staged: Staged, staged_code: Code) -> None:
        self.staged = staged
        step_code = staged_code.with_drawn(code.drawn).with_cutoff(code.cutoff, code.far_value)
        super().__init__(code, step_code=step_code, needs_direct_table=bool(staged.offset))

    def _clear(self) -> None:
        super()._clear()
        code, figures = self.step_code, 1 + len(self.program.tracked)
        unit_row = np.array([0, 1], np.int32), np.zeros(1, np.int32), np.ones(1)
        rows = Output(
            np.zeros(1, np.int32), np.zeros(figures), np.zeros(1), *unit_row, np.zeros(0), 0
        )
        offset = code.address(self.staged.offset) if self.staged.offset else 0
        keys = np.zeros(1, np.int32), np.zeros(2, np.int64), np.zeros(0, np.int64)
        self.memo = Memo(*keys, rows, offset, code.address(self.staged.counting), code.widest_row)
        self.cursor[[ROWS, EXPANDED, ROWS_BEFORE]] = 1
        self.choices = NO_CHOICES

    def visit(self, runner: Runner, found: Found, out: Output, cursor: Ints, slack: int) -> int:
        arguments = found, self.memo, self.choices, cursor, len(self.program.action_names), slack
        return int(runner.call(visit_shared.visit_shared, *arguments))

    def _make_room(self, more: int) -> None:
        super()._make_room(more)
        memo, out = self.memo, self.memo.out
        rows, expanded = self.cursor[[ROWS, EXPANDED]].tolist()
        words, transitions = int(memo.first_word[rows]), int(out.first_transition[expanded])
        more = int(self.cursor[NEEDED])  # It is 0 when only starts are added.
        if transitions + more > len(out.target):
            size = 4 * (transitions + more) + FIRST_SIZE
            target, probability = (
                resized(a, transitions, size) for a in (out.target, out.probability)
            )
            out = out._replace(target=target, probability=probability)
        if (needed := words + more * (memo.widest_key + 1)) > len(memo.words):
            memo = memo._replace(words=resized(memo.words, words, 4 * needed + FIRST_SIZE))
        if rows + more > len(out.action):
            memo, out = _with_more_rows(memo, out, rows, expanded, 2 * (rows + more) + FIRST_SIZE)
        self.memo = memo._replace(out=out)

    def _forecast(self) -> None:
        """Flat transitions are not what is stored, so a sample of them tells nothing."""

    def _refuse_if_vast(self, waiting: Ints) -> None:
        runner = Runner(self.code)
        runner.is_compiled = True
        refuse_if_vast(runner, waiting, self.path, counts_transitions=False)

    def _fault(self, status: int) -> SpecError:
        if status == m.NO_ACTION or self.runner.machine.ints[m.ACTION] < 0:
            return super()._fault(status)
        state, action = self.cursor[[STATE, ACTION]].tolist()
        runner, positions = Runner(self.code), self.space.unpack(self.keys()[state]).tolist()
        if (status := runner.outcomes(m.STEP, positions, action)[0]) >= 0:
            raise UnsharableError
        notes = faults.situation(self.code, runner.machine, action) + self._path(state)
        return faults.fault(self.code, runner.machine, status, notes)


def _with_more_rows(
    memo: Memo, out: Output, rows: int, done: int, size: int
) -> tuple[Memo, Output]:
    table = np.zeros(1 << (size * 5 // 4).bit_length(), np.int32)
    jit.sized(visit_shared.rehash, int(memo.first_word[rows]))(
        memo.first_word[: rows + 1], memo.words, table
    )
    means, error = np.zeros((len(out.means) // len(out.action), size)), np.zeros(size)
    means[:, :done], error[:done] = out.means.reshape(len(means), -1)[:, :done], out.error[:done]
    return memo._replace(
        table=table, first_word=resized(memo.first_word, rows + 1, size + 1)
    ), out._replace(
        action=resized(out.action, done, size),
        means=means.ravel(),
        error=error,
        first_transition=resized(out.first_transition, done + 1, size + 1),
    )


def build(searched: SharedSearch) -> Built:
    rows, count = searched.memo.out, int(searched.cursor[ROWS])
    # A later cut has a higher label, and its rows are needed first.
    posts = (np.argsort(-rows.action[1:count], kind="stable") + 1).astype(np.int32)
    sizes = _add_later_stages(searched, posts)
    order, found = tabulation.sort_states(searched)
    searched.choices = choices = _allocate(searched)
    errors = tabulation.write_choices(searched, found, choices.out)
    if searched.staged.offset:
        sharing, target = _with_offsets(searched, found, choices, sizes)
    else:
        sharing, target = _with_post_states(searched, order, choices, sizes, posts)
    out = choices.out._replace(
        first_transition=rows.first_transition[: count + 1],
        target=target,
        probability=rows.probability[: len(target)],
    )
    depth = max(len(sharing.first_in_level) - 1, 1)
    errors[m.PROBABILITY_ERROR] += UNIT * (depth > 1)
    errors[[m.PROBABILITY_ERROR, m.MISPLACED, m.UNSURE, m.TRUNCATED]] *= depth
    built = tabulation.assemble(searched, order, found, out, errors)
    return built._replace(tables=built.tables._replace(sharing=sharing))


def _add_later_stages(searched: SharedSearch, posts: Ints) -> Reals:
    """Gives the flat transitions that each row stands for, at the most."""
    rows, reals = searched.memo.out, searched.runner.machine.reals
    sizes, work = np.zeros((len(posts) + 1, 3)), int(rows.first_transition[len(posts) + 1])
    far = searched.code.cutoff**FAR_POWER
    jit.sized(visit_shared.add_later_stages, work)(rows, posts, sizes.ravel(), reals, far)
    if reals[m.TRUNCATED]:
        _, size, far_part = sizes.T
        reals[m.FAR_PAYMENT] += far_part.max()
        reals[m.FAR_SHARE] = max(reals[m.FAR_SHARE], (far_part / np.maximum(size, 1e-300)).max())
    return np.minimum(sizes[:, 0], len(searched.keys()) + 1)


def _allocate(searched: SharedSearch) -> Choices:
    count, figures = int(searched.cursor[CHOICES]), 1 + len(searched.program.tracked)
    finding = f"the model has {count:,} choices"
    require_memory(count * (12 + 8 * figures), finding, searched.path, tabulation.WITHOUT_TABLES)
    action, means = np.empty(count, np.int32), np.empty(count * figures)
    # Zeros take no memory until they are written.
    out = NO_OUTPUT._replace(action=action, means=means, error=np.zeros(count))
    return Choices(out, np.zeros(count, np.int32), np.empty(count, np.int32))


def _targets(searched: SharedSearch) -> Ints:
    rows = searched.memo.out
    return rows.target[: rows.first_transition[searched.cursor[ROWS]]]


def _flat_size(sizes: Reals, rows: Ints) -> int:
    """Estimated from a sample of the choices, if they are many."""
    sample = rows[:: len(rows) // 100_000 | 1]
    return int(sizes[sample].mean() * len(rows)) + 1


def _with_offsets(
    searched: SharedSearch, found: Found, choices: Choices, sizes: Reals
) -> tuple[Sharing, Ints]:
    target, slots = _targets(searched), searched.combinations
    ends = target == END
    target[ends] = slots
    slot = found.keys.astype(np.int32) if len(found.keys) < slots else NO_OUTPUT.action
    posts = NO_OUTPUT.action, np.zeros(1, np.int32)
    first_post, flat_size = slots + (slots if ends.any() else 1), _flat_size(sizes, choices.row)
    return Sharing(choices.row, choices.offset, slot, slots, first_post, *posts, flat_size), target


def _with_post_states(
    searched: SharedSearch, order: Ints, choices: Choices, sizes: Reals, posts: Ints
) -> tuple[Sharing, Ints]:
    states, target, flat_size = len(order), _targets(searched), _flat_size(sizes, choices.offset)
    slots = np.empty(states + 1 + len(sizes), np.int32)  # A negative target counts from the back.
    slots[order], slots[END] = np.arange(states), states
    slots[FIRST_ROW : -len(sizes) + FIRST_ROW : -1] = states + 1 + np.arange(len(sizes))
    target[1:] = slots[target[1:]]
    np.add(choices.offset, states + 1, out=choices.offset)
    labels = searched.memo.out.action[posts]
    levels = np.flatnonzero(np.diff(labels, prepend=-1, append=-1)).astype(np.int32)
    slot = NO_OUTPUT.action
    return Sharing(
        choices.row, choices.offset, slot, states, states + 1, posts, levels, flat_size
    ), target
