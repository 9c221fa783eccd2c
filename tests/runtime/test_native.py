"""Compiled kernels get their arguments as Python gave them, whatever their types."""

import pickle
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpspec.support import jit


class Forwards(NamedTuple):
    kept: np.ndarray
    taken: np.ndarray


class Backwards(NamedTuple):
    taken: np.ndarray
    kept: np.ndarray


def difference(pair, factor):
    total = 0.0
    for at in range(len(pair.kept)):
        total += factor * (float(pair.kept[at]) - float(pair.taken[at]))
    return total


def read_only(array):
    array.flags.writeable = False
    return array


FORMS = [
    lambda numbers: np.array(numbers, np.int32),
    lambda numbers: read_only(np.array(numbers, np.int32)),
    lambda numbers: pickle.loads(pickle.dumps(np.array(numbers, np.float64))),
    lambda numbers: np.repeat(np.array(numbers, np.float64), 2)[::2],
]


@given(
    st.lists(st.tuples(st.integers(-99, 99), st.integers(-99, 99)), max_size=4),
    st.sampled_from(FORMS),
    st.sampled_from([Forwards, Backwards]),
    st.sampled_from([-3, 0.5, True, np.int32(-7)]),
)
def test_each_kind_of_argument_finds_its_own_code(pairs, form, holder, factor):
    kept, taken = ([pair[side] for pair in pairs] for side in (0, 1))
    found = jit.compiled(difference)(holder(kept=form(kept), taken=form(taken)), factor)
    assert found == factor * (sum(kept) - sum(taken))


def corner(matrix, row):
    return matrix[row, matrix.shape[1] - 1], row > 0, len(matrix)


def test_shapes_go_in_and_tuples_come_out():
    assert jit.compiled(corner)(np.arange(12.0).reshape(3, 4), 1) == (7.0, True, 3)


def test_an_integer_too_large_for_a_word_is_an_error():
    corner_of = jit.compiled(corner)
    corner_of(np.zeros((1, 1)), 0)
    with pytest.raises(OverflowError):
        corner_of(np.zeros((1, 1)), 2**70)


def fill(out, rng):
    for at in range(len(out)):
        out[at] = rng.random() + rng.standard_normal()


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_a_generator_goes_on_as_in_numpy(bits):
    ours, numpys = (np.random.Generator(bits(5)) for _ in range(2))
    found, expected = np.zeros(9), np.zeros(9)
    assert jit.compiled(fill)(found, ours) is None
    fill(expected, numpys)
    assert found.tolist() == expected.tolist() and ours.random() == numpys.random()


def test_a_call_keeps_no_reference():
    out, rng = np.zeros(1), np.random.default_rng(0)
    jit.compiled(fill)(out, rng)
    held = out, rng, rng.bit_generator, rng.bit_generator.capsule
    before = list(map(sys.getrefcount, held))
    for _ in range(50):
        jit.compiled(fill)(out, rng)
    assert list(map(sys.getrefcount, held)) == before
