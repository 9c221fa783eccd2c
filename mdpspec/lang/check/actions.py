"""Actions and policies. An action is a number; its arguments are digits of that number."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.core.domains import show
from mdpspec.ir import builder
from mdpspec.ir import nodes as ir
from mdpspec.lang.check import comparisons, expressions, literals, moves, names, type_checks
from mdpspec.lang.check.containers import Constants, MixedItems, Series, Table, Value, find
from mdpspec.lang.check.context import Context, Scope, View, require_no_cycle
from mdpspec.lang.check.statements import Body
from mdpspec.lang.check.variables import for_domain, public_domain
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.support.diagnostics import Span, SpecError, error, suggestion
from mdpspec.support.limits import require_within

ACTION = ir.Type("action")


class Group(NamedTuple):
    """The actions of one declaration."""

    node: syntax.Action
    domains: list[Constants]
    numbers: range


class Actions:
    def __init__(self, context: Context, nodes: Sequence[syntax.Action]) -> None:
        self.context = context
        self.var = ir.Var("action", ir.INTEGER, "shared")
        self.groups: list[Group] = []
        self.count = 0
        self.by_name: dict[str, Group | None] = {n.text: None for node in nodes for n in node.names}
        for node in nodes:
            with context.collecting():
                self._add(node)

    def _add(self, node: syntax.Action) -> None:
        scope = Scope(self.context, "none", {}, "the set of an argument")
        domains = [
            expressions.domain_of(each.value, scope) for each in node.arguments if each.value
        ]
        count = len(node.names) * math.prod(domain.most for domain in domains)
        require_within("actions", self.count + count, "the spec has {} actions", node.span)
        self.groups.append(Group(node, domains, range(self.count, self.count + count)))
        self.by_name |= {name.text: self.groups[-1] for name in node.names}
        self.count += count

    def declared(self) -> tuple[ir.Action, ...]:
        return tuple(
            ir.Action(numbers, node.span, node.guard.span if node.guard else None)
            for node, _, numbers in self.groups
        )

    def names(self) -> tuple[str, ...]:
        found: list[str] = []
        for node, domains, _ in self.groups:
            members = [[show(v) for v in public_domain(self.context, d)] for d in domains]
            calls = [f"({', '.join(each)})" if each else "" for each in itertools.product(*members)]
            found += [name.text + call for name in node.names for call in calls]
        return tuple(found)

    def offered(self) -> ir.Expr:
        guards, which = [builder.TRUE], np.zeros(max(self.count, 1), np.int64)
        for group in self.groups:
            with self.context.collecting():
                if (node := group.node.guard) is not None:
                    guard = expressions.typed(node, self._scope(group, "state", "a guard"), ir.BOOL)
                    guards.append(require_no_drawn_param(self.context, guard, node.span, "a guard"))
                    which[group.numbers] = len(guards) - 1
        if (which == which[0]).all():
            return guards[int(which[0])]
        return builder.switch(builder.lookup(which, builder.read(self.var), ir.INTEGER), guards)

    def dispatch(self, slip: syntax.Slip | None, tracked: list[str]) -> ir.Block:
        """The block of whichever action is taken."""
        branches = []
        for group in self.groups:
            with self.context.collecting():
                node, scope = group.node, self._scope(group, "step", "an action")
                moving: ir.Block = ()
                with self.context.collecting():
                    if node.keyword == "moves":
                        moving = moves.move(
                            node, self._offset(group), slip, scope._replace(view="state")
                        )
                body = Body(self.context, node.keyword, tracked).lower(node.body, scope)
                is_taken = builder.compare(
                    "<", builder.read(self.var), builder.constant(group.numbers.stop)
                )
                branches.append(
                    (builder.TRUE if group is self.groups[-1] else is_taken, moving + body)
                )
        return branches[0][1] if len(branches) == 1 else (ir.If(tuple(branches), is_ordered=True),)

    def _offset(self, group: Group) -> ir.Expr:
        first, last = group.numbers[0], group.numbers[-1]
        if first == last:
            return builder.ZERO
        return builder.subtract(
            builder.read(self.var, None, (first, last)), builder.constant(first)
        )

    def _scope(self, group: Group, view: View, place: str) -> Scope:
        scope, stride = Scope(self.context, "state", {}, place), len(group.numbers)
        for argument, domain in zip(group.node.arguments, group.domains, strict=True):
            stride //= domain.most
            value = domain.at(builder.digit(self._offset(group), stride, domain.most))
            scope = names.bind(scope, argument.name, value)
        return scope._replace(view=view)


class Policies:
    """In a policy's result, names resolve to actions first, and a symbol names an action."""

    def __init__(self, actions: Actions, nodes: Sequence[syntax.Definition]) -> None:
        self.actions, self.context = actions, actions.context
        self.nodes = {node.name.text: node for node in nodes}

    def lower(self) -> dict[str, ir.Policy]:
        policies = {}
        for name, node in self.nodes.items():
            with self.context.collecting():
                scope = Scope(self.context, "state", {}, "a policy")
                number = type_checks.of_type(self._named(node, scope), ACTION, node.value.span)
                number = require_no_drawn_param(self.context, number, node.value.span, "a policy")
                policies[name] = ir.Policy(number, node.value.span)
        return policies

    def _named(self, node: syntax.Definition, scope: Scope) -> Value:
        require_no_cycle(node.name, scope.calls)
        try:
            return self._picked(node.value, scope._replace(calls=(*scope.calls, node.name)))
        except MixedItems:
            raise type_checks.mixed(node.value.span) from None

    def _picked(self, node: syntax.Expression, scope: Scope) -> Value:
        value = self._result(node, scope)
        if not (isinstance(value, ir.Expr) and value.type.kind == "symbol"):
            return value
        codes = [self.context.code(name) for name in self.actions.names()]
        found, number = find(Constants(np.array(codes), value.type), value)
        message, bounds = f"there is no action `{ir.SHOWN}`", (0, len(codes) - 1)
        return builder.retyped(
            builder.check(found, number, node.span, message, value, bounds=bounds), ACTION
        )

    def _result(self, node: syntax.Expression, scope: Scope) -> Value:
        context = self.context
        match node:
            case syntax.Operation("if", (condition, yes, no)):
                test = expressions.typed(condition, scope, ir.BOOL)
                return expressions.conditional(test, yes, no, scope, self._picked)
            case syntax.Operation("[]", (container, key)):
                values = self._result(container, scope), expressions.value(key, scope)
                return comparisons.element(context, *values, [container.span, key.span])
            case syntax.Collection("list" | "table", clauses=()):
                items = literals.collection(node._replace(shape="list"), scope, self._picked)
                keys = literals.collection(
                    node._replace(shape="set", items=node.keys), scope, expressions.value
                )
                assert isinstance(items, Series) and isinstance(keys, Series)
                return Table(keys, items) if node.keys else items
            case syntax.Name(text) if text in self.nodes and text not in self.actions.by_name:
                return self._named(self.nodes[text], scope)
            case syntax.Name(text) if text not in scope.locals and (
                text in self.actions.by_name or text not in context.declared
            ):
                return self._action(syntax.Call(node, (), node.span), scope)
            case syntax.Call(syntax.Name(text)) if (
                text in context.functions and text not in self.actions.by_name
            ):
                return expressions.inline(context.functions[text], node, scope, self._result)
            case syntax.Call():
                return self._action(node, scope)
        return expressions.value(node, scope)

    def _action(self, call: syntax.Call, scope: Scope) -> ir.Expr:
        name = call.function
        if name.text not in self.actions.by_name:
            hint = suggestion(name.text, self.actions.by_name) or "a policy names an action"
            raise error(f"there is no action `{name.text}`", name.span, hint)
        if (group := self.actions.by_name[name.text]) is None:
            raise SpecError  # Its declaration has been reported.
        expressions.require_arguments(call, len(group.domains), len(group.domains))
        number = builder.constant([each.text for each in group.node.names].index(name.text))
        for argument, domain in zip(call.arguments, group.domains, strict=True):
            value = for_domain(
                self.context, expressions.value(argument, scope), domain, argument.span
            )
            found, place = find(domain, value)
            message = f"`{name.text}` takes {public_domain(self.context, domain)}, not {ir.SHOWN}"
            place = builder.check(
                found, place, argument.span, message, value, bounds=(0, domain.most - 1)
            )
            number = builder.add(builder.multiply(number, domain.length), place)
        return builder.retyped(builder.add(number, builder.constant(group.numbers.start)), ACTION)


def require_no_drawn_param(context: Context, value: ir.Expr, span: Span, place: str) -> ir.Expr:
    if context.drawn in value.reads:
        hint = "a `param ~` may affect only rewards and probabilities"
        raise error(f"{place} cannot depend on a drawn parameter", span, hint)
    return value
