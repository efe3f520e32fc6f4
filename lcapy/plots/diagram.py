"""The path diagram: predictors on the left, latent variables next, responses on the right."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lcapy.arrays import Array
from lcapy.graph import ModelGraph
from lcapy.plots import canvas
from lcapy.syntax.rhs import names_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit

_GAP = 0.14  # between nodes; this and all other lengths are in inches
_BENDS = (0.0, 0.2, -0.2, 0.35, -0.35, 0.5, -0.5, 0.7, -0.7)


class Variable(NamedTuple):
    """A column and a latent variable may have the same name."""

    name: str
    classes: int = 0  # 0 if it is observed

    def __str__(self) -> str:
        return f"{self.name} ({self.classes})" if self.classes else self.name


@dataclass
class _Paths:
    latents: dict[str, Variable]
    responses: dict[Variable, None] = field(default_factory=dict)
    arrows: dict[tuple[Variable, Variable], None] = field(default_factory=dict)
    pairs: list[tuple[str, str]] = field(default_factory=list)

    def add(self, response: str, latent: str | None, predictors: Iterable[str]) -> None:
        target = Variable(response)
        self.responses[target] = None
        sources = [self.latents[latent]] if latent else []
        for source in [*sources, *map(Variable, predictors)]:
            self.arrows[source, target] = None


class _Node(NamedTuple):
    centre: Array
    half: Array

    def side(self, sign: int) -> Array:
        return self.centre + np.array([sign * self.half[0], 0])


def plot_graph(fit: Fit, ax: Axes | None) -> Axes:
    paths, plan = _structure(fit.graph), fit.spec.plan
    for name, rules in plan.rules.items():
        predictors = [own for rule in rules for own in names_in(rule.predictors)]
        paths.add(name, plan.latent_of[name], predictors)
    paths.pairs += plan.pairs
    return _draw(paths, ax)


def plot_model(graph: ModelGraph, ax: Axes | None = None) -> Axes:
    """Draw a model that has seen no data, in which a run of columns is one box.

    Examples
    --------
    >>> import lcapy as lc
    >>> from matplotlib.figure import Figure
    >>> ax = plot_model(lc.parse("y1..y6 ~ 1 | C(3); C ~ age"), Figure().subplots())
    >>> sorted(text.get_text() for text in ax.texts)
    ['C (3)', 'age', 'y1..y6']
    """
    paths = _structure(graph)
    for equation in graph.equations:
        names = [str(response) for response in equation.responses]
        for name in names:
            paths.add(name, equation.latent, names_in(equation.predictors))
        if dict(equation.options).get("covariance") in ("unstructured", "exchangeable"):
            paths.pairs += itertools.combinations(names, 2)
    for pair in graph.associations:
        paths.responses |= dict.fromkeys([Variable(pair.left), Variable(pair.right)])
        paths.pairs.append((pair.left, pair.right))
    return _draw(paths, ax)


def _structure(graph: ModelGraph) -> _Paths:
    paths = _Paths({own.name: Variable(own.name, own.classes) for own in graph.latents})
    for latent in graph.latents:
        for name in names_in(latent.predictors or "1"):
            paths.arrows[paths.latents.get(name, Variable(name)), paths.latents[latent.name]] = None
    return paths


def _place(paths: _Paths) -> dict[Variable, _Node]:
    """Each node as near as may be to the height of what it points at."""
    latents, responses = list(paths.latents.values()), list(paths.responses)
    causes = [a for a, b in paths.arrows if b.classes and not a.classes]
    direct = [a for a, _ in paths.arrows if a not in (*latents, *responses, *causes)]
    latent_of = {b: latents.index(a) for a, b in paths.arrows if a.classes}
    responses.sort(key=lambda own: latent_of.get(own, 0))
    nodes: dict[Variable, _Node] = {}
    right = 0.0
    for column in filter(None, (responses, latents + direct, causes)):
        width = max(canvas.extent(column)[0] + 0.25, 0.5)
        wanted = {own: _height(own, paths, nodes) for own in column}
        bottom, placed = np.inf, {}
        for own in sorted(wanted, key=lambda own: -wanted[own]):
            text_width, text_height = canvas.extent([own])
            size = [width, text_height + 0.14]
            if own.classes:
                size = [1.3 * text_width + 0.25, 1.4 * text_height + 0.3]
            half = np.array(size) / 2
            y = min(wanted[own], bottom - half[1] - _GAP * (3 if own.classes else 1))
            placed[own], bottom = (y, half), y - half[1]
        shift = np.mean([wanted[own] - y for own, (y, _) in placed.items()])
        reach = max(half[0] for _, half in placed.values())
        for own, (y, half) in placed.items():
            nodes[own] = _Node(np.array([right - reach, y + shift]), half)
        right -= 2 * reach + (max(1.2, -0.3 * bottom) if column is responses else 0.9)
    return nodes


def _height(own: Variable, paths: _Paths, nodes: dict[Variable, _Node]) -> float:
    targets = [nodes[b].centre[1] for a, b in paths.arrows if a == own and b in nodes]
    return float(np.mean(targets)) if targets else 0.0


def _curve(start: Array, end: Array, bend: float) -> Array:
    """Points along the curve that matplotlib's `arc3` draws."""
    control = (start + end) / 2 + bend * (end - start)[::-1] * [1, -1]
    t = np.linspace(0, 1, 60)[:, None]
    return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end


def _route(
    a: Variable, b: Variable, paths: _Paths, nodes: dict[Variable, _Node]
) -> tuple[Array, Array, float]:
    """The ends and the bend of an arrow that keeps clear of other nodes, if any does."""
    if a in paths.responses:
        start, end = nodes[a].side(1), nodes[b].side(1)
        drop = start[1] - end[1]
        return start, end, -np.sign(drop) * min(0.9, 0.8 / abs(drop) ** 0.5)
    start = nodes[a].centre if a.classes else nodes[a].side(1)
    end = nodes[b].centre if b.classes else nodes[b].side(-1)
    others = np.array([node for own, node in nodes.items() if own not in (a, b)]).reshape(-1, 2, 2)

    def crossings(bend: float) -> int:
        apart = np.abs(_curve(start, end, bend)[:, None] - others[:, 0])
        return int((apart < others[:, 1] + 0.03).all(axis=2).any(axis=0).sum())

    return start, end, min(_BENDS, key=crossings)


def _draw(paths: _Paths, ax: Axes | None) -> Axes:
    from matplotlib.patches import Ellipse, FancyArrowPatch, Patch, Rectangle

    nodes = _place(paths)
    pairs = [(Variable(left), Variable(right)) for left, right in paths.pairs]
    links = [(a, b, "-|>") for a, b in paths.arrows] + [(a, b, "<|-|>") for a, b in pairs]
    links = [link for link in links if link[0] != link[1]]
    routes = [_route(a, b, paths, nodes) for a, b, _ in links]
    corners = [node.centre + sign * node.half for node in nodes.values() for sign in (-1, 1)]
    points = np.vstack([*corners, *(_curve(*route) for route in routes)])
    low, high = points.min(axis=0) - 0.1, points.max(axis=0) + 0.1
    is_new = ax is None
    ax = canvas.panels(ax, tuple(high - low + 0.1))[0][0]
    scale = 1 if is_new else min(*(canvas.inches(ax) / (high - low)), 1.3)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    ink, shapes = ax.xaxis.label.get_color(), dict[Variable, Patch]()
    for own, (centre, half) in nodes.items():
        if own.classes:
            shapes[own] = Ellipse(tuple(centre), *2 * half, facecolor=(canvas.COLOURS[0], 0.25))
        else:
            shapes[own] = Rectangle(tuple(centre - half), *2 * half, facecolor=(canvas.GREY, 0.1))
        ax.add_patch(shapes[own]).set(edgecolor=ink, linewidth=0.8)
        ax.text(centre[0], centre[1], canvas.text(own), ha="center", va="center", size=10 * scale)
    for (a, b, head), (start, end, bend) in zip(links, routes, strict=True):
        arrow = FancyArrowPatch(
            tuple(start),
            tuple(end),
            arrowstyle=head,
            connectionstyle=f"arc3,rad={bend}",
            patchA=shapes[a] if a.classes else None,
            patchB=shapes[b] if b.classes else None,
            shrinkA=0,
            shrinkB=0,
            mutation_scale=10 * scale,
            color=ink if a.classes or b.classes else canvas.GREY,
            linewidth=0.8,
            label=f"{a.name} {'->' if head == '-|>' else '<->'} {b.name}",
        )
        ax.add_patch(arrow)
    return ax
