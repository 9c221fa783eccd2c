"""The incomplete gamma and beta functions, for kernels, which cannot call SciPy's."""

import math

from mdpspec.support.jit import jitable

PRECISION = 4e-16
TINY = 1e-300
MOST_TERMS = 1_000_000


@jitable
def gamma_tail(shape: float, x: float, upper: bool) -> float:
    """The regularised incomplete gamma function: by its series below the mean, else a fraction."""
    if x <= 0 or x > 1e300:
        return 1.0 if upper == (x <= 0) else 0.0
    scale = math.exp(shape * math.log(x) - x - math.lgamma(shape))
    if x < shape + 1:
        term = total = 1 / shape
        count = 0
        while term > PRECISION / 8 * total:
            count += 1
            term *= x / (shape + count)
            total += term
        return max(1 - scale * total, 0.0) if upper else scale * total
    value = forward = x + 1 - shape
    backward = 0.0
    for k in range(1, MOST_TERMS):
        forward, backward = _lentz(forward, backward, k * (shape - k), x + 2 * k + 1 - shape)
        value *= forward * backward
        if abs(forward * backward - 1) < PRECISION:
            break
    return scale / value if upper else 1 - scale / value


@jitable
def beta_tail(a: float, b: float, x: float, upper: bool) -> float:
    """The regularised incomplete beta function, for x > 0, by a continued fraction."""
    if x >= 1:
        return 0.0 if upper else 1.0
    normaliser = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    scale = math.exp(normaliser + a * math.log(x) + b * math.log1p(-x))
    if x > (a + 1) / (a + b + 2):  # The fraction converges quickly only on the near side.
        a, b, x, upper = b, a, 1 - x, not upper
    value, forward, backward = 1.0, 1.0, 0.0
    for k in range(1, MOST_TERMS):
        half = k // 2
        rise = -(a + half) * (a + b + half) if k % 2 else half * (b - half)
        forward, backward = _lentz(forward, backward, rise * x / ((a + k - 1) * (a + k)), 1.0)
        value *= forward * backward
        if abs(forward * backward - 1) < PRECISION and k % 2:
            break
    near = min(scale / (a * value), 1.0)
    return 1 - near if upper else near


@jitable
def _lentz(forward: float, backward: float, above: float, below: float) -> tuple[float, float]:
    """One more level of a continued fraction, as the ratios of successive convergents."""
    forward, backward = below + above / forward, below + above * backward
    return forward if forward != 0 else TINY, 1 / (backward if backward != 0 else TINY)
