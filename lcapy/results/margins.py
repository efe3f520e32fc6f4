"""Class probabilities and means at chosen values of the predictors, and marginal effects."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lcapy.design.columns import Level, label
from lcapy.design.components.base import Measurement
from lcapy.design.settings import choice
from lcapy.engine import threads
from lcapy.errors import ModelError, listing
from lcapy.inference.covariance import Local, stack
from lcapy.inference.intervals import critical
from lcapy.report.table import Table
from lcapy.results import averages, boundaries, labels, marginals, omitted
from lcapy.results.averages import Rows
from lcapy.results.margin_requests import Effect, Predictors
from lcapy.results.network import Network
from lcapy.results.scenarios import Held, Inputs, inputs_of, padded, responses_by_inputs
from lcapy.results.tables import derived_table

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


class _Entry(NamedTuple):
    order: tuple[int, ...]
    key: tuple[Hashable, ...]
    shown: tuple[Hashable, ...]
    is_probability: bool


class _Target(NamedTuple):
    """Quantities that are averaged over the same rows."""

    inputs: Inputs
    group: int | None
    entries: list[_Entry]
    average: Callable[[Rows, Held], list[Local]]


def margins(
    fit: Fit,
    at: Mapping[str, Any] | None = None,
    *,
    dydx: str | Sequence[str] | bool | None = None,
    kind: str | None = None,
    latent: str | None = None,
    response: str | None = None,
    level: float | None = None,
) -> Table:
    """Class probabilities or class means at chosen predictor values, or marginal effects.

    Predictors that are not set keep their values, and predictions are averaged over the fitted
    rows with their weights, as by Stata's `margins`. Each group is averaged over its own rows.

    Parameters
    ----------
    at : dict, optional
        One value or a list for each of some predictors; lists are crossed. A numeric predictor
        also takes "mean".
    dydx : str, list of str or True, optional
        Give the average marginal effects of these predictors, or of all. A number's is the
        derivative, through every term that uses it. A categorical or 0/1 predictor's is the
        change from its base level.
    kind : {"prior", "mean"}, optional
        Class probabilities, or each class's response means. The default is "prior" if there is
        a latent variable.
    latent, response : str, optional
        Only this latent variable's classes, or only this response's means.
    level : float, optional
        The confidence level: 0.95, unless a pasted command stated another.

    Returns
    -------
    Table
        Indexed by each `at` variable, then "term" with `dydx`, then as `lcprob` or `lcmean` is.

    Examples
    --------
    >>> import lcapy as lc
    >>> data = lc.datasets.load("cheating").dropna()
    >>> fit = lc.fit("LIEEXAM..COPYEXAM ~ 1 | C(2); C ~ GPA", data)
    >>> fit.margins({"GPA": [1, 5]}).frame["estimate"].xs(2, level="class").round(2).to_dict()
    {1: 0.33, 5: 0.02}
    >>> fit.margins(dydx="GPA").frame["estimate"].round(2).tolist()
    [0.11, -0.11]
    """
    spec = fit.spec
    level = fit.level if level is None else level
    critical(level, None)
    default = "prior" if fit.graph.latents else "mean"
    kind = choice("kind", default if kind is None else kind, ("prior", "mean"))
    latents = list(spec.latents) if latent is None else [labels.one_latent(spec, latent)]
    if kind == "prior":
        if response is not None or not fit.graph.latents:
            cause = "response= is given" if fit.graph.latents else "There is no latent variable"
            raise ModelError(f'{cause}, so use kind="mean".')
        targets = list(_shares(fit, latents))
    else:
        targets = list(_means(fit, latents, response))
    predictors = Predictors(fit, [target.inputs for target in targets], kind)
    grid, effects = predictors.grid(at), predictors.effects(dydx)
    if fixed := [own.variable for own in effects if own.levels and own.variable in grid]:
        raise ModelError(f"The effect of {fixed[0]!r} compares its levels, so leave it out of at=.")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    places: dict[Effect | None, int] = {effect: at for at, effect in enumerate(effects)}
    entries, parts = [], []
    with threads.numerics():
        for number, effect, used, found in _at(predictors, targets, points, effects):
            key: tuple[Hashable, ...] = tuple(map(labels.natural, points[number].values()))
            shown: tuple[str, ...] = tuple(f"{n}={label(v)}" for n, v in points[number].items())
            if effect is not None:
                key, shown = (*key, effect.name), (*shown, effect.name)
            parts += found
            entries += [
                _Entry(
                    (number, places.get(effect, 0), *o), key + k, shown + s, p and effect is None
                )
                for target in used
                for o, k, s, p in target.entries
            ]
        parts = boundaries.unsaturated(fit.covariance.geometry, parts)
        order = sorted(range(len(entries)), key=lambda own: entries[own].order)
        estimates = fit.covariance.delta(stack(parts, spec.size, np.array(order)))
    estimates, gaps = predictors.marked(estimates)
    gaps += omitted.notes(spec, response) if kind == "mean" else []
    _, keys, rows, probabilities = zip(*(entries[own] for own in order), strict=True)
    names = [*grid, *["term"] * bool(effects), *labels.group_level(spec)]
    names += [*["latent"] * (len(spec.latents) > 1), "class"]
    names += ["response", "level"] if kind == "mean" else []
    subject = "class probabilities" if kind == "prior" else "means"
    subject = f"class {subject}" if kind == "mean" and fit.graph.latents else subject
    title = f"Average marginal effects on {subject}" if effects else f"Predicted {subject}"
    return derived_table(
        fit,
        estimates,
        labels.index(keys, names),
        title,
        level,
        np.array(probabilities),
        rows=list(rows),
        estimate_label="dy/dx" if effects else "Margin",
        notes=_notes(predictors, grid, effects) + gaps,
    )


def _at(
    predictors: Predictors,
    targets: list[_Target],
    points: list[dict[str, Level]],
    effects: Sequence[Effect],
) -> Iterator[tuple[int, Effect | None, list[_Target], list[Local]]]:
    """Each point's number with each effect, or else with none: its targets, and their averages."""
    if not effects:
        for number, found in enumerate(_averaged(predictors, targets, points, None)):
            yield number, None, targets, found
    for name, run in itertools.groupby(effects, lambda own: own.variable):
        alike, used = list(run), [own for own in targets if name in own.inputs.variables]
        if alike[0].levels is None:
            for number, found in enumerate(_averaged(predictors, used, points, name)):
                yield number, alike[0], used, found
            continue
        levels = [alike[0].levels[1], *(own.levels[0] for own in alike if own.levels)]
        crossed = [point | {name: level} for point in points for level in levels]
        each = _averaged(predictors, used, crossed, None)
        for number, base in enumerate(each):
            for effect in alike:
                yield number, effect, used, _combined([(1.0, next(each)), (-1.0, base)])


def _averaged(
    predictors: Predictors,
    targets: list[_Target],
    points: list[dict[str, Level]],
    slope: str | None,
) -> Iterator[list[Local]]:
    """The targets' averages at each point, or their derivatives in the predictor `slope`."""
    keys = dict.fromkeys((target.inputs, target.group) for target in targets)
    for each in zip(*(predictors.scenarios(points, slope, *key) for key in keys), strict=True):
        scenarios, found = dict(zip(keys, each, strict=True)), []
        for target in targets:
            terms, held = scenarios[target.inputs, target.group]
            found += _combined([(factor, target.average(rows, held)) for factor, rows in terms])
        yield found


def _combined(terms: Sequence[tuple[float, list[Local]]]) -> list[Local]:
    factors, averaged = zip(*terms, strict=True)
    return [
        Local(
            np.sum([f * own.values for f, own in zip(factors, alike, strict=True)], axis=0),
            np.sum([f * own.slopes for f, own in zip(factors, alike, strict=True)], axis=0),
            alike[0].positions,
        )
        for alike in zip(*averaged, strict=True)
    ]


def _notes(predictors: Predictors, grid: Iterable[str], effects: Sequence[Effect]) -> list[str]:
    rest = [name for name in predictors.levels if name not in grid]
    notes = [f"Averaged over the fitted rows' values of {listing(rest, 12)}."] if rest else []
    bases = dict.fromkeys(f"{e.variable}={label(e.levels[1])}" for e in effects if e.levels)
    return notes + ([f"Discrete changes are from {listing(bases, 12)}."] if bases else [])


def _sections(
    fit: Fit, latents: Sequence[str]
) -> Iterator[tuple[int | None, str, Callable[[int], _Entry]]]:
    """Each group and latent variable, with the entry of each of its classes."""
    spec = fit.spec

    def entry(group: int | None, prefix: tuple[Hashable, ...], latent: str, at: int) -> _Entry:
        own = (*[latent] * (len(spec.latents) > 1), labels.classes(fit, latent)[at])
        shown = *labels.group_heading(fit, prefix), *[f"{latent}={own[-1]}"] * bool(latent)
        return _Entry((group or 0, latents.index(latent), at), (*prefix, *own), shown, True)

    for (group, prefix), latent in itertools.product(labels.groups(spec), latents):
        yield group, latent, partial(entry, group, prefix, latent)


def _shares(fit: Fit, latents: Sequence[str]) -> Iterator[_Target]:
    def average(group: int | None, latent: str, rows: Rows, held: Held) -> list[Local]:
        owners = [*map(held.folded, averages.ancestry(fit.spec, group, [latent]))]
        return [averages.mean_product(Network(fit.spec, fit.theta, owners), rows, [latent])]

    for group, latent, entry in _sections(fit, latents):
        inputs = inputs_of(averages.ancestry(fit.spec, group, [latent]))
        entries = [entry(at) for at in range(fit.spec.latents[latent])]
        yield _Target(inputs, group, entries, partial(average, group, latent))


def _means(fit: Fit, latents: Sequence[str], response: str | None) -> Iterator[_Target]:
    spec = fit.spec
    responses = [name for name, own in spec.schema.responses.items() if own.latent in latents]
    if response is not None:
        choice("response", response, tuple(responses))

    def average(own: Measurement, names: list[str], rows: Rows, held: Held) -> list[Local]:
        kept = [output.response in names for output in own.outputs]
        found = averages.set_means(held.folded(own), fit.theta, padded(rows, inputs_of([own])))
        return [Local(values[kept], slopes[kept], at) for values, slopes, at in found]

    for group, latent, entry in _sections(fit, latents):
        for own in averages.measurements(spec, group):
            for inputs, alike in responses_by_inputs(own).items():
                names = [name for name in alike if response in (None, name)]
                entries = [
                    _Entry(
                        (*head.order, responses.index(output.response)),
                        (*head.key, output.response, marginals.output_level(spec, output)),
                        (*head.shown, marginals.output_name(spec, output)),
                        output.is_probability,
                    )
                    for head in (map(entry, own.classes) if own.latent == latent else ())
                    for output in own.outputs
                    if output.response in names
                ]
                if entries:
                    yield _Target(inputs, group, entries, partial(average, own, names))
