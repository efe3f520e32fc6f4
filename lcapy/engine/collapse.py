"""Tells a variance that is collapsing from one that is merely small."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.engine.blocks.base import Spread, Sums
from lcapy.engine.expectation import Workspace
from lcapy.engine.model import Model, Term

# A class of a handful of rows this much tighter than the others is fitting a coincidence.
_TIGHT = 0.01


def spreads(model: Model, theta: Array) -> list[Spread]:
    """The variances that could collapse, for a batch (S, parameters)."""
    found = (term.block.spread(term.parameters(theta)) for term in model.terms)
    return [own for own in found if own is not None]


def is_collapsed(
    workspace: Workspace, theta: Array, fixed: Array | None = None, margin: float = 1
) -> bool:
    """The verdict on one vector. Only a small variance makes that take a pass over the data."""
    model, batch = workspace.model, theta[None]
    found = spreads(model, batch)
    widest = max((own.values.max() for own in found), default=0)
    if all((own.values > np.maximum(own.floors, _TIGHT * widest)).all() for own in found):
        return False
    return bool(collapsed(model, batch, workspace.expect(batch).sums, fixed, margin)[0][0])


def collapsed(
    model: Model, theta: Array, sums: Sequence[Sums], fixed: Array | None = None, margin: float = 1
) -> tuple[Array, Array]:
    """For a batch (S, parameters): whether a class has collapsed, and the smallest variance.

    It has if its variance is below what the data's resolution can support, or if it is far
    tighter than the rest while measuring few more rows than its mean has parameters.
    `margin` multiplies that number of rows. `fixed` marks the parameters that constraints fix.
    """
    found, smallest = np.zeros(len(theta), bool), np.full(len(theta), np.inf)
    subjects: dict[Hashable, list[tuple[int, Spread, Array, Array]]] = {}
    for at, (term, own) in enumerate(zip(model.terms, sums, strict=True)):
        if (spread := term.block.spread(term.parameters(theta))) is not None:
            values = np.fmax(spread.values, 0)  # NaN where a covariance is no longer definite
            count = np.abs(own["count"])[..., None]
            subjects.setdefault(term.subject or at, []).append((at, spread, values, count))
    for alike in subjects.values():
        usual = sum((values * count).sum(axis=0) for *_, values, count in alike)
        usual /= sum(count.sum(axis=0) for *_, count in alike)
        for at, spread, values, count in alike:
            term, judged = model.terms[at], spread.values
            if fixed is not None:
                judged = _apart_from_fixed(term, theta, judged, fixed[term.positions])
                values = np.fmax(judged, 0)
            bad, tight = judged < spread.floors, values <= _TIGHT * usual
            if tight.any():
                few = margin * (5 + 3 * spread.location_parameters)
                measured = np.abs(term.block.measured(term.parameters(theta), sums[at]))
                # With no measured row at all, a variance is arbitrary and gains nothing.
                bad |= tight & ((count < few) | ((measured > 0.5) & (measured < few)))
            found |= bad.any(axis=(0, 2))
            smallest = np.fmin(smallest, spread.values.min(axis=(0, 2)))
    return found, smallest


def _apart_from_fixed(term: Term, theta: Array, values: Array, fixed: Array) -> Array:
    """A term's spreads (R, S, m), without the narrowness that its `fixed` (R, P) impose."""
    if not fixed.any():
        return values
    variances = np.flatnonzero(term.block.positive())
    if len(variances) > 1:
        # A free correlation can still collapse, so judge it as if a small fixed variance were 1.
        stated = term.parameters(theta)[..., variances].clip(max=1)
        values = values / np.where(fixed[:, None, variances], stated, 1)
    # Variances and covariances, or else a family's scale, come last.
    settled = fixed[:, None, variances[0] if len(variances) else -1 :].all(axis=2, keepdims=True)
    return np.where(settled, np.inf, values)
