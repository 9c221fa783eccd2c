"""The parallel composition of the modules: from commands to numbered actions.

A choice is an unlabelled command, or one command from each module that knows a label. Numbering
every such combination would give far too many actions. So the commands that a module has for a
label are split into groups whose guards exclude each other, and an action takes one group from
each module. In any state it then stands for one choice at most.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import numpy as np

from mdpspec.ir import builder as sc
from mdpspec.ir import nodes as ir
from mdpspec.ir.nodes import INTEGER, Expr
from mdpspec.lang.prism import guards
from mdpspec.lang.prism.commands import Command, dispatch
from mdpspec.support.diagnostics import Span, error
from mdpspec.support.limits import require_within


class Part:
    """The commands that one module has for one label."""

    def __init__(self, commands: Sequence[Command], analysis: guards.Guards) -> None:
        covers = {place: analysis.cover(each.guard) for place, each in enumerate(commands)}
        possible = {place: cover for place, cover in covers.items() if cover}
        self.commands = [commands[place] for place in possible]
        self.groups = guards.exclusive_groups(list(possible.values()))
        self.group_count = max(self.groups, default=-1) + 1
        self.words = list(guards.words(list(possible.values())))

    def selection(self, word: guards.Word) -> list[int]:
        """For each group, its bits in a word."""
        bits = [0] * self.group_count
        for place, each in word.bits.items():
            bits[self.groups[place]] |= each
        return bits


class Synchronisation:
    """A label, or the unlabelled commands of one module. Its actions have consecutive numbers."""

    def __init__(self, name: str, label: str, parts: list[Part], first: int, span: Span) -> None:
        self.name, self.label, self.parts, self.span = name, label, parts, span
        self.count = math.prod(part.group_count for part in parts)
        require_within("actions", first + self.count, "the model has at least {} actions", span)
        self.numbers = range(first, first + self.count)

    def action_names(self) -> Iterator[str]:
        counts = [part.group_count for part in self.parts if part.group_count != 1]
        for groups in itertools.product(*(range(1, count + 1) for count in counts)):
            yield f"{self.name}({', '.join(map(str, groups))})" if groups else self.name

    def is_enabled(self) -> Expr:
        return sc.every([_any([word.holding for word in part.words]) for part in self.parts])

    def offers(self, action: Expr) -> Expr:
        return sc.every([_any(bits) for bits in self._chosen(action)])

    def step(self, action: Expr) -> ir.Block:
        """Run the one enabled command of each group."""
        block: list[ir.Statement] = []
        for part, chosen in zip(self.parts, self._chosen(action), strict=True):
            branches = []
            for word, bits in zip(part.words, chosen, strict=True):
                held = ir.Var("enabled", INTEGER, "local")
                cases = [(each, part.commands[place].block) for place, each in word.bits.items()]
                running = dispatch(sc.read(held), cases)
                noting = (ir.Assign(held, bits),) if len(cases) > 1 else ()
                branches.append((_any([bits]), (*noting, *running)))
            last = branches.pop()[1]
            block += [ir.If((*branches, (sc.TRUE, last)))] if branches else last
        return tuple(block)

    def listing(self, append: Callable[[Expr, Expr], ir.Block]) -> ir.Block:
        """Statements that `append(action, whether it is offered)` for each action."""
        first = sc.constant(self.numbers.start)
        if self.count == 1:
            return append(first, self.is_enabled())
        counter, offset = sc.counter(self.count)
        held = {
            word.holding: ir.Var("enabled", INTEGER, "local")
            for part in self.parts
            for word in part.words
        }
        reads = {each: sc.read(var, None, (0, each.high)) for each, var in held.items()}
        action = sc.add(offset, first)
        is_offered = sc.every([_any(bits) for bits in self._chosen(action, reads)])
        is_enabled = sc.every([_any([reads[w.holding] for w in p.words]) for p in self.parts])
        loop = ir.For(counter, self.count, append(action, is_offered))
        return *(ir.Assign(var, each) for each, var in held.items()), ir.If(
            ((is_enabled, (loop,)),)
        )

    def _chosen(self, action: Expr, known: dict[Expr, Expr] | None = None) -> Iterator[list[Expr]]:
        """For each part and each of its words, the bits that hold among those of the action."""
        offset = sc.subtract(action, sc.constant(self.numbers.start))
        offset, stride = sc.retyped(offset, INTEGER, (0, self.count - 1)), self.count
        for part in self.parts:
            stride //= part.group_count
            groups = np.arange(self.count) // stride % part.group_count
            chosen = [(known or {}).get(word.holding, word.holding) for word in part.words]
            if part.group_count > 1:
                tables = (np.array(part.selection(word))[groups] for word in part.words)
                selected = (sc.lookup(table, offset, INTEGER) for table in tables)
                chosen = list(map(guards.common_bits, chosen, selected))
            yield chosen


def compose(commands: Sequence[Command]) -> list[Synchronisation]:
    by_label: dict[tuple[str, str], dict[str, list[Command]]] = {}
    for command in commands:
        key = command.label, "" if command.label else command.module
        by_label.setdefault(key, {}).setdefault(command.module, []).append(command)
    analysis, labels, first = guards.Guards(), {label for label, _ in by_label}, 0
    composed = []
    for (label, module), by_module in by_label.items():
        _require_one_writer(label, list(by_module.values()))
        parts = [Part(each, analysis) for each in by_module.values()]
        name, span = label or unused(module, labels), next(iter(by_module.values()))[0].span
        labels.add(name)
        if (each := Synchronisation(name, label, parts, first, span)).count:
            composed.append(each)
            first += each.count
    return composed


def unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


class Lister:
    """Makes statements that list actions without a branch: one not offered is overwritten."""

    def __init__(self, most: int) -> None:
        self._actions = ir.Var("offered", INTEGER, "shared", most + 1)
        self._length = ir.Var("length", INTEGER, "local")
        self.length = sc.read(self._length, None, (0, most))

    def append(self, action: Expr, is_offered: Expr) -> ir.Block:
        more = sc.add(self.length, sc.retyped(is_offered, INTEGER))
        return ir.Assign(self._actions, action, self.length), ir.Assign(self._length, more)

    def extend(self, composed: Sequence[Synchronisation]) -> ir.Block:
        return tuple(statement for each in composed for statement in each.listing(self.append))

    def offers(self, block: ir.Block) -> ir.Offers:
        return ir.Offers((ir.Assign(self._length, sc.ZERO), *block), self._actions, self._length)


def _any(words: Sequence[Expr]) -> Expr:
    return reduce(sc.either, (sc.compare("!=", each, sc.ZERO) for each in words))


def _require_one_writer(label: str, parts: list[list[Command]]) -> None:
    writers: dict[object, str] = {}
    for command in itertools.chain.from_iterable(parts):
        for variable, span in command.writes.items():
            if (other := writers.setdefault(variable, command.module)) != command.module:
                modules = f"`{other}` and `{command.module}`"
                message = (
                    f"{modules} synchronise on `{label}`, so only one may set `{variable.name}`"
                )
                raise error(message, span)
