"""Numbers as spreadsheets write them: 0.5, 0,5, 1 234,5, 50%, $3, (2)."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_FORMATTED = re.compile(
    r"(?P<sign>[-+]?)(?:[$€£¥]\s?(?P<late_sign>-?))?"
    r"(?P<digits>[0-9](?:[0-9.,' ]*[0-9.])?|[.,][0-9]+)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    r"\s?(?:(?P<percent>%)|[$€£¥])?"
)
# Whether `float` reads a text as any spreadsheet means it, and as finite. 1.234 may mean 1234.
PLAIN = re.compile(
    r"-?(?![1-9][0-9]{0,2}\.[0-9]{3}(?![0-9]))[0-9]{1,99}(?:\.[0-9]+)?(?:e[-+][0-9]{2})?"
).fullmatch
_ZEROS = str.maketrans("123456789", "0" * 9)
_ONES = str.maketrans("23456789", "1" * 8)
_LOOK_ALIKES = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_SHAPES = {
    point: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<group>[{groups}])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*)"
        rf"(?:[{point}](?P<fraction>[0-9]*))?"
    )
    for point, groups in ((".", ",' "), (",", ".' "))
}


class Reading(NamedTuple):
    """What a text means if `point` is the decimal sign."""

    value: float
    point: str
    whole: bool  # Written without a fraction, an exponent or a percent sign.
    uses: str  # Which of "." and "," it holds as its decimal sign, if any,
    groups: str  # and which between its thousands.


def readings(text: str) -> list[Reading]:
    """Each number that the text can mean: none, one, or two for the likes of 1,234."""
    text = text if text.isascii() else text.translate(_LOOK_ALIKES)
    if text[:1] == "(" and text[-1:] == ")":  # As accountants write a loss.
        text = "-" + text[1:-1]
    formatted = _FORMATTED.fullmatch(text)
    if not formatted or (formatted["sign"] and formatted["late_sign"]):
        return []
    sign = formatted["sign"] or formatted["late_sign"] or ""
    exponent = int(formatted["exponent"] or 0) - 2 * bool(formatted["percent"])
    found: dict[float, Reading] = {}
    for point, pattern in _SHAPES.items():
        if shape := pattern.fullmatch(formatted["digits"]):
            group, fraction = shape["group"] or "", shape["fraction"]
            value = float(f"{sign}{shape['whole'].replace(group, '')}.{fraction or 0}e{exponent}")
            whole = fraction is None and not (formatted["exponent"] or formatted["percent"])
            uses = "" if fraction is None else point
            found.setdefault(value, Reading(value, point, whole, uses, group.strip("' ")))
    return list(found.values())


class Conventions(NamedTuple):
    """How a file writes its numbers, as far as those with a single reading show."""

    points: set[str]
    groups: set[str]

    def settle(self, choices: list[Reading]) -> Reading | None:
        """The one reading of the likes of 1,234 that the rest of the file bears out."""
        borne_out = [r for r in choices if r.uses in self.points or r.groups in self.groups]
        if len(borne_out) == 1 and self.points <= {borne_out[0].point}:
            return borne_out[0]
        return None


def shapes(texts: Iterable[str]) -> set[str]:
    """Far fewer texts that are written in the same ways. A leading digit matters; the rest not."""
    coarse = set("\0".join(texts).translate(_ONES).split("\0"))
    return {text[:4] + text[4:].translate(_ZEROS) for text in coarse}


def conventions(texts: Iterable[str], usual_point: str | None) -> Conventions:
    certain = [found[0] for text in shapes(texts) if len(found := readings(text)) == 1]
    points = {reading.uses for reading in certain} - {""}
    groups = {reading.groups for reading in certain} - {""}
    return Conventions(points or ({usual_point} - groups if usual_point else set()), groups)
