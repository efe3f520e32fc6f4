"""One response of any family, behind linear predictors."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from lcapy.arrays import Array
from lcapy.engine.blocks.base import (
    GeneralBlock,
    Kernel,
    Rows,
    Spread,
    Summarize,
    Sums,
    WeightedProducts,
    product,
)
from lcapy.engine.blocks.sparse_design import SparseDesign, indicators
from lcapy.families.base import Family
from lcapy.families.numerics import Joiner, pick


class Regression(GeneralBlock):
    """Coefficients for each of the family's linear predictors in turn, then its auxiliaries.

    Parameters
    ----------
    prepared
        The family's own columns, (columns, n).
    designs
        The distinct design matrices, each (terms, n).
    design_of
        Which of them each linear predictor uses.
    offset
        Added to the first linear predictor, (n,).
    floor
        The smallest `family.spread` that the response's resolution can support.
    sparse
        The sparse form of each of the designs that has one.
    """

    def __init__(
        self,
        family: Family,
        prepared: Array,
        designs: Sequence[Array],
        design_of: Sequence[int],
        offset: Array | None = None,
        floor: float = 0.0,
        sparse: Sequence[SparseDesign | None] = (),
    ) -> None:
        self.family, self.prepared, self.offset, self.floor = family, prepared, offset, floor
        self.designs, self.design_of = list(designs), list(design_of)
        edges = np.cumsum([0, *(len(designs[design]) for design in design_of)]).tolist()
        self.n_coefficients = edges[-1]
        self.size = edges[-1] + len(family.auxiliary)
        self.load = 1 + len(design_of) // 2
        self.pieces = len(family.groups(prepared[:, :: 1 + prepared.shape[1] // 500])) or 1
        # The parameters behind each predictor that the family is given.
        self.slots = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
        # The sparse forms by the predictor that the family is given.
        self.sparse = {at: own for at, d in enumerate(design_of) if sparse and (own := sparse[d])}
        selectors = family.selectors(prepared)
        if selectors is None:
            self.slots += [slice(at, at + 1) for at in range(edges[-1], self.size)]
        else:
            self.slots += [slice(edges[-1], self.size)] * len(selectors)
            forms = (indicators(chosen, len(family.auxiliary)) for chosen in selectors)
            self.sparse |= {at: own for at, own in enumerate(forms, len(design_of)) if own}

    def take(self, rows: Rows) -> Self:
        part = copy.copy(self)
        part.prepared = self.prepared[:, rows]
        part.designs = [design[:, rows] for design in self.designs]
        part.offset = None if self.offset is None else self.offset[rows]
        distinct = {id(own): own for own in self.sparse.values()}
        taken = {key: own.take(rows) for key, own in distinct.items()}
        part.sparse = {at: taken[id(own)] for at, own in self.sparse.items()}
        return part

    def columns(self) -> list[Array]:
        """Every column of data, so that rows equal in all of them can be merged."""
        offset = [] if self.offset is None else [self.offset]
        return [*self.prepared, *(row for design in self.designs for row in design), *offset]

    def kernel(self, dtype: DTypeLike) -> Kernel:
        forms = {
            self.design_of[at]: own for at, own in self.sparse.items() if at < len(self.design_of)
        }
        held = sum(
            len(design) if at in forms else len(design) * (len(design) + 3) // 2
            for at, design in enumerate(self.designs)
        )
        nbytes = (len(self.prepared) + held) * self.prepared.shape[1] * np.dtype(dtype).itemsize
        nbytes += sum(own.pair_bytes for own in forms.values())
        groups = self.family.groups(self.prepared)
        if not groups:
            return Kernel(_Bound(self, dtype).evaluate, nbytes)
        # Each kind of row has its own designs, so only log densities and weights change order.
        parts, join = [_Bound(self.take(rows), dtype) for rows in groups], Joiner(groups)

        def evaluate(theta: Array) -> tuple[Array, Summarize]:
            values, summarizers = zip(*(part.evaluate(theta) for part in parts), strict=True)

            def summarize(weights: Array) -> Sums:
                sums: Sums = {}
                for rows, summarizer in zip(groups, summarizers, strict=True):
                    for key, piece in summarizer(pick(weights, rows)).items():
                        sums[key] = sums[key] + piece if key in sums else piece
                return sums

            return join(values), summarize

        return Kernel(evaluate, nbytes)

    def ascent(self, theta: Array, sums: Sums) -> tuple[Array, Array]:
        gradient = np.zeros(theta.shape)
        for predictor, slot in enumerate(self.slots):
            gradient[..., slot] += sums[predictor]
        mixed: Sums = {
            (i, j): left.mixed(sums[i, j], right)
            for (i, left), (j, right) in itertools.product(self.sparse.items(), repeat=2)
            if (i, j) in sums
        }
        return gradient, -self._assemble(theta, sums | mixed)

    def _assemble(self, theta: Array, sums: Sums) -> Array:
        hessian = np.zeros((*theta.shape, self.size))
        for key, piece in sums.items():
            if isinstance(key, tuple):
                rows, columns = self.slots[key[0]], self.slots[key[1]]
                hessian[..., rows, columns] += piece
                if key[0] != key[1]:
                    hessian[..., columns, rows] += piece.swapaxes(-1, -2)
        return hessian

    def scores(self, theta: Array) -> Array:
        bound = _Bound(self, float)
        first = self.family.evaluate(bound.prepared, bound.predictors(theta), False).first
        scores = np.zeros((*theta.shape, self.prepared.shape[1]))
        for slot, design, slope in zip(self.slots, bound.designs, first, strict=True):
            scores[:, slot] += np.atleast_2d(slope)[:, None] * design
        return scores

    def hessian(self, theta: Array, weights: Array) -> Array:
        bound = _Bound(self, float)
        second = self.family.evaluate(bound.prepared, bound.predictors(theta), True).second
        sums: Sums = {
            (i, j): WeightedProducts(bound.designs[i], bound.designs[j], False)(weights * bend)
            for (i, j), bend in second.items()
        }
        return self._assemble(theta, sums).reshape(len(theta), -1)

    def positive(self) -> Array:
        kinds = [""] * self.n_coefficients + list(self.family.auxiliary)
        return np.array([kind == "var" for kind in kinds], bool)

    def unbounded(self) -> Array:
        return ~self.positive()

    def rising(self) -> Array:
        cuts = [kind == "cut" for kind in self.family.auxiliary]
        return self.n_coefficients + np.flatnonzero(cuts)

    def locations(self) -> Array:
        if not self.family.has_intercept:
            return np.arange(self.size) >= self.n_coefficients
        return np.isin(np.arange(self.size), [s.start for s in self.slots[: len(self.design_of)]])

    def spread(self, theta: Array) -> Spread | None:
        auxiliary = [theta[..., at : at + 1] for at in range(self.n_coefficients, self.size)]
        values = self.family.spread(auxiliary)
        if values is None:
            return None
        return Spread(values, np.array([self.floor]), np.array([self.n_coefficients]))

    def measured(self, theta: Array, sums: Sums) -> Array:
        return (sums["count"] - sums.get("open", 0))[..., None]


class _Bound:
    """A regression's arrays in one precision, with a design for every predictor."""

    def __init__(self, block: Regression, dtype: DTypeLike) -> None:
        self.block = block
        self.prepared = np.ascontiguousarray(block.prepared, dtype)
        self.offset = None if block.offset is None else block.offset.astype(dtype)
        self.ones = np.ones((1, self.prepared.shape[1]), dtype)
        distinct = [np.ascontiguousarray(design, dtype) for design in block.designs]
        self.designs = [distinct[design] for design in block.design_of]
        auxiliaries = np.arange(block.size - block.n_coefficients)
        selectors = block.family.selectors(block.prepared)
        if selectors is None:
            self.designs += [self.ones] * len(auxiliaries)
        else:
            self.designs += [(chosen == auxiliaries[:, None]).astype(dtype) for chosen in selectors]
        self.products: dict[tuple[int, int], Callable[[Array], Array]] = {}

    def predictors(self, theta: Array) -> list[Array]:
        eta = [
            theta[..., slot] if design is self.ones else product(theta[..., slot], design)
            for slot, design in zip(self.block.slots, self.designs, strict=True)
        ]
        if self.offset is not None:
            eta[0] += self.offset
        return eta

    def evaluate(self, theta: Array) -> tuple[Array, Summarize]:
        """The kernel for rows of one kind."""
        value, first, second = self.block.family.evaluate_alike(
            self.prepared, self.predictors(theta), False
        )

        def summarize(weights: Array) -> Sums:
            sums: Sums = {"count": product(weights, self.ones.T)[..., 0]}
            if self.block.family.is_open(self.prepared):
                sums["open"] = sums["count"].copy()
            weighted = np.empty_like(weights)

            def total(values: Array, design: Array) -> Array:
                if design is self.ones and values.shape == weights.shape:
                    return (weights[..., None, :] @ values[..., None])[..., 0]
                return product(np.multiply(weights, values, out=weighted), design.T)

            for predictor, slope in enumerate(first):
                sums[predictor] = total(slope, self.designs[predictor])
            for (i, j), bend in second.items():
                left, right = self.designs[i], self.designs[j]
                if right is self.ones:
                    sums[i, j] = total(bend, left)[..., None]
                    continue
                key = id(left), id(right)
                if key not in self.products:
                    one, other = map(self.block.sparse.get, (i, j))
                    self.products[key] = (
                        one.products(other) if one and other else WeightedProducts(left, right)
                    )
                sums[i, j] = self.products[key](np.multiply(weights, bend, out=weighted))
            return sums

        if value.ndim < theta.ndim:  # a family without parameters
            value = np.broadcast_to(value, (*theta.shape[:-1], len(value))).astype(theta.dtype)
        return value, summarize
