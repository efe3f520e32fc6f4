"""The tails of a gamma distribution, with derivatives in its shape.

W = log(Y / mean) has the log density c(k) - k (exp(w) - 1 - w) for shape k. Derivatives of a tail
are moments of that exponent over the tail, so one quadrature gives them all, on the log scale.
"""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Derivatives
from lcapy.families.numerics import (
    HALF_LOG_2PI,
    bounded_exponent,
    expm1,
    is_single,
    log1p,
    log_complement,
    pick,
    stirling,
)

_GRID_BLOCK = 128
_LEAST_GRID = 256  # points that are worth tabulating even for fewer rows, whose kinds share them
_CACHED_ELEMENTS = 24_000  # nodes are taken together while their arrays fit the processor's cache


def log_normalizer(shape: Array) -> tuple[Array, Array, Array]:
    """c(k), k c'(k) and k² c''(k), where c(k) = k log k - k - lgamma(k)."""
    if shape.shape[-1] == 1:  # every chunk of a pass asks for the same ones
        found = _remembered_normalizer(shape.astype(float).tobytes())
    else:
        found = _normalizer(shape.astype(float))
    value, first, second = found.astype(shape.dtype).reshape(3, *shape.shape)
    return value, first, second


def _normalizer(shape: Array) -> Array:
    value, first, second = stirling(shape)
    return np.array([0.5 * np.log(shape) - HALF_LOG_2PI - value, 0.5 - first, -0.5 - second])


@lru_cache(maxsize=4)
def _remembered_normalizer(shapes: bytes) -> Array:
    return _normalizer(np.frombuffer(shapes))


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
        # Ends that are rounded outwards let the chunks of one pass share a table.
        start = np.floor(position.min(initial=-1) / _GRID_BLOCK) * _GRID_BLOCK
        stop = np.ceil((position.max(initial=0) + 2) / _GRID_BLOCK) * _GRID_BLOCK
        if stop - start <= max(w.shape[-1], _LEAST_GRID):
            table = _table(density.tobytes(), shape.tobytes(), int(start), int(stop), upper)
            origins = np.arange(shape.size).reshape(shape.shape) * int(stop - start) - int(start)
            return _interpolated(table, position, origins)
    return _integrated(w, shape, upper, exact)


@lru_cache(maxsize=8)
def _table(
    densities: bytes, shapes: bytes, start: int, stop: int, upper: bool
) -> list[list[Array]]:
    """Each grid cell's polynomials for the value, the two slopes and the bend, highest power first.

    The first three are Hermite's cubics, and the last is a line.
    """
    density, shape = (np.frombuffer(raw, np.float32)[:, None] for raw in (densities, shapes))
    grid = np.arange(start, stop + 1, dtype=np.float32) / density
    value, (slope, pull), bend = _integrated(grid, shape, upper, True)

    def cubic(values: Array, slopes: Array) -> list[Array]:
        slopes = slopes / density
        rise = np.diff(values) - slopes[:, :-1]
        third = np.diff(slopes) - 2 * rise
        return [third, rise - third, slopes[:, :-1], values[:, :-1]]

    line = [np.diff(bend[0, 0]), bend[0, 0][:, :-1]]
    curves = cubic(value, slope), cubic(slope, bend[0, 0]), cubic(pull, bend[0, 1]), line
    return [[coefficients.ravel() for coefficients in curve] for curve in curves]


def _interpolated(table: list[list[Array]], position: Array, origins: Array) -> Derivatives:
    """The table at `position`, in grid steps from the cell that `origins` gives for each shape."""
    cell = np.floor(position)
    position -= cell
    index = cell.astype(np.intp)
    index += origins

    def horner(curve: list[Array]) -> Array:
        total = pick(curve[0], index)
        for coefficients in curve[1:]:
            total *= position
            total += pick(coefficients, index)
        return total

    value, slope, pull, bend = map(horner, table)
    return Derivatives(value, [slope, pull], {(0, 0): bend})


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
    reach = _reach(x, shape, shape * expm1(held), side, depth=15.0 if single else 38.0)
    mass, mean, growth, square = _moments(x, shape * reach, reach, exact)
    mean /= mass
    constant, constant_slope, constant_bend = log_normalizer(shape)
    deviance = shape * (expm1(bounded_exponent(w)) - w)
    slope = -1 / (mass * reach)
    pull = constant_slope - deviance + mean
    second = {(0, 0): slope * (x * growth / mass)}
    if exact:
        second[0, 1] = -slope * mean
        second[1, 1] = square / mass - mean * mean + pull + constant_bend
    return Derivatives(constant - deviance - np.log(np.abs(slope)), [slope, pull], second)


def _moments(x: Array, run: Array, reach: Array, exact: bool) -> Array:
    """The tail's integrals of 1, its exponent, expm1 of the step, and the exponent squared."""
    least, pace, most = (10, 2.2, 32) if is_single(x) else (32, 6, 600)
    found = _quadrature(x, run, reach, least, exact)
    # A small shape has a long left tail with all its curvature near one end.
    long = np.abs(reach) >= ((least + 1) / pace) ** 2
    if long.any():
        count = int(min(pace * np.sqrt(np.abs(reach[long]).max()), most))
        found[:, long] = _quadrature(x[long], run[long], reach[long], count, exact)
    return found


def _quadrature(x: Array, run: Array, reach: Array, count: int, exact: bool) -> Array:
    mass, mean, growth, square = found = np.zeros((4, *x.shape), x.dtype)
    nodes, weights = _legendre(count).astype(x.dtype)
    together = 1 + _CACHED_ELEMENTS // (x.size + 1)
    for first in range(0, len(nodes), together):
        node = nodes[first : first + together].reshape(-1, *[1] * x.ndim)
        weight = weights[first : first + together]
        step, fall = expm1(reach * node), run * node
        fall -= x * step
        density = np.exp(fall)
        mass += _weighted(weight, density)
        growth += _weighted(weight, np.multiply(step, density, out=step))
        density *= fall
        mean += _weighted(weight, density)
        if exact:
            square += _weighted(weight, np.multiply(fall, density, out=fall))
    return found


def _reach(x: Array, shape: Array, rate: Array, side: Array, depth: float) -> Array:
    """A step d, a little past the one at which x expm1(d) - shape d reaches `depth`."""
    rate = np.abs(rate)
    step = 2 * depth / (rate + np.sqrt(rate * rate + 2 * depth * x))
    step = np.minimum(side * step, log1p((depth + shape * step) / x))
    for _ in range(1 if is_single(x) else 3):
        rise = x * expm1(step)
        step -= (rise - shape * step - depth) / (rise + x - shape)
    return step


def _weighted(weights: Array, values: Array) -> Array:
    """The weighted sum over the first axis."""
    return np.dot(weights, values.reshape(len(weights), -1)).reshape(values.shape[1:])


@cache
def _legendre(count: int) -> Array:
    """Gauss-Legendre nodes on (0, 1), and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.array([nodes + 1, weights]) / 2
