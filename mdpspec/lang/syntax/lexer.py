"""The lexer: a list of tokens for each declaration, with indentation as in Python."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from mdpspec.support.diagnostics import Diagnostic, Source, Span, SpecError, error
from mdpspec.support.limits import require_within

RESERVED = frozenset(
    "if elif else not and or in for while let var true false reward require end pass chance "  # noqa: SIM905
    "framed verbatim".split()
)
FALSE_PRIMES = "\u02b9\u02ba\u02bb\u02bc\u2018\u2019\u2032\u00b4`"
CLOSERS = {"(": ")", "[": "]", "{": "}"}

_TOKEN = re.compile(
    r"""(?P<space>[ \t\f\u00a0]+|\#.*)
      | (?P<line>\n(?:[ \t\f\u00a0]*(?:\#.*)?\n)*[ \t\u00a0]*)
      | (?P<NUMBER>[0-9]+(?:_[0-9]+)*(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?(?!\w))
      | (?P<STRING>"{3}(?s:.*?)"{3}|(?!"{3})"(?:[^"\\\n]|\\.)*")
      | (?P<NOT_IN>not[ \t]+in\b)
      | (?P<NAME>[^\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\xa0]+)
      | (?P<COMPARE>[=!<>]=|[<>])
      | (?P<mark>\*\*|\.\.|[=~'|:,.()\[\]{}])
      | (?P<SIGN>[-+])
      | (?P<TIMES>//|[*/%])
      | (?P<stray>.)""",
    re.VERBOSE,
)
_ADVICE = {
    ";": "write each statement on a line of its own",
    "^": "write a power as `a ** b`",
    "&": "write `and`",
    "!": "write `not`, or `!=` for unequal",
    "\\": "a line continues inside brackets",
    "?": "write `a if condition else b`",
    "\u2212": "write a minus as `-`",
    "\u2013": "write a minus as `-`",
    "\u00d7": "write a product with `*`",
    "\u2264": "write `<=`",
    "\u2265": "write `>=`",
    "\u2260": "write `!=`",
    **dict.fromkeys("\u201c\u201d\u201e", 'strings take plain double quotes: "'),
    **dict.fromkeys(FALSE_PRIMES, "a next value takes the plain apostrophe, as in x'"),
}


class Token(NamedTuple):
    """`type` is a terminal of the grammar, or "mark" for punctuation, or NAME for any word."""

    type: str
    text: str
    span: Span


def scan(source: Source) -> Iterator[list[Token] | Diagnostic]:
    """The tokens of each declaration, or the first fault in them."""
    position = 0
    while position < len(source.text):
        lexer = _Lexer(source, position)
        try:
            if tokens := lexer.declaration():
                yield tokens
            position = lexer.position
        except SpecError as problem:
            yield problem.diagnostics[0]
            position = lexer.recover()


class _Lexer:
    """Reads one declaration: up to the next line, outside brackets, that is not indented."""

    def __init__(self, source: Source, position: int) -> None:
        self.source, self.position = source, position
        self.tokens: list[Token] = []
        self.brackets: list[Token] = []
        self.indents = [""]

    def declaration(self) -> list[Token]:
        for found in _TOKEN.finditer(self.source.text, self.position):
            self.position, kind = found.end(), found.lastgroup or ""
            span = Span(self.source, found.start(), found.end())
            if kind == "line":
                if not self.brackets and self.tokens and self._next_line(found[0], span):
                    return self.tokens
            elif kind != "space":
                self._add(Token(kind, found[0], span))
        if self.brackets:
            raise self._unclosed()
        if self.tokens and self.tokens[-1].type not in ("_NEWLINE", "_DEDENT"):
            self._next_line("\n", Span(self.source, self.position, self.position))
        return self.tokens

    def recover(self) -> int:
        """Where the next declaration is likely to begin."""
        return self._next_declaration(self.brackets[0].span.end if self.brackets else self.position)

    def _next_declaration(self, position: int) -> int:
        found = re.compile(r"^[a-z]", re.MULTILINE).search(self.source.text, position)
        return found.start() if found else len(self.source.text)

    def _add(self, token: Token) -> None:
        if token.type == "stray":
            raise _stray(token.span)
        if token.type == "NAME":
            token = token._replace(text=_normal_name(token))
        elif token.text in CLOSERS:
            self.brackets.append(token)
            self._require_shallow(token.span)
        elif token.text in (")", "]", "}"):
            self._close(token)
        self.tokens.append(token)

    def _close(self, token: Token) -> None:
        if not self.brackets:
            raise error(f"this `{token.text}` closes nothing", token.span)
        if CLOSERS[self.brackets[-1].text] != token.text:
            raise self._unclosed()
        self.brackets.pop()
        if self.tokens[-1].text == "," and self.tokens[-2].text not in CLOSERS:
            self.tokens.pop()

    def _unclosed(self) -> SpecError:
        """Blames the innermost bracket that opens before another declaration seems to begin."""
        following = self._next_declaration(self.brackets[0].span.end)
        _, text, span = [each for each in self.brackets if each.span.start < following][-1]
        return error(f"this `{text}` is never closed", span, f"add a `{CLOSERS[text]}`")

    def _require_shallow(self, span: Span) -> None:
        depth = len(self.brackets) + len(self.indents) - 1
        require_within("nesting", depth, "brackets and blocks nest {} deep here", span)

    def _next_line(self, gap: str, span: Span) -> bool:
        """End a line and open or close blocks. True if the declaration is over."""
        end = self.tokens[-1].span.end
        self.tokens.append(Token("_NEWLINE", "", Span(self.source, end, end)))
        indent = gap.rpartition("\n")[2].replace("\u00a0", " ")
        if self.source.text[span.end : span.end + 1] in ("", "#"):
            indent = ""  # Only blanks, or a comment without a line end, are left.
        place = Span(self.source, span.end, span.end + 1)
        if " " in indent + self.indents[-1] and "\t" in indent + self.indents[-1]:
            raise error("this block is indented with both tabs and spaces", place, "use one kind")
        if len(indent) > len(self.indents[-1]):
            self.indents.append(indent)
            self.tokens.append(Token("_INDENT", "", place))
            self._require_shallow(place)
        elif indent not in self.indents:
            hint = "indent it exactly as far as the line that it belongs with"
            raise error("this line is indented differently from every block around it", place, hint)
        while self.indents[-1] != indent:
            self.indents.pop()
            self.tokens.append(Token("_DEDENT", "", place))
        return not indent


def _normal_name(token: Token) -> str:
    text, span = token.text, token.span
    if text[0] in "0123456789":
        hint = "write a product with `*`, and start a name with a letter"
        raise error(f"`{text}` is neither a number nor a name", span, hint)
    if text.isascii():
        return text
    for offset, character in enumerate(text):
        if character in FALSE_PRIMES or not ("_" * bool(offset) + character).isidentifier():
            raise _stray(Span(span.source, span.start + offset, span.start + offset + 1))
    return unicodedata.normalize("NFKC", text)


def _stray(span: Span) -> SpecError:
    character = span.text
    if character == '"':
        quotes = '"""' if span.source.text.startswith('"""', span.start) else '"'
        return error("this string is never closed", span, f"end it with {quotes}")
    shown = f"`{character}`" if character.isprintable() else f"U+{ord(character):04X}"
    if not character.isascii() and (name := unicodedata.name(character, "")):
        shown += f" ({name.lower()})"
    return error(f"the character {shown} has no meaning here", span, _ADVICE.get(character))
