"""Draws series of estimates with their intervals, side by side along the x axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.plots import canvas

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes


def dodged(places: Array, number: int, count: int, spread: float) -> Array:
    return places + spread * ((number + 0.5) / count - 0.5)


def points(
    ax: Axes, x: Array, frame: pd.DataFrame, number: int, breaks: Sequence[int] | None = None
) -> Artist:
    """One series as points. With `breaks`, a line joins them except before those positions."""
    style, gaps = canvas.point_style(number), np.array(breaks or (), int)
    if breaks is None:
        style["linestyle"] = "none"
    y = _heights(ax, x, frame, number)
    _intervals(ax, x, frame, style["color"])
    return ax.plot(np.insert(x, gaps, np.nan), np.insert(y, gaps, np.nan), **style)[0]


def bars(ax: Axes, x: Array, frame: pd.DataFrame, number: int, width: float) -> Artist:
    drawn = ax.bar(x, _heights(ax, x, frame, number), width, **canvas.fill_style(number))
    _intervals(ax, x, frame, ax.xaxis.label.get_color())
    return drawn[0]


def _heights(ax: Axes, x: Array, frame: pd.DataFrame, number: int) -> Array:
    """The estimates. An infinite one, such as a cured class's lifetime, is written at the top."""
    y = frame["estimate"].to_numpy(float)
    for place in x[np.isposinf(y)]:
        colour, top = canvas.line_style(number)["color"], ax.get_xaxis_transform()
        ax.text(place, 1, "∞", color=colour, size=14, ha="center", va="top", transform=top)
    return np.where(np.isinf(y), np.nan, y)


def _intervals(ax: Axes, x: Array, frame: pd.DataFrame, colour: object) -> None:
    low, high = frame["ci_low"].to_numpy(float), frame["ci_high"].to_numpy(float)
    known = np.isfinite(low) & np.isfinite(high)
    ax.vlines(x[known], low[known], high[known], color=colour, linewidth=1.1, alpha=0.75)


def band(ax: Axes, x: Array, frame: pd.DataFrame, number: int) -> Artist:
    style = canvas.point_style(number)
    low, high = frame["ci_low"].to_numpy(float), frame["ci_high"].to_numpy(float)
    ax.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
    return ax.plot(x, frame["estimate"].to_numpy(float), markevery=-(-len(x) // 11), **style)[0]
