"""Builds one copy of the transitions for a model whose clock only the rewards read."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from mdpspec.codegen import memory as m
from mdpspec.codegen.code import Code
from mdpspec.codegen.memory import Machine
from mdpspec.core.model import Model
from mdpspec.core.states import Space, States
from mdpspec.core.tables import ClockedTables, Tables
from mdpspec.ir import balls, builder
from mdpspec.ir import nodes as ir
from mdpspec.ir.clock import Separated
from mdpspec.ir.dataflow import Interner, Substitution, Values
from mdpspec.ir.error_bounds import Analysis
from mdpspec.ir.nodes import INTEGER, REAL, Expr, Var
from mdpspec.support import jit
from mdpspec.support.arrays import Bools, Ints, Reals, gather
from mdpspec.support.limits import require_within


def clocked_tables(
    program: ir.Program, parts: Separated, models: Sequence[Model], drawn: Reals
) -> ClockedTables | None:
    """`models` are those of the parts' programs. None if their tails were cut differently."""
    model, horizon = models[0], program.objective.horizon or 0
    if any(not np.array_equal(model.states.keys, each.states.keys) for each in models):
        return None
    require_within(
        "states", len(model.states) * (horizon + 1) // 8, "the model has over {} states", model.name
    )
    held, tables = _held(model.tables, horizon), model.tables
    require_within("states", int(held.sum()), "the model has {} states", model.name)
    accuracy = tables.accuracy._replace(reward=0.0, step_error=0.0)
    tables = tables._replace(reward_error=None, accuracy=accuracy)
    rewards = _Rewards(program, parts, models, drawn)
    return ClockedTables(
        tables, held, _states(Space(program.variables), model.states, held), rewards
    )


def _held(tables: Tables, horizon: int) -> Bools:
    """States x times: whether a start leads there. The sets soon repeat."""
    owners = tables.choice_states()
    sets, seen = [tables.start > 0], dict[bytes, int]()
    while len(sets) <= horizon and seen.setdefault(sets[-1].tobytes(), len(sets)) == len(sets):
        sets.append(_successors(tables, np.flatnonzero(sets[-1][owners])))
    times, first = np.arange(horizon + 1), seen.get(sets[-1].tobytes(), len(sets)) - 1
    repeated = first + (times - first) % max(len(sets) - 1 - first, 1)
    return np.array(sets).T[:, np.where(times < len(sets), times, repeated)]


def _successors(tables: Tables, choices: Ints) -> Bools:
    """The states that some choices can lead to."""
    sharing, count = tables.sharing, tables.state_count
    reached = np.zeros(sharing.first_post + len(sharing.post_row) if sharing else count + 1, bool)

    def follow(rows: Ints, offsets: Ints) -> None:
        entries, lengths = gather(tables.first_transition, rows)
        reached[tables.target[entries] + np.repeat(offsets, lengths)] = True

    if not sharing:
        follow(choices, 0 * choices)
        return reached[:count]
    follow(sharing.row[choices], sharing.offset[choices])
    for posts in reversed(np.split(sharing.posts, sharing.first_in_level[1:-1])):
        posts = posts[reached[sharing.first_post + posts]]
        follow(sharing.post_row[posts], sharing.post_offset[posts])
    return reached[sharing.slot] if len(sharing.slot) else reached[:count]


def _states(space: Space, timeless: States, held: Bools) -> States:
    """The time is the last slot of a key, with the stride 1."""
    keys = np.repeat(space.pack(timeless.space.unpack(timeless.keys)), held.sum(axis=1), axis=0)
    keys[:, -1] += np.broadcast_to(np.arange(held.shape[1], dtype=np.int32), held.shape)[held]
    return States(space, keys)


class _Rewards:
    """Works out every choice's reward at some times, by a step function of its own."""

    def __init__(
        self, program: ir.Program, parts: Separated, models: Sequence[Model], drawn: Reals
    ) -> None:
        self.count = len(models[0].tables.action)
        counter, choice = builder.counter(self.count)
        self.out, self.error = Var("out", REAL, "shared", self.count), Var("error", REAL, "shared")
        substitution = Substitution(Interner(), _by_choice(program, models[0], choice))
        products = (
            builder.multiply(substitution.of(factor), _expected(model.tables, choice))
            for factor, model in zip(parts.factors, models, strict=True)
            if model.tables.reward.any()
            or model.tables.reward_error is not None
            or model.tables.accuracy.step_error
        )
        reward = Analysis({}).improved(
            reduce(builder.add, products, substitution.of(parts.certain))
        )
        worst = Expr("max", REAL, (builder.read(self.error), reward.error()))
        body = ir.Assign(self.out, reward.value, choice), ir.Assign(self.error, worst)
        step = (ir.For(counter, self.count, body),)
        self.code = Code(program.with_only(step), (self.out, self.error)).with_drawn(drawn)

    def __call__(self, steps: range) -> tuple[Reals, float]:
        code, out = self.code, np.empty((len(steps), self.count))
        run = jit.sized(_fill, out.size)
        addresses = code.address(self.out), code.address(self.error)
        error = run(code.function(jit.is_compiled(run)), self.machine, steps.start, *addresses, out)
        if not error < math.inf:
            raise FloatingPointError
        return out, error

    @cached_property
    def machine(self) -> Machine:
        return self.code.machine()

    def __getstate__(self) -> dict[str, object]:
        return {name: part for name, part in vars(self).items() if name != "machine"}


def _by_choice(program: ir.Program, model: Model, choice: Expr) -> Values:
    """The state and the action come from tables, and the time stands where the action did."""
    positions = model.space.unpack(model.states.keys)[model.tables.choice_states()]
    columns = (builder.lookup(each.astype(np.int32), choice, INTEGER) for each in positions.T)
    values = {
        var: tuple(next(columns) for _ in range(1 if var.length is None else var.length))
        for var in program.state
    }
    values[program.action] = (builder.lookup(model.tables.action, choice, INTEGER),)
    last = (program.objective.horizon or 1) - 1
    return values | {program.state[-1]: (builder.read(program.action, None, (0, last)),)}


def _expected(tables: Tables, choice: Expr) -> Expr:
    errors = tables.accuracy.reward * np.abs(tables.reward) + tables.accuracy.step_error
    errors += 0 if tables.reward_error is None else tables.reward_error
    table = balls.table_of_doubles(tables.reward, errors, 0)
    return builder.lookup(tables.reward, choice, REAL, balls=table)


def _fill(step: Any, machine: Machine, first: int, results: int, error: int, out: Reals) -> float:
    ints, reals, flat = jit.raw(machine.ints), jit.raw(machine.reals), jit.raw(out)
    count, reals[error] = out.shape[1], 0.0
    for row in range(len(out)):
        ints[m.ACTION] = first + row
        if jit.call_step(step, m.STEP, ints, reals) < 0:
            return np.nan
        for choice in range(count):
            flat[row * count + choice] = reals[results + choice]
    return reals[error]  # type: ignore[no-any-return]
