"""Turns the status that a driver stopped with into a diagnostic."""

from collections.abc import Sequence

from mdpspec.codegen import memory as m
from mdpspec.codegen.code import Code
from mdpspec.codegen.memory import Machine
from mdpspec.core.distributions import LAWS, PROPORTIONAL, WITH_REMAINDER
from mdpspec.core.domains import show
from mdpspec.core.states import State
from mdpspec.ir.nodes import Action, Program
from mdpspec.support.diagnostics import Span, SpecError, error
from mdpspec.support.limits import Refusal, limit, refusal


def present_state(code: Code, machine: Machine) -> State:
    first = machine.ints[m.STATE]
    return code.space.state(machine.ints[first : first + len(code.space.slots)].tolist())


def declaration(program: Program, action: int) -> Action:
    return next(each for each in program.actions if action in each.numbers)


def situation(code: Code, machine: Machine, action: int | None) -> list[str]:
    """Notes on the state, and the action if there is one."""
    notes = [f"state: {present_state(code, machine)}"] if code.space.slots else []
    if action is not None and action >= 0:
        notes.append(f"action: {code.program.action_names[action]}")
    return notes


def fault(code: Code, machine: Machine, status: int, notes: Sequence[str]) -> SpecError:
    if status <= m.FIRST_CHECK:
        check, vocabulary = code.checks[m.FIRST_CHECK - status], code.program.vocabulary
        shown = [
            vocabulary.value(each.type, machine[each.type.kind == "real"][m.SHOWN + place].item())
            for place, each in enumerate(check.operands[2:])
        ]
        return SpecError(check.payload.diagnostic(shown, notes))
    problem = _driver_fault(code, machine, status)
    problem.diagnostics = (problem.diagnostics[0]._replace(notes=tuple(notes)),)
    return problem


def not_offered(program: Program, state: object, action: int) -> SpecError:
    where = f" at {state}" if program.variables else ""
    message = f"`{program.action_names[action]}` is not offered{where}: its guard does not hold"
    return error(message, declaration(program, action).guard)


def no_start(program: Program) -> SpecError:
    hint = "loosen the conditions on a start, or start away from the terminal states"
    return error("no start is left: each one is terminal or ruled out", program.start_span, hint)


def _driver_fault(code: Code, machine: Machine, status: int) -> SpecError:
    program, label = code.program, code.labels[machine.ints[m.SITE]]
    span, shown = label.span or program.actions[0].span, show(float(machine.reals[m.SHOWN]))
    match status:
        case m.NO_START:
            return no_start(program)
        case m.NO_ACTION:
            hint = "mark such states with `terminal when`, or loosen a guard"
            guard = next((action.guard for action in program.actions if action.guard), span)
            return error("no action is offered in a state that is not terminal", guard, hint)
        case m.BAD_WEIGHT:
            return error(f"a probability is negative: {shown}", span)
        case m.BAD_TOTAL:
            return _bad_total(label.kind, shown, span)
        case m.BAD_PARAMETERS:
            name, law = next(pair for pair in LAWS.items() if pair[1].number == label.kind)
            values = machine.reals[m.LABELS + m.RECORD * label.number + m.PARAMETERS :]
            given = ", ".join(
                f"{p} = {show(float(values[at]))}" for at, p in enumerate(law.parameters)
            )
            return error(f"`{name}` needs {law.needs}, but has {given}", span)
        case m.HUGE_DRAW:
            return error("this draw can be beyond 2^52", span, "draw in larger units")
        case m.ENDLESS:
            hint = "make sure that its condition comes to be false"
            return error(
                f"this loop can still be running after {m.MOST_ROUNDS:,} rounds", span, hint
            )
    return _refusal(status, span)


def _bad_total(law: int, total: str, span: Span) -> SpecError:
    if law == PROPORTIONAL:
        return error(f"the weights sum to {total}, so they cannot be normalized", span)
    hint = "write exact fractions such as 1 / 3, or scale weights with `normalize`"
    more = "more than" if law == WITH_REMAINDER else "not"
    return error(f"the probabilities sum to {total}, {more} 1", span, hint)


def _refusal(status: int, span: Span) -> Refusal:
    name, what = {
        m.TOO_MANY_VALUES: ("outcomes", "this distribution has over {:,} values"),
        m.NEEDS_ROWS: ("outcomes", "this step has over {:,} distinct outcomes at once"),
        m.OUT_OF_WORK: ("operations", "this step takes over {:,} operations"),
    }[status]
    return refusal(name, what.format(limit(name)), span)
