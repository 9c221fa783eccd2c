"""Turns a query into an objective, rewards, and the states in which an episode stops."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

from mdpspec.core.tables import Objective
from mdpspec.ir import arithmetic, balls
from mdpspec.ir import builder as sc
from mdpspec.ir import nodes as ir
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, SHOWN, Expr
from mdpspec.lang.prism import nodes as syntax
from mdpspec.lang.prism import parser
from mdpspec.lang.prism.expressions import Scope, StateVariable
from mdpspec.lang.prism.system import System
from mdpspec.support.diagnostics import Source, Span, error, listing, suggestion

_PATHS = {"P": ("until",), "T": ("until",), "S": ("condition",)}
_PATHS |= {"R": ("until", "cumulative", "discounted", "long_run")}  # type: ignore[dict-item]
_FORMS = {
    "P": "`F goal` or `condition U goal`",
    "T": "`F goal`",
    "S": "a condition",
    "R": "`F goal`, `C<=steps`, `Cdiscount=factor` or `LRA`",
}


class Task(NamedTuple):
    """What a query adds to a model."""

    objective: Objective = Objective()
    stops: Expr = sc.FALSE  # In these states the only action ends the episode,
    last_step: ir.Block = ()  # after this block.
    each_step: ir.Block = ()  # For every other action,
    on_label: dict[str, ir.Block] = {}  # noqa: RUF012  # and for those of each label.
    final_reward: Expr | None = None
    clock: StateVariable | None = None  # Counts the steps up to a lower step bound.


def chosen_query(
    text: str | None, file: Source | None, properties: Sequence[syntax.Property]
) -> syntax.Query | None:
    """The text is a query, or the name or the number of a property in the file."""
    by_name = {str(number): each for number, each in enumerate(properties, 1)}
    by_name |= {each.name: each for each in properties if each.name}
    names = [each.name or str(number) for number, each in enumerate(properties, 1)]
    offer = f"it has {listing(f'`{name}`' for name in names) or 'none'}"
    if text is None:
        if file and len(properties) != 1:
            raise error("choose one of this file's properties with `--query`", file.path, offer)
        return parser.parse_query(properties[0].tokens) if file else None
    if (name := text.strip().strip('"')) in by_name:
        return parser.parse_query(by_name[name].tokens)
    source = Source("--query", text)
    if name.replace("-", "_").isidentifier() or name.isdecimal():
        if file:
            raise error(
                f"there is no property `{name}`", file.path, suggestion(name, names) or offer
            )
        hint = "give its file with `--properties`, or write it out, as in 'Pmax=? [F x=1]'"
        raise error(f"`{name}` can only be the name of a property", source.line_span(1), hint)
    definitions, written = parser.parse_properties(source)
    if definitions or len(written) != 1:
        raise error("this must be one query", source.line_span(1), "as in 'Pmax=? [F x=1]'")
    return parser.parse_query(written[0].tokens)


def task_of(query: syntax.Query, system: System) -> Task:
    _require_supported(query, system)
    scope, path = system.query_scope(), query.path
    objective = Objective(minimise=query.direction == "min" and not system.is_chain)
    if query.operator == "P":
        return _reachability(path, scope, objective)
    task = _with_rewards(Task(objective), query, system, scope)
    match path.kind:
        case "until":
            assert path.value is not None
            goal = scope.typed(path.value, BOOL)
            return task._replace(objective=objective._replace(must_end=True), stops=goal)
        case "cumulative":
            assert path.steps is not None
            steps = _window(path.steps, scope)[1]
            task = task if steps else Task()
            return task._replace(objective=objective._replace(horizon=steps or 1))
        case "discounted":
            assert path.value is not None
            return task._replace(objective=_discounted(objective, path.value, scope))
    return task._replace(objective=objective._replace(average=True))


def _require_supported(query: syntax.Query, system: System) -> None:
    operator, path = query.operator, query.path
    word = query.span.text
    if not (query.direction or system.is_chain):
        hint = f"write `{word}min=?` or `{word}max=?`"
        hint = 'write `R{"name"}min=?` or `R{"name"}max=?`' if query.structure else hint
        raise error("in an MDP the answer depends on the policy", query.span, hint)
    if query.structure and operator != "R":
        raise error("only `R` takes the name of rewards", query.structure.span)
    is_plain = operator == "P" or path.kind != "until" or not (path.holding or path.steps)
    if path.kind not in _PATHS[operator] or not is_plain:
        what = "a bare condition" if path.kind == "condition" else f"`{path.span.text}`"
        if path.kind == "condition" and re.match(r"I\s*=", path.span.text):
            what = "`I` (instantaneous reward)"
        what += " with a step bound" if path.kind == "until" and path.steps else ""
        raise error(
            f"`{word}` over {what} is not supported", path.span, f"it takes {_FORMS[operator]}"
        )
    if path.kind == "cumulative" and not (path.steps and path.steps.relation in ("<", "<=")):
        message = "`C` without an upper bound (the total reward) is not supported"
        raise error(message, path.span, f"`R` takes {_FORMS['R']}")


def _pay(objective: Objective, amount: Expr, span: Span) -> ir.Block:
    amount = sc.retyped(amount, REAL)
    return (ir.Pay(0, sc.negate(amount) if objective.minimise else amount, span),)


def _reachability(path: syntax.Path, scope: Scope, objective: Objective) -> Task:
    """Stopping in a goal pays 1, and so does being in one at the horizon."""
    assert path.value is not None
    goal, clock = scope.typed(path.value, BOOL), None
    holds = scope.typed(path.holding, BOOL) if path.holding else sc.TRUE
    first, last = _window(path.steps, scope) if path.steps else (0, None)
    counting: ir.Block = ()
    if first:
        name = next(
            each
            for each in ("steps" + "_" * n for n in range(999))
            if each not in scope.names.variables
        )
        clock = StateVariable(name, path.span, False, None)
        clock.high = first
        later = sc.extreme("min", sc.add(clock.value({}), sc.ONE), sc.constant(first))
        goal = sc.both(sc.compare("==", clock.value({}), sc.constant(first)), goal)
        counting = (ir.Assign(clock.next, later),)
    prize = sc.choose(goal, sc.constant(objective.sign), sc.constant(0.0))
    return Task(
        objective._replace(horizon=None if last is None else max(last, 1)),
        stops=sc.TRUE if last == 0 else sc.either(goal, sc.negation(holds)),
        last_step=(ir.Pay(0, prize, path.value.span),),
        each_step=counting,
        final_reward=prize if last else None,
        clock=clock,
    )


def _window(steps: syntax.Steps, scope: Scope) -> tuple[int, int | None]:
    """The first step and the last that a bound allows."""
    values = [scope.constant(each, INTEGER).payload for each in steps.values]
    low, high = values[0], values[-1]
    windows = {"<": (0, high - 1), "<=": (0, high), ">": (low + 1, None), ">=": (low, None)}
    first, last = windows.get(steps.relation, (low, high))
    if low < 0 or (last is not None and last < first):
        raise error("this bound is negative, or allows no step", steps.span)
    return first, last


def _discounted(objective: Objective, node: syntax.Expression, scope: Scope) -> Objective:
    constant = scope.constant(node, REAL)
    discount, error_bound = constant.precise or balls.of_discount(constant.payload)
    if not 0 <= discount < 1:
        raise error(f"the discount must be from 0 to under 1, not {float(discount):g}", node.span)
    return objective.with_discount(Fraction(discount), error_bound)


def _with_rewards(task: Task, query: syntax.Query, system: System, scope: Scope) -> Task:
    objective, path = task.objective, query.path
    if query.operator == "T":
        return task._replace(each_step=_pay(objective, sc.ONE, query.span))
    if query.operator == "S":
        assert path.value is not None
        share = sc.choose(scope.typed(path.value, BOOL), sc.ONE, sc.ZERO)
        return task._replace(each_step=_pay(objective, share, path.span))
    by_label: dict[str | None, list[syntax.Reward]] = {}
    for item in _structure(query, system, scope).items:
        by_label.setdefault(item.action.label if item.action else None, []).append(item)
    blocks = {
        label: _pay(objective, _total(items, scope, path.kind == "until"), items[0].amount.span)
        for label, items in by_label.items()
    }
    on_label = {label: block for label, block in blocks.items() if label is not None}
    return task._replace(each_step=blocks.get(None, ()), on_label=on_label)


def _total(items: Iterable[syntax.Reward], scope: Scope, needs_sign: bool) -> Expr:
    terms = []
    for _, guard, node in items:
        amount = scope.number(node)
        if needs_sign:
            message, bounds = f"`R` over `F` needs rewards of 0 or more, not {SHOWN}", (0, math.inf)
            amount = sc.check(
                sc.within(amount, *bounds), amount, node.span, message, amount, bounds=bounds
            )
        terms.append(sc.choose(scope.typed(guard, BOOL), amount, sc.ZERO))
    return reduce(lambda total, term: arithmetic.binary("+", total, term, node.span), terms)


def _structure(query: syntax.Query, system: System, scope: Scope) -> syntax.Rewards:
    """The rewards that the query names or numbers; by default the first."""
    node, names = query.structure, [each.name for each in system.rewards]
    if not names:
        raise error("the model has no `rewards`", query.span, "`T` in place of `R` counts steps")
    if node and node.op == "STRING":
        if node.text not in names:
            offer = f"there are {listing(filter(None, names))}" if any(names) else None
            raise error(
                f"there are no rewards {node.text}",
                node.span,
                suggestion(node.text, names) or offer,
            )
        return system.rewards[names.index(node.text)]
    number = scope.constant(node, INTEGER).payload if node else 1
    if node and not 1 <= number <= len(names):
        raise error(f"the rewards are numbered from 1 to {len(names)}, so not {number}", node.span)
    structure: syntax.Rewards = system.rewards[number - 1]
    return structure
