"""Histograms of one response: its predicted means, and its values under the fitted mixture."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Measurement
from lcapy.design.components.regressed import Regressed
from lcapy.design.plan import SHIFTS
from lcapy.design.responses import Response
from lcapy.engine import threads
from lcapy.errors import ModelError, listing
from lcapy.plots import canvas, sections
from lcapy.plots.sections import chosen_groups, class_names, group_title
from lcapy.results import averages, unobserved
from lcapy.results.averages import Rows
from lcapy.results.run import whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit

_COUNTS = ("poisson", "nbinomial", "binomial")
_MOST_ROWS = 2_000  # more add nothing that the eye can see to a curve
_MOST_VALUES = 2_000_000  # of the rows that are copied for a batch of points
_CURVE_POINTS = 240
_MOST_COUNT_BINS = 120


def plot_predictions(
    fit: Fit,
    ax: Axes | None,
    response: str | None = None,
    group: object = None,
    bins: int | None = None,
) -> Axes:
    subject, output = sections.predicted_response(fit, response)
    rows, kept, title = _rows(fit, group)
    unobserved.caution(fit, [subject.name], "This plot depends")
    means = np.full((fit.spec.latents[subject.latent], rows.records.rows), np.nan)
    for own, within in _components(fit, subject, rows, kept):
        at = own.outputs.index(output) if len(own.outputs) > 1 else 0
        with threads.numerics():
            values = own.means(fit.theta[own.positions], rows.records.take(within))
        means[np.ix_(np.array(own.classes), within)] = values[:, at]
    known, names = np.isfinite(means), class_names(fit, subject.latent)
    if not known.any():
        raise ModelError(f"No class has a finite mean of {subject.name!r} to draw.")
    edges = _edges(means[known], bins, 40)
    ax = canvas.panels(ax, (5.8 + canvas.legend_size(names)[0], 3.8))[0][0]
    handles = []
    for number, finite in enumerate(known):
        heights = np.zeros(len(edges) - 1)
        if finite.any():
            weights = rows.weights[finite]
            heights = np.histogram(means[number, finite], edges, weights=weights, density=True)[0]
        else:
            names[number] += " (no finite mean)"
        style = canvas.line_style(number)
        handles.append(ax.stairs(heights, edges, linewidth=1.5, **style))
        ax.stairs(heights, edges, fill=True, alpha=0.2, color=style["color"], linewidth=0)
    shown = canvas.text(sections.predicted_name(fit, output), 60)
    ax.set(xlabel=shown, ylabel="Density", title=title)
    canvas.legend(ax, handles, names)
    return ax


def plot_density(
    fit: Fit,
    ax: Axes | None,
    response: str | None = None,
    group: object = None,
    bins: int | None = None,
) -> Axes:
    numeric = [name for name, own in fit.spec.schema.responses.items() if own.levels is None]
    name = sections.one_of("response", response, numeric, "a quantity or a count")
    subject = fit.spec.schema.responses[name]
    if limits := {key for rule in subject.rules for key in rule.columns} - {"trials", *SHIFTS}:
        raise ModelError(
            f"{subject.name!r} has {listing(sorted(limits))}=, so its histogram is not its "
            'distribution. Use predict(kind="survival") instead.'
        )
    rows, kept, title = _rows(fit, group)
    kept &= rows.records.observed(subject.name)
    y, weights = rows.records.values[subject.name][kept], rows.weights[kept]
    counted = all(family.name in (*_COUNTS, "pointmass") for family in subject.families)
    if counted:
        most = _MOST_COUNT_BINS if bins is None else whole("bins", bins, 1, 10_000)
        step = np.ceil((np.ptp(y) + 1) / most)
        edges = grid = np.arange(y.min() - 0.5, y.max() + step, step)
    else:
        edges = _edges(y, bins, int(np.clip(2.5 * fit.nobs ** (1 / 3), 20, 60)))
        grid = np.linspace(
            edges[0], edges[-1], (len(edges) - 1) * -(-_CURVE_POINTS // len(edges)) + 1
        )
    with threads.numerics():
        curves = _class_shares(fit, subject, rows, kept, grid, edges) / np.diff(grid)
    names = ["Observed", *class_names(fit, subject.latent)[: len(curves) * (len(curves) > 1)]]
    ax = canvas.panels(ax, (5.8 + canvas.legend_size(names)[0], 3.8))[0][0]
    heights = np.histogram(y, edges, weights=weights, density=True)[0]
    handles: list = [ax.stairs(heights, edges, fill=True, color=canvas.GREY, alpha=0.25)]
    x, marker = (grid[1:] + grid[:-1]) / 2, "." if counted else ""
    for number, curve in enumerate(curves[: len(names) - 1]):
        handles += ax.plot(x, curve, marker=marker, **canvas.line_style(number))
    ink = ax.xaxis.label.get_color()
    handles += ax.plot(x, curves.sum(axis=0), color=ink, linewidth=1, linestyle="--")
    ax.set(xlabel=canvas.text(subject.name, 60), ylabel="Density", title=title)
    canvas.legend(ax, handles, [*names, "Fitted"])
    return ax


def _rows(fit: Fit, group: object) -> tuple[Rows, Array, str]:
    """The fitted rows, which of them to draw, and a title that says so."""
    rows = averages.fitted_rows(fit.design.sample)
    code, prefix = (None, ()) if group is None else chosen_groups(fit, group)[0]
    return rows, rows.records.in_group(code), canvas.text(group_title(fit, prefix), 60)


def _components(
    fit: Fit, subject: Response, rows: Rows, kept: Array
) -> Iterator[tuple[Measurement, Array]]:
    for own in fit.spec.measurements:
        within = np.flatnonzero(kept & rows.records.in_group(own.group))
        if len(within) and any(r.name == subject.name for r in own.responses):
            yield own, within


def _edges(values: Array, bins: int | None, default: int) -> Array:
    return np.histogram_bin_edges(
        values, whole("bins", default if bins is None else bins, 1, 10_000)
    )


def _class_shares(
    fit: Fit, subject: Response, rows: Rows, kept: Array, grid: Array, edges: Array
) -> Array:
    """The fitted share of all rows that is in each class and step of `grid`, (classes, steps).

    Posteriors weight the rows: they estimate each class's predictors whatever those depend on.
    """
    spec, owner = fit.spec, fit.design.sample.owner
    cells = fit.unit_posteriors[1].reshape(*spec.shape, -1)
    others = tuple(at for at, name in enumerate(spec.latents) if name != subject.latent)
    posterior = cells.sum(axis=others)[:, slice(None) if owner is None else owner]
    weights = posterior * rows.weights / rows.weights[kept].sum()
    above = np.zeros((len(weights), len(grid)))
    for own, within in _components(fit, subject, rows, kept):
        records = rows.records.take(within)
        for at, number in enumerate(own.classes):
            chosen = Rows(records, weights[number, within])
            # A point mass has no density, so it is spread over its bar of the histogram.
            is_mass = isinstance(own, Regressed) and own.family.name == "pointmass"
            points = edges if is_mass else grid
            found = _above(own, fit.theta[own.positions[[at]]], subject.name, chosen, points)
            above[number] += np.interp(grid, points, found)
    return -np.diff(above)


def _above(own: Measurement, values: Array, name: str, rows: Rows, points: Array) -> Array:
    """The weighted sum over rows of P(Y >= point), or for the last point, P(Y > point)."""
    chosen, weights = np.arange(rows.records.rows), rows.weights
    if not own.varies:
        chosen, weights = chosen[:1], weights.sum(keepdims=True)
    elif len(chosen) > _MOST_ROWS:
        at = [output.response for output in own.outputs].index(name)
        order = np.argsort(own.means(values, rows.records)[0, at])
        total = np.cumsum(weights[order])
        quantiles = total[-1] * (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS
        chosen = order[np.searchsorted(total, quantiles)]
        weights = np.full(_MOST_ROWS, total[-1] / _MOST_ROWS)
    bounds = np.append(np.nextafter(points[:-1], -np.inf), points[-1])
    values_held = len(points) * len(chosen) * sum(1 for _ in rows.records.arrays())
    found = []
    for some in np.array_split(bounds, min(1 + values_held // _MOST_VALUES, len(bounds))):
        records, y = rows.records.take(np.tile(chosen, len(some))), np.repeat(some, len(chosen))
        above = own.survival(values, replace(records, values={**records.values, name: y}))[name]
        assert above is not None
        found.append(above.reshape(len(some), -1) @ weights)
    return np.concatenate(found)
