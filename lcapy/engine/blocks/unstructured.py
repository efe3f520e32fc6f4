"""The scoring step for a covariance matrix whose entries are all free."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array
from lcapy.engine import batched


def covariance_step(precision: Array, excess: Array, count: Array, ridge: Array) -> Array:
    """The X (..., J, J) for which count P X P + ridge (X + its diagonal) = `excess`.

    That is Newton's step with `ridge` added for each distinct entry. In the eigenvectors of the
    precision P all but the diagonal's term is a division, so it costs J^4 and not J^6.
    """
    size = precision.shape[-1]
    failed = ~np.isfinite(precision).all(axis=(-2, -1), keepdims=True)
    values, vectors = np.linalg.eigh(np.where(failed, np.eye(size), precision))
    count, ridge, back = count[..., None, None], ridge[..., None, None], vectors.swapaxes(-1, -2)
    factors = 1 / (count * values[..., None] * values[..., None, :] + ridge)

    def solved(right: Array) -> Array:
        return np.asarray(vectors @ (factors * (back @ right @ vectors)) @ back)

    pairs = vectors[..., :, None, :] * vectors[..., None, :, :]
    coupling = np.einsum("...abi,...abi->...ab", pairs @ factors[..., None, :, :], pairs)
    alone = np.diagonal(solved(excess), 0, -2, -1)
    diagonal = batched.solve(np.eye(size) + ridge * coupling, alone[..., None])
    return np.where(failed, np.nan, solved(excess - ridge * diagonal * np.eye(size)))
