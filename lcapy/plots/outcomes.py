"""Distal outcomes by class."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.errors import ModelError
from lcapy.plots import canvas, estimates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ACROSS = 4


def plot_outcomes(frame: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each class's estimate and interval, in a panel for each outcome and level.

    Parameters
    ----------
    frame : DataFrame
        `estimate`, `ci_low` and `ci_high`, indexed by (outcome, class, level). Leading levels,
        such as the method, are drawn side by side.
    ax : Axes, optional
        Where to draw. The default is a new figure.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> index = pd.MultiIndex.from_tuples([("pay", 1, ""), ("pay", 2, "")])
    >>> frame = pd.DataFrame({"estimate": [3, 5], "ci_low": [2, 4], "ci_high": [4, 6]}, index)
    >>> plot_outcomes(frame, Figure().subplots()).get_title()
    'pay'
    """
    if frame.empty or frame.index.nlevels < 3 or {"estimate", "ci_low", "ci_high"} - set(frame):
        raise ModelError(
            "Outcomes are drawn from the columns estimate, ci_low and ci_high of a frame indexed "
            "by (outcome, class, level)."
        )
    keys = list(frame.index)
    titles = np.array([f"{k[-3]} = {k[-1]}" if k[-1] != "" else str(k[-3]) for k in keys])
    series = np.array([", ".join(map(str, key[:-3])) for key in keys])
    classes = list(dict.fromkeys(key[-2] for key in keys))
    places = np.array([classes.index(key[-2]) for key in keys], float)
    outcomes, methods = (list(dict.fromkeys(own.tolist())) for own in (titles, series))
    names, compared = [canvas.class_name(own) for own in classes], frame.index.nlevels > 3
    across, down = min(len(outcomes), _ACROSS), -(-len(outcomes) // _ACROSS)
    least = 3.6 if across < 3 else 2.2
    room = max(least / len(classes), 0.18 * len(methods), 1.45 * canvas.extent(names)[1])
    width = across * (room * len(classes) + 0.7) + compared * canvas.legend_size(methods)[0]
    size = width + 0.6, down * (2.9 + canvas.slant(names, room)[1])
    grid = canvas.panels(ax, size, [1] * across, [1] * down)
    cells, handles = [panel for row in grid for panel in row], {}
    for panel, title in zip(cells, outcomes, strict=False):
        for number, method in enumerate(methods):
            rows = np.flatnonzero((titles == title) & (series == method))
            if compared:
                x = estimates.dodged(places[rows], number, len(methods), 0.6)
                handles[method] = estimates.points(panel, x, frame.iloc[rows], number)
            else:
                for row in rows:
                    estimates.points(panel, places[[row]], frame.iloc[[row]], int(places[row]))
        canvas.name_ticks(panel, range(len(names)), names, room)
        panel.set(xlim=(-0.5, len(names) - 0.5), title=canvas.text(title, 22))
        canvas.rule_lines(panel)
    by_level = {title: key[-3] for title, key in zip(titles, keys, strict=True) if key[-1] != ""}
    for outcome in set(by_level.values()):
        _share_scale([cells[outcomes.index(t)] for t, own in by_level.items() if own == outcome])
    for panel in cells[len(outcomes) :]:
        panel.remove()
    if compared:
        canvas.legend(grid[0][-1], list(handles.values()), methods)
    return cells[0]


def _share_scale(panels: list[Axes]) -> None:
    """Put an outcome's levels on one scale, so that a rare level does not look common."""
    limits = [panel.get_ylim() for panel in panels]
    for panel in panels:
        panel.set_ylim(np.min(limits), np.max(limits))
    panels[0].set_ylabel("Probability")
