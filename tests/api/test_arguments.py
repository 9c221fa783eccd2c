"""Every `name=value` argument goes through one parser."""

import pytest

from mdpspec import SpecError
from mdpspec.api.arguments import read_option, read_option_list, read_values

OPTIONS = {
    "0.25": 0.25,
    ".5": 0.5,
    "1 / 2": 0.5,
    "true": True,
    "False": False,
    "None": None,
    "(64, 64)": (64, 64),
    "[1, 2]": [1, 2],
    "first": "first",
    '"a b"': "a b",
    "1/n^0.7": "1/n^0.7",
    "linear(1, 0.1)": "linear(1, 0.1)",
}


@pytest.mark.parametrize(("text", "value"), OPTIONS.items())
def test_an_option_means_the_same_alone_and_in_a_sweep(text, value):
    alone, (swept, other) = read_option("x", text), read_option_list("x", f"[{text}, 3]")
    assert (alone, swept, other) == (value, value, 3)
    assert type(alone) is type(swept) is type(value)


def test_a_sweep_of_an_option_may_be_any_list_of_the_language():
    assert read_option_list("n", "1..3") == [1, 2, 3]
    assert read_option_list("n", "[2 ** k for k in 1..3]") == [2, 4, 8]
    with pytest.raises(SpecError, match="list of values"):
        read_option_list("n", "[]")


def test_values_are_split_only_at_commas_before_a_name():
    values = read_values("pos=at(0, 2), up=[true, false], n=3")
    assert values == {"pos": [0, 2], "up": [True, False], "n": 3}
    with pytest.raises(SpecError, match="`x` is given twice"):
        read_values("x=1, x=2")
