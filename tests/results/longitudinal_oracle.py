"""Numerical derivatives, by which brute-force likelihoods check standard errors."""

import numpy as np


def slopes(function, point, step=1e-5):
    """(outputs, parameters), by central differences."""
    moves = step * np.eye(len(point))
    return np.array([function(point + own) - function(point - own) for own in moves]).T / (2 * step)


def covariance(by_case, point):
    """The inverse of the observed information, from each case's log likelihood."""
    return np.linalg.inv(
        -slopes(lambda at: slopes(lambda b: by_case(b).sum(), at, 2e-4), point, 2e-4)
    )
