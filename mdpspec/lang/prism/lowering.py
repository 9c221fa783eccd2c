"""Joins a system and a query into one program of the IR."""

from collections.abc import Sequence
from typing import NamedTuple

from mdpspec.core import distributions as laws
from mdpspec.core.domains import Domain, Variable
from mdpspec.ir import builder as sc
from mdpspec.ir import nodes as ir
from mdpspec.ir.nodes import INTEGER, REAL, Expr
from mdpspec.lang.prism.commands import dispatch
from mdpspec.lang.prism.composition import Lister, unused
from mdpspec.lang.prism.queries import Task
from mdpspec.lang.prism.system import System
from mdpspec.support.diagnostics import Span


class Arm(NamedTuple):
    """Some actions with consecutive numbers."""

    names: Sequence[str]
    offered: Expr
    block: ir.Block
    span: Span


class Lowered(NamedTuple):
    program: ir.Program
    deadlock: int  # The action that stays put where no command is enabled.


def lower(system: System, task: Task) -> Lowered:
    var, span = ir.Var("action", INTEGER, "shared"), system.source.line_span(1)
    arms = _chain(system, task, span) if system.is_chain else _choices(system, task, sc.read(var))
    taken = {each.name for each in system.composed}
    deadlock = sum(len(arm.names) for arm in arms)
    arms.append(Arm([unused("deadlock", taken)], system.is_deadlocked, (), span))
    ends = [sum(len(arm.names) for arm in arms[: at + 1]) for at in range(len(arms))]
    action = sc.read(var, None, (0, deadlock + 1))
    offered = _by_action(
        action, [(end - 1, arm.offered) for end, arm in zip(ends, arms, strict=True)]
    )
    step = (
        *task.each_step,
        *dispatch(action, [(end - 1, arm.block) for end, arm in zip(ends, arms, strict=True)]),
    )
    if not sc.is_value(task.stops, 0):
        arms.append(Arm([unused("stop", taken)], task.stops, (), span))
        ends.append(deadlock + 2)
        is_stop = sc.compare("==", action, sc.constant(deadlock + 1))
        offered = sc.choose(task.stops, is_stop, sc.choose(is_stop, sc.FALSE, offered))
        step = ir.If(((is_stop, (*task.last_step, ir.Stop("ended"))),)), *step
    variables = [*system.names.variables.values(), *filter(None, [task.clock])]
    resetting = (ir.Assign(task.clock.next, sc.ZERO),) if task.clock else ()
    program = ir.Program(
        objective=task.objective,
        vocabulary=ir.Vocabulary((), None),
        variables=tuple(
            Variable(each.name, Domain(range(each.low, each.high + 1), each.type.kind))  # type: ignore[arg-type]
            for each in variables
        ),
        state=tuple(each.now for each in variables),
        next=tuple(each.next for each in variables),
        holds_all_states=False,
        action=var,
        action_names=tuple(name for arm in arms for name in arm.names),
        actions=tuple(
            ir.Action(range(end - len(arm.names), end), arm.span, arm.span)
            for end, arm in zip(ends, arms, strict=True)
        ),
        is_bandit=False,
        tracked=(),
        drawn=ir.Var("drawn", REAL, "shared", 0),
        setup=(),
        start=(*resetting, *system.start()),
        start_span=system.init.span if system.init else span,
        uniform_starts=(),
        assertions=(),
        ending=sc.ZERO,
        offered=offered,
        step=step,
        cell_rewards=(),
        final_reward=task.final_reward,
        policies={},
        offers=_offers(system, task, deadlock),
    )
    return Lowered(program, deadlock)


def _offers(system: System, task: Task, deadlock: int) -> ir.Offers:
    lister = Lister(deadlock + 2)
    if system.is_chain:
        block = lister.append(sc.ZERO, sc.negation(system.is_deadlocked))
    else:
        block = lister.extend(system.composed)
    block += lister.append(sc.constant(deadlock), sc.compare("==", lister.length, sc.ZERO))
    stopping = lister.append(sc.constant(deadlock + 1), sc.TRUE)
    return lister.offers((ir.If(((task.stops, stopping), (sc.TRUE, block))),))


def _choices(system: System, task: Task, action: Expr) -> list[Arm]:
    return [
        Arm(
            list(each.action_names()),
            each.offers(action),
            (*task.on_label.get(each.label, ()), *each.step(action)),
            each.span,
        )
        for each in system.composed
    ]


def _chain(system: System, task: Task, span: Span) -> list[Arm]:
    """A Markov chain has one action, which takes each enabled choice with the same probability."""
    if not system.composed:
        return []
    var, most = ir.Var("choice", INTEGER, "local"), system.composed[-1].numbers.stop
    choice, picking = sc.ZERO, list[ir.Statement]()
    if most > 1:
        lister, place = Lister(most), ir.Var("place", INTEGER, "local")
        listing = lister.offers(lister.extend(system.composed))
        count = sc.read(listing.length, None, (1, most))
        drawing = (ir.Draw(place, laws.UNIFORM, (count,), system.composed[0].span),)
        several = sc.compare(">", count, sc.ONE)
        picked = sc.read(listing.actions, sc.read(place, None, (0, most - 1)), (0, most - 1))
        picking += [*listing.block, ir.Assign(place, sc.ZERO), ir.If(((several, drawing),))]
        picking.append(ir.Assign(var, picked))
        choice = sc.read(var, None, (0, most - 1))
    arms = _choices(system, task, choice)
    cases = [(each.numbers[-1], arm.block) for each, arm in zip(system.composed, arms, strict=True)]
    block = *picking, *dispatch(choice, cases)
    return [Arm(["step"], sc.negation(system.is_deadlocked), block, span)]


def _by_action(action: Expr, cases: Sequence[tuple[int, Expr]]) -> Expr:
    """As `dispatch`, for a value."""
    if len(cases) == 1:
        return cases[0][1]
    half = len(cases) // 2
    is_early = sc.compare("<=", action, sc.constant(cases[half - 1][0]))
    return sc.choose(is_early, _by_action(action, cases[:half]), _by_action(action, cases[half:]))
