"""Lets `--set` replace the `discount` and `horizon` lines, as if they were parameters."""

from collections.abc import Mapping

import numpy as np

from mdpspec.lang.check.declarations import Constant
from mdpspec.lang.check.outline import Outline
from mdpspec.lang.syntax import nodes as syntax
from mdpspec.lang.syntax import parser
from mdpspec.support.diagnostics import Source, error

# Each with the lines that it takes the place of.
SETTINGS = {"discount": ("discount",), "horizon": ("horizon", "time_limit")}


def with_settings(
    outline: Outline, params: Mapping[str, object]
) -> tuple[Outline, Mapping[str, object]]:
    """The spec with those lines replaced, and the values that are left for its parameters."""
    left, declared = dict(params), [node.name.text for node in outline.definitions("param")]
    for keyword, replaced in SETTINGS.items():
        if keyword not in left or any(name.text == keyword for name in outline.value_names()):
            continue
        given, line = left.pop(keyword), outline.command(keyword)
        if line and isinstance(line.value, syntax.Name) and line.value.text in declared:
            if (name := line.value.text) in left:
                raise error(f"`{keyword}` and `{name}` are the same, so set only one", line.span)
            left[name] = given
            continue
        value = _expression(keyword, given)
        kept = [
            node
            for node in outline.declarations
            if not (isinstance(node, syntax.Command) and node.keyword in replaced)
        ]
        outline = Outline(outline.source, [*kept, syntax.Command(keyword, value, value.span)])
    return outline, left


def _expression(keyword: str, given: object) -> syntax.Expression:
    source = Source(f"--set {keyword}", given.text if isinstance(given, Constant) else str(given))
    if isinstance(given, Constant):
        return parser.parse_expression(source)
    given = given.item() if isinstance(given, np.generic) else given
    if not (isinstance(given, int | float) and abs(given) <= 2**53):
        raise error(f"`{keyword}` must be a number", source.line_span(1))
    return syntax.Literal(given, source.line_span(1))
