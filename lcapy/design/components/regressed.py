"""Responses behind linear predictors, whose reported parameters are affine in the internal ones."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Label, Measurement, Output, Row, outputs_of
from lcapy.design.plan import SHIFTS, Rule
from lcapy.design.records import Records
from lcapy.design.scaling import Scaling
from lcapy.design.terms import Terms
from lcapy.families import Family
from lcapy.families.base import Units
from lcapy.families.pointmass import PointMass


@dataclass(frozen=True, eq=False)
class Side:
    """One linear predictor. With `cutpoints`, they take the place of its intercept."""

    response: str
    level: str
    rule: Rule
    terms: Terms
    scaling: Scaling
    units: Units = Units()  # noqa: RUF009 (immutable)
    cutpoints: bool = False

    @property
    def kept(self) -> Array:
        """The columns of `terms` that have a coefficient."""
        implied = self.cutpoints and not self.terms.has_intercept
        return self.scaling.kept[self.cutpoints :] - implied

    @property
    def omitted(self) -> list[str]:
        columns = range(self.cutpoints and self.terms.has_intercept, len(self.terms.names))
        kept = set(self.kept.tolist())
        return [self.terms.names[at] for at in columns if at not in kept]

    def design(self, records: Records) -> Array:
        return self.transform @ self.centred(records)

    def centred(self, records: Records) -> Array:
        return self.scaling.centred(raw_design(self.terms, records, self.cutpoints))

    def estimable(self, records: Records) -> Array:
        return self.scaling.estimable(raw_design(self.terms, records, self.cutpoints))

    @property
    def transform(self) -> Array:
        """From the `centred` terms to the internal design. It is cheaper on coefficients."""
        return self.scaling.transform[self.cutpoints :]

    def offset(self, records: Records) -> Array | None:
        offset = records.offset(self.rule.columns)
        return None if offset is None else offset / self.units.scale


def stacked(means: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Outputs that broadcast to `shape` (..., rows), as (..., outputs, rows)."""
    return np.stack([np.broadcast_to(mean, shape) for mean in means], axis=-2)


def raw_design(terms: Terms, records: Records, cutpoints: bool) -> Array:
    design = records.design(terms.text)
    if cutpoints and not terms.has_intercept:
        return np.vstack([np.ones(records.rows), design])
    return design


@dataclass(frozen=True, eq=False, kw_only=True)
class Predicted(Measurement):
    """Coefficients for each side in turn, then auxiliary parameters."""

    sides: tuple[Side, ...]

    @property
    @abstractmethod
    def auxiliary(self) -> list[tuple[Label, float]]:
        """Each auxiliary parameter, and the factor that takes it to the user's scale."""

    @cached_property
    def labels(self) -> list[Label]:
        coefficients = [
            Label("coef", side.response, side.terms.names[at], side.level)
            for side in self.sides
            for at in side.kept
        ]
        return coefficients + [own for own, _ in self.auxiliary]

    @property
    def size(self) -> int:
        return len(self.labels)

    @cached_property
    def slots(self) -> list[slice]:
        """Each side's parameters, and last the auxiliaries."""
        edges = np.cumsum([0, *(len(side.kept) for side in self.sides), len(self.auxiliary)])
        return [slice(start, stop) for start, stop in itertools.pairwise(edges)]

    @cached_property
    def affine(self) -> tuple[Array, Array]:
        """reported = matrix . internal + constant."""
        matrix, constant = np.zeros((self.size, self.size)), np.zeros(self.size)
        auxiliary = self.slots[-1]
        matrix[auxiliary, auxiliary] = np.diag([factor for _, factor in self.auxiliary])
        for side, slot in zip(self.sides, self.slots, strict=False):
            own = side.units.scale * side.scaling.coefficients()
            matrix[slot, slot] = own[side.cutpoints :, side.cutpoints :]
            if side.cutpoints:
                matrix[auxiliary, slot] = -own[0, 1:]
            elif side.scaling.intercept:
                constant[slot.start] = side.units.shift
        return matrix, constant

    def report(self, values: Array) -> Array:
        return values @ self.affine[0].T + self.affine[1]

    def internal(self, reported: Array) -> Array:
        return np.linalg.solve(self.affine[0], (reported - self.affine[1]).T).T

    def row(self, at: int, label: int) -> Row:
        matrix, constant = self.affine
        used = np.flatnonzero(matrix[label])
        return Row(self.positions[at, used], matrix[label, used], constant[label])

    def relative(self) -> Array:
        return np.array([own.kind == "var" for own in self.labels], bool)

    @property
    def varies(self) -> bool:
        return any(s.terms.variables or s.rule.columns for s in self.sides)

    @property
    def distinct_sides(self) -> list[Side]:
        """One side for each distinct internal design."""
        return list({id(side.scaling): side for side in self.sides}.values())

    def designs(self, records: Records) -> tuple[list[Array], list[int]]:
        """The distinct internal designs, and which one each side uses."""
        distinct = self.distinct_sides
        scalings = [own.scaling for own in distinct]
        design_of = [scalings.index(side.scaling) for side in self.sides]
        return [side.design(records) for side in distinct], design_of

    def predictors(self, values: Array, records: Records) -> list[Array]:
        """Each side's internal linear predictor, then the auxiliaries, as a family takes them."""
        centred = {side.scaling: side.centred(records) for side in self.distinct_sides}
        eta = []
        for side, slot in zip(self.sides, self.slots, strict=False):
            own = values[..., slot] @ side.transform @ centred[side.scaling]
            offset = side.offset(records)
            eta.append(own if offset is None else own + offset)
        return eta + [values[..., at : at + 1] for at in range(self.slots[-1].start, self.size)]

    @abstractmethod
    def means_at(self, eta: Sequence[Array], records: Records) -> Sequence[Array]:
        """Each output's mean at the `predictors` eta, in any shape that broadcasts."""

    def means(self, values: Array, records: Records) -> Array:
        means = self.means_at(self.predictors(values, records), records)
        return stacked(means, (*values.shape[:-1], records.rows))

    def mean_auxiliaries(self) -> list[Array]:
        """The auxiliaries that the means read, in sets that give each output one of them.

        A set's members can then be moved at once to find the derivatives in all of them.
        """
        return [np.full(len(self.outputs), at) for at in range(len(self.auxiliary))]

    def linear(self, values: Array, records: Records) -> dict[tuple[str, str], Array]:
        found = {}
        for side, slot, eta in zip(
            self.sides, self.slots, self.predictors(values, records), strict=False
        ):
            shift: Array | float = side.units.shift
            if side.cutpoints:
                shift = values[..., slot] @ self.affine[0][-1, slot, None]
            found[side.response, side.level] = shift + side.units.scale * eta
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class Regressed(Predicted):
    """One response of any family."""

    family: Family
    rule: Rule

    @cached_property
    def auxiliary(self) -> list[tuple[Label, float]]:
        name, factor = self.responses[0].name, self.family.units.auxiliary
        return [
            (Label(kind, name, str(at + 1) if kind == "cut" else ""), factor)
            for at, kind in enumerate(self.family.auxiliary)
        ]

    @property
    def outputs(self) -> list[Output]:
        family, (response,) = self.family, self.responses
        if self._mass_level is not None:  # report what the other classes do
            family = next(own for own in response.families if not isinstance(own, PointMass))
        return outputs_of(response, family.name, family.is_probability)

    @property
    def _mass_level(self) -> int | None:
        """The code of the level on which a pointmass lies, if the response has levels."""
        levels = self.responses[0].levels
        if levels is None or not isinstance(self.family, PointMass):
            return None
        return levels.index(self.family.value)

    def response(self, records: Records) -> Array:
        own = self.responses[0]
        if own.name not in records.values:
            return np.full(records.rows, np.nan)
        return own.values(records.values[own.name], self.family)

    def extras(self, records: Records) -> dict[str, Array]:
        return family_extras(self.rule, records)

    def means_at(self, eta: Sequence[Array], records: Records) -> Sequence[Array]:
        if self._mass_level is None:
            return self.family.mean(eta, self.extras(records))
        level = self.responses[0].labels[self._mass_level]
        return [np.array([own.level == level], float) for own in self.outputs]

    def mean_auxiliaries(self) -> list[Array]:
        cuts = self.family.auxiliary.count("cut")
        if cuts < 3:
            return super().mean_auxiliaries()
        # A level lies between an even and an odd cutpoint. One that an end level lacks is stood
        # in for by the nearest of that kind, in which its derivative is zero.
        levels = np.arange(cuts + 1)
        beside = (levels - (levels + parity) % 2 for parity in (0, 1))
        return [at + 2 * (at < 0) - 2 * (at == cuts) for at in beside]

    def survival(self, values: Array, records: Records) -> dict[str, Array | None]:
        y, name = self.response(records), self.responses[0].name
        eta = self.predictors(values, records)
        above = self.family.survival(np.nan_to_num(y, nan=1.0), eta, self.extras(records))
        return {name: None if above is None else np.where(np.isnan(y), np.nan, above)}

    def draw(
        self, rng: np.random.Generator, values: Array, records: Records, name: str, memo: dict
    ) -> dict[str, Array]:
        eta = [np.broadcast_to(e, records.rows) for e in self.predictors(values, records)]
        drawn = self.family.sample(rng, eta, self.response(records), self.extras(records))
        if self._mass_level is not None:
            drawn["y"] = np.full(records.rows, self._mass_level)
        return drawn


def family_extras(rule: Rule, records: Records) -> dict[str, Array]:
    return records.extras({key: v for key, v in rule.columns.items() if key not in SHIFTS})
