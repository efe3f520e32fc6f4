"""What all plots share: panels, colours, legends, and names that stay text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from lcapy.arrays import Array
from lcapy.errors import ModelError

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Petroff's ten colours, which stay apart under the common colour-vision deficiencies.
COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
GREY = "#808080"
LINE = 0.17  # inches that a line of text takes
_LETTER = 0.085  # and that a letter takes, generously
_MARKERS = "os^Dv<P>X*h"  # eleven, so that colour and marker together repeat only after 110
_DASHES = ("-", "--", ":", "-.")
_HATCHES = ("", "///", "...", "xxx")
_LEGEND_ROWS = 16


def line_style(number: int) -> dict[str, Any]:
    lap, at = divmod(number, len(COLOURS))
    return {"color": COLOURS[at], "linestyle": _DASHES[lap % len(_DASHES)]}


def point_style(number: int) -> dict[str, Any]:
    return {**line_style(number), "marker": _MARKERS[number % len(_MARKERS)], "markersize": 5.5}


def fill_style(number: int) -> dict[str, Any]:
    lap, at = divmod(number, len(COLOURS))
    return {"facecolor": COLOURS[at], "hatch": _HATCHES[lap % len(_HATCHES)]}


def wrap(name: object, width: int = 28) -> str:
    return "\n".join(textwrap.fill(line, width) for line in str(name).splitlines())


def text(name: object, width: int = 28) -> str:
    """A name, wrapped, and safe from matplotlib's reading of `$...$` as mathematics."""
    from matplotlib import rcParams

    lines = wrap(name, width)
    return lines.replace("$", r"\$") if rcParams["text.parse_math"] else lines


def extent(names: Iterable[object], width: int = 28) -> tuple[float, float]:
    """Roughly the greatest width and height of these names, in inches, once wrapped."""
    blocks = [wrap(name, width).split("\n") for name in names] or [[""]]
    longest = max(len(line) for block in blocks for line in block)
    return _LETTER * longest, LINE * max(map(len, blocks))


def class_name(label: object) -> str:
    """A class's label, or `Class 2` if it has only a number."""
    return label if isinstance(label, str) else f"Class {label}"


def panels(
    ax: Axes | None,
    size: tuple[float, float],
    widths: Sequence[float] = (1,),
    heights: Sequence[float] = (1,),
) -> list[list[Axes]]:
    """Rows of panels in the place of `ax`, which becomes the first, or in a new figure."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ModelError(f"ax= takes one matplotlib Axes, not {type(ax).__name__}.")
    grid = [[ax]] if len(widths) * len(heights) == 1 else _divide(ax, widths, heights)
    for row in grid:
        for own in row:
            own.spines[["top", "right"]].set_visible(False)
            own.set_axisbelow(True)
    return grid


def _divide(ax: Axes, widths: Sequence[float], heights: Sequence[float]) -> list[list[Axes]]:
    figure, place = ax.figure, ax.get_subplotspec()
    if place is None:
        left, bottom, right, top = ax.get_position().extents
        place = figure.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]
    cells = place.subgridspec(len(heights), len(widths), width_ratios=widths, height_ratios=heights)
    ax.set_subplotspec(cells[0, 0])
    return [
        [figure.add_subplot(cells[i, j]) if i or j else ax for j in range(len(widths))]
        for i in range(len(heights))
    ]


def legend_size(names: Sequence[object]) -> tuple[float, float]:
    width, height = extent(names)
    columns = -(-len(names) // _LEGEND_ROWS)
    return (width + 0.7) * columns, (height + 0.07) * min(len(names), _LEGEND_ROWS)


def legend(ax: Axes, handles: Sequence[Artist], names: Sequence[object]) -> None:
    """A legend to the right of the panel, where it hides nothing."""
    # Names are set afterwards, because matplotlib drops an entry that starts with an underscore.
    box = ax.legend(
        handles,
        ["name"] * len(names),
        loc="center left",
        bbox_to_anchor=(1.01, 0.5),
        frameon=False,
        ncols=-(-len(names) // _LEGEND_ROWS),
    )
    for entry, name in zip(box.get_texts(), names, strict=True):
        entry.set_text(text(name))


def slant(names: Sequence[object], room: float) -> tuple[int, float]:
    """The angle at which names fit into `room` inches each, and the height that they then take."""
    width, height = extent(names)
    if width <= room:
        return 0, height
    return (45, 0.71 * (width + height)) if 1.42 * height <= room else (90, width)


def name_ticks(ax: Axes, places: Sequence[float], names: Sequence[object], room: float) -> None:
    """Names along the x axis, slanted if they have less `room` than they need."""
    angle = slant(names, room)[0]
    turned: dict[str, Any] = (
        {"rotation": angle, "ha": "right", "rotation_mode": "anchor"} if angle else {}
    )
    if angle == 90:
        turned["va"] = "center"
    ax.set_xticks(places, [text(name) for name in names], **turned)


def inches(ax: Axes) -> tuple[float, float]:
    """A panel's width and height, before any layout."""
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi


def rule_lines(ax: Axes) -> None:
    ax.grid(axis="y", color=GREY, alpha=0.2, linewidth=0.6)


def ink(background: Sequence[float] | Array) -> str:
    """Black or white, whichever reads on this colour."""
    red, green, blue = background[:3]
    return "black" if 0.299 * red + 0.587 * green + 0.114 * blue > 0.55 else "white"


def share_y(cells: Sequence[Axes]) -> None:
    """Give panels one scale, which covers them all."""
    limits = [limit for cell in cells for limit in cell.get_ylim()]
    for cell in cells[1:]:
        cell.sharey(cells[0])
    cells[0].set_ylim(min(limits), max(limits))
