"""A Pygments lexer for specs, registered under the names `mdp` and `mdpspec`."""

from collections.abc import Iterable
from typing import Any, ClassVar

from pygments.lexer import RegexLexer, bygroups, include
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from mdpspec.lang import vocabulary

_NAME = r"[^\W\d]\w*"
# Most keywords are free as names: `cost = 3`, `start' = 1` and `cost[0] ~ d` assign to one.
_NOT_ASSIGNED = r"(?![ \t]*[='~]|\[)"
_RESERVED = "if elif else for while let var reward require end pass chance framed verbatim"
_FREE = "cost track assert break takes rates"


def _any_of(words: Iterable[str]) -> str:
    return rf"(?:{'|'.join(words)})\b"


class MdpLexer(RegexLexer):
    name = "mdpspec"
    aliases: ClassVar[list[str]] = ["mdp", "mdpspec"]
    filenames: ClassVar[list[str]] = ["*.mdp"]

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (
                rf"^(def|action|arm|policy)([ \t]+)({_NAME})",
                bygroups(Keyword.Declaration, Text.Whitespace, Name.Function),
            ),
            (
                rf"^(cell)([ \t]+)({_NAME})",
                bygroups(Keyword.Declaration, Text.Whitespace, Name.Class),
                "cell",
            ),
            (
                r"^(?:each +step|objective +average|states +all|rewards +on +leave|final +cost"
                r"|corners +solid|subject +to)\b",
                Keyword.Declaration,
            ),
            ("^" + _any_of(vocabulary.DECLARATIONS), Keyword.Declaration),
            (
                rf"(^[ \t]+|(?<=:)[ \t]*)({_any_of(_FREE.split())}{_NOT_ASSIGNED})",
                bygroups(Text.Whitespace, Keyword),
            ),
            include("values"),
        ],
        "cell": [
            (r"(?:where|wall|start|terminal|cost|color|shown|jump +to)\b(?![ \t]*=)", Keyword),
            (r"\n", Text.Whitespace, "#pop"),
            include("values"),
        ],
        "values": [
            (r"\n|[^\S\n]+", Text.Whitespace),
            (r"#.*", Comment.Single),
            (r'"""(?s:.*?)(?:"""|\Z)', String.Heredoc),
            (r'"(?:[^"\\\n]|\\.)*"?', String.Double),
            (r"[0-9]+(?:_[0-9]+)*(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?", Number),
            (r"per +time\b", Keyword),
            (_any_of([*_RESERVED.split(), "when"]), Keyword),
            (_any_of(vocabulary.OPERATORS), Operator.Word),
            (_any_of(["true", "false"]), Keyword.Constant),
            (_any_of([*vocabulary.FUNCTIONS, *vocabulary.DISTRIBUTIONS]) + r"(?=\()", Name.Builtin),
            (_any_of(["bool", "cells", "pos", "time"]) + "'?", Name.Builtin.Pseudo),
            (rf"{_NAME}'", Name.Variable),
            (_NAME, Name),
            (r"\.\.|[-+*/%=<>!~|]+", Operator),
            (r"[()\[\]{}:,.]", Punctuation),
            (r".", Text),
        ],
    }
