"""What a spec declares and where each name is visible. It reads syntax only, so it is quick."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from mdpspec.lang.syntax import nodes as syntax
from mdpspec.lang.syntax.parser import parse_leniently
from mdpspec.support.diagnostics import Source, Span, SpecError

SHOWN_LINES = 12
ACTION_KINDS = ("action", "arm", "moves")


class Declared(NamedTuple):
    """`kind` is the declaring keyword, or "symbol", "attribute", "argument" or "local"."""

    name: str
    kind: str
    span: Span  # The name itself,
    whole: Span  # the declaration or statement,
    scope: range | None = None  # and the offsets where it is visible, if not everywhere.

    @property
    def excerpt(self) -> str:
        """The lines that declare it."""
        source, start, end = self.whole
        last = source.text.find("\n", end)
        text = source.text[start - self.whole.column + 1 : None if last < 0 else last]
        lines = textwrap.dedent(text).rstrip().split("\n")
        return "\n".join(lines[:SHOWN_LINES] + ["..."] * (len(lines) > SHOWN_LINES))

    @property
    def comment(self) -> str:
        """The comment lines right above it."""
        above = self.whole.source.text[: self.whole.start].split("\n")[:-1]
        lines: list[str] = []
        while above and above[-1].lstrip().startswith("#"):
            lines.insert(0, above.pop().strip("# \t"))
        return " ".join(lines)


class SymbolIndex:
    def __init__(self, source: Source) -> None:
        self.source = source
        try:
            declarations = parse_leniently(source)[0]
        except SpecError:  # Past a limit; the diagnostics say so.
            declarations = []
        starts = [declaration.span.start for declaration in declarations]
        self.declared: list[Declared] = []
        for declaration, end in zip(
            declarations, [*starts[1:], len(source.text) + 1], strict=False
        ):
            self.declared += _declared_by(declaration, end)
        named = {each.name for each in self.declared if each.scope is None and _is_value(each)}
        # `x ~ d` declares a local only if no variable has that name: in `start` it draws one.
        self.declared = [e for e in self.declared if e.kind != "local" or e.name not in named]
        for symbol in (symbol for each in declarations for symbol in _symbols(each)):
            if symbol.name not in named:
                named.add(symbol.name)
                self.declared.append(symbol)

    def word_at(self, offset: int) -> Span | None:
        """The name that touches an offset."""
        line_start = self.source.text.rfind("\n", 0, offset) + 1
        for word in re.compile(r"[^\W\d]\w*|\n").finditer(self.source.text, line_start):
            if word[0] == "\n" or word.start() > offset:
                break
            if word.end() >= offset:
                return Span(self.source, *word.span())
        return None

    def visible(self, offset: int) -> list[Declared]:
        return [each for each in self.declared if each.scope is None or offset in each.scope]

    def resolve(self, word: Span) -> Declared | None:
        """What a name stands for. Functions, actions and attributes each have a namespace."""
        name, text = unicodedata.normalize("NFKC", word.text), self.source.text
        for each in self.declared:
            if each.span.start == word.start and each.name == name:
                return each
        found = [each for each in self.visible(word.start) if each.name == name]
        opening = re.findall(r"^[a-z]+", text[: word.start], re.MULTILINE)[-1:]
        actions = [each for each in found if each.kind in ACTION_KINDS and opening == ["policy"]]
        if follows_point(text, word.start):
            found = [each for each in found if each.kind == "attribute"]
        elif text[word.end : word.end + 1] == "(":
            found = actions + [each for each in found if each.kind == "def"]
        else:
            found = [each for each in reversed(found) if _is_value(each)] + actions
        return found[0] if found else None


def follows_point(text: str, offset: int) -> bool:
    return text[:offset].endswith(".") and not text[:offset].endswith("..")


def _is_value(declared: Declared) -> bool:
    return declared.kind not in (*ACTION_KINDS, "def", "policy", "attribute")


def _declared(name: syntax.Name, kind: str, whole: Span, scope: range | None = None) -> Declared:
    return Declared(name.text, kind, name.span, whole, scope)


def _declared_by(node: syntax.Declaration, end: int) -> Iterator[Declared]:
    span = node.span
    inside = range(span.start, end)
    match node:
        case syntax.Definition():
            yield _declared(node.name, node.keyword, span)
            yield from (_declared(name, "argument", span, inside) for name in node.parameters)
        case syntax.State():
            yield _declared(node.name, "state", span)
        case syntax.Action():
            yield from (_declared(name, node.keyword, span) for name in node.names)
            for name, *_ in node.arguments:
                yield _declared(name, "argument", name.span, inside)
        case syntax.Cell():
            yield _declared(node.name, "cell", span)
            yield from (_declared(a.name, "attribute", span) for a in node.attributes if a.is_own)
        case syntax.Command(keyword="grid"):
            yield Declared("pos", "state", span._replace(end=span.start + len("grid")), span)
    yield from _locals(getattr(node, "body", ()), end)
    for display in (each for each in syntax.walk(node) if isinstance(each, syntax.Collection)):
        scope = range(display.span.start, display.span.end + 1)
        yield from (_declared(c.name, "local", c.name.span, scope) for c in display.clauses)


def _locals(block: syntax.Block, end: int) -> Iterator[Declared]:
    """The locals of a block that lasts until `end`, and of the blocks inside it."""
    ends = [*(statement.span.start for statement in block[1:]), end]
    assigned = set()
    for statement, stop in zip(block, ends, strict=False):
        match statement:
            case syntax.Assignment(target=target) if not target.primed:
                if (statement.keyword or statement.draws) and target.text not in assigned:
                    assigned.add(target.text)
                    yield _declared(target, "local", statement.span, range(target.span.start, end))
            case syntax.Loop(name=name):
                if name:
                    yield _declared(name, "local", name.span, range(name.span.start, stop))
                yield from _locals(statement.body, stop)
            case syntax.Choice(branches=branches):
                stops = [*(branch.body[0].span.start for branch in branches[1:]), stop]
                for branch, branch_end in zip(branches, stops, strict=True):
                    yield from _locals(branch.body, branch_end)


def _symbols(node: syntax.Declaration) -> Iterator[Declared]:
    """The bare names in the sets where symbols can be declared."""
    domains: list[syntax.Expression | None] = []
    match node:
        case syntax.State():
            domains = [*node.indices, node.domain]
        case syntax.Action():
            domains = [part for each in node.arguments for part in (*each.indices, each.domain)]
        case syntax.Definition(keyword="let"):
            domains = [node.value]
        case syntax.Definition():
            domains = [node.domain]
    while domains:
        match domains.pop(0):
            case syntax.Operation(operator="|", operands=operands):
                domains += operands
            case syntax.Collection(shape="set", clauses=(), items=items):
                names = (item for item in items if isinstance(item, syntax.Name))
                yield from (_declared(name, "symbol", node.span) for name in names)
