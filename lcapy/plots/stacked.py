"""The probability of each answer, stacked, in a panel for each class."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from lcapy.plots import canvas
from lcapy.plots.profiles import answers
from lcapy.plots.sections import Responses, Section, response_names, sections

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit


class _Band(NamedTuple):
    """Items that offer the same answers, and so share a legend."""

    section: Section
    rows: pd.DataFrame
    items: list[str]
    levels: tuple[str, ...]
    is_first: bool


def plot_stacked(
    fit: Fit,
    ax: Axes | None,
    responses: Responses = None,
    group: object = None,
    latent: str | None = None,
) -> Axes:
    names, bands = response_names(fit, responses), []
    for section in sections(fit, names, group, latent, None):
        rows, sharing = answers(fit, section.rows), dict[tuple[str, ...], list[str]]()
        for name in rows["response"].unique():
            sharing.setdefault(fit.spec.schema.responses[name].labels, []).append(name)
        for at, (levels, items) in enumerate(sharing.items()):
            bands.append(_Band(section, rows, items, levels, at == 0))
    left, line = canvas.extent(names[item] for band in bands for item in band.items)
    keys = [canvas.legend_size(band.levels) for band in bands]
    heights = [
        max((line + 0.14) * len(band.items), key[1]) for band, key in zip(bands, keys, strict=True)
    ]
    across = max(len(band.section.classes) for band in bands)
    width = max(6 / across, 1.4)
    headings = sum(_heading_height(band.section, width) for band in bands if band.is_first)
    size = (
        left + (width + 0.1) * across + max(key[0] for key in keys) + 0.3,
        sum(heights) + 0.1 * len(bands) + headings + 0.6,
    )
    grid = canvas.panels(ax, size, [1] * across, heights)
    for cells, band in zip(grid, bands, strict=True):
        section = band.section
        for cell, name, heading in zip(cells, section.classes, section.legend, strict=False):
            handles = _stack(cell, band, name)
            if band.is_first:
                cell.set_title(canvas.text(_heading(section, heading), _letters(width)), size=10)
            if band is bands[-1]:
                cell.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
                cell.set_xlabel("Probability")
        ticks = [canvas.text(names[item]) for item in band.items]
        cells[0].set_yticks(range(len(ticks)), ticks)
        canvas.legend(cells[len(section.classes) - 1], handles, band.levels)
        for cell in cells[len(section.classes) :]:
            cell.remove()
    return grid[0][0]


def _letters(width: float) -> int:
    return int(width * 11)


def _heading(section: Section, name: str) -> str:
    return f"{section.title}\n{name}".strip()


def _heading_height(section: Section, width: float) -> float:
    headings = [_heading(section, name) for name in section.legend]
    return canvas.extent(headings, _letters(width))[1] + 0.15


def _stack(ax: Axes, band: _Band, name: Hashable) -> Sequence[Artist]:
    from matplotlib import colormaps

    own: pd.DataFrame = band.rows[band.rows["class"] == name]
    shares = own.set_index(["response", "level"])["estimate"]
    colours = colormaps["viridis"](np.linspace(0.15, 0.92, len(band.levels)))
    start, handles = np.zeros(len(band.items)), []
    for level, colour in zip(band.levels, colours, strict=True):
        widths = shares.loc[[(item, level) for item in band.items]].to_numpy()
        handles.append(ax.barh(range(len(widths)), widths, 0.8, start, color=colour)[0])
        start = start + widths
    ax.set(xlim=(0, 1), ylim=(len(band.items) - 0.5, -0.5), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return handles
