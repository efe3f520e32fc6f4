"""The prior over joint classes, as a product of membership models, and its derivatives."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.membership import Membership
from lcapy.design.records import Records
from lcapy.design.spec import Spec
from lcapy.engine.blocks.base import product


class Network:
    """The product of the probabilities of `owners`, summed over some latent variables."""

    def __init__(self, spec: Spec, theta: Array, owners: Sequence[Membership]) -> None:
        self.sizes, self.theta, self.owners = spec.latents, theta, owners
        self.scopes = [(*own.prior.parents, own.latent) for own in owners]
        self.positions = np.concatenate([own.positions.ravel() for own in owners])

    def cells(self, kept: Sequence[str]) -> int:
        """About how many joint classes `totals` holds at once for each row."""
        return max(self._count({*kept, *scope}) for scope in self.scopes)

    def factors(self, records: Records) -> list[Array]:
        """Each owner's probabilities, (*its scope, rows or 1)."""
        return [own.probabilities(self.theta[own.positions], records) for own in self.owners]

    def joint(self, factors: Sequence[Array], kept: Sequence[str]) -> Array:
        """The product (*kept, rows or 1). Each other variable is summed out after its last use."""
        names = list(dict.fromkeys([*kept, *(name for scope in self.scopes for name in scope)]))
        whole = np.ones((1,) * (len(names) + 1))
        for at, (factor, scope) in enumerate(zip(factors, self.scopes, strict=True)):
            padded = factor.reshape(*factor.shape[:-1], *[1] * (len(names) - len(scope)), -1)
            axes = [*scope, *(name for name in names if name not in scope)]
            whole = whole * padded.transpose(*map(axes.index, names), len(names))
            if done := set(scope).difference(kept, *self.scopes[at + 1 :]):
                whole = whole.sum(axis=tuple(map(names.index, done)), keepdims=True)
        return whole.reshape(*(self.sizes[name] for name in kept), -1)

    def totals(self, records: Records, weights: Array, kept: Sequence[str]) -> tuple[Array, Array]:
        """Weighted sums over rows of `joint`, (cells,), and of its slopes, (cells, positions)."""
        factors = self.factors(records)
        whole = self.joint(factors, kept)
        slopes = []
        for at, (own, scope) in enumerate(zip(self.owners, self.scopes, strict=True)):
            names = list(dict.fromkeys([*scope, *kept]))
            if own.scaling is None:  # the product is linear in these probabilities
                rest = [*factors[:at], np.ones_like(factors[at]), *factors[at + 1 :]]
                direct, through = _total(self.joint(rest, names), weights)[:, None], None
            else:
                if len(names) == len(kept):
                    wider = whole.transpose([*map(list(kept).index, names), len(kept)])
                else:
                    wider = self.joint(factors, names)
                direct, through = _logit_moments(own, factors[at], wider, records, weights)
            slopes.append(self._placed(own, names, kept, direct, through))
        return _total(whole, weights), np.hstack(slopes)

    def _placed(
        self,
        own: Membership,
        names: list[str],
        kept: Sequence[str],
        direct: Array,
        through: Array | None,
    ) -> Array:
        """Add up terms by joint class of `names` into slopes (cells of `kept`, positions)."""
        classes = np.indices([self.sizes[name] for name in names]).reshape(len(names), -1)
        cell = np.ravel_multi_index(
            classes[[*map(names.index, kept)]], [self.sizes[name] for name in kept]
        )
        # A parameter set keeps its place when classes are renumbered.
        state = np.zeros_like(cell)
        for order, column in zip(own.parent_classes, classes, strict=False):
            state = state * len(order) + np.argsort(order)[column]
        slopes = np.zeros((self._count(set(kept)), own.sets, len(own.classes), direct.shape[-1]))
        slopes[cell, state, classes[len(own.parent_classes)]] = direct
        if through is not None:
            np.subtract.at(slopes, (cell, state), through)
        return slopes[:, :, list(own.classes)].reshape(len(slopes), -1)

    def _count(self, names: set[str]) -> int:
        return math.prod(self.sizes[name] for name in names)


def _total(values: Array, weights: Array) -> Array:
    flat = values.reshape(-1, values.shape[-1])
    return np.asarray(flat @ weights if flat.shape[1] > 1 else flat[:, 0] * weights.sum())


def _logit_moments(
    own: Membership, factor: Array, joint: Array, records: Records, weights: Array
) -> tuple[Array, Array]:
    """The sums of joint * x, and of joint * p(c) * x for each class c.

    The slope of log p(k) in class c's coefficients is ([k = c] - p(c)) x.
    """
    assert own.scaling is not None
    design, classes = own.scaling.centred(records.design(own.terms.text)), len(own.classes)
    joint = joint.reshape(own.sets, -1, records.rows)
    weighted = factor.reshape(own.sets, classes, records.rows) * weights
    if joint.shape[1] < len(design):  # multiply out the smaller pair
        through = product(joint[:, :, None] * weighted[:, None], design.T)
    else:
        expected = (weighted[:, :, None] * design).reshape(own.sets, -1, records.rows)
        through = joint @ expected.swapaxes(1, 2)
    by_class = through.reshape(-1, classes, len(design)) @ own.scaling.transform.T
    return by_class.sum(axis=1), by_class
