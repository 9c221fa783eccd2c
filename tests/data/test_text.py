import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpspec.data.json_data import read_json
from mdpspec.data.text import decode
from mdpspec.support.diagnostics import Source, SpecError


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_marks_and_line_ends_leave_no_trace(mark, end):
    assert decode("a", mark + "é".encode() + end + b"b").text == "é\nb"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_taken_for_another_encoding(text, encoding):
    assert decode("a", text.encode(encoding)).text == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("text", ["café", "usé;2,5 €\n", "#§#\n#¤#\n", "x" * 9999 + "ß", "“a”"])
def test_what_windows_saves(text, encoding):
    assert decode("a", text.encode(encoding)).text == text


@pytest.mark.parametrize("content", ["discount 1".encode("utf-16-be"), b"\x81\x8d\xff"])
def test_other_bytes_are_refused(content):
    with pytest.raises(SpecError, match="not text in UTF-8"):
        decode("a", content)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text()
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@given(VALUES, st.sampled_from([None, 2]), st.booleans())
def test_json_round_trips(value, indent, ascii_only):
    text = json.dumps(value, indent=indent, ensure_ascii=ascii_only)
    assert read_json(Source("a", text)) == value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[1,\n NaN]", "a:2:2: error: this number is not finite"),
        ("[-Infinity]", "not finite"),
        ("[1.5e999]", "not finite"),
        ("9" * 5000, "not finite"),
        ('{"a": {"a": 1},\n"\\u0061": 2}', "a:2:1: .* given twice"),
        ("[" * 9999, "nested 51 deep"),
        ("[1,\n2\n3]", "a:3:1: error: this is not JSON"),
        ("", "a:1:1: error: this is not JSON"),
    ],
    ids=range(8),
)
def test_json_faults(text, expected):
    with pytest.raises(SpecError, match=expected):
        read_json(Source("a", text))
