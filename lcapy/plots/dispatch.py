"""`fit.plot`: finds the plot that is asked for, and checks its options."""

from __future__ import annotations

import inspect
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lcapy.design.settings import choice
from lcapy.errors import ModelError, suggest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from lcapy.results.fit import Fit

_MODULE_OF = {
    "profile": "profiles",
    "means": "profiles",
    "stacked": "stacked",
    "predictions": "distributions",
    "density": "distributions",
    "membership": "curves",
    "curves": "curves",
    "transitions": "matrices",
    "residuals": "matrices",
    "maxima": "maxima",
    "graph": "diagram",
}


def plot(fit: Fit, kind: str = "profile", ax: Axes | None = None, **options: Any) -> Axes:
    """Draw the fit.

    Parameters
    ----------
    kind : str
        What to draw, with its options in brackets:

        - "profile": each class's probabilities and means, with intervals (`responses`,
          `category`, `group`, `latent`, `level`).
        - "means": the same, as bars.
        - "stacked": the probability of each answer (`responses`, `group`, `latent`).
        - "predictions": each class's predicted means over the rows (`response`, `group`, `bins`).
        - "density": the fitted mixture over a histogram (`response`, `group`, `bins`).
        - "membership": class probabilities against a predictor (`x`, `values`, `at`, `group`,
          `latent`, `level`).
        - "curves": class means against a predictor, such as time (`x`, `response`, `values`,
          `at`, `group`, `level`).
        - "transitions": the probabilities of moving between classes (`at`, `group`).
        - "residuals": the association that is left in each pair of responses.
        - "maxima": the local maxima, and how many starts reached each.
        - "graph": the path diagram.
    ax : Axes, optional
        Where to draw; the default is a new figure. A plot of several panels divides the place of
        `ax`, which becomes the first.
    **options
        `responses` picks and orders responses, and a dict also renames them. `category` picks one
        answer of each item. `level` is the confidence level, or None for no intervals. `values`
        are those of `x` to draw, and `at` fixes other predictors.

    Returns
    -------
    Axes
        Save it with ``ax.figure.savefig(path)``.

    Examples
    --------
    >>> import lcapy as lc
    >>> from matplotlib.figure import Figure
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.plot("profile", Figure().subplots()).get_ylabel()
    'Probability of "2"'
    """
    module = import_module(f"lcapy.plots.{_MODULE_OF[choice('kind', kind, tuple(_MODULE_OF))]}")
    draw = getattr(module, f"plot_{kind}")
    known = list(inspect.signature(draw).parameters)[2:]
    for name in options:
        if name not in known:
            raise ModelError(f'{name}= does not apply to kind="{kind}".{suggest(name, known)}')
    if "level" in known:
        options.setdefault("level", fit.level)
    return draw(fit, ax, **options)
