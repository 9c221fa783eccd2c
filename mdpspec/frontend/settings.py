"""The objective, from `discount`, `horizon`, `objective average` and `time_limit`."""

import math
from decimal import Decimal

from mdpspec.diagnostics import error
from mdpspec.frontend import expressions, precise, syntax
from mdpspec.frontend.context import Context, Scope
from mdpspec.frontend.outline import Outline
from mdpspec.ir import REAL
from mdpspec.tables import Objective

CONFUSABLE_LEAK = 1e-7  # Above this, 1 - x, 1 / (1 + x) and exp(-x) are different doubles.


def objective(context: Context, outline: Outline, clocked: bool) -> Objective:
    uses = outline.uses
    minimise = "cost" in uses and "reward" not in uses
    found = Objective(average="objective" in uses, minimise=minimise, clocked=clocked)
    for keyword, read in (("discount", _discount), ("horizon", steps), ("time_limit", steps)):
        with context.collecting():
            if node := outline.command(keyword):
                found = found._replace(**{keyword: read(context, node)})  # type: ignore[arg-type]
    return found


def steps(context: Context, node: syntax.Command) -> int:
    assert node.value is not None
    what = f"`{node.keyword}`"
    count = expressions.whole_constant(node.value, Scope(context, "none", {}, what), what)
    if count < 1:
        raise error(f"{what} must be at least 1 step, not {count}", node.value.span)
    return count


def _discount(context: Context, node: syntax.Command) -> float:
    assert node.value is not None
    value = expressions.typed(node.value, Scope(context, "none", {}, "`discount`"), REAL)
    constant = context.constant(value, node.value.span, "`discount`")
    discount = float(constant.payload)
    if not 0 <= discount <= 1:
        hint = "it is the worth of a reward one step later, such as 0.95"
        raise error(f"the discount must be from 0 to 1, not {discount:g}", node.value.span, hint)
    return _unlike_a_decimal(discount, constant.precise)


def _unlike_a_decimal(discount: float, meant: Decimal | None) -> float:
    """Solvers take a short decimal at its word, and exp(-1e-9) rounds to 0.999999999.

    The next double is as near, and is known to be uncertain; it stays so in every saved file.
    """
    if meant is None or not 0 < 1 - discount < CONFUSABLE_LEAK or round(discount, 15) != discount:
        return discount
    leak, decimal_leak = precise.rest(meant), round(1 - discount, 15)
    return (
        discount
        if leak == decimal_leak
        else math.nextafter(discount, 1 if leak < decimal_leak else 0)
    )
