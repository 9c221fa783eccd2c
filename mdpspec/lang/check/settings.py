"""The objective, from `discount`, `horizon`, `objective average` and `time_limit`."""

from fractions import Fraction

from mdpspec.core.tables import Objective
from mdpspec.ir import balls as precise
from mdpspec.ir.nodes import REAL
from mdpspec.lang.check import expressions
from mdpspec.lang.check.context import Context, Scope
from mdpspec.lang.check.outline import Outline
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import error


def objective(context: Context, outline: Outline, clocked: bool) -> Objective:
    uses = outline.uses
    minimise = "cost" in uses and "reward" not in uses
    found = Objective(average="objective" in uses, minimise=minimise, clocked=clocked)
    with context.collecting():
        if node := outline.command("discount"):
            found = _with_discount(context, node, found)
    for keyword in ("horizon", "time_limit"):
        with context.collecting():
            if node := outline.command(keyword):
                found = found._replace(**{keyword: steps(context, node)})  # type: ignore[arg-type]
    return found


def steps(context: Context, node: syntax.Command) -> int:
    assert node.value is not None
    what = f"`{node.keyword}`"
    count = expressions.whole_constant(node.value, Scope(context, "none", {}, what), what)
    if count < 1:
        raise error(f"{what} must be at least 1 step, not {count}", node.value.span)
    return count


def _with_discount(context: Context, node: syntax.Command, objective: Objective) -> Objective:
    assert node.value is not None
    value = expressions.typed(node.value, Scope(context, "none", {}, "`discount`"), REAL)
    constant = context.constant(value, node.value.span, "`discount`")
    discount, error_bound = constant.precise or precise.of_discount(constant.payload)
    if not -error_bound <= discount <= 1 + Fraction(error_bound):
        shown = f"{float(discount):g}" if float(discount) != 1 else f"1 + {float(discount - 1):g}"
        hint = "it is the worth of a reward one step later, such as 0.95"
        raise error(f"the discount must be from 0 to 1, not {shown}", node.value.span, hint)
    return objective.with_discount(min(max(discount, Fraction(0)), Fraction(1)), error_bound)
