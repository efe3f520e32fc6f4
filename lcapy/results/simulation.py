"""Data drawn from a model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.columns import Reader
from lcapy.design.components.base import Measurement, draw_codes
from lcapy.design.components.dependent import Correlated
from lcapy.design.components.regressed import Predicted, Regressed
from lcapy.design.frames import as_frame
from lcapy.design.records import Records
from lcapy.design.responses import Response
from lcapy.design.sample import Sample
from lcapy.design.spec import Spec
from lcapy.errors import DataError, ModelError
from lcapy.graph import unused_name
from lcapy.results import labels
from lcapy.results.prediction import Scored
from lcapy.results.run import whole

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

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
        of missing values. The class column is named after the latent variable, with an
        underscore added if a column has that name.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.simulate(1000, seed=1).columns.tolist()
    ['A', 'B', 'C', 'D', 'C_']
    """
    rng = np.random.default_rng(whole("seed", seed, 0, 2**63))
    spec = fit.spec
    if n is not None and data is not None:
        raise ModelError("Give n or data, not both: data has one case for each of its rows.")
    if data is not None:
        frame = as_frame(data)
    elif n is None:
        frame = fitted_cases(spec, fit.design.sample)
    elif fit.bound is None and not needs_rows(spec):
        frame = pd.DataFrame(index=pd.RangeIndex(whole("n", n, 1, _MOST_ROWS)))
    else:
        sample = fit.design.sample
        odds = np.prod([np.ones(len(sample.case_unit)), *_factors(sample)], axis=0)
        frame = _copies(
            spec, sample, rng.multinomial(whole("n", n, 1, _MOST_ROWS), odds / odds.sum())
        )
        frame = frame[[name for name in frame if name != spec.schema.settings.weights]]
        if spec.schema.settings.id is None:
            frame = frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)
    drawn, classes = draw(spec, fit.theta, frame, rng, keep_missing=n is None and data is None)
    for latent, codes in classes.items():
        if latent:
            names = pd.Series(labels.classes(fit, latent))
            own = names.reindex(codes).to_numpy() if (codes < 0).any() else names.to_numpy()[codes]
            drawn[unused_name(latent, drawn.columns)] = own
    return drawn


def needs_rows(spec: Spec) -> bool:
    """Whether responses can be drawn only for given predictors, groups or persons."""
    schema = spec.schema
    predicted = any(set(terms.variables) - set(schema.responses) for terms in schema.terms.values())
    columns = [
        v for r in schema.responses.values() for rule in r.rules for v in rule.columns.values()
    ]
    structured = schema.groups is not None or schema.settings.id is not None
    return predicted or structured or any(isinstance(value, str) for value in columns)


def _factors(sample: Sample) -> list[Array]:
    return [own for own in (sample.case_freq, sample.case_weight) if own is not None]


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
    schema, given = spec.schema, frame
    absent = [name for name in schema.responses if name not in frame]
    for own in spec.measurements:  # columns that a family fills in
        if isinstance(own, Regressed):
            options = own.rule.options
            absent += [
                options[key] for key in ("event", "upper") if isinstance(options.get(key), str)
            ]
    blank = pd.DataFrame(np.nan, frame.index, [n for n in dict.fromkeys(absent) if n not in frame])
    frame = pd.concat([frame, blank], axis=1) if blank.shape[1] else frame.copy(deep=False)
    with np.errstate(all="ignore"):
        scored = Scored(spec, theta, frame, strict=False)
        if not keep_missing:  # an unseen level of a predictor is an error; old responses are not
            schema.encode(
                scored.reader,
                responses=(),
                texts=[
                    t
                    for t, own in schema.terms.items()
                    if not set(own.variables) & set(schema.responses)
                ],
            )
        classes = _draw_classes(scored, rng)
        original = records = scored.records
        predictors = {name for terms in schema.terms.values() for name in terms.variables}
        memos: dict[tuple[int, int], dict[str, Array]] = {}
        columns: dict[str, Any] = {}
        owners: dict[str, list[Measurement]] = {}
        for own in spec.measurements:
            for response in own.responses:
                owners.setdefault(response.name, []).append(own)
        for name in (name for name in spec.plan.causal_order if name in owners):
            wanted = original.observed(name) if keep_missing else np.ones(records.rows, bool)
            columns |= _draw_response(
                schema.responses[name], owners[name], theta, records, classes, wanted, rng, memos
            )
            if name in predictors:
                reader = Reader(frame.assign(**columns), schema.settings.na_values)
                fresh = schema.encode(reader, strict=False, responses=())
                records = replace(original, designs=fresh.designs)
    new = pd.DataFrame(columns, frame.index)
    order = [*given.columns, *(name for name in new if name not in given)]
    return pd.concat([frame.drop(columns=list(columns)), new], axis=1)[
        list(dict.fromkeys(order))
    ], classes


def _draw_classes(scored: Scored, rng: np.random.Generator) -> dict[str, Array]:
    spec, (units, unit) = scored.spec, scored.units
    prior = scored.probabilities(posterior=False).reshape(-1, scored.records.rows)
    by_unit = np.empty((len(prior), len(units.weights)))
    by_unit[:, unit] = prior
    cells = np.unravel_index(draw_codes(rng, by_unit, by_unit.shape[1])[unit], spec.shape)
    return {
        name: np.where(np.isnan(prior[0]), -1, own)
        for name, own in zip(spec.latents, cells, strict=True)
    }


def _draw_response(
    response: Response,
    owners: list[Measurement],
    theta: Array,
    records: Records,
    classes: dict[str, Array],
    wanted: Array,
    rng: np.random.Generator,
    memos: dict[tuple[int, int], dict[str, Array]],
) -> dict[str, Any]:
    """The response's column, and any other that its family draws, such as an event indicator."""
    found = {response.name: np.full(records.rows, np.nan)}
    for own in owners:
        possible = records.in_group(own.group)
        if isinstance(own, Predicted) and not isinstance(own, Correlated) and own.sides:
            possible = possible & np.isfinite(own.predictors(theta[own.positions[0]], records)[0])
            for side in own.sides[1:]:
                possible &= np.isfinite(records.design(side.terms.text)).all(axis=0)
        for number, positions in zip(own.classes, own.positions, strict=True):
            rows = np.flatnonzero(possible & (classes[own.latent] == number))
            if not len(rows):
                continue
            some = records.take(rows) if isinstance(own, Predicted) else Records(len(rows))
            memo = memos.setdefault((own.start, number), {})
            for key, values in own.draw(rng, theta[positions], some, response.name, memo).items():
                column = response.name if key == "y" else getattr(own, "rule").options[key]  # noqa: B009
                if isinstance(column, str):
                    if column not in found:
                        found[column] = records.columns[column].copy()
                    found[column][rows[wanted[rows]]] = values[wanted[rows]]
    return {**found, response.name: _decoded(response, found[response.name])}


def _decoded(response: Response, values: Array) -> Any:
    complete = not np.isnan(values).any()
    if response.levels is None:
        counts = all(
            f.name in ("poisson", "nbinomial", "binomial", "pointmass") for f in response.families
        )
        return values.astype(np.int64) if counts and complete and not (values % 1).any() else values
    codes = np.nan_to_num(values, nan=-1).astype(int)
    levels = [labels.natural(level) for level in response.levels]
    if any(isinstance(level, str) for level in levels):
        return pd.Categorical.from_codes(codes, levels, ordered=True)
    return np.array(levels)[codes] if complete else np.array([*levels, np.nan], float)[codes]
