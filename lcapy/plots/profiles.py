"""Each class's response probabilities and means, as lines or as bars."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.columns import label
from lcapy.errors import ModelError, suggest
from lcapy.plots import canvas, estimates
from lcapy.plots.sections import Responses, Section, response_names, sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit

_SAME_SCALE = 10  # means share a panel while the largest is within this factor of the smallest
_GAP = 0.6  # between items that have several answers
_WIDEST = 16  # inches


class _Panel(NamedTuple):
    """Rows on one scale. `items` holds a response for each place along the x axis."""

    rows: pd.DataFrame
    items: list[str]
    ticks: list[str]
    places: Array
    by_answer: bool
    y_label: str

    @property
    def span(self) -> float:
        return float(self.places[-1] + 1)


def answers(fit: Fit, rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of responses with levels, with the lower level of binary ones added."""
    parts = []
    for name, own in rows[rows["level"] != ""].groupby("response", sort=False):
        levels = fit.spec.schema.responses[name].labels
        if own["level"].nunique() < len(levels):
            mirrored = {"estimate": "estimate", "ci_low": "ci_high", "ci_high": "ci_low"}
            flipped = {to: 1 - own[source] for to, source in mirrored.items()}
            parts.append(own.assign(level=levels[0], **flipped))
        parts.append(own)
    if not parts:
        raise ModelError("No response has categories. Draw their means with fit.plot().")
    return pd.concat(parts)


def _plot(
    as_bars: bool,
    fit: Fit,
    ax: Axes | None,
    responses: Responses = None,
    category: object = None,
    group: object = None,
    latent: str | None = None,
    level: float | None = None,
) -> Axes:
    names = response_names(fit, responses)
    found = sections(fit, names, group, latent, level)
    layout = [_panels(fit, own.rows, names, category) for own in found]
    classes = max(len(own.classes) for own in found)
    span = max(sum(panel.span for panel in row) for row in layout)
    lines = max(canvas.extent(panel.ticks)[1] for row in layout for panel in row)
    least = max((0.11 if as_bars else 0.05) * classes, 1.45 * lines)
    room = min(max(least, 5.5 / span), max(_WIDEST / span, 1.1 * lines))
    key_width, key_height = np.max([canvas.legend_size(own.legend) for own in found], axis=0)
    below = max(canvas.slant(panel.ticks, room)[1] for row in layout for panel in row)
    height = max(3.2 if len(found) == 1 else 2.5, key_height) + below + 0.5
    size = room * span + 0.8 * max(map(len, layout)) + key_width, height * len(found)
    grid = canvas.panels(ax, size, heights=[1] * len(found))
    alike: dict[tuple[str, ...], list[Axes]] = {}
    for (place,), section, row in zip(grid, found, layout, strict=True):
        own_room = room if ax is None else 0.9 * canvas.inches(place)[0] / span
        cells = canvas.panels(place, size, [panel.span for panel in row])[0]
        for cell, panel in zip(cells, row, strict=True):
            handles = _draw(cell, panel, section, as_bars)
            _label(cell, panel, names, own_room)
            alike.setdefault(tuple(panel.items), []).append(cell)
        cells[0].set_title(canvas.text(section.title, 80), loc="left")
        canvas.legend(cells[-1], handles, section.legend)
    for cells in alike.values():
        canvas.share_y(cells)
    return grid[0][0]


plot_profile = partial(_plot, False)
plot_means = partial(_plot, True)


def _panels(
    fit: Fit, rows: pd.DataFrame, names: Mapping[str, str], category: object
) -> list[_Panel]:
    probabilities, means = rows[rows["is_probability"]], rows[~rows["is_probability"]]
    if category is not None:
        every = answers(fit, rows)
        for name, levels in every.groupby("response", sort=False)["level"]:
            if label(category) not in set(levels):
                raise ModelError(
                    f"{name!r} has no category {category!r}.{suggest(category, levels.unique())} "
                    "Or leave it out with responses=."
                )
        chosen = every[every["level"] == label(category)]
        probabilities = pd.concat([chosen, probabilities[probabilities["level"] == ""]])
    found = [_panel(probabilities, names, "Probability")] if len(probabilities) else []
    finite = means["estimate"].abs().replace(np.inf, 0)
    sizes = finite.groupby(means["response"], sort=False).max().sort_values()
    scales: list[list[str]] = []
    for name, size in sizes.items():
        # Means below one are of centred or standardized variables as often as of small ones.
        if not scales or size > _SAME_SCALE * max(sizes[scales[-1][0]], 0.3):
            scales.append([])
        scales[-1].append(name)
    scales.sort(key=lambda own: min(map(list(names).index, own)))
    return found + [_panel(means[means["response"].isin(own)], names, "Mean") for own in scales]


def _panel(rows: pd.DataFrame, names: Mapping[str, str], y_label: str) -> _Panel:
    first = rows[rows["class"] == rows["class"].iloc[0]]
    items, levels = list(first["response"]), list(first["level"])
    places = np.arange(len(items), dtype=float)
    if len(set(items)) < len(items):
        return _Panel(
            rows, items, levels, places + _GAP * pd.factorize(first["response"])[0], True, y_label
        )
    ticks, answer = [names[item] for item in items], set(levels)
    if len(answer) == 1 and not answer <= {"", "1", "True"}:
        y_label = f'Probability of "{levels[0]}"'
    else:
        ticks = [
            tick if level in ("", "1", "True") else f"{tick} = {level}"
            for tick, level in zip(ticks, levels, strict=True)
        ]
    return _Panel(rows, items, ticks, places, False, y_label)


def _draw(ax: Axes, panel: _Panel, section: Section, as_bars: bool) -> list:
    count, handles = len(section.classes), []
    changes = [at for at in range(1, len(panel.items)) if panel.items[at] != panel.items[at - 1]]
    for number, name in enumerate(section.classes):
        own = panel.rows[panel.rows["class"] == name]
        spread = 0.8 if as_bars else min(0.09 * count, 0.6)
        x = estimates.dodged(panel.places, number, count, spread)
        if as_bars:
            handles.append(estimates.bars(ax, x, own, number, spread / count))
        else:
            handles.append(estimates.points(ax, x, own, number, changes * panel.by_answer))
        handles[-1].set_label(canvas.text(section.legend[number]))
    return handles


def _label(ax: Axes, panel: _Panel, names: Mapping[str, str], room: float) -> None:
    canvas.name_ticks(ax, list(panel.places), panel.ticks, room)
    ax.set(xlim=(-0.5, panel.span - 0.5), ylabel=canvas.text(panel.y_label, 36))
    if panel.y_label != "Mean":
        ax.set_ylim(0 if ax.patches else -0.03, 1.03)
    canvas.rule_lines(ax)
    if not panel.by_answer:
        return
    places = pd.Series(panel.places).groupby(np.array(panel.items), sort=False)
    for edge in places.min().iloc[1:] - (1 + _GAP) / 2:
        ax.axvline(edge, color=canvas.GREY, alpha=0.3, linewidth=0.6)
    top = ax.secondary_xaxis("top")
    top.spines["top"].set_visible(False)
    top.tick_params(length=0)
    shown = [names[item] for item in places.mean().index]
    fits = canvas.extent(shown, 14)[0] <= room * np.diff([*places.mean(), np.inf]).min()
    top.set_xticks(places.mean(), [canvas.text(own, 14) for own in shown], rotation=90 * (not fits))
