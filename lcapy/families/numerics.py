"""Array functions that the families share.

They use numpy alone where they can: in float32 its `exp` and `log` are some forty times quicker
than scipy's special functions, and arithmetic with a 0/1 mask is ten times quicker than `where`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives

HALF_LOG_2PI = 0.5 * float(np.log(2 * np.pi))

# exp(60) is short of -LOG_ZERO, and leaves room in float32 for the products in a Hessian.
_HIGHEST_EXPONENT = 60.0

# B(2j) / (2j (2j - 1)), the coefficients of Stirling's series.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


def is_single(x: Array) -> bool:
    return bool(x.dtype == np.float32)


def holds(values: Array, stated: Array | float) -> Array:
    """Where data equal a stated number, or the fraction that single precision makes of it.

    Stata's files store 0.1 as 0.10000000149 by default. Whole numbers must match exactly.
    """
    with np.errstate(all="ignore"):
        single = np.asarray(stated).astype(np.float32).astype(float)
    return np.asarray((values == stated) | ((values == single) & (single != np.rint(single))))


def bounded_exponent(x: Array) -> Array:
    """`x` held to the range in which `exp` neither vanishes nor gets near overflow."""
    return x.clip(-40.0 if is_single(x) else -700.0, _HIGHEST_EXPONENT)


def bounded_exp(x: Array) -> Array:
    exponent = bounded_exponent(x)
    return np.exp(exponent, out=exponent)


def log1p(x: Array) -> Array:
    """NumPy's is vectorised only with AVX-512, and elsewhere takes four times as long as this."""
    if not is_single(x):
        return np.log1p(x)
    total = x + 1
    lost = x - (total - 1)  # to rounding in the sum
    lost /= total
    np.log(total, out=total)
    return np.add(total, np.fmin(lost, 1, out=lost), out=total)  # NaN where the log is infinite


def expm1(x: Array) -> Array:
    """In place of NumPy's, for the same reason."""
    if not is_single(x):
        return np.expm1(x)
    half, total = x * 0.5, np.exp(x)
    total += 1
    return np.multiply(total, np.tanh(half, out=half), out=total)


def odds_of(minus_log: Array) -> Array:
    """p / (1 - p) for p = exp(-minus_log). It avoids overflow, on which `expm1` is very slow."""
    cap = 40.0 if is_single(minus_log) else 700.0
    odds = expm1(minus_log.clip(-np.inf, cap))
    return np.divide(minus_log < cap, odds, out=odds)


def squarable(x: Array) -> Array:
    """`x` held to a size at which a stand-in curvature can square it in float32."""
    return x.clip(-1e12, 1e12)


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Horner's rule in place, for two or more coefficients from the constant up."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total


class Joiner:
    """Puts arrays (..., rows) for each of some groups of rows back into the order of the rows."""

    def __init__(self, groups: Sequence[Array]) -> None:
        self.edges = np.cumsum([0, *map(len, groups)]).tolist()
        self.places = np.empty(self.edges[-1], np.intp)
        self.places[np.concatenate(groups)] = np.arange(self.edges[-1])

    def __call__(self, parts: Sequence[Array | float]) -> Array:
        batch = np.broadcast_shapes(*(np.shape(part)[:-1] for part in parts))
        whole = np.empty((*batch, self.edges[-1]), np.result_type(*parts))
        for part, (start, stop) in zip(parts, pairwise(self.edges), strict=True):
            whole[..., start:stop] = part
        return pick(whole, self.places)


def pick(values: Array, index: Array) -> Array:
    """`values[..., index]` for an index known to be in range, which is quicker left unchecked."""
    return values.take(index, -1, mode="wrap")


def is_count(y: Array) -> Array:
    return np.isfinite(y) & (y >= 0) & (y == np.floor(y))


def moments(x: Array, weights: Array) -> tuple[float, float]:
    """The weighted mean and variance, with a variance of 1 for constant data."""
    mean = float(np.average(x, weights=weights))
    variance = float(np.average((x - mean) ** 2, weights=weights))
    return mean, variance if variance > (1e-14 * mean) ** 2 else 1.0


def stirling(x: Array, exact: bool = True) -> tuple[Array, Array, Array]:
    """S(x), x S'(x) and x² S''(x), where S(x) = lgamma(x) - (x - 1/2) log x + x - log √(2π).

    Densities written with S have no large terms that cancel. Unless `exact`, the third result is
    only within 15%.
    """
    if is_single(x) and x.min(initial=np.inf) > 2:
        value, first, second = _series(x, terms=3, exact=exact)
    elif is_single(x):
        value, first, second = _shifted_series(x, steps=2, terms=3, exact=exact)
    else:
        value, first, second = _series(x, len(_STIRLING), exact)
        small = np.nonzero(x < 10)
        value[small], first[small], second[small] = _shifted_series(
            x[small], steps=10, terms=len(_STIRLING), exact=exact
        )
    return value, first, second if exact else 1 / (2 + 6 * x)


def _series(x: Array, terms: int, exact: bool) -> tuple[Array, Array, Array]:
    inverse = 1 / x
    square = inverse * inverse
    powers = [(2 * j + 1, coefficient) for j, coefficient in enumerate(_STIRLING[:terms])]
    value = polynomial(square, _STIRLING[:terms])
    value *= inverse
    first = polynomial(square, [-power * c for power, c in powers])
    first *= inverse
    if not exact:
        return value, first, square
    return value, first, inverse * polynomial(square, [p * (p + 1) * c for p, c in powers])


def _shifted_series(x: Array, steps: int, terms: int, exact: bool) -> tuple[Array, Array, Array]:
    """The series at x + steps, brought back by Γ(x + 1) = x Γ(x)."""
    shifted = x + steps
    value, first, second = _series(shifted, terms, exact)
    log_ratio = log1p(steps / x)
    ratio = x / shifted
    first -= 0.5
    first *= ratio
    first += x * log_ratio
    first -= 0.5
    shifted -= 0.5
    log_ratio *= shifted
    value += log_ratio
    value -= steps
    if exact:
        second = (second + 0.5) * ratio * ratio - steps * ratio + 0.5
    for step in range(1, steps):
        share = x / (x + step)
        value += np.log(share)
        first -= share
        if exact:
            second += share * share
    return value, first, second


def log_difference(larger: Derivatives, smaller: Derivatives) -> Derivatives:
    """log(exp(larger) - exp(smaller)); `larger` must have every pair that `smaller` has."""
    gap = larger.value - smaller.value
    odds = odds_of(gap.clip(np.finfo(gap.dtype).tiny * 1e3, np.inf, out=gap))
    slopes = [a - b for a, b in zip(larger.first, smaller.first, strict=True)]
    pulls = [odds * slope for slope in slopes]
    second = {
        (i, j): h + odds * (h - smaller.second.get((i, j), 0)) - pulls[i] * (pulls[j] + slopes[j])
        for (i, j), h in larger.second.items()
    }
    first = [g + pull for g, pull in zip(larger.first, pulls, strict=True)]
    return Derivatives(larger.value - log1p(odds), first, second)


def log_complement(part: Derivatives) -> Derivatives:
    """log(1 - exp(part))."""
    zero = np.zeros(1, part.value.dtype)
    one = Derivatives(zero, [zero] * len(part.first), dict.fromkeys(part.second, zero))
    return log_difference(one, part)
