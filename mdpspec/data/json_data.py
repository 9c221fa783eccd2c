"""JSON, without what Python's reader lets through: NaN, infinities and repeated keys."""

import json
import math
import re
from typing import Any

from mdpspec.support.diagnostics import Source, Span, error
from mdpspec.support.limits import limit, require_within

_TOKEN = re.compile(
    r"""(?P<string>"(?:[^"\\\n]|\\.)*+"?)(?P<colon>\s*:)?
      | (?P<open>[\[{]) | (?P<close>[\]}])
      | (?P<number>NaN | Infinity | (?<![0-9.])[0-9]++(?:\.[0-9]++)?[eE]\+?[0-9]++
                   | (?<![0-9.])[0-9]{300,}+(?:\.[0-9]++)?(?:[eE]-[0-9]++)?)""",
    re.VERBOSE,
)
_LARGE_EXPONENT = re.compile(r"e\+?000")
_SHAPES = str.maketrans("123456789E", "000000000e")


def read_json(source: Source) -> object:
    """The value in the text, made of Python's own types."""
    try:
        return _parsed(source)
    except json.JSONDecodeError as problem:
        cause = problem.msg.removesuffix(" at").removesuffix(" starting")
        place = Span(source, problem.pos, problem.pos + 1)
        hint = "JSON has double quotes, no comments and no comma before a closing bracket"
        raise error(f"this is not JSON: {cause[0].lower()}{cause[1:]}", place, hint) from None


def _parsed(source: Source) -> object:
    """Finding the place of a fault is slow, so that waits for a sign of one."""
    try:
        value = json.loads(source.text, object_pairs_hook=_distinct, parse_constant=int)
    except (ValueError, RecursionError):
        _check_tokens(source)
        raise
    shape = source.text.translate(_SHAPES)
    if _LARGE_EXPONENT.search(shape) or "0" * 200 in shape or _depth(value) > limit("nesting"):
        _check_tokens(source)
    return value


def _distinct(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(table := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return table


def _depth(value: object) -> int:
    depth, level = 0, [[value]]
    while level := [inner for outer in level for inner in _containers(outer)]:
        depth += 1
    return depth


def _containers(outer: Any) -> list[Any]:
    items = outer.values() if isinstance(outer, dict) else outer
    if {list, dict}.isdisjoint(map(type, items)):
        return []
    return [item for item in items if isinstance(item, list | dict)]


def _check_tokens(source: Source) -> None:
    keys: list[set[str]] = []  # Those seen so far inside each open bracket.
    for token in _TOKEN.finditer(source.text):
        span = Span(source, *token.span())
        if token["open"]:
            keys.append(set())
            require_within("nesting", len(keys), "this value is nested {} deep", span)
        elif token["close"]:
            del keys[-1:]
        elif token["number"] and not math.isfinite(float(token["number"])):
            raise error("this number is not finite", span)
        elif token["colon"] and keys:
            key = _key(token["string"])
            if key in keys[-1]:
                raise error(f"the key {token['string']} is given twice", span)
            keys[-1].add(key)


def _key(literal: str) -> str:
    try:
        return str(json.loads(literal))
    except json.JSONDecodeError:
        return literal  # Reading the whole text reports this, at its place.
