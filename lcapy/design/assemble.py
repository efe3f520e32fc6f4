"""Gives a spec's components their data, as the engine's terms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.design import patterns
from lcapy.design.components.base import Component, Measurement
from lcapy.design.components.build import excluded_rows
from lcapy.design.components.dependent import Associated, Correlated
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted, Regressed, raw_design
from lcapy.design.feasible import feasible
from lcapy.design.records import Records
from lcapy.design.scaling import Scaling, resolution_floor
from lcapy.design.spec import Spec
from lcapy.engine.blocks.base import Block, Rows
from lcapy.engine.blocks.known import Known
from lcapy.engine.blocks.membership import MembershipLogit
from lcapy.engine.blocks.multivariate_normal import CompleteNormal, multivariate_normal
from lcapy.engine.blocks.normal_items import NormalItems
from lcapy.engine.blocks.probabilities import Probabilities
from lcapy.engine.blocks.regression import Regression
from lcapy.engine.blocks.sparse_design import LEAST_TERMS, SparseDesign, sparse_design
from lcapy.engine.blocks.tabulated import Tabulated
from lcapy.engine.model import Model, Term
from lcapy.engine.problem import Problem
from lcapy.engine.space.space import Space
from lcapy.families.base import LOG_ZERO

# Up to here, the products of a Gaussian regression's columns are cheaper than its residuals.
_FEW_TERMS = 14


class Units(NamedTuple):
    """Records, each unit's weight, and each row's unit unless rows are the units."""

    records: Records
    weights: Array
    owner: Array | None = None


def problem(spec: Spec, units: Units) -> Problem:
    """The likelihood of `units`, ready to maximise."""
    assembly = _Assembly(spec, units, fitting=True)
    built = assembly.model(spec.components)
    space = Space(built.terms, spec.constraints)
    return Problem(built, space, feasible(spec.components, space, assembly.initial))


def model(spec: Spec, units: Units, components: Sequence[Component] | None = None) -> Model:
    """The likelihood of `units`, or that of some components alone, to evaluate."""
    return _Assembly(spec, units, fitting=False).model(components or spec.components)


def _is_least_squares(own: Regressed) -> bool:
    return (own.family.name, own.family.link) == ("gaussian", "identity") and not own.rule.columns


def _plain_normals(spec: Spec) -> set[Component]:
    """The Gaussian items that nothing ties to another response."""
    plain = {
        at
        for at, own in enumerate(spec.components)
        if isinstance(own, Regressed)
        and _is_least_squares(own)
        and own.sides[0].terms.names == ("1",)
        and len(own.responses[0].rules) == 1
    }
    if plain:
        sizes = [own.positions.size for own in spec.components]
        owner = np.repeat(np.arange(len(sizes)), sizes)
        left, right = owner[spec.constraints.ties]
        plain -= {*left[left != right], *right[left != right]}
        plain -= {at for row in spec.constraints.restrictions for at in owner[row.positions]}
    return {spec.components[at] for at in plain}


class _Assembly:
    def __init__(self, spec: Spec, units: Units, fitting: bool) -> None:
        self.spec, self.fitting = spec, fitting
        self.records, self.weights, self.owner = units
        self.row_weights = self.weights if self.owner is None else self.weights[self.owner]
        self.axis = {name: at for at, name in enumerate(spec.latents)}
        self.initial = np.zeros(spec.size)
        self.terms: list[Term] = []

    def model(self, components: Collection[Component]) -> Model:
        normals = _plain_normals(self.spec)
        items: dict[tuple[str, type], list[Measurement]] = {}
        for own in components:
            if isinstance(own, Membership):
                self.add_membership(own)
            elif isinstance(own, Item) or (isinstance(own, Regressed) and own in normals):
                items.setdefault((own.latent, type(own)), []).append(own)
            elif isinstance(own, Correlated):
                self.add_correlated(own)
            else:
                assert isinstance(own, Regressed | Associated)
                self.add_regression(own)
        for (_, kind), alike in items.items():
            (self.add_items if kind is Item else self.add_normals)(alike)
        return Model(self.spec.shape, tuple(self.terms), self.weights)

    def rows(self, mask: Array) -> tuple[Records, Array, Array | None]:
        """The records, weights and owners of some rows."""
        if mask.all():
            return self.records, self.row_weights, self.owner
        rows = np.flatnonzero(mask)
        owner = rows if self.owner is None else self.owner[rows]
        return self.records.take(rows), self.row_weights[rows], owner

    def add(self, block: Block, own: Measurement, positions: Array, owner: Array | None) -> None:
        order = np.argsort(own.classes)
        states = np.array(own.classes)[order]
        scale = (own.family.name, own.family.link) if isinstance(own, Regressed) else None
        subject = (*(response.name for response in own.responses), scale, own.group)
        scope = (self.axis[own.latent],)
        self.terms.append(Term(block, positions[order], scope, states, owner, subject))

    def add_stacked(self, block: Block, alike: Sequence[Component]) -> Array:
        orders = {classes: np.argsort(classes) for classes in {own.classes for own in alike}}
        positions = np.concatenate([own.positions.take(orders[own.classes], 0) for own in alike], 1)
        scope = (self.axis[alike[0].latent],)
        self.terms.append(Term(block, positions, scope, np.arange(len(positions)), self.owner))
        return positions

    def add_membership(self, own: Membership) -> None:
        first = np.arange(self.records.rows)
        if self.owner is not None:
            first = np.flatnonzero(np.diff(self.owner, prepend=-1))
        axes = [self.axis[name] for name in (*own.prior.parents, own.latent)]
        classes = np.array(list(itertools.product(*own.parent_classes, own.classes))).T
        scope = tuple(sorted(axes))
        states = np.ravel_multi_index(
            classes[np.argsort(axes)], [self.spec.shape[a] for a in scope]
        )
        inside = self.records.in_group(own.group)[first]
        if own.scaling is None:
            order = np.argsort(states)
            block = Probabilities((inside.astype(np.int8) - 1)[None], np.ones(1, int))
            self.terms.append(
                Term(block, own.positions.reshape(-1, 1)[order], scope, states[order])
            )
            self.initial[own.positions] = 1 / len(own.classes)
            return
        design = own.design(self.records)
        if self.owner is not None:
            design = design[:, first]
        inside &= ~np.isnan(design[0])
        if not inside.any():
            return
        owner = None if inside.all() else np.flatnonzero(inside)
        sparse = self.sparse(own.scaling, self.records.design(own.terms.text), first[inside])
        design = design if owner is None else design[:, owner]
        logit = MembershipLogit(design, len(own.classes), sparse)
        self.terms.append(Term(logit, own.positions, scope, states, owner))

    def sparse(
        self, scaling: Scaling, raw: Array, rows: Rows = slice(None), cutpoints: bool = False
    ) -> SparseDesign | None:
        """The sparse form of some rows of a scaled design, where that makes M-steps quicker."""
        if not self.fitting or len(scaling.kept) < LEAST_TERMS:
            return None
        found = sparse_design(raw[scaling.kept][:, rows], scaling.coefficients().T)
        return found and found._replace(mixing=found.mixing[cutpoints:])

    def add_items(self, items: Sequence[Measurement]) -> None:
        codes = np.empty((len(items), self.records.rows), np.int8)
        for row, own in zip(codes, items, strict=True):
            row[:] = self.records.values[own.responses[0].name]
            if own.group is not None:
                row[~self.records.in_group(own.group)] = -1
            if self.fitting:
                counts = _level_counts(row, own.size, self.row_weights)
                self.initial[own.positions] = counts + 1e-6 * counts.sum() + 1e-100
        self.add_stacked(Probabilities(codes, np.array([own.size for own in items])), items)

    def add_normals(self, items: Sequence[Measurement]) -> None:
        values = np.empty((len(items), self.records.rows))
        scales, floors = np.empty(len(items)), np.zeros(len(items))
        for at, own in enumerate(items):
            assert isinstance(own, Regressed)
            shift, scales[at], _ = own.family.units
            np.subtract(own.response(self.records), shift, out=values[at])
            values[at] /= scales[at]
            if own.group is not None:
                values[at, ~self.records.in_group(own.group)] = np.nan
            floors[at] = self.floor(values[at])
        positions = self.add_stacked(NormalItems(values, scales, floors), items)
        self.initial[positions[:, 1::2]] = 1

    def floor(self, values: Array) -> float:
        if not self.fitting:
            return 0.0
        return resolution_floor(values) if math.prod(self.spec.shape) > 1 else 1e-14

    def seen(self, own: Predicted) -> Array:
        seen = np.any([self.records.observed(r.name) for r in own.responses], axis=0)
        if isinstance(own, Associated):
            for side in own.sides:
                seen &= ~np.isnan(self.records.design(side.terms.text)[:1]).any(axis=0)
        return seen & self.records.in_group(own.group)

    def add_correlated(self, own: Correlated) -> None:
        records, _, owner = self.rows(self.seen(own))
        designs, design_of = own.designs(records)
        values = own.standardized(records)
        block = multivariate_normal(
            values,
            [np.nan_to_num(design) for design in designs],
            design_of,
            np.array(own.pairs).T,
            np.array([side.units.scale for side in own.sides]),
            np.array([self.floor(row) for row in values]),
            any(r.name in side.terms.variables for r in own.responses for side in own.sides),
        )
        self.add(block, own, own.positions, owner)
        self.initial[own.positions[:, own.relative()]] = 1

    def add_regression(self, own: Regressed | Associated) -> None:
        seen = self.seen(own)
        if isinstance(own, Regressed):
            excluded = seen & excluded_rows(own.responses[0], own.family, own.rule, self.records)
            if excluded.any():
                known = Known(np.full((own.sets, excluded.sum()), LOG_ZERO))
                self.add(known, own, np.zeros((own.sets, 0), int), self.rows(excluded)[2])
                seen &= ~excluded
        records, weights, owner = self.rows(seen)
        extras = own.extras(records) if isinstance(own, Regressed) else {}
        prepared = own.family.prepare(own.response(records), extras)
        offset = own.sides[0].offset(records) if own.sides else None
        sparse = [
            self.sparse(s.scaling, raw_design(s.terms, records, s.cutpoints), cutpoints=s.cutpoints)
            for s in own.distinct_sides
        ]
        table = Regression(own.family, prepared, *own.designs(records), offset, sparse=sparse)
        if not self.fitting or not records.rows:
            self.add(table, own, own.positions, owner)
            return
        values = np.array(own.family.initial(prepared, weights), float)
        if offset is not None:
            values[0] -= np.average(offset, weights=weights)
        for side, slot, value in zip(own.sides, own.slots, values, strict=False):
            if not side.cutpoints:  # the design is orthonormal, so this is least squares
                constant = np.average(side.design(records), axis=1, weights=weights)
                self.initial[own.positions[:, slot]] = value * constant
        self.initial[own.positions[:, own.slots[-1]]] = values[len(own.sides) :]
        if table.spread(self.initial[own.positions]) is not None:
            table.floor = self.floor(own.family.linearized(prepared))
        if isinstance(own, Regressed) and _is_least_squares(own) and 1 < own.size <= _FEW_TERMS:
            shift, scale, _ = own.family.units
            standardized = (own.response(records)[None] - shift) / scale
            sizes = np.array([scale]), np.array([table.floor])
            block: Block = CompleteNormal(
                standardized, table.designs, [0], np.zeros((2, 0), int), *sizes
            )
        else:
            block = _tabulated(table, records.rows)
        self.add(block, own, own.positions, owner)


def _level_counts(codes: Array, levels: int, weights: Array) -> Array:
    if levels > 4 or len(codes) < 2_000:
        return np.bincount(codes + np.intp(1), weights, levels + 1)[1:]
    # Adding to the same few bins again and again is slow, since each sum waits for the last.
    return np.array([(codes == level) @ weights for level in range(levels)])


def _tabulated(block: Regression, rows: int) -> Block:
    """The block by its distinct rows, if they are few."""
    probe = block.take(slice(None, None, max(rows // 200, 1)))
    for candidate in (probe, block):
        first, codes = patterns.collapse(candidate.columns(), candidate.prepared.shape[1])
        if len(first) > min(Tabulated.MOST_ROWS, rows // 4):
            return block
    return Tabulated(block.take(first), codes.astype(np.int8), len(first))
