import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdpspec.data.probabilities import wrong_sum


def passes(texts):
    values = np.array([float(text.replace("%", "e-2")) for text in texts])
    return wrong_sum(np.zeros(len(texts), int), values, lambda: texts) is None


@given(
    st.lists(st.integers(1, 10**4), min_size=1, max_size=60),
    st.sampled_from(["{:.5f}", "{:.6f}", "{:.9f}", "{:.4%}", "{:.5e}", "{:g}", "{!r}"]),
)
def test_any_rounded_distribution_passes(weights, form):
    shares = [weight / sum(weights) for weight in weights]
    assert passes([form.format(share) for share in shares])
    assert passes([repr(float(np.float32(share))) for share in shares])


@pytest.mark.parametrize(
    "texts",
    [
        "0.333333 " * 3,
        "0.016667 " * 60,
        "0.999877 0.000123457",
        "1 3.21456e-07",
        "0.00001 " * 100_000,
    ],
    ids=range(5),
)
def test_rounding_that_the_digits_explain(texts):
    assert passes(texts.split())


@pytest.mark.parametrize(
    "texts",
    [
        "0.999995",
        "0.99999",
        "0.9999999999",
        "99.9995%",
        "0.5 0.4",
        "0.33 0.33 0.33",
        "0.5 0.499995",
        "0.9999 0.000095",
        "0.333330 0.333330 0.333330",
        "0.999995" + " 0" * 20,
        "1 1e-6",
    ],
)
def test_a_gap_that_they_do_not(texts):
    assert not passes(texts.split())
