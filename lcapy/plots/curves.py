"""Class probabilities, or class means, against a predictor."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcapy.design.columns import Level, Reader, label
from lcapy.errors import ModelError
from lcapy.plots import canvas, estimates, sections
from lcapy.results import averages, labels, unobserved
from lcapy.results.scenarios import inputs_of

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit

_POINTS = 31
Variables = Mapping[str, tuple[Level, ...] | None]


def plot_membership(
    fit: Fit,
    ax: Axes | None,
    x: str | None = None,
    values: Iterable[Any] | None = None,
    at: Mapping[str, Any] | None = None,
    group: object = None,
    latent: str | None = None,
    level: float | None = None,
) -> Axes:
    spec = fit.spec
    latents = list(spec.latents) if latent is None else [labels.one_latent(spec, latent)]
    first_group = labels.groups(spec)[0][0]
    causes = {
        name: inputs_of(averages.ancestry(spec, first_group, [name])).variables for name in latents
    }
    variables = {name: levels for own in causes.values() for name, levels in own.items()}
    x = sections.one_of("x", x, list(variables), "a predictor of membership")
    grid = _grid(fit, x, variables, values, at)
    tables = {
        name: fit.margins(grid, kind="prior", latent=name, level=sections.confidence(level)).frame
        for name in latents
        if x in causes[name]
    }
    row = _draw(fit, ax, tables, grid, variables[x] is not None, group, level is not None)
    row[0].set(ylabel="Class probability", ylim=(-0.02, 1.02))
    return row[0]


def plot_curves(
    fit: Fit,
    ax: Axes | None,
    x: str | None = None,
    response: str | None = None,
    values: Iterable[Any] | None = None,
    at: Mapping[str, Any] | None = None,
    group: object = None,
    level: float | None = None,
) -> Axes:
    subject, output = sections.predicted_response(fit, response)
    terms = fit.spec.schema.terms
    variables = {n: v for r in subject.rules for n, v in terms[r.predictors].variables.items()}
    x = sections.one_of("x", x, list(variables), f"a predictor of {subject.name}")
    grid = _grid(fit, x, variables, values, at)
    table = fit.margins(grid, kind="mean", response=subject.name, level=sections.confidence(level))
    tables = {subject.latent: unobserved.blanked(fit, table)}
    row = _draw(fit, ax, tables, grid, variables[x] is not None, group, level is not None)
    row[0].set_ylabel(canvas.text(sections.predicted_name(fit, output), 36))
    return row[0]


def _grid(
    fit: Fit,
    x: str,
    variables: Variables,
    values: Iterable[Any] | None,
    at: Mapping[str, Any] | None,
) -> dict[str, Any]:
    """The argument of `margins`: first the values of `x`, then one for each fixed predictor."""
    fixed = {} if at is None else at
    if not isinstance(fixed, Mapping) or x in fixed or not all(map(np.isscalar, fixed.values())):
        raise ModelError(
            f'at= takes one value for each other predictor, such as {{"age": 40}}, not {at!r}. '
            f"Give those of {x} as values=."
        )
    if values is None:
        values = variables[x] or _observed(fit, x)
    return {x: values, **fixed}


def _observed(fit: Fit, x: str) -> Iterable[float]:
    if fit.bound is None:
        raise ModelError(f"A saved fit does not know the range of {x}. Give it as values=.")
    sample = fit.design.sample
    column = Reader(sample.frame, fit.spec.schema.settings.na_values)(x, "a predictor")
    numbers = column.take(sample.rows).numbers("a predictor")
    distinct = np.unique(numbers[~np.isnan(numbers)])
    return distinct if len(distinct) <= _POINTS else np.linspace(distinct[0], distinct[-1], _POINTS)


def _draw(
    fit: Fit,
    ax: Axes | None,
    tables: Mapping[str, pd.DataFrame],
    grid: Mapping[str, Any],
    categorical: bool,
    group: object,
    intervals: bool,
) -> list[Axes]:
    """A panel for each latent variable and group."""
    shown = [(name, code) for name in tables for code in sections.chosen_groups(fit, group)]
    legends = {name: sections.class_names(fit, name) for name in tables}
    shared = len(set(map(tuple, legends.values()))) == 1
    key = max(canvas.legend_size(own)[0] for own in legends.values())
    width = 5.5 if len(shown) == 1 else 3.6
    size = width * len(shown) + key * (1 if shared else len(shown)), 3.8
    row, (x, *fixed) = canvas.panels(ax, size, [1] * len(shown))[0], grid
    for panel, (name, (_, prefix)) in zip(row, shown, strict=True):
        frame = tables[name] if intervals else tables[name].assign(ci_low=np.nan, ci_high=np.nan)
        # By position, since a predictor may itself be called `group` or `class`.
        if prefix:
            frame = frame.xs(prefix[0], level=len(grid), drop_level=False)
        class_level = len(grid) + len(prefix) + (len(fit.spec.latents) > 1)
        classes = [frame.xs(own, level=class_level) for own in labels.classes(fit, name)]
        handles = _lines(panel, classes, categorical)
        setting = sections.setting_title(fit, prefix, {own: grid[own] for own in fixed})
        parts = [name * (len(fit.spec.latents) > 1), setting]
        panel.set_title(canvas.text("; ".join(filter(None, parts)), 36))
        panel.set_xlabel(canvas.text(x, 40))
        canvas.rule_lines(panel)
        if panel is row[-1] or not shared:
            canvas.legend(panel, handles, legends[name])
    canvas.share_y(row)
    return row


def _lines(ax: Axes, classes: list[pd.DataFrame], categorical: bool) -> list[Artist]:
    values = classes[0].index.get_level_values(0)
    if categorical or len(values) < 3:
        places, count = np.arange(len(values), dtype=float), len(classes)
        room = 0.8 * canvas.inches(ax)[0] / len(values)
        canvas.name_ticks(ax, list(places), [label(value) for value in values], room)
        ax.set_xlim(-0.5, len(values) - 0.5)
        return [
            estimates.points(ax, estimates.dodged(places, number, count, 0.5), own, number)
            for number, own in enumerate(classes)
        ]
    order = np.argsort(values)
    ax.locator_params("x", integer=all(value % 1 == 0 for value in values))
    return [
        estimates.band(ax, values.to_numpy(float)[order], own.iloc[order], number)
        for number, own in enumerate(classes)
    ]
