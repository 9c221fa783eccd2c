"""Every named distribution. To add one, give it a number, a row in `LAWS`, and a branch in each
function below that covers its family. The kernels get a law's parameters as the reals a, b and c.
"""

import math
from typing import NamedTuple

import numpy as np

from mdpspec.core.special import beta_tail, gamma_tail
from mdpspec.support.floats import UNIT
from mdpspec.support.jit import jitable

# Laws over the positions of a list: a is their number, and b the address of their weights.
UNIFORM, CATEGORICAL, WITH_REMAINDER, PROPORTIONAL = 0, 1, 2, 3
# Laws of counts follow BERNOULLI, and continuous laws begin at NORMAL.
BERNOULLI, BINOMIAL, HYPERGEOMETRIC, POISSON, GEOMETRIC, NEGATIVE_BINOMIAL = range(4, 10)
NORMAL, LOGNORMAL, EXPONENTIAL, BETA, GAMMA, UNIFORM_REAL, WEIBULL = range(100, 107)

ROUNDING = 1e-12  # A probability this close to 0 or 1 from outside is taken as exact.
LARGEST_MEAN = 1e12
UNBOUNDED = 2**42  # More than any count that is drawn.
LARGEST_DRAW = 2**52


class Law(NamedTuple):
    """`parameters` are reals, except those in `whole`. `needs` words what `is_valid` tests."""

    number: int
    parameters: tuple[str, ...]
    meaning: str  # Editors show it.
    needs: str = ""
    whole: tuple[str, ...] = ()

    @property
    def is_continuous(self) -> bool:
        return self.number >= NORMAL


LAWS = {
    "uniform": Law(UNIFORM, ("choices",), "An element of a set or a list; repeats count."),
    "categorical": Law(
        CATEGORICAL, ("probabilities",), "A key of a table, or an index of a list, by probability."
    ),
    "bernoulli": Law(
        BERNOULLI, ("p",), "True with probability p, else false.", "a probability from 0 to 1"
    ),
    "binomial": Law(
        BINOMIAL,
        ("n", "p"),
        "The successes in n trials.",
        "n >= 0 and a probability p from 0 to 1",
        ("n",),
    ),
    "hypergeometric": Law(
        HYPERGEOMETRIC,
        ("good", "bad", "draws"),
        "The good ones drawn without replacement.",
        "counts that are not negative, and draws <= good + bad",
        ("good", "bad", "draws"),
    ),
    "poisson": Law(POISSON, ("mean",), "A count of independent arrivals.", "a mean from 0 to 1e12"),
    "geometric": Law(
        GEOMETRIC,
        ("p",),
        "The trials up to and including the first success.",
        "a probability above 0, up to 1",
    ),
    "negative_binomial": Law(
        NEGATIVE_BINOMIAL,
        ("r", "p"),
        "The failures before the r-th success.",
        "r > 0, a probability p above 0, and a mean up to 1e12",
    ),
    "normal": Law(
        NORMAL, ("mean", "sd"), "Continuous, with this mean and standard deviation.", "sd >= 0"
    ),
    "lognormal": Law(
        LOGNORMAL,
        ("mu", "sigma"),
        "Continuous; its logarithm is normal(mu, sigma).",
        "sigma >= 0, and a mean that is finite",
    ),
    "exponential": Law(
        EXPONENTIAL, ("mean",), "Continuous, given by its mean rather than its rate.", "mean >= 0"
    ),
    "beta": Law(
        BETA,
        ("a", "b"),
        "Continuous, from 0 to 1, with mean a / (a + b).",
        "a and b above 0, up to 1e6",
    ),
    "gamma": Law(
        GAMMA,
        ("shape", "scale"),
        "Continuous, with mean shape * scale.",
        "a shape above 0, up to 1e6, and scale > 0",
    ),
    "weibull": Law(
        WEIBULL,
        ("shape", "scale"),
        "A lifetime that exceeds t with probability exp(-(t / scale) ** shape).",
        "a shape from 0.1 to 1000, and scale > 0",
    ),
    "uniform_real": Law(
        UNIFORM_REAL, ("low", "high"), "Continuous, and even between its ends.", "low <= high"
    ),
}


@jitable
def is_valid(law: int, a: float, b: float, c: float) -> bool:
    if law == BERNOULLI:
        return -ROUNDING <= a <= 1 + ROUNDING
    if law == BINOMIAL:
        return a >= 0 and -ROUNDING <= b <= 1 + ROUNDING
    if law == HYPERGEOMETRIC:
        return a >= 0 and b >= 0 and 0 <= c <= a + b
    if law == POISSON:
        return 0 <= a <= LARGEST_MEAN
    if law == GEOMETRIC:
        return 0 < a <= 1 + ROUNDING
    if law == NEGATIVE_BINOMIAL:
        return a > 0 and 0 < b <= 1 + ROUNDING and a * (1 - b) <= LARGEST_MEAN * b
    if law == LOGNORMAL:
        return b >= 0 and a + b * b / 2 < 700
    if law == BETA:  # Beyond these bounds the tails lose too many digits.
        return 0 < a <= 1e6 and 0 < b <= 1e6
    if law == GAMMA:
        return 0 < a <= 1e6 and b > 0
    if law == WEIBULL:
        return 0.1 <= a <= 1000 and b > 0
    if law == UNIFORM_REAL:
        return a <= b
    return b >= 0 if law == NORMAL else a >= 0


@jitable
def extent(law: int, a: float, b: float, c: float) -> tuple[float, float, float]:
    """For a law of counts: its least value, one near its mode, and its greatest or infinity."""
    if law == BINOMIAL:
        if b <= 0 or c <= 0:
            return (0.0, 0.0, 0.0) if b <= 0 else (a, a, a)
        return 0.0, min((a * b) // 1, a), a
    if law == HYPERGEOMETRIC:
        low, high = max(0.0, c - b), min(a, c)
        return low, min(max(((c + 1) * (a + 1) / (a + b + 2)) // 1, low), high), high
    if law == POISSON:
        return 0.0, a // 1, math.inf if a > 0 else 0.0
    if law == GEOMETRIC:
        return 1.0, 1.0, math.inf if c > 0 else 1.0
    return 0.0, max(0.0, ((a - 1) * max(c, 0.0) / b) // 1), math.inf if c > 0 else 0.0


@jitable
def step_ratio(law: int, a: float, b: float, c: float, k: float) -> float:
    """For a law of counts: P(k + 1) / P(k). For a law with a probability p, c is 1 - p."""
    if law == BINOMIAL:
        return (a - k) * b / ((k + 1) * c)
    if law == HYPERGEOMETRIC:
        return (a - k) * (c - k) / ((k + 1) * (b - c + k + 1))
    if law == POISSON:
        return a / (k + 1)
    return c if law == GEOMETRIC else (k + a) * c / (k + 1)


@jitable
def ratio_error(law: int, a: float, b: float, c: float, da: float, db: float, dc: float) -> float:
    """The relative error of `step_ratio` and of one step by it, given those of the parameters."""
    share = 2 * UNIT if law in (POISSON, GEOMETRIC) else 5 * UNIT
    share += da / a if da > 0 and a > 0 and law != GEOMETRIC else 0.0
    share += db / b if db > 0 and b > 0 and law == BINOMIAL else 0.0
    return share + (dc / c if dc > 0 and c > 0 else 0.0)


@jitable
def mean(law: int, a: float, b: float) -> float:
    """For a continuous law."""
    if law == LOGNORMAL:
        return math.exp(a + b * b / 2)
    if law == BETA:
        return a / (a + b)
    if law == GAMMA:
        return a * b
    if law == WEIBULL:
        return b * math.exp(math.lgamma(1 + 1 / a))
    return a / 2 + b / 2 if law == UNIFORM_REAL else a


@jitable
def is_certain(law: int, a: float, b: float) -> bool:
    """Whether a continuous law has shrunk to a point."""
    if law == UNIFORM_REAL:
        return a == b
    return a == 0 if law == EXPONENTIAL else b == 0


@jitable
def _hazard(shape: float, scale: float, x: float) -> float:
    """The cumulative hazard of a Weibull law: (x / scale) ** shape, or as near as fits."""
    return math.exp(min(shape * math.log(x / scale), 700.0)) if x / scale > 0 else 0.0


@jitable
def _hazard_error(shape: float, scale: float, x: float, da: float, db: float) -> float:
    """Its relative error."""
    log = abs(math.log(x / scale)) if 0 < x / scale < math.inf else 0.0
    return 2 * UNIT + shape * (UNIT + db / scale) + log * (da + 3 * UNIT * shape)


@jitable
def tail(law: int, a: float, b: float, x: float, upper: bool) -> float:
    """For a continuous law: P(X > x) if `upper`, else P(X <= x). Each is accurate when small."""
    if law == UNIFORM_REAL:
        return min(max(((b - x) if upper else (x - a)) / (b - a), 0.0), 1.0)
    if law != NORMAL and x <= 0:
        return 1.0 if upper else 0.0
    if law == EXPONENTIAL:
        return math.exp(-x / a) if upper else -math.expm1(-x / a)
    if law == WEIBULL:
        return math.exp(-_hazard(a, b, x)) if upper else -math.expm1(-_hazard(a, b, x))
    if law == GAMMA:
        return gamma_tail(a, x / b, upper)
    if law == BETA:
        return beta_tail(a, b, x, upper)
    distance = ((x if law == NORMAL else math.log(x)) - a) / (b * math.sqrt(2.0))
    return math.erfc(distance if upper else -distance) / 2


@jitable
def tail_error(law: int, a: float, b: float, x: float, tail: float, da: float, db: float) -> float:
    """A bound on the error of a `tail`, given those of the parameters: its condition number times
    the rounding of what goes into it."""
    near = min(tail, 1 - tail)
    if law == UNIFORM_REAL:
        is_inside = a - da < x < b + db
        return 3 * UNIT * tail + 2 * (da + db) / (b - a) if is_inside else 0.0
    if near <= 0:
        return UNIT * tail
    if law == EXPONENTIAL:
        return 2 * UNIT * tail + near * (1 + x / a) * (UNIT + da / a)
    if law == WEIBULL:
        return 2 * UNIT * tail + near * (1 + _hazard(a, b, x)) * _hazard_error(a, b, x, da, db)
    if law in (NORMAL, LOGNORMAL):
        at = x if law == NORMAL else math.log(x)
        distance, moved = abs(at - a) / b, da + (0.0 if law == NORMAL else 2 * UNIT * abs(at))
        return (
            4 * UNIT * tail + near * (1 + distance) * (moved + distance * (4 * UNIT * b + db)) / b
        )
    if law == GAMMA:
        terms = a * abs(math.log(x / b)) + x / b + abs(math.lgamma(a)) + a
    else:
        terms = 2 * abs(math.lgamma(a + b)) - a * math.log(x) - b * math.log1p(-x) + a + b
    return UNIT * tail + near * (terms + 16) * (2 * UNIT + da / a + db / b)


@jitable
def mass(
    law: int, a: float, b: float, da: float, db: float, low: float, high: float
) -> tuple[float, float]:
    """P(low < X <= high), from whichever tail loses no digits; and its relative error."""
    upper = low > -math.inf and tail(law, a, b, low, False) > 0.5
    total = error = 0.0
    for side in range(2):
        edge = high if side else low
        beyond = 0.0 if upper == bool(side) else 1.0
        if abs(edge) < math.inf:
            beyond = tail(law, a, b, edge, upper)
            error += tail_error(law, a, b, edge, beyond, da, db)
        total += -beyond if upper == bool(side) else beyond
    return max(total, 0.0), error / total + UNIT if total > 0 else 0.0


@jitable
def conditional_mean(
    law: int, a: float, b: float, da: float, db: float, low: float, high: float
) -> tuple[float, float]:
    """E[X | low < X <= high], kept inside the interval; and a bound on its error."""
    weight, share = mass(law, a, b, da, db, low, high)
    found, error = math.inf, 0.0
    if weight > 0 and law == UNIFORM_REAL:
        found = max(low, a) / 2 + min(high, b) / 2
        error = UNIT * abs(found) + da + db
    elif weight > 0 and law == NORMAL:
        left, left_error = _density((low - a) / b, da / b, db / b)
        right, right_error = _density((high - a) / b, da / b, db / b)
        shift = b * (left - right) / weight
        found = a + shift
        error = b * (left_error + right_error) / weight + abs(shift) * (share + db / b + 3 * UNIT)
        error += da + UNIT * abs(found)
    elif weight > 0:
        part, part_share = _partial_expectation(law, a, b, da, db, low, high)
        found = part / weight
        error = found * (share + part_share + UNIT) if part > 0 else high - max(low, 0.0)
    if low < found < high:
        return found, min(error, high - low, LARGEST_DRAW)
    if high - low < math.inf:
        return low / 2 + high / 2, high - low
    edge = low if high == math.inf else high  # Only where the mass has all but underflowed.
    return edge + (1e-6 if edge == low else -1e-6) * max(abs(edge), 1.0), max(abs(edge), 1.0)


@jitable
def _density(z: float, moved: float, stretched: float) -> tuple[float, float]:
    """Of the standard normal law; and its error, given an absolute and a relative one in z."""
    if not abs(z) < 40:
        return 0.0, 0.0
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    return density, density * (5 * UNIT + abs(z) * (moved + abs(z) * (stretched + 3 * UNIT)))


@jitable
def _partial_expectation(
    law: int, a: float, b: float, da: float, db: float, low: float, high: float
) -> tuple[float, float]:
    """E[X; low < X <= high] and its relative error: the mean times a size-biased mass."""
    if law == WEIBULL:  # Its hazard is then gamma, and an error in that is as one in the scale.
        shape = 1 + 1 / a
        moved = da / a / a + 2 * UNIT * shape
        stretched = max(_hazard_error(a, b, low, da, db), _hazard_error(a, b, high, da, db))
        ends = _hazard(a, b, low), _hazard(a, b, high) if high < math.inf else high
        weight, error = mass(GAMMA, shape, 1.0, moved, stretched, ends[0], ends[1])
        return mean(law, a, b) * weight, error + db / b + 3 * moved + 32 * UNIT * (
            2 + abs(math.lgamma(shape))
        )
    if law == EXPONENTIAL:
        law, a, b, da, db = GAMMA, 1.0, a, 0.0, da
    if law == LOGNORMAL:
        step, moved = b * b, da + 2 * b * db + 2 * UNIT * (abs(a) + b * b)
        share = moved + 2 * UNIT
    else:
        step, moved, share = 1.0, da + UNIT * (a + 1), da / a + db / b + 2 * UNIT
    weight, error = mass(law, a + step, b, moved, db, low, high)
    return mean(law, a, b) * weight, share + error + UNIT


@jitable
def sample(law: int, a: float, b: float, rng: "np.random.Generator") -> float:
    """For a continuous law."""
    if law in (NORMAL, LOGNORMAL):
        normal = a + b * rng.standard_normal()
        return normal if law == NORMAL else math.exp(min(normal, 709.0))
    if law == UNIFORM_REAL:
        return a + (b - a) * rng.random()
    if law == WEIBULL:
        return b * math.pow(rng.standard_exponential(), 1 / a)
    if law == BETA:
        return rng.beta(a, b)
    return a * rng.standard_exponential() if law == EXPONENTIAL else b * rng.standard_gamma(a)
