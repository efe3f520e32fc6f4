"""The model graph: what a formula says, frozen, and before any data is seen."""

from __future__ import annotations

from dataclasses import dataclass

OptionValue = str | float | tuple[str | float, ...]
Options = tuple[tuple[str, OptionValue], ...]


@dataclass(frozen=True)
class Span:
    """A run of columns, `first..last`, in the frame's order."""

    first: str
    last: str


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


@dataclass(frozen=True)
class Association:
    """`left ~~ right`: dependence of two responses within a class. Its one option is `equal`."""

    left: str
    right: str
    options: Options = ()


@dataclass(frozen=True)
class ModelGraph:
    """A parsed model. `str(graph)` is a formula that parses back to it."""

    equations: tuple[Equation, ...]
    latents: tuple[Latent, ...] = ()
    associations: tuple[Association, ...] = ()
