"""Data drawn from a model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.columns import Reader
from lcapy.design.components.base import Measurement
from lcapy.design.components.dependent import Correlated
from lcapy.design.components.regressed import Predicted, Regressed
from lcapy.design.frames import as_frame
from lcapy.design.plan import RECORDED
from lcapy.design.records import Records
from lcapy.design.responses import Response
from lcapy.design.sample import Sample
from lcapy.design.schema import Schema
from lcapy.design.spec import Spec
from lcapy.design.terms import variables_in
from lcapy.errors import DataError, ModelError
from lcapy.families.categorical import draw_levels
from lcapy.families.pointmass import PointMass
from lcapy.graph import unused_name
from lcapy.results import labels, omitted, unobserved
from lcapy.results.prediction import Scored
from lcapy.results.run import whole

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_COUNTS = ("poisson", "nbinomial", "binomial", "pointmass")
_MOST_ROWS = 100_000_000


def simulate(fit: Fit, n: int | None = None, *, data: Any = None, seed: int = 0) -> pd.DataFrame:
    """New responses from the fitted model, with the true class in a further column.

    Parameters
    ----------
    n : int, optional
        Draw this many complete cases. Their predictors are resampled from the fitted rows.
    data : DataFrame, optional
        Draw complete responses for these rows' predictors.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    DataFrame
        By default, the fitted cases, one row for each, with their predictors and their pattern
        of missing values. The classes of a latent variable `C` are in the column `true_C`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.simulate(1000, seed=1).columns.tolist()
    ['A', 'B', 'C', 'D', 'true_C']
    """
    rng, spec = generator(seed), fit.spec
    if n is not None and data is not None:
        raise ModelError("Give n or data, not both: data has one case for each of its rows.")
    if data is not None:
        frame = as_frame(data)
    elif n is None:
        frame = fitted_cases(spec, fit.design.sample)
    elif needs_rows(spec):
        frame = _resampled(spec, fit.design.sample, whole("n", n, 1, _MOST_ROWS), rng)
    else:
        frame = blank_rows(n)
    drawn = draw(spec, fit.theta, frame, rng, keep_missing=n is None and data is None)
    unobserved.caution(fit, spec.schema.responses, "These draws depend")
    if omitted.any_in(spec):
        with np.errstate(all="ignore"):
            omitted.caution(spec, Scored(spec, fit.theta, drawn[0], False).records, "draws")
    return with_classes(spec, *drawn, fit.class_labels)


def generator(seed: int) -> np.random.Generator:
    """A stream of our own, since predictors may have come from `default_rng` with this seed."""
    return np.random.default_rng([whole("seed", seed, 0, 2**63), *b"lcapy"])


def blank_rows(n: int | None) -> pd.DataFrame:
    return pd.DataFrame(index=pd.RangeIndex(whole("n", n, 1, _MOST_ROWS)))


def with_classes(
    spec: Spec,
    frame: pd.DataFrame,
    classes: Mapping[str, Array],
    class_labels: Mapping[str, Sequence[str]],
) -> pd.DataFrame:
    """`frame` with a column for each latent variable's class, by label or from 1."""
    schema, columns = spec.schema, {}
    # An earlier simulation's classes are stale, so they are replaced unless the model reads them.
    read = {*schema.responses, *(name for own in schema.terms.values() for name in own.variables)}
    read |= {str(schema.settings.group)}
    for latent, codes in classes.items():
        names = pd.Series(class_labels.get(latent, range(1, codes.max() + 2)))
        if latent:
            columns[unused_name(f"true_{latent}", read)] = names.reindex(codes).to_numpy()
    return frame.assign(**columns)


def needs_rows(spec: Spec) -> bool:
    """Whether responses can be drawn only for given predictors, groups or persons."""
    schema = spec.schema
    predicted = any(set(terms.variables) - set(schema.responses) for terms in schema.terms.values())
    structured = schema.groups is not None or schema.settings.id is not None
    return predicted or structured or bool(spec.option_columns())


def _resampled(spec: Spec, sample: Sample, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """`n` of the fitted cases, drawn in proportion to their counts and weights."""
    settings = spec.schema.settings
    factors = [own for own in (sample.case_freq, sample.case_weight) if own is not None]
    odds = np.prod([np.ones(len(sample.case_unit)), *factors], axis=0)
    frame = _copies(spec, sample, rng.multinomial(n, odds / odds.sum()))
    if settings.weights is not None:
        frame = frame.drop(columns=settings.weights)
    if settings.id is None:
        frame = frame.iloc[rng.permutation(n)].reset_index(drop=True)
    return frame


def fitted_cases(spec: Spec, sample: Sample) -> pd.DataFrame:
    """The fitted rows, with a case of its own for each that `freq` counted."""
    if sample.case_freq is None:
        return sample.frame.iloc[sample.rows]
    if (sample.case_freq % 1).any():
        raise ModelError("With fractional freq= there are no cases to copy. Say how many with n=.")
    return _copies(spec, sample, sample.case_freq.astype(int))


def _copies(spec: Spec, sample: Sample, copies: Array) -> pd.DataFrame:
    settings = spec.schema.settings
    by_row = copies if settings.id is None else copies[sample.row_unit]
    frame = sample.frame.iloc[np.repeat(sample.rows, by_row)].reset_index(drop=True)
    if settings.id is not None:
        copy = np.arange(len(frame)) - np.repeat(np.cumsum(by_row) - by_row, by_row)
        first = (np.cumsum(copies) - copies)[sample.row_unit]
        frame[settings.id] = 1 + np.repeat(first, by_row) + copy
    return frame if settings.freq is None else frame.drop(columns=settings.freq)


def draw(
    spec: Spec, theta: Array, frame: pd.DataFrame, rng: np.random.Generator, keep_missing: bool
) -> tuple[pd.DataFrame, dict[str, Array]]:
    """`frame` with new responses, and each latent variable's class (from 0, or -1) in each row."""
    if not len(frame):
        raise DataError("The data have no rows.")
    schema, names = spec.schema, list(dict.fromkeys([*frame.columns, *drawn_columns(spec)]))
    frame = frame.reindex(columns=names)
    with np.errstate(all="ignore"):
        scored = Scored(spec, theta, frame, strict=False)
        if not keep_missing:  # an unseen level of a predictor is an error; old responses are not
            _check_predictors(schema, scored.reader)
        drawing = _Drawing(scored, rng, keep_missing)
        for name in spec.plan.causal_order:
            if name in schema.responses:
                drawing.add(schema.responses[name])
    return _replaced(frame, drawing.columns), drawing.classes


def drawn_columns(spec: Spec) -> list[str]:
    return [*spec.schema.responses, *spec.option_columns(RECORDED)]


def drawn_reader(spec: Spec, frame: pd.DataFrame, drawn: Collection[str]) -> Reader:
    """A reader for which a `drawn` value is data, even if it equals a missing code."""
    codes = spec.schema.settings.na_values
    by_column = codes if isinstance(codes, Mapping) else dict.fromkeys(frame.columns, codes)
    return Reader(frame, {name: own for name, own in by_column.items() if name not in drawn})


def _replaced(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    new = pd.DataFrame(columns, frame.index)
    return pd.concat([frame.drop(columns=list(columns)), new], axis=1)[frame.columns]


def _check_predictors(schema: Schema, reader: Reader) -> None:
    for terms in schema.terms.values():
        columns = variables_in(terms.text, reader)
        terms.check_levels({n: own for n, own in columns.items() if n not in schema.responses})


def _draw_classes(scored: Scored, rng: np.random.Generator) -> dict[str, Array]:
    spec, (units, unit) = scored.spec, scored.units
    prior = scored.probabilities(posterior=False).reshape(-1, scored.records.rows)
    by_unit = np.empty((len(prior), len(units.weights)))
    by_unit[:, unit] = prior
    cells = np.unravel_index(draw_levels(rng, by_unit)[unit], spec.shape)
    return {
        name: np.where(np.isnan(prior[0]), -1, own)
        for name, own in zip(spec.latents, cells, strict=True)
    }


class _Drawing:
    """Draws responses one by one, each given those before it."""

    def __init__(self, scored: Scored, rng: np.random.Generator, keep_missing: bool) -> None:
        self.scored, self.rng, self.keep_missing = scored, rng, keep_missing
        self.classes = _draw_classes(scored, rng)
        self.records = scored.records
        self.columns: dict[str, Any] = {}
        self.memos: dict[tuple[Measurement, int], dict[str, Array]] = {}
        self.owners: dict[str, list[Measurement]] = {}
        for own in scored.spec.measurements:
            for response in own.responses:
                self.owners.setdefault(response.name, []).append(own)

    def add(self, response: Response) -> None:
        """Draw its column, and any other that its family fills in, such as an event indicator."""
        name, records = response.name, self.records
        is_cure = any(isinstance(own, PointMass) and own.is_cure for own in response.families)
        if is_cure and not records.observed(name).any():
            raise DataError(
                f"The cured never have the event, so {name!r} cannot be drawn without an end of "
                f"follow-up. Give each row that time as {name!r}, with an event of 0."
            )
        wanted = records.observed(name) if self.keep_missing else np.ones(records.rows, bool)
        found, everyone = {name: self._undrawn(response, wanted)}, wanted.all()
        for own in self.owners[name]:
            possible = self._possible(own)
            for number, values in zip(own.classes, self.scored.theta[own.positions], strict=True):
                rows = np.flatnonzero(possible & (self.classes[own.latent] == number))
                kept = slice(None) if everyone else wanted[rows]
                for column, drawn in self._draw(own, number, values, rows, name).items():
                    if column not in found:
                        found[column] = records.columns[column].copy()
                    found[column][rows[kept]] = drawn[kept]
        self.columns |= {**found, name: _decoded(response, found[name])}
        self._update_designs(name)

    def _undrawn(self, response: Response, wanted: Array) -> Array:
        """NaN, but for a mediator that lacks its own predictors, which the fit takes as given."""
        name, terms = response.name, self.scored.spec.schema.terms.values()
        if wanted.all() or not any(name in own.variables for own in terms):
            return np.full(len(wanted), np.nan)
        coded = response.levels is not None
        given = response.encode(self.scored.reader(name, "a response", labels=coded), False)
        return np.where(wanted | (coded & (given < 0)), np.nan, given)

    def _possible(self, own: Measurement) -> Array:
        """The rows that have the predictors of a component's draw."""
        possible = self.records.in_group(own.group)
        # Correlated errors are drawn for every row, since one response may predict another.
        if isinstance(own, Predicted) and not isinstance(own, Correlated):
            eta = own.predictors(self.scored.theta[own.positions[0]], self.records)
            for linear in eta[: len(own.sides)]:
                possible = possible & np.isfinite(linear)
        return possible

    def _draw(
        self, own: Measurement, number: int, values: Array, rows: Array, name: str
    ) -> dict[str, Array]:
        """One class's draws, by column."""
        if not len(rows):
            return {}
        records = self.records.take(rows) if isinstance(own, Predicted) else Records(len(rows))
        memo = self.memos.setdefault((own, number), {})
        drawn = own.draw(self.rng, values, records, name, memo)
        columns = {"y": name, **(own.rule.columns if isinstance(own, Regressed) else {})}
        return {column: drawn[key] for key in drawn if isinstance(column := columns[key], str)}

    def _update_designs(self, name: str) -> None:
        schema = self.scored.spec.schema
        texts = [text for text, terms in schema.terms.items() if name in terms.variables]
        if texts:
            frame = _replaced(self.scored.frame, self.columns)
            reader = drawn_reader(self.scored.spec, frame, self.columns)
            fresh = {text: schema.design(text, reader, slice(None), False) for text in texts}
            self.records = replace(self.records, designs=self.records.designs | fresh)


def _decoded(response: Response, values: Array) -> Any:
    complete = not np.isnan(values).any()
    if response.levels is None:
        counts = all(family.name in _COUNTS for family in response.families)
        return values.astype(np.int64) if counts and complete and not (values % 1).any() else values
    codes = np.fmax(values, -1).astype(int)
    levels = [labels.natural(level) for level in response.levels]
    if any(isinstance(level, str) for level in levels):
        return pd.Categorical.from_codes(codes, levels, ordered=True)
    return np.array(levels)[codes] if complete else np.array([*levels, np.nan], float)[codes]
