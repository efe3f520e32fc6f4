"""Square tables as shaded grids: transition probabilities and bivariate residuals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lcapy.arrays import Array
from lcapy.plots import canvas, sections
from lcapy.results import labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

    from lcapy.results.fit import Fit

_CELL = 0.5  # inches, enough for a number
_MOST_NUMBERED = 15
_NOTABLE = 4.0  # the scale reaches at least this, so that a good fit looks pale


def plot_transitions(
    fit: Fit, ax: Axes | None, at: Mapping[str, Any] | None = None, group: object = None
) -> Axes:
    rates = fit.transitions(at=at).frame["estimate"]
    moves = {
        f"{parent} -> {own.latent}": (parent, own.latent)
        for own in fit.spec.memberships
        for parent in own.prior.parents
    }
    groups = [prefix for _, prefix in sections.chosen_groups(fit, group)]
    names = {latent: sections.class_names(fit, latent) for latent in fit.spec.latents}
    every = [name for own in names.values() for name in own]
    room = max(_CELL, 2.2 / max(fit.spec.shape), 1.45 * canvas.extent(every)[1])
    side = room * max(fit.spec.shape)
    width, height = side + canvas.extent(every)[0] + 0.5, side + canvas.slant(every, room)[1] + 0.8
    size = width * len(moves), height * len(groups)
    grid = canvas.panels(ax, size, [1] * len(moves), [1] * len(groups))
    for row, prefix in zip(grid, groups, strict=True):
        for panel, (move, (earlier, later)) in zip(row, moves.items(), strict=True):
            own = rates.loc[(*prefix, move)].unstack()
            values = own.loc[labels.classes(fit, earlier), labels.classes(fit, later)].to_numpy()
            _shade(panel, values, names[earlier], names[later], "Blues", 1, ".2f")
            panel.set(xlabel=canvas.text(f"To {later}"), ylabel=canvas.text(f"From {earlier}"))
            panel.set_title(canvas.text(sections.setting_title(fit, prefix, at)))
    return grid[0][0]


def plot_residuals(fit: Fit, ax: Axes | None) -> Axes:
    found = fit.residuals().frame["bvr"]
    paired = {name for pair in found.index for name in pair}
    names = [name for name in fit.spec.schema.responses if name in paired]
    values = np.full((len(names), len(names)), np.nan)
    for pair, value in found.items():
        earlier, later = sorted(map(names.index, pair))
        values[later, earlier] = value
    (left, line), count = canvas.extent(names), len(names) - 1
    room = max(_CELL if count <= _MOST_NUMBERED else 0.1 + line, 1.1 * line, 2.4 / count)
    size = room * count + left + 1.4, room * count + canvas.slant(names, 0.75 * room)[1] + 0.4
    ax = canvas.panels(ax, size)[0][0]
    top = float(np.nanmax(values, initial=_NOTABLE))
    image = _shade(ax, values[1:, :-1], names[1:], names[:-1], "Oranges", top, ".1f")
    ax.figure.colorbar(image, ax=ax, label="Bivariate residual", shrink=0.8)
    return ax


def _shade(
    ax: Axes,
    values: Array,
    down: Sequence[object],
    across: Sequence[object],
    colours: str,
    top: float,
    number_format: str,
) -> AxesImage:
    """Shade from 0 to `top`, leaving NaN blank, and write the numbers if there is room."""
    image = ax.imshow(values, colours, vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    canvas.name_ticks(ax, range(len(across)), across, 0.75 * canvas.inches(ax)[0] / len(across))
    ax.set_yticks(range(len(down)), [canvas.text(name) for name in down])
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if len(across) <= _MOST_NUMBERED:
        for i, j in np.argwhere(~np.isnan(values)):
            ink = canvas.ink(image.cmap(image.norm(values[i, j])))
            shown = format(values[i, j], number_format)
            ax.text(j, i, shown, ha="center", va="center", color=ink, size=9)
    return image
