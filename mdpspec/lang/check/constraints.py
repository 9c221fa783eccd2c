"""`subject to`: limits on tracked figures."""

from collections.abc import Sequence

from mdpspec.core.tables import Constraint
from mdpspec.ir.nodes import REAL
from mdpspec.lang.check import expressions
from mdpspec.lang.check.context import Context, Scope
from mdpspec.lang.check.outline import Outline
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import error, suggestion


def lower_constraints(
    context: Context, outline: Outline, tracked: Sequence[str]
) -> tuple[Constraint, ...]:
    found = []
    for node in outline.commands("subject"):
        with context.collecting():
            found.append(_constraint(context, node, tracked))
    return tuple(found)


def _constraint(context: Context, node: syntax.Command, tracked: Sequence[str]) -> Constraint:
    match node.value:
        case syntax.Comparison(("<=" | ">=" as relation,), (syntax.Name() as name, limit)):
            # After another fault, a `track` line may have been skipped.
            if name.text not in tracked and not context.faults:
                hint = suggestion(name.text, tracked) or f"add `track {name.text} = ...` to a step"
                raise error(f"there is no tracked figure `{name.text}`", name.span, hint)
            value = expressions.typed(limit, Scope(context, "none", {}, "a limit"), REAL)
            number = float(context.constant(value, limit.span, "a limit").payload)
            return Constraint(name.text, relation == "<=", number, node.span)
    hint = "write `subject to lost <= 0.08`, or `>=`, with a line for each limit"
    raise error("a limit compares one tracked figure with a constant", node.span, hint)
