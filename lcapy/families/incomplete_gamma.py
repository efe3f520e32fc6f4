"""The tails of a gamma distribution, with derivatives in its shape.

W = log(Y / mean) has the log density c(k) - k (exp(w) - 1 - w) for shape k. Derivatives of a tail
are moments of that exponent over the tail, so one quadrature gives them all, on the log scale.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives
from lcapy.families.numerics import (
    HALF_LOG_2PI,
    bounded_exponent,
    is_single,
    log_complement,
    stirling,
)


def log_normalizer(shape: Array) -> tuple[Array, Array, Array]:
    """c(k), k c'(k) and k² c''(k), where c(k) = k log k - k - lgamma(k)."""
    k = shape.astype(float)
    value, first, second = stirling(k)
    value = 0.5 * np.log(k) - HALF_LOG_2PI - value
    dtype = shape.dtype
    return value.astype(dtype), (0.5 - first).astype(dtype), (-0.5 - second).astype(dtype)


def log_gamma_tail(w: Array, shape: Array, upper: bool, exact: bool) -> Derivatives:
    """log P(W > w) if `upper`, else log P(W <= w), with derivatives in w and log(shape).

    Unless `exact`, the only second derivative is that in w.
    """
    if is_single(w) and not exact and shape.shape[-1] == 1:
        if upper:  # below this the lower tail is under exp(-17), by Chernoff's bound
            depth = 17 / shape
            w = np.maximum(w, -depth - np.sqrt(2 * depth).clip(0, 1))
        # Rows share their shape, so a grid of 8 points to a standard deviation can serve them all.
        density = 8 * np.sqrt(shape.clip(1, np.inf))
        position = w * density
        start = np.floor(position.min(axis=-1, keepdims=True))
        position -= start
        count = position.max() + 2
        if count < w.shape[-1] / 3:
            grid = (start + np.arange(int(count), dtype=w.dtype)) / density
            return _interpolated(_integrated(grid, shape, upper, True), position, density)
    return _integrated(w, shape, upper, exact)


def _interpolated(table: Derivatives, position: Array, density: Array) -> Derivatives:
    """Cubic Hermite interpolation at `position`, counted in grid steps of 1 / `density`."""
    cell = np.floor(position)
    t = position - cell
    rows = np.arange(0, table.value.size, table.value.shape[-1])
    index = cell.astype(np.intp)
    index += rows.reshape(*position.shape[:-1], 1)

    def cubic(values: Array, slopes: Array) -> Array:
        slopes = slopes / density
        rise = np.roll(values, -1, -1) - values - slopes
        third = np.roll(slopes, -1, -1) - slopes - 2 * rise
        total = third.take(index)
        for coefficients in rise - third, slopes, values:
            total *= t
            total += coefficients.take(index)
        return total

    value, (slope, pull), bend = table
    curve = np.diff(bend[0, 0], append=bend[0, 0][..., -1:]).take(index)
    curve *= t
    curve += bend[0, 0].take(index)
    first = [cubic(slope, bend[0, 0]), cubic(pull, bend[0, 1])]
    return Derivatives(cubic(value, slope), first, {(0, 0): curve})


def _integrated(w: Array, shape: Array, upper: bool, exact: bool) -> Derivatives:
    outer = _outer_tail(w, shape, exact)
    inner = log_complement(outer)
    keep = ((w >= 0) == upper).astype(w.dtype)
    swap = 1 - keep
    return Derivatives(
        keep * outer.value + swap * inner.value,
        [keep * a + swap * b for a, b in zip(outer.first, inner.first, strict=True)],
        {pair: keep * h + swap * inner.second[pair] for pair, h in outer.second.items()},
    )


def _outer_tail(w: Array, shape: Array, exact: bool) -> Derivatives:
    """The tail that lies away from the mode at zero, over which the density only falls."""
    single = is_single(w)
    held = w.clip(-40, 25) if single else bounded_exponent(w)
    x = shape * np.exp(held)
    side = 2 * (w >= 0).astype(w.dtype) - 1
    reach = _reach(x, shape, shape * np.expm1(held), side, depth=15.0 if single else 38.0)
    # A small shape has a long left tail with all its curvature near one end.
    longest = float(np.sqrt(np.fmax.reduce(np.abs(reach), axis=None, initial=0)))
    count = min(max(10, 2.2 * longest), 32) if single else min(max(32, 6 * longest), 600)
    run = shape * reach
    mass, mean, square, growth = (np.zeros_like(x) for _ in range(4))
    step, fall, density = (np.empty_like(x) for _ in range(3))
    for node, log_weight in _legendre(int(count)):
        np.expm1(np.multiply(reach, node, out=step), out=step)
        np.multiply(run, node, out=fall)
        fall -= np.multiply(x, step, out=density)
        np.exp(np.add(fall, log_weight, out=density), out=density)
        mass += density
        growth += np.multiply(step, density, out=step)
        density *= fall
        mean += density
        if exact:
            square += density * fall
    mean /= mass
    constant, constant_slope, constant_bend = log_normalizer(shape)
    deviance = shape * (np.expm1(bounded_exponent(w)) - w)
    slope = -1 / (mass * reach)
    pull = constant_slope - deviance + mean
    second = {(0, 0): slope * (x * growth / mass)}
    if exact:
        second[0, 1] = -slope * mean
        second[1, 1] = square / mass - mean * mean + pull + constant_bend
    return Derivatives(constant - deviance - np.log(np.abs(slope)), [slope, pull], second)


def _reach(x: Array, shape: Array, rate: Array, side: Array, depth: float) -> Array:
    """A step d, a little past the one at which x expm1(d) - shape d reaches `depth`."""
    rate = np.abs(rate)
    step = 2 * depth / (rate + np.sqrt(rate * rate + 2 * depth * x))
    step = np.minimum(side * step, np.log1p((depth + shape * step) / x))
    for _ in range(1 if is_single(x) else 3):
        rise = x * np.expm1(step)
        step -= (rise - shape * step - depth) / (rise + x - shape)
    return step


@cache
def _legendre(count: int) -> list[tuple[float, float]]:
    """Gauss-Legendre nodes on (0, 1), with the logs of their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return list(zip(((nodes + 1) / 2).tolist(), np.log(weights / 2).tolist(), strict=True))
