"""A quasi-Newton step that corrects EM's with the curvature along the last move.

It is BFGS with a memory of one step (Shanno 1978), preconditioned by EM (Jamshidian and Jennrich
1997), and without a line search. A longer memory saved few steps in trials, since most of a climb
crosses ground that is not concave.
"""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array

_RELAXATION, _MOST_RELAXATION = 1.3, 2.5
_LEAST_BEND = 0.43  # taken for granted, as a share of the slope that is left along the move
_MOST_REACH, _MOST_MOMENTUM = 1.5, 1.7  # in lengths of the last move


def accelerated(trail: Array) -> Array:
    """The next points (S, parameters), in straightened coordinates.

    `trail` (6, S, parameters) holds each start's best point, EM's change from it and the gradient
    there; and then by how much those three exceed their values at the other end of the last move.
    Without a move, the step is EM's.
    """
    vectors = trail.swapaxes(0, 1)
    products = (vectors[:, 1:5] @ vectors[:, 2::3].swapaxes(1, 2)).T
    slope, across, rise, turn = products[0, 2], products[1, 0], products[1, 2], products[1, 3]
    bend = np.maximum(-rise, _LEAST_BEND * slope) + 1e-300
    weights = np.zeros((5, len(vectors)))
    weights[0] = 1
    stride = np.fmin(np.fmax(_RELAXATION * bend / (turn + 1e-200), 1), _MOST_RELAXATION, weights[1])
    reach = np.minimum(slope / bend, _MOST_REACH)
    np.minimum(reach + stride * (across + reach * turn) / bend, _MOST_MOMENTUM, out=weights[3])
    np.multiply(stride, reach, out=weights[4])
    ahead: Array = weights.T[:, None] @ vectors[:, :5]
    return ahead[:, 0]
