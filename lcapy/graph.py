"""The model graph: what a formula says, frozen, and before any data is seen."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING

from lcapy import limits
from lcapy.errors import ModelError, listing, suggest
from lcapy.syntax.options import Options, OptionValue, write_options
from lcapy.syntax.scanner import quote

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "DEFAULT_LATENT",
    "Association",
    "Equation",
    "Latent",
    "ModelGraph",
    "OptionValue",
    "Options",
    "Span",
    "class_count",
    "quote",
    "unused_name",
]

DEFAULT_LATENT = "C"


def class_count(value: object) -> int:
    """A number of classes given as an argument, checked."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        count = int(value)
        if 1 <= count <= limits.CLASSES:
            return count
    raise ModelError(
        f"The number of classes must be a whole number from 1 to {limits.CLASSES}, not {value!r}."
    )


def unused_name(name: str, taken: Container[str]) -> str:
    """A name for a latent variable that is no column's: `name`, with underscores as needed."""
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class Span:
    """A run of columns, `first..last`, in the frame's order."""

    first: str
    last: str

    def __str__(self) -> str:
        last = f"`{self.last}`" if quote(self.last).startswith(".") else quote(self.last)
        return f"{quote(self.first)}..{last}"


@dataclass(frozen=True)
class Latent:
    """A categorical latent variable.

    `predictors` is the right-hand side of its membership statement, or None without one. It may
    name other latent variables.
    """

    name: str
    classes: int
    predictors: str | None = None


@dataclass(frozen=True)
class Equation:
    """Responses, the right-hand side that predicts them, and the classes in which it holds.

    `latent` is None only in a model with no latent variable, or, with several, for a statement
    that refines earlier ones. `classes` count from 1; None means all. `options` are only those
    that were stated.
    """

    responses: tuple[str | Span, ...]
    predictors: str = "1"
    latent: str | None = None
    classes: tuple[int, ...] | None = None
    options: Options = ()

    def sole_subject(self) -> str | None:
        """The one name on the left if there is no bar or option, as in a membership statement."""
        first = self.responses[0]
        bare = len(self.responses) == 1 and self.latent is None and not self.options
        return first if bare and isinstance(first, str) else None


@dataclass(frozen=True)
class Association:
    """`left ~~ right`: dependence of two responses within a class. Its one option is `equal`."""

    left: str
    right: str
    options: Options = ()


@dataclass(frozen=True, repr=False)
class ModelGraph:
    """A parsed model. `str(graph)` is a formula that parses back to it.

    Examples
    --------
    >>> from lcapy.syntax.formula import parse
    >>> parse("a+b ~ 1 | C(2)")
    a + b ~ 1 | C(2)
    """

    equations: tuple[Equation, ...]
    latents: tuple[Latent, ...] = ()
    associations: tuple[Association, ...] = ()

    def __repr__(self) -> str:
        undeclared = {latent.name: f"({latent.classes})" for latent in self.latents}
        statements = []
        mentioned = dict.fromkeys(e.latent for e in self.equations if e.latent is not None)
        if list(mentioned) != list(undeclared):
            statements = [quote(name) + undeclared.pop(name) for name in list(undeclared)]
        for equation in self.equations:
            left = (quote(r) if isinstance(r, str) else str(r) for r in equation.responses)
            bar = self._bar(equation, undeclared.pop(equation.latent or "", ""))
            statements.append(
                f"{' + '.join(left)} ~ {equation.predictors}{bar}{write_options(equation.options)}"
            )
        for pair in self.associations:
            options = write_options(pair.options)
            statements.append(f"{quote(pair.left)} ~~ {quote(pair.right)}{options}")
        statements += [f"{quote(v.name)} ~ {v.predictors}" for v in self.latents if v.predictors]
        return "; ".join(statements)

    def _bar(self, equation: Equation, count: str) -> str:
        if equation.latent is None:
            return ""
        implied = len(self.latents) == 1 and equation.responses != (equation.latent,)
        if implied and not count and not equation.classes:
            return ""
        classes = str(list(equation.classes)) if equation.classes else ""
        return f" | {quote(equation.latent)}{count}{classes}"

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the path diagram.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from lcapy.syntax.formula import parse
        >>> parse("a + b ~ 1 | C(2)").plot(Figure().subplots()).axison
        False
        """
        from lcapy.plots.diagram import plot_model

        return plot_model(self, ax)

    def with_classes(self, k: int, latent: str | None = None) -> ModelGraph:
        """The same model with `k` classes.

        Parameters
        ----------
        k : int
            The new number of classes.
        latent : str, optional
            Which latent variable, if there are several. A model with none gets one, named `C`
            by default, and its statements `C ~ ...` then predict membership.

        Examples
        --------
        >>> from lcapy.syntax.formula import parse
        >>> parse("y ~ x").with_classes(2).with_classes(4)
        y ~ x | C(4)
        """
        k = class_count(k)
        if not self.latents:
            return self._with_first_latent(latent or DEFAULT_LATENT, k)
        counts = {variable.name: variable.classes for variable in self.latents}
        if latent is None and len(counts) > 1:
            raise ModelError(f"The latent variables are {listing(counts)}. Say which to change.")
        name = self.latents[0].name if latent is None else latent
        if name not in counts:
            raise ModelError(f"There is no latent variable {name!r}.{suggest(name, counts)}")
        if math.prod({**counts, name: k}.values()) > limits.CELLS:
            raise ModelError(f"The joint classes would be more than the limit of {limits.CELLS:,}.")
        self._check_class_specific(name, k, grows=k > counts[name])
        latents = tuple(replace(v, classes=k) if v.name == name else v for v in self.latents)
        return replace(self, latents=latents)

    def _with_first_latent(self, name: str, k: int) -> ModelGraph:
        terms = [e.predictors for e in self.equations if e.sole_subject() == name]
        rest = tuple(replace(e, latent=name) for e in self.equations if e.sole_subject() != name)
        if not rest:
            raise ModelError(f"{name} is the only response. Give the latent variable another name.")
        return replace(self, equations=rest, latents=(Latent(name, k, " + ".join(terms) or None),))

    def _check_class_specific(self, name: str, k: int, grows: bool) -> None:
        own = [equation for equation in self.equations if equation.latent == name]
        general = {r for equation in own if not equation.classes for r in equation.responses}
        # What a run of columns covers is known only with the data.
        may_cover = any(isinstance(response, Span) for response in general)
        for equation in own:
            uncovered = grows and not may_cover and not general.issuperset(equation.responses)
            if equation.classes and (max(equation.classes) > k or uncovered):
                raise ModelError(
                    f"The class-specific equation for {listing(equation.responses)} in "
                    f"{name}{list(equation.classes)} does not carry over to {name}({k}). Write "
                    "the formula for each number of classes."
                )
