"""Linear algebra on a batch of starts, in which one that has failed gives NaN and no error."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array


def solve(matrices: Array, right: Array) -> Array:
    """Solutions (..., n, m) of systems (..., n, n)."""
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        failed = ~np.isfinite(np.linalg.slogdet(matrices)[1])[..., None, None]
        solved = np.linalg.solve(np.where(failed, np.eye(matrices.shape[-1]), matrices), right)
        return np.where(failed, np.nan, solved)


def cholesky(matrices: Array) -> Array:
    """Lower factors; NaN for a matrix that is not positive definite."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        root = np.zeros_like(matrices)
        for j in range(matrices.shape[-1]):
            column = matrices[..., j:, j] - (root[..., j:, :j] @ root[..., j, :j, None])[..., 0]
            root[..., j:, j] = column / np.sqrt(column[..., :1])
        return root
