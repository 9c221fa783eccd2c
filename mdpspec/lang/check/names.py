"""Name resolution: what a name means in a scope."""

from mdpspec.core.grid import DIRECTIONS
from mdpspec.ir.nodes import BOOL, Var
from mdpspec.lang.check.containers import Constants, Value
from mdpspec.lang.check.context import Context, Scope
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import SpecError, error, suggestion

BUILT_IN_NAMES = ("bool", "cells", "time", "back", *DIRECTIONS)
_COMMON_MISTAKES = {"True": "write `true`", "False": "write `false`", "pos": "`grid` declares it"}
_COMMON_MISTAKES |= {"mark": "only a `cell` line has it", "direction": "only `moves` has it"}
_INSTEAD_OF_STATE = {
    "a function": "pass it as an argument",
    "the set of an argument": "give the widest set, and narrow it with a guard: `when ...`",
    "a parameter": "name a formula of the state with `let`",
    "a `cell` line": "pay or test it in the block of `moves`, or in `each step`",
}


class NeedsClock(Exception):
    """The spec reads `time`, so it is checked again with that variable."""


def lookup(name: syntax.Name, scope: Scope) -> Value:
    context, text = scope.context, name.text
    if name.primed and (text in scope.locals or text in context.constants):
        hint = "only state variables have next values; leave out the prime"
        raise error(f"`{text}` is not a state variable", name.span, hint)
    if text in scope.locals:
        value = scope.locals[text]
        if value is None:
            raise SpecError  # Its definition has been reported.
        return context.read(value) if isinstance(value, Var) else value
    if text in context.variables:
        return _state_variable(name, scope)
    if text in context.constants:
        definition = context.constants[text]("latest" if scope.view == "latest" else "state")
        value = definition.get()
        if definition.reads_state and scope.view == "none":
            raise _state_not_visible(name, scope)
        return value
    return _built_in(name, scope)


def _state_variable(name: syntax.Name, scope: Scope) -> Value:
    if scope.view == "none":
        raise _state_not_visible(name, scope)
    if name.primed and name.text not in scope.context.declared:
        raise error("`time` has no next value", name.span, "write `time + 1`")
    if name.primed and scope.view != "step":
        hint = "leave out the prime; next values exist only in actions and `each step`"
        raise error(f"{scope.place} cannot read `{name.span.text}`", name.span, hint)
    scope.context.state_reads += 1
    variable = scope.context.variables[name.text].get()
    return variable.value(is_next=name.primed or scope.view == "latest")


def _state_not_visible(name: syntax.Name, scope: Scope) -> SpecError:
    hint = _INSTEAD_OF_STATE.get(scope.place, "only constants fit here")
    return error(f"{scope.place} cannot read the state, as `{name.text}` does", name.span, hint)


def _built_in(name: syntax.Name, scope: Scope) -> Value:
    context, text = scope.context, name.text
    if name.primed and text != "time":
        raise unknown(name, scope)
    if text in context.families or text in (*DIRECTIONS, "back"):
        return context.symbol(text)
    if text in scope.built_in:
        return scope.built_in[text]()
    if text == "bool":
        return Constants(range(2), BOOL, is_set=True)
    if text == "cells":
        return context.require_board(name.span).cells
    if text == "time":
        raise NeedsClock(name)
    raise unknown(name, scope)


def unknown(name: syntax.Name, scope: Scope) -> SpecError:
    context = scope.context
    known = [*scope.locals, *context.declared, *context.families, "bool", "true", "false"]
    hint = _COMMON_MISTAKES.get(name.text) or suggestion(name.text, known)
    if name.text in context.locals and scope.view != "none":
        line = context.locals[name.text].span.line
        hint = f"the one on line {line} lasts only to the end of its block"
    if name.text in context.functions:
        hint = f"it is a function; call it, as in `{name.text}(...)`"
    if scope.view == "none" and scope.place in ("a domain", "the set of an argument"):
        hint = hint or "declare it with `param` or `let`; symbols join numbers as in `0..5 | {off}`"
    hint = hint or "declare it with `param`, `let` or `state`; a symbol, as in `let kinds = {a, b}`"
    return error(f"unknown name `{name.text}`", name.span, hint)


def bind(scope: Scope, name: syntax.Name, value: Value | Var | None) -> Scope:
    """The scope with one more local, which may not shadow a visible name."""
    if is_visible(name.text, scope):
        hint = "choose another name"
        if name.text not in scope.locals and name.text in scope.context.declared:
            hint = f"it is declared on line {scope.context.declared[name.text].span.line}; {hint}"
        elif name.text not in scope.locals:
            hint = f"it is a symbol; {hint}"
        if name.text in scope.context.variables and scope.view == "step":
            hint = f"to set its next value, write `{name.text}'`"
        raise error(f"the name `{name.text}` is already in use", name.span, hint)
    scope.context.locals[name.text] = name
    return scope.binding(name, value)


def is_visible(text: str, scope: Scope) -> bool:
    context = scope.context
    if text in scope.locals or text in context.families:
        return True
    return is_constant(text, context) if scope.view == "none" else text in context.declared


def is_constant(text: str, context: Context) -> bool:
    """Whether the spec declares the name as something that does not read the state."""
    return text in context.constants and not _reads_state(text, context, set())


def _reads_state(text: str, context: Context, seen: set[str]) -> bool:
    if text in context.variables or text in seen:
        return text in context.variables
    seen.add(text)
    names = syntax.names_in(context.formulas.get(text))
    return any(_reads_state(name.text, context, seen) for name in names)
