"""Finds the classes that a model cannot tell apart, which may be put in any order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Component
from lcapy.design.components.membership import Membership
from lcapy.design.equalities import Equalities
from lcapy.engine.space.base import Restriction, equations


def interchangeable(
    components: Sequence[Component], stated: Equalities, latents: Sequence[str], classes: int
) -> tuple[tuple[int, ...], ...]:
    """Sets of classes that can be swapped, in all of `latents` at once, leaving the same model."""
    rows = list(stated.restrictions)
    for pairs in stated.ties:
        rows += [Restriction(pair, np.array([1.0, -1.0]), 0.0, "") for pair in pairs.T]
    sets: list[list[int]] = []
    for number in range(classes):
        home = next((s for s in sets if _swappable(components, rows, latents, s[0], number)), None)
        if home is None:
            sets.append([number])
        else:
            home.append(number)
    return tuple(map(tuple, sets))


def _swappable(
    components: Sequence[Component], rows: list[Restriction], latents: Sequence[str], a: int, b: int
) -> bool:
    if any(c.latent in latents and (a in c.classes) != (b in c.classes) for c in components):
        return False
    if not rows:
        return True
    moved = np.concatenate([_swapped(own, latents, a, b).ravel() for own in components])
    swapped = [row._replace(positions=moved[row.positions]) for row in rows]
    used = np.unique(np.concatenate([row.positions for row in rows + swapped]))
    both = np.column_stack(
        equations(rows + swapped, np.searchsorted(used, np.arange(len(moved))), len(used))
    )
    return bool(np.linalg.matrix_rank(both, 1e-9) == np.linalg.matrix_rank(both[: len(rows)], 1e-9))


def _swapped(component: Component, latents: Sequence[str], a: int, b: int) -> Array:
    axes = [(component.latent, component.classes)]
    if isinstance(component, Membership):
        axes = [*zip(component.prior.parents, component.parent_classes, strict=True), *axes]
    positions = component.positions
    if not positions.size:
        return positions
    positions = positions.reshape(*(len(classes) for _, classes in axes), -1)
    for axis, (name, classes) in enumerate(axes):
        if name in latents and a in classes:
            order = [classes.index({a: b, b: a}.get(number, number)) for number in classes]
            positions = positions.take(order, axis=axis)
    return positions
