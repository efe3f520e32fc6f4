"""Probabilities under constraints that leave the M-step without a closed form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import batched
from lcapy.engine.space.base import Restriction, by_system, contradiction, equations, solve


class _Systems(NamedTuple):
    """Systems of equations of one shape, no two of which share a variable."""

    rows: Array  # (systems, equations)
    columns: Array  # (systems, variables)
    transposed: Array  # (systems, variables, equations)


class RestrictedSimplex:
    """Maximises sum(count * log p) subject to linear equations, for a batch of counts.

    Variables that the equations determine, or that they and p >= 0 force to zero, are set aside.
    """

    def __init__(
        self, sets: Sequence[Array], restrictions: Sequence[Restriction], column_of: Array
    ) -> None:
        size = max(int(column_of[members].max()) for members in sets) + 1
        totals = [Restriction(members, np.ones(len(members)), 1.0, "") for members in sets]
        texts = [restriction.text for restriction in [*totals, *restrictions]]
        matrix, values = equations([*totals, *restrictions], column_of, size)
        solved = solve(matrix, values, texts)
        point = _inner_point(matrix, values, np.abs(solved.free).sum(axis=1) > 1e-9)
        if point is None:
            blamed = range(len(sets), len(texts))
            needed = [at for at in blamed if _feasible_without(matrix, values, at)]
            raise contradiction([texts[at] for at in needed or blamed])
        undetermined = np.abs(solved.free).sum(axis=1) > 1e-9
        zeros = np.eye(size)[np.where(undetermined, point < 1e-9, np.abs(solved.origin) < 1e-13)]
        solved = solve(
            np.vstack([matrix, zeros]),
            np.concatenate([values, np.zeros(len(zeros))]),
            texts + [""] * len(zeros),
        )
        self.free = np.abs(solved.free).sum(axis=1) > 1e-9
        self.fixed = np.where(zeros.any(axis=0), 0.0, solved.origin)
        self.inner = point[self.free]
        self.matrix, self.systems = _separated(matrix[:, self.free], solved.rows[:, self.free])
        self.values = self.matrix @ solved.origin[self.free]
        sums = matrix[: len(sets)] / values[: len(sets), None]
        self.sharing = ((sums > 0).T @ sums)[:, self.free]

    def fit(self, counts: Array, floor: float) -> Array:
        """Primal-dual Newton steps on p * z = count, where z is the equations' multiplier."""
        result = np.tile(self.fixed, (len(counts), 1))
        if not self.free.any():
            return result
        dual = counts @ self.sharing
        counts = np.maximum(counts[:, self.free], floor * dual)
        point = counts / dual + 0.01 * self.inner
        for _ in range(100):
            # Solving for the multiplier's change keeps the ridge from biasing where it settles.
            scale, target = point / dual, counts / dual
            rise = self._multipliers(scale, target @ self.matrix.T - self.values)
            change = target - scale * rise - point
            shrink = np.minimum(change / point, rise / dual).min(axis=1, keepdims=True)
            length = np.minimum(1, 0.995 / np.maximum(-shrink, 1e-12))
            point += length * change
            dual += length * rise
            if not (np.abs(change) > 1e-7 * point + 1e-15).any():
                break
        # A point that breaks the equations can be likelier than any that keeps them.
        point[(np.abs(point @ self.matrix.T - self.values) > 1e-9).any(axis=1)] = np.nan
        # The equations hold to rounding only, which would swamp a probability near zero.
        result[:, self.free] = np.where(point < 1e-10, np.minimum(point, counts / dual), point)
        return result

    def _multipliers(self, scale: Array, excess: Array) -> Array:
        """By QR, since the scale is huge where an equation holds up a probability with no count."""
        root, solved = np.sqrt(scale), np.empty_like(excess)
        least = 1e-13 * root.max(axis=-1)[..., None, None, None]
        for rows, columns, transposed in self.systems:
            ridge = least * np.eye(rows.shape[1])[None].repeat(len(rows), axis=0)
            stacked = np.concatenate([root[..., columns, None] * transposed, ridge], axis=-2)
            upper = np.asarray(np.linalg.qr(stacked, mode="r"))
            half = batched.solve(upper.swapaxes(-1, -2), excess[..., rows, None])
            solved[..., rows] = batched.solve(upper, half)[..., 0]
        multipliers: Array = solved @ self.matrix
        return multipliers

    def excess(self, values: Array, gradient: Array) -> Array:
        """The gradient, less the part of it that the equations resist."""
        excess = np.zeros(len(values))
        if self.free.any():
            point, slope = values[self.free], gradient[self.free]
            excess[self.free] = slope - self._multipliers(point, self.matrix @ (point * slope))
        return excess

    def directions(self, values: Array, negligible: float) -> tuple[Array, Array]:
        """A basis (variables, directions), and which directions lift a probability off zero."""
        root = np.sqrt(values[self.free])
        null = np.linalg.svd(self.matrix * root)[2][len(self.matrix) :].T
        at_zero = null[root**2 < negligible]
        lifted, rotation = np.linalg.eigh(at_zero.T @ at_zero)
        basis = np.zeros((len(values), null.shape[1]))
        basis[self.free] = root[:, None] * (null @ rotation)
        return basis, lifted > 0.5


def _separated(stated: Array, basis: Array) -> tuple[Array, list[_Systems]]:
    """Orthonormal equations that span `basis`, in the separate systems that the `stated` ones form.

    Hundreds of constraints usually make many small systems, which are far cheaper than one.
    """
    matrix, height = np.zeros(basis.shape), 0
    by_shape: dict[tuple[int, ...], list[tuple[Array, Array, Array]]] = {}
    for columns, own in by_system(stated, basis):
        rows = height + np.arange(len(own))
        matrix[np.ix_(rows, columns)] = own
        by_shape.setdefault(own.shape, []).append((rows, columns, own.T))
        height += len(own)
    alike = (zip(*systems, strict=True) for systems in by_shape.values())
    return matrix[:height], [_Systems(*map(np.array, parts)) for parts in alike]


def _inner_point(matrix: Array, values: Array, wanted: Array) -> Array | None:
    """A solution with p >= 0 in which every `wanted` variable that can be positive is."""
    from scipy.optimize import linprog

    size = matrix.shape[1]
    # p = slack + margin, with each margin rewarded up to a small cap.
    found = linprog(
        np.concatenate([np.zeros(size), -wanted.astype(float)]),
        A_eq=np.hstack([matrix, matrix]),
        b_eq=values,
        bounds=[(0, None)] * size + [(0, 1e-6)] * size,
        options={"primal_feasibility_tolerance": 1e-10},
    )
    return found.x[:size] + found.x[size:] if found.success else None


def _feasible_without(matrix: Array, values: Array, row: int) -> bool:
    others = np.arange(len(values)) != row
    return _inner_point(matrix[others], values[others], np.zeros(matrix.shape[1])) is not None
