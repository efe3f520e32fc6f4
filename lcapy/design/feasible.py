"""A first parameter vector at which the likelihood is defined."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Component
from lcapy.design.components.dependent import Correlated
from lcapy.design.components.regressed import Predicted
from lcapy.engine.space.space import Space

_ROUNDS = 200
_MARGIN = 0.1  # on the internal scale, where a typical variance or gap is 1


def feasible(components: Sequence[Component], space: Space, theta: Array) -> Array:
    """A vector near `theta` that meets the constraints, with sound variances and cutpoints.

    Meeting a constraint can disorder cutpoints or make a variance negative, so this alternates
    between the two requirements. If they conflict, the search reports it.
    """
    theta = space.project(theta[None])[0]
    for _ in range(_ROUNDS):
        mended = theta.copy()
        for own in components:
            if isinstance(own, Predicted):
                mended[own.positions] = _mended(own, theta[own.positions])
        if np.array_equal(mended, theta):
            break
        theta = space.project(mended[None])[0]
    return theta


def _mended(own: Predicted, sets: Array) -> Array:
    """The parameters (sets, size), mended in place."""
    variances = np.flatnonzero(own.relative())
    cuts = [at for at, label in enumerate(own.labels) if label.kind == "cut"]
    for values in sets:
        if (values[variances] <= 0).any():
            values[variances] = values[variances].clip(_MARGIN)
        elif isinstance(own, Correlated) and not own.is_definite(values):
            values[variances] *= 2
        if cuts and (np.diff(values[cuts]) <= 0).any():
            steps = _MARGIN * np.arange(len(cuts))
            level = values[cuts] - steps
            raised, lowered = np.maximum.accumulate(level), np.minimum.accumulate(level[::-1])[::-1]
            values[cuts] = (raised + lowered) / 2 + steps
    return sets
