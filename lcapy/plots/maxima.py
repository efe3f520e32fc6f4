"""The local maxima that the search found."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from lcapy.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit


def plot_maxima(fit: Fit, ax: Axes | None) -> Axes:
    """A bar for each row of `fit.maxima`, with this fit's in colour."""
    from matplotlib.ticker import MaxNLocator

    maxima = fit.maxima
    ax = canvas.panels(ax, (6, 1 + 0.26 * max(len(maxima), 3)))[0][0]
    colours = np.where(maxima.index == fit.run.chosen, canvas.COLOURS[0], canvas.COLOURS[3])
    ax.bar_label(ax.barh(maxima.index, maxima["hits"], 0.7, color=colours), padding=3)
    ax.set_yticks(maxima.index, [f"{llf:.3f}" for llf in maxima["llf"]])
    ax.set(xlabel="Starts that reached it", ylabel="Log likelihood")
    ax.set(xlim=(0, 1.1 * max(maxima["hits"].max(), 1)), ylim=(len(maxima) - 0.3, -0.7))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
