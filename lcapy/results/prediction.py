"""Predictions for each row of the fitted frame, or of a new one."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import assemble, weighting
from lcapy.design.columns import Reader
from lcapy.design.components.base import Measurement
from lcapy.design.components.build import support
from lcapy.design.components.regressed import Regressed
from lcapy.design.frames import as_frame, require
from lcapy.design.plan import SHIFTS
from lcapy.design.records import Records
from lcapy.design.sample import by_persons
from lcapy.design.settings import choice
from lcapy.design.spec import Spec
from lcapy.engine.expectation import log_joint, normalize
from lcapy.errors import ModelError, listing, suggest
from lcapy.families.base import LOG_ZERO
from lcapy.results import labels, marginals, omitted, unobserved
from lcapy.results.persons import holders

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_OF_CLASSES = ("posterior", "class", "prior")
_MEANS = ("mean", "eta")
_OF_RESPONSES = (*_MEANS, "density", "survival")
_ByClass = dict[tuple[str, str], Array]  # (classes, rows), by title and latent variable


def unit_posteriors(fit: Fit) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        return normalize(log_joint(assemble.model(fit.spec, fit.design.units), fit.theta))


class Scored:
    """A frame's rows under a model; what is not `strict` makes an impossible value missing."""

    def __init__(
        self, spec: Spec, theta: Array, frame: pd.DataFrame, strict: bool, responses: bool = True
    ) -> None:
        self.spec, self.theta, self.frame = spec, theta, frame
        self.reader, self.strict = Reader(frame, spec.schema.settings.na_values), strict
        self.texts: list[str] | None = None
        self.responses: list[str] | None = None if responses else []
        self.fitted: Array | None = None  # rows that alone decide their person's class

    @cached_property
    def records(self) -> Records:
        records = self.spec.schema.encode(
            self.reader, slice(None), self.strict, self.responses, self.texts
        )
        name, group = self.spec.schema.settings.id, records.group
        if name is not None and name in self.frame and group is not None and (group < 0).any():
            person = weighting.identifiers(self.frame, name, "id")[0]
            records = replace(records, group=group[holders(group < 0, person)])
        return records if self.strict else _without_impossible(self.spec, records)

    @cached_property
    def units(self) -> tuple[assemble.Units, Array | slice]:
        """The units that have one class each, and each row's unit."""
        settings, records = self.spec.schema.settings, self.records
        if settings.id is None or (self.responses == [] and settings.id not in self.frame):
            return assemble.Units(records, np.ones(records.rows)), slice(None)
        person, ids = weighting.identifiers(self.frame, settings.id, "id")
        alone = np.flatnonzero(person < 0)  # a row without an id is a person of its own
        person[alone] = len(ids) + np.arange(len(alone))
        ids = pd.Index([*ids, *alone], dtype=object)
        unit = np.unique(person, return_inverse=True)[1]
        if self.fitted is not None:
            rows = np.union1d(self.fitted, np.flatnonzero(~np.isin(person, person[self.fitted])))
            records, person = records.take(rows), person[rows]
        ordered, owner, _ = by_persons(self.spec.plan, records, person, ids, settings)
        return assemble.Units(ordered, np.ones(owner[-1] + 1), owner), unit

    def probabilities(self, posterior: bool) -> Array:
        """Prior or posterior probabilities (*classes, rows); NaN without membership predictors."""
        spec, (units, unit) = self.spec, self.units
        model = assemble.model(spec, units, None if posterior else spec.memberships)
        if not model.terms:  # no row has its membership predictors
            return np.full((*spec.shape, self.records.rows), np.nan)
        llf, cells = normalize(log_joint(model, self.theta))
        cells = np.where(llf < LOG_ZERO / 2, np.nan, cells)
        lacking = [np.isnan(units.records.design(own.terms.text)[0]) for own in spec.memberships]
        if units.records.group is not None:
            lacking.append(units.records.group < 0)
        for rows in lacking:
            cells[:, rows if units.owner is None else units.owner[rows]] = np.nan
        return cells[:, unit].reshape(*spec.shape, -1)


def _without_impossible(spec: Spec, records: Records) -> Records:
    """Rows that were left out of the fit may hold values that the model cannot take."""
    columns, seen = dict(records.columns), dict(records.seen)
    for own in spec.measurements:
        if not isinstance(own, Regressed):
            continue
        (response,), usable = own.responses, np.ones(records.rows, bool)
        if (exposure := own.rule.options.get("exposure")) in columns:
            usable = columns[exposure] > 0
            columns[exposure] = np.where(usable, columns[exposure], np.nan)
        if response.name in records.values:
            usable &= ~support(response, own.family, own.rule, records).impossible
            if not usable.all():
                seen[response.name] = usable & seen.get(
                    response.name, records.observed(response.name)
                )
    return replace(records, columns=columns, seen=seen)


def _margin(spec: Spec, cells: Array, latent: str) -> Array:
    others = tuple(at for at, name in enumerate(spec.latents) if name != latent)
    return cells.sum(axis=others) if others else cells


def predict(
    fit: Fit,
    data: Any = None,
    kind: str = "posterior",
    *,
    response: str | None = None,
    over: str | None = None,
    latent: str | None = None,
) -> pd.DataFrame | pd.Series:
    """Predictions on the input's index, with one row for each of its rows.

    Parameters
    ----------
    data : DataFrame, optional
        New rows, matched by column name. The default is the fitted frame, dropped rows included.
    kind : str
        "posterior" or "prior" class probabilities, or the most probable "class"; or by class,
        each response's "mean", linear predictor "eta", "density", or "survival" P(Y > y).
    response : str, optional
        Only this response. Without it, "density" is that of all responses together.
    over : {"prior", "posterior"}, optional
        Average over classes with these probabilities, giving no column for each class.
    latent : str, optional
        Only this latent variable's classes, if there are several.

    Returns
    -------
    DataFrame or Series
        Columns are classes, under each response or latent variable if there are several. A row
        that lacks a predictor it needs is NaN; a row with no response gets its prior.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.predict(kind="class").value_counts().tolist()
    [145, 71]
    """
    if isinstance(data, str) and data in _OF_CLASSES + _OF_RESPONSES:
        raise ModelError(f'The first argument is the data. Write predict(kind="{data}").')
    choice("kind", kind, _OF_CLASSES + _OF_RESPONSES)
    unused = {"response": response, "over": over} if kind in _OF_CLASSES else {"latent": latent}
    if given := [name for name, value in unused.items() if value is not None]:
        raise ModelError(f'{listing(given)}= does not apply to kind="{kind}".')
    if over is not None:
        choice("over", over, ("prior", "posterior"))
    spec = fit.spec
    if response is not None and response not in spec.schema.responses:
        raise ModelError(
            f"There is no response {response!r}.{suggest(response, spec.schema.responses)}"
        )
    frame = fit.design.sample.frame if data is None else as_frame(data)
    observed = kind in ("posterior", "class", "density", "survival") or over == "posterior"
    rows = frame if len(frame) else frame.reindex([0])
    if kind == "survival" and over != "posterior":  # P(Y > y) does not depend on follow-up
        follow_up = spec.option_columns(("event", "entry"))
        rows = rows.assign(**{name: 0.0 for name in follow_up if name not in rows})
    scored = Scored(spec, fit.theta, rows, data is not None, observed)
    if data is None:
        scored.fitted = fit.design.sample.rows
    with np.errstate(all="ignore"):
        if kind in _OF_CLASSES:
            found = _classes(fit, scored, kind, latent)
        else:
            found = _responses(fit, scored, kind, response, over)
    shown = [] if kind in _OF_CLASSES else [response] if response else [*spec.schema.responses]
    used = [*shown]
    if observed and data is not None:  # a new answer can rule out a class that never gave one
        used += [name for name in scored.records.values if scored.records.observed(name).any()]
    unobserved.caution(fit, used, "These predictions can depend")
    if len(frame):
        omitted.caution(spec, scored.records, "predictions", shown if kind in _MEANS else ())
    return found.iloc[: len(frame)].set_axis(frame.index)


def _classes(fit: Fit, scored: Scored, kind: str, latent: str | None) -> pd.DataFrame | pd.Series:
    spec = fit.spec
    if kind == "prior":
        scored.texts = [own.terms.text for own in spec.memberships]
    cells = scored.probabilities(kind != "prior")
    found: dict[str, Any] = {}
    for name in spec.latents if latent is None else [labels.one_latent(spec, latent)]:
        own, names = _margin(spec, cells, name), _class_index(fit, name)
        if kind != "class":
            found[name] = pd.DataFrame(own.T, columns=names, copy=False)
            continue
        codes = np.where(np.isnan(own[0]), -1, own.argmax(axis=0))
        numbers = pd.arrays.IntegerArray(codes + 1, codes < 0)
        modal = pd.Categorical.from_codes(codes, names) if name in fit.class_labels else numbers
        found[name] = pd.Series(modal, name=name or "class")
    return _side_by_side(found, "latent")


def _responses(
    fit: Fit, scored: Scored, kind: str, response: str | None, over: str | None
) -> pd.DataFrame | pd.Series:
    spec = fit.spec
    owners = [o for o in spec.measurements if response in (None, *(r.name for r in o.responses))]
    _read_only_what_is_needed(scored, owners, kind, over)
    if kind == "density":
        by_class = _density(scored, owners, response)
    else:
        by_class = _by_class(scored, owners, kind, response)
    if over is None and fit.graph.latents:
        tables = {
            name: pd.DataFrame(values.T, columns=_class_index(fit, latent))
            for (name, latent), values in by_class.items()
        }
        return _side_by_side(tables, "response")
    if kind == "density" and len({latent for _, latent in by_class}) > 1:
        raise ModelError("With several latent variables, an average density needs response=.")
    if over is None:
        columns = {name: values[0] for (name, _), values in by_class.items()}
    else:
        cells = scored.probabilities(over == "posterior")
        columns = {
            name: _averaged(values, _margin(spec, cells, latent))
            for (name, latent), values in by_class.items()
        }
    return _side_by_side({name: pd.Series(own, name=name) for name, own in columns.items()}, None)


def _read_only_what_is_needed(
    scored: Scored, owners: list[Measurement], kind: str, over: str | None
) -> None:
    spec, named = scored.spec, [response for own in owners for response in own.responses]
    names = [response.name for response in named]
    options = SHIFTS if kind == "eta" else (*SHIFTS, "trials")
    for column, option in spec.option_columns(options, names).items():
        require(scored.frame, column, f"named by {option}=")
    if over != "posterior":
        scored.texts = [rule.predictors for response in named for rule in response.rules]
        scored.texts += [own.terms.text for own in spec.memberships] if over else []
        scored.responses = names if scored.responses is None else []


def _averaged(values: Array, probabilities: Array) -> Array:
    """The mean over classes, to which an impossible class adds nothing, even an infinite mean."""
    total: Array = np.where(probabilities == 0, 0, probabilities * values).sum(axis=0)
    return total


def _class_index(fit: Fit, latent: str) -> pd.Index:
    return pd.Index(labels.classes(fit, latent), name="class")


def _side_by_side(parts: dict[Any, Any], level: str | None) -> pd.DataFrame | pd.Series:
    return parts.popitem()[1] if len(parts) == 1 else pd.concat(parts, axis=1, names=[level])


def _by_class(
    scored: Scored, owners: list[Measurement], kind: str, response: str | None
) -> _ByClass:
    spec, records = scored.spec, scored.records
    found: _ByClass = {}
    for own in owners:
        rows = np.flatnonzero(records.in_group(own.group))
        for name, title, values in _outputs(scored, own, kind):
            if response not in (None, name):
                continue
            if values is None:
                raise ModelError(
                    f"{name!r} has no order, so it has no survival function. Choose an ordered "
                    "response with response=."
                )
            shape = spec.latents[own.latent], records.rows
            table = found.setdefault((title, own.latent), np.full(shape, np.nan))
            values = np.broadcast_to(values, (own.sets, records.rows))
            table[np.ix_(np.array(own.classes), rows)] = values[:, rows]
    return found


def _outputs(scored: Scored, own: Measurement, kind: str) -> list[tuple[str, str, Array | None]]:
    """A component's predictions (sets, rows or 1), each after its response and its title."""
    values, records = scored.theta[own.positions], scored.records
    if kind == "mean":
        means = zip(own.outputs, own.means(values, records).swapaxes(0, 1), strict=True)
        return [(o.response, marginals.output_name(scored.spec, o), mean) for o, mean in means]
    if kind == "eta":
        linear = own.linear(values, records).items()
        return [(name, f"{name}={level}" if level else name, eta) for (name, level), eta in linear]
    return [(name, name, above) for name, above in own.survival(values, records).items()]


def _density(scored: Scored, owners: list[Measurement], response: str | None) -> _ByClass:
    spec, records = scored.spec, scored.records
    joined = {r.name for own in owners for r in own.responses if response not in (None, r.name)}
    blanks = {  # a response that is missing is summed out of a joint density
        name: np.full_like(values, np.nan if values.dtype.kind == "f" else -1)
        for name, values in records.values.items()
        if name in joined
    }
    records = replace(records, values=records.values | blanks)
    found: _ByClass = {}
    for latent in dict.fromkeys(own.latent for own in owners):
        mine = [own for own in owners if own.latent == latent]
        model = assemble.model(spec, assemble.Units(records, np.ones(records.rows)), mine)
        cells = np.exp(log_joint(model, scored.theta)).reshape(*spec.shape, -1)
        table = _margin(spec, cells, latent) * spec.latents[latent] / model.cells
        observed = [
            records.observed(r.name) & records.in_group(own.group)
            for own in mine
            for r in own.responses
            if r.name not in joined
        ]
        table[:, ~np.any(observed, axis=0)] = np.nan
        found[response or (latent if len(spec.latents) > 1 else "density"), latent] = table
    return found
