"""Information criteria against the number of classes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lcapy.errors import ModelError, suggest
from lcapy.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CRITERIA = ("BIC", "AIC", "SABIC", "CAIC", "AWE", "ICL")


def plot_criteria(
    frame: pd.DataFrame, ax: Axes | None = None, criteria: str | Sequence[str] | None = None
) -> Axes:
    """Draw a line for each criterion, with a ring at its lowest value.

    Parameters
    ----------
    frame : DataFrame
        Indexed by class count, or by (structure, class count). NaN leaves a gap. A row with a
        `problem` is crossed out, and gets no ring.
    ax : Axes, optional
        Where to draw. The default is a new figure.
    criteria : str or list of str, optional
        The columns to draw. With structures, each gets a panel, and the default is BIC alone.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> frame = pd.DataFrame({"BIC": [1108.8, 1057.3, 1081.9]}, index=[1, 2, 3])
    >>> plot_criteria(frame, Figure().subplots()).get_xlabel()
    'Number of classes'
    """
    structured = frame.index.nlevels > 1
    if criteria is None:
        criteria = [name for name in _CRITERIA if name in frame][: 1 if structured else None]
    names = [criteria] if isinstance(criteria, str) else list(criteria)
    for name in names:
        if name not in frame:
            raise ModelError(f"There is no criterion {name!r}.{suggest(name, frame.columns)}")
    values = frame[names].astype(float)
    if values.isna().all(axis=None):
        raise ModelError("There is no criterion to draw: no model was fitted, or none was named.")
    flawed = frame["problem"] != "" if "problem" in frame else pd.Series(False, frame.index)
    sound = values.mask(flawed, axis=0)
    if not structured:
        ax = canvas.panels(ax, (6.5, 3.8))[0][0]
        _lines(ax, values, sound, _lows(sound))
        ax.set_ylabel(names[0] if len(names) == 1 else "Criterion (lower is better)")
        canvas.legend(ax, ax.lines[: len(names)], names)
        return ax
    structures = list(frame.index.unique(0))
    size = 1 + 4 * len(names) + canvas.legend_size(structures)[0], 3.8
    row = canvas.panels(ax, size, [1] * len(names))[0]
    for panel, name in zip(row, names, strict=True):
        wide, able = (own[name].unstack(0)[structures] for own in (values, sound))
        _lines(panel, wide, able, sorted(_lows(able), key=lambda low: able[low[0]].min())[:1])
        panel.set_ylabel(name)
    canvas.legend(row[-1], row[-1].lines[: len(structures)], structures)
    return row[0]


def _lows(values: pd.DataFrame) -> list[tuple[Hashable, int]]:
    """Each column that has a value, and the class count at its lowest."""
    return list(values.dropna(axis=1, how="all").idxmin().items())


def _lines(
    ax: Axes, values: pd.DataFrame, sound: pd.DataFrame, ringed: Sequence[tuple[Hashable, int]]
) -> None:
    values = values.sort_index()
    for number, name in enumerate(values):
        ax.plot(values.index, values[name], label=canvas.text(name), **canvas.point_style(number))
        crossed = values[name].mask(sound[name].notna()).dropna()
        if len(crossed):
            ax.scatter(crossed.index, crossed, 110, canvas.GREY, marker="x", linewidth=1, zorder=3)
    for name, count in ringed:
        colour = canvas.line_style(list(values).index(name))["color"]
        ax.scatter(count, values.at[count, name], 170, facecolor="none", edgecolor=colour)
    ax.set_xticks(values.index)
    ax.set_xlabel("Number of classes")
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    canvas.rule_lines(ax)
