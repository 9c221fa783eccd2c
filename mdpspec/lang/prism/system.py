"""A model's declarations, checked and lowered: all that does not depend on the query."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypeVar

from mdpspec.core import distributions as laws
from mdpspec.ir import builder as sc
from mdpspec.ir import nodes as ir
from mdpspec.ir.nodes import BOOL, INTEGER, REAL, Expr
from mdpspec.lang.prism import nodes as syntax
from mdpspec.lang.prism.commands import Command, lower_command
from mdpspec.lang.prism.composition import compose
from mdpspec.lang.prism.expressions import Names, Scope, StateVariable
from mdpspec.lang.prism.guards import implied_ranges
from mdpspec.support.diagnostics import Source, Span, error, listing, suggestion

UNBOUNDED = -(2**31), 2**31 - 1  # The range of an `int`, as in PRISM.
BUILT_IN_LABELS = '"init"', '"deadlock"'

Declared = TypeVar("Declared")


class Instance(NamedTuple):
    """A module, or a copy of one under other names."""

    name: syntax.Token
    body: syntax.Module
    renamed: dict[str, syntax.Token]

    def scope(self, names: Names) -> Scope:
        return Scope(names, {old: new.text for old, new in self.renamed.items()})


class System:
    def __init__(
        self,
        source: Source,
        declarations: Sequence[syntax.Declaration],
        given: Mapping[str, object],
    ) -> None:
        self.source, self.declarations, self.names = source, declarations, Names(given)
        kind, self.init = self._only(syntax.Kind, "a type"), self._only(syntax.Init, "an `init`")
        self.is_chain = bool(kind and kind.is_chain)
        self.rewards = self._all(syntax.Rewards)
        self._initial: dict[StateVariable, Expr] = {}
        self._declare_definitions()
        instances = self._instances()
        self._check_given()
        variables = self._declare_variables(instances)
        self.names.stop_at_faults()
        for variable, node, scope in variables:
            with self.names.collecting():
                self._settle(variable, node, scope)
        self.names.stop_at_faults()
        commands = [each for instance in instances for each in self._commands(instance)]
        self.labels = {"", *(command.label for command in commands)}
        self._check_the_rest()
        self.names.stop_at_faults()
        self.composed = compose(commands)
        enabled = [each.is_enabled() for each in self.composed]
        self.is_deadlocked = sc.negation(reduce(sc.either, enabled, sc.FALSE))

    def query_scope(self) -> Scope:
        built_in = zip(BUILT_IN_LABELS, (self._is_initial(), self.is_deadlocked), strict=True)
        return Scope(self.names, labels=dict(built_in))

    def start(self) -> ir.Block:
        """Under `init`, draw each variable, and test each conjunct as early as possible."""
        if not self.init:
            return tuple(ir.Assign(v.next, position) for v, position in self._initial.items())
        condition = Scope(self.names, is_next=True).typed(self.init.condition, BOOL)
        ranges, waiting, unset = (
            implied_ranges(condition),
            _conjuncts(condition),
            set(condition.reads),
        )
        block: list[ir.Statement] = []
        for variable in self.names.variables.values():
            first, last = ranges.get(variable.next, (0, variable.high - variable.low))
            drawn, position = ir.Var(variable.name, INTEGER, "local"), sc.constant(first)
            if first < last:
                count = sc.constant(last - first + 1)
                block.append(ir.Draw(drawn, laws.UNIFORM, (count,), self.init.span))
                position = sc.add(sc.read(drawn, None, (0, last - first)), position)
            block.append(ir.Assign(variable.next, position))
            unset.discard(variable.next)
            ready = sc.every([each for each in waiting if not each.reads & unset])
            waiting = [each for each in waiting if each.reads & unset]
            if not sc.is_value(ready, 1):
                block.append(ir.If(((sc.negation(ready), (ir.Stop("rejected"),)),)))
        return tuple(block)

    def _is_initial(self) -> Expr:
        if self.init:
            return Scope(self.names).typed(self.init.condition, BOOL)
        return sc.every([sc.compare("==", sc.read(v.now), at) for v, at in self._initial.items()])

    def _all(self, kind: type[Declared]) -> list[Declared]:
        return [each for each in self.declarations if isinstance(each, kind)]

    def _only(self, kind: type[Declared], what: str) -> Declared | None:
        found = self._all(kind)
        if len(found) > 1:
            first, second = (each.span for each in found[:2])  # type: ignore[attr-defined]
            raise error(f"the model already has {what}, on line {first.line}", second)
        return found[0] if found else None

    def _declare_definitions(self) -> None:
        for each in self._all(syntax.Definition):
            with self.names.collecting():
                if each.name.text in BUILT_IN_LABELS:
                    raise error(f"the label {each.name.text} is built in", each.name.span)
                self.names.declare(each.name.text, each.name.span, each)

    def _check_given(self) -> None:
        constants = [
            name for name, each in self.names.definitions.items() if each.kind == "constant"
        ]
        for name in self.names.given:
            if name not in constants:
                known = (
                    f"it has {listing(f'`{each}`' for each in constants)}" if constants else None
                )
                hint = suggestion(name, constants) or known
                raise error(f"the model has no constant `{name}`", self.source.path, hint)
            with self.names.collecting():
                self.names.constant(name)

    def _instances(self) -> list[Instance]:
        modules = {each.name.text: each for each in self._all(syntax.Module)}
        found: dict[str, Instance] = {}
        for each in self.declarations:
            if not isinstance(each, syntax.Module | syntax.Renaming):
                continue
            with self.names.collecting():
                if earlier := found.get(each.name.text):
                    line = earlier.name.span.line
                    raise error(
                        f"there is already a module of this name, on line {line}", each.name.span
                    )
                if isinstance(each, syntax.Renaming):
                    found[each.name.text] = self._copy(each, modules)
                else:
                    found[each.name.text] = Instance(each.name, each, {})
        if not (found or self.names.faults):
            hint = "write its variables and commands between `module NAME` and `endmodule`"
            raise error("the model has no module", self.source.path, hint)
        return list(found.values())

    def _copy(self, node: syntax.Renaming, modules: dict[str, syntax.Module]) -> Instance:
        if node.base.text not in modules:
            hint = (
                suggestion(node.base.text, modules) or "copy a module that has commands of its own"
            )
            raise error(f"no module `{node.base.text}` is written out", node.base.span, hint)
        body, renamed = modules[node.base.text], {}
        for old, new in node.pairs:
            if old.text in renamed:
                raise error(f"`{old.text}` is renamed twice", old.span)
            definition = self.names.definitions.get(old.text)
            if definition and definition.kind == "formula":
                hint = "formulas are expanded first, so rename the variables that it reads"
                raise error(f"the formula `{old.text}` cannot be renamed", old.span, hint)
            renamed[old.text] = new
        if kept := [
            f"`{each.name.text}`" for each in body.variables if each.name.text not in renamed
        ]:
            raise error(f"this copy must also rename {listing(kept)}", node.name.span)
        return Instance(node.name, body, renamed)

    def _declare_variables(
        self, instances: list[Instance]
    ) -> list[tuple[StateVariable, syntax.Variable, Scope]]:
        owned = [(None, node) for node in self._all(syntax.Variable)]
        declared = []
        for owner, node in (
            *owned,
            *((each, v) for each in instances for v in each.body.variables),
        ):
            name = owner.renamed.get(node.name.text, node.name) if owner else node.name
            is_bool, module = node.domain == "bool", owner.name.text if owner else None
            variable = StateVariable(name.text, name.span, is_bool, module)
            declared.append(
                (variable, node, owner.scope(self.names) if owner else Scope(self.names))
            )
            with self.names.collecting():
                self.names.declare(name.text, name.span, variable)
        return declared

    def _settle(self, variable: StateVariable, node: syntax.Variable, scope: Scope) -> None:
        """Work out a variable's range and its first value."""
        if node.domain == "int":
            variable.low, variable.high = UNBOUNDED
        elif not isinstance(node.domain, str):
            variable.low, variable.high = (scope.constant(e, INTEGER).payload for e in node.domain)
            if variable.low > variable.high:
                span = node.domain[0].span.to(node.domain[1].span)
                raise error(f"the range {variable.low}..{variable.high} is empty", span)
        first = 0 if node.domain == "int" else variable.low
        if node.initial:
            if self.init:
                hint = f"say it in the `init` block, on line {self.init.span.line}"
                raise error(
                    "a model with `init ... endinit` has no other first values",
                    node.initial.span,
                    hint,
                )
            first = scope.constant(node.initial, variable.type).payload
            if not variable.low <= first <= variable.high:
                message = f"{first} is outside the range {variable.low}..{variable.high}"
                raise error(message, node.initial.span)
        self._initial[variable] = sc.constant(first - variable.low)

    def _commands(self, instance: Instance) -> list[Command]:
        scope, commands = instance.scope(self.names), []
        for node in instance.body.commands:
            with self.names.collecting():
                commands.append(lower_command(node, instance.name.text, scope))
        return commands

    def _check_the_rest(self) -> None:
        """Find the faults in rewards, labels and formulas, whether the query reads them or not."""
        scope, has_every_label = Scope(self.names), not self.names.faults
        named: dict[str, Span] = {}
        for structure in self.rewards:
            with self.names.collecting():
                if (
                    structure.name
                    and named.setdefault(structure.name, structure.span) != structure.span
                ):
                    line = named[structure.name].line
                    raise error(
                        f"there are already rewards of this name, on line {line}", structure.span
                    )
            for action, guard, amount in structure.items:
                with self.names.collecting():
                    if action and action.label not in self.labels and has_every_label:
                        hint = suggestion(action.label, self.labels)
                        raise error(
                            f"no command has the action `{action.label}`", action.span, hint
                        )
                    scope.typed(guard, BOOL), scope.typed(amount, REAL)
        labelled = Scope(self.names, labels=dict.fromkeys(BUILT_IN_LABELS, sc.TRUE))
        for each in self._all(syntax.Definition):
            if each.kind != "constant" and each.name.span.source is self.source:
                with self.names.collecting():
                    name = each.name
                    labelled.value(syntax.Expression(name.type, (), name.span, name.text))
        with self.names.collecting():
            self._is_initial()


def _conjuncts(condition: Expr) -> list[Expr]:
    if condition.op != "and":
        return [condition]
    return [each for side in condition.operands for each in _conjuncts(side)]
