"""Lints: likely mistakes that are well typed, such as dead stores and unused draws."""

import re
from collections.abc import Iterator
from contextlib import suppress

from mdpspec.ir.nodes import Expr
from mdpspec.lang.check import names
from mdpspec.lang.check.context import Context, Scope
from mdpspec.lang.check.grids import ATTRIBUTES
from mdpspec.lang.check.outline import Outline
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import Diagnostic, SpecError, suggestion


def lint(context: Context, outline: Outline) -> Iterator[Diagnostic]:
    each_step = outline.sections["each step"].body if "each step" in outline.sections else ()
    for action in outline.actions:
        yield from _dead_stores(context, action.body, each_step)
        if action.keyword == "moves" and (action.names[1:] or outline.slip):
            yield from _dead_move(action, action.body + each_step)
    for section in outline.sections.values():
        yield from _dead_stores(context, section.body, ())
    for body in (*(action.body for action in outline.actions), each_step):
        yield from _dry_flows(body, body is not each_step and _passes_time(each_step))
    yield from _unread_attributes(context, outline)
    for function in context.functions.values():
        yield from _unknown_names(context, function, outline)
    yield from _impossible_comparisons(outline)
    for param in outline.definitions("param"):
        with suppress(SpecError):  # Its fault has been recorded.
            yield from _misspelt_string(context, param, outline)


def strings_in(node: object) -> list[str]:
    literals = (each.value for each in syntax.walk(node) if isinstance(each, syntax.Literal))
    return [value for value in literals if isinstance(value, str)]


def _misspelt_string(
    context: Context, param: syntax.Definition, outline: Outline
) -> Iterator[Diagnostic]:
    """A parameter is "LIFO" where the spec tests for "lifo", and so would take the other branch."""
    value = context.constants[param.name.text]("state").get()
    if not (isinstance(value, Expr) and value.is_constant and value.type.kind == "symbol"):
        return
    text = context.vocabulary.value(value.type, value.payload)
    others = [node for node in outline.declarations if node is not param]
    if len(text) < 2 or text in context.families or text in strings_in(others):
        return
    tests = [node for node in syntax.walk(others) if isinstance(node, syntax.Comparison)]
    for known in strings_in(tests):
        if _folded(known) == _folded(text) != "":
            message = f'`{param.name.text}` is "{text}", but the spec tests for "{known}"'
            yield Diagnostic(message, param.span, "spell them alike")
            return


def _folded(text: str) -> str:
    return re.sub(r"[\s_]|(?<=\w)-", "", text.casefold())


def _dead_stores(
    context: Context, block: syntax.Block, after: syntax.Block, changing: tuple[str, ...] = ()
) -> Iterator[Diagnostic]:
    """Draws that nothing reads, and next values that are replaced unread.

    `after` runs next, and `changing` are the visible `var`s, which outlive the block.
    """
    for place, node in enumerate(block):
        if isinstance(node, syntax.Assignment) and node.keyword == "var":
            changing = (*changing, node.target.text)
        if isinstance(node, syntax.Choice):
            for branch in node.branches:
                yield from _dead_stores(context, branch.body, block[place + 1 :] + after, changing)
        elif isinstance(node, syntax.Loop):
            yield from _dead_stores(context, node.body, (), changing)
        elif isinstance(node, syntax.Assignment) and node.target.primed:
            if _liveness(node, block[place + 1 :] + after) == "dead":
                message = f"this value of `{node.target.span.text}` is always replaced unread"
                hint = f"to build on it, read `{node.target.span.text}`, with its prime"
                yield Diagnostic(message, node.span, hint)
        elif isinstance(node, syntax.Assignment) and node.draws:
            outlives = not node.keyword and node.target.text in changing
            yield from () if outlives else _unused_draw(context, node, block[place + 1 :])


def _passes_time(node: object) -> bool:
    return any(getattr(each, "keyword", "") in ("takes", "rates") for each in syntax.walk(node))


def _dry_flows(block: syntax.Block, passes_later: bool) -> Iterator[Diagnostic]:
    """Payments `per time` after which no time can pass."""
    for node in reversed(block):
        if isinstance(node, syntax.Payment) and node.flows and not passes_later:
            hint = "a flow counts from its line on, so put it before the `takes` or `rates`"
            yield Diagnostic("no time passes after this in the step", node.span, hint)
        elif isinstance(node, syntax.Choice):
            for branch in node.branches:
                yield from _dry_flows(branch.body, passes_later)
        elif isinstance(node, syntax.Loop):
            yield from _dry_flows(node.body, passes_later or _passes_time(node))
        passes_later = passes_later or _passes_time(node)


def _dead_move(moves: syntax.Action, rest: syntax.Block) -> Iterator[Diagnostic]:
    target = syntax.Name("pos", moves.span, primed=True)
    if _liveness(syntax.Assignment("", target, (), False, target, moves.span), rest) == "dead":
        hint = "to go on from where the move led, read `pos'`, with its prime"
        yield Diagnostic("the `pos'` of these moves is always replaced unread", moves.span, hint)


def _unused_draw(
    context: Context, node: syntax.Assignment, rest: syntax.Block
) -> Iterator[Diagnostic]:
    text = node.target.text
    if text in context.declared or _is_misspelt(context, text):
        return
    if any(name.text == text for name in _names_read(rest)):
        return
    hint = suggestion(text, context.variables) or "use it or remove it"
    hint = "draw it into a name, then write `cost name`" if text == "cost" else hint
    yield Diagnostic(f"the draw `{text}` is never used", node.target.span, hint)


def _names_read(block: syntax.Block) -> Iterator[syntax.Name]:
    target = None  # The walk meets an assignment just before its target.
    for each in syntax.walk(block):
        if isinstance(each, syntax.Assignment):
            target = each.target
        elif isinstance(each, syntax.Name) and each is not target:
            yield each


def _is_misspelt(context: Context, text: str) -> bool:
    """Whether a fault already points to the place that was meant to read this name."""
    clues = f"did you mean `{text}`?", f"unknown name `{text}`"
    return any(fault.hint in clues or fault.message in clues for fault in context.faults)


def _liveness(setting: syntax.Assignment, block: syntax.Block) -> str | None:
    """Gives "dead" if all paths overwrite a value unread, "live" if one may read it, or None."""
    for node in block:
        if isinstance(node, syntax.Assignment) and _same_target(setting, node):
            return "live" if _may_read(setting, node.value) else "dead"
        if isinstance(node, syntax.Choice):
            found = {_liveness(setting, branch.body) for branch in node.branches}
            if "live" in found or _may_read(setting, [branch.test for branch in node.branches]):
                return "live"
            if found == {"dead"} and (node.keyword != "if" or not node.branches[-1].test):
                return "dead"
        elif _may_read(setting, node):
            return "live"
    return None


def _same_target(one: syntax.Assignment, other: syntax.Assignment) -> bool:
    if not other.target.primed or other.target.text != one.target.text:
        return False
    is_fixed = all(isinstance(index, syntax.Literal) for index in one.indices)
    texts = [[index.span.text for index in node.indices] for node in (one, other)]
    return not other.indices or (is_fixed and texts[0] == texts[1])


def _may_read(setting: syntax.Assignment, node: object) -> bool:
    return any(
        (isinstance(each, syntax.Name) and each.primed and each.text == setting.target.text)
        or (isinstance(each, syntax.Command) and each.keyword in ("end", "break"))
        for each in syntax.walk(node)
    )


def _unread_attributes(context: Context, outline: Outline) -> Iterator[Diagnostic]:
    own = [each.name for cell in outline.cells for each in cell.attributes if each.is_own]
    nodes = syntax.walk(outline.declarations if own else ())
    read = {node.name.text for node in nodes if isinstance(node, syntax.Field)}
    for name in own:
        if name.text not in (*read, *ATTRIBUTES) and not _is_misspelt(context, name.text):
            hint = suggestion(name.text, [*ATTRIBUTES, *read]) or f"read it as `pos.{name.text}`"
            yield Diagnostic(f"the attribute `{name.text}` is never read", name.span, hint)


def _unknown_names(
    context: Context, function: syntax.Definition, outline: Outline
) -> Iterator[Diagnostic]:
    """A function is checked at each call; this covers one that is never called."""
    nodes = list(syntax.walk(function.value))
    labels = {node.function for node in nodes if isinstance(node, syntax.Call)}
    labels |= {node.name for node in nodes if isinstance(node, syntax.Field)}
    bound = [*function.parameters, *(n.name for n in nodes if isinstance(n, syntax.Clause))]
    scope = Scope(context, "none", {name.text: None for name in bound})
    known = {*scope.locals, *context.declared, *context.families, *names.BUILT_IN_NAMES}
    known |= {name.text for action in outline.actions for name in action.names}
    for name in syntax.names_in(function.value):
        if name not in labels and name.text not in known:
            yield from names.unknown(name, scope).diagnostics


def _impossible_comparisons(outline: Outline) -> Iterator[Diagnostic]:
    """`x == 7` where x is declared in 0..5. A parameter on either side could make it right."""
    domains = {state.name.text: state.domain for state in outline.states}
    steps = [*outline.actions, *outline.commands("terminal"), outline.sections.get("each step")]
    for node in syntax.walk([*steps, *outline.definitions("let")]):
        match node:
            case syntax.Comparison(("==" | "!=",), (syntax.Name(text, _, False), other)):
                number = _written_number(other)
                if text in domains and number is not None and _lacks(domains[text], number):
                    message = f"`{text}` lies in {domains[text].span.text}, so it is never {number}"
                    yield Diagnostic(message, node.span)


def _lacks(domain: syntax.Expression, number: float) -> bool:
    match domain:
        case syntax.Name("bool"):
            return number not in (0, 1)
        case syntax.Operation("..", ends):
            low, high = map(_written_number, ends)
            return (
                low is not None
                and high is not None
                and (number % 1 > 0 or not low <= number <= high)
            )
        case syntax.Collection("set", items, clauses=()):
            return not {None, number} & set(map(_written_number, items))
    return False


def _written_number(node: syntax.Expression) -> float | None:
    match node:
        case syntax.Literal(int() | float() as number):
            return number
        case syntax.Operation("-", (syntax.Literal(int() | float() as number),)):
            return -number
    return None
