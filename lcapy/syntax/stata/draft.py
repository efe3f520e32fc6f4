"""A Stata model as its readers gather it, before it becomes a graph."""

from __future__ import annotations

from dataclasses import dataclass, field

from lcapy.syntax.scanner import Piece
from lcapy.syntax.stata.families import Stated
from lcapy.syntax.stata.source import Option, choose, words
from lcapy.syntax.stata.varlists import Factor, Term, Variables, items


@dataclass
class Predictor:
    """A term, where it was written, and what follows its `@`."""

    term: Term
    place: Piece
    tie: Piece | None = None


@dataclass
class Path:
    """What is said of one response or latent variable, in one class or in all (None)."""

    subject: str
    place: Piece
    predictors: list[Predictor] = field(default_factory=list)
    options: Stated = field(default_factory=dict)
    latent: str | None = None
    only_class: int | None = None


@dataclass
class Structure:
    """One `covstructure()`; without `responses` it covers all Gaussian ones."""

    kind: str
    responses: list[str] | None
    place: Piece


@dataclass
class Moment:
    """The variance of one error or the covariance of two, and what follows its `@`."""

    responses: tuple[str, ...]
    place: Piece
    tie: Piece | None = None
    only_class: int | None = None


@dataclass
class Draft:
    """`invariant` holds the words of `lcinvariant()`; `defaults` are options for all paths."""

    invariant: set[str]
    counts: dict[str, int] = field(default_factory=dict)
    bases: dict[str, int] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    membership: list[Path] = field(default_factory=list)
    defaults: Stated = field(default_factory=dict)
    structures: list[Structure] = field(default_factory=list)
    moments: list[Moment] = field(default_factory=list)

    def classes(self, latent: str | None, only_class: int | None = None) -> list[int]:
        """The classes in which something holds; a model with no latent variable has one."""
        return [only_class] if only_class else list(range(1, self.counts.get(latent or "", 1) + 1))

    def share_base_levels(self) -> None:
        """Apply each `ib#.` to every use of its variable, as Stata does."""
        predictors = [p for path in (*self.paths, *self.membership) for p in path.predictors]
        based: dict[str, Factor] = {}
        for predictor in predictors:
            for factor in predictor.term.factors:
                has_base = factor.operator.startswith("ib") and factor.operator != "ibn"
                if has_base and based.setdefault(factor.column, factor) != factor:
                    raise predictor.place.error(f"{factor.column} has two base levels. Keep one.")
        for predictor in predictors:
            factors = predictor.term.factors
            predictor.term = Term(
                tuple(based.get(f.column, f) if f.operator == "i" else f for f in factors)
            )


def read_predictors(piece: Piece, variables: Variables) -> list[Predictor]:
    """The terms of a variable list."""
    predictors = []
    for item in items(piece):
        body, tie = item.partition("@")
        predictors += [Predictor(term, item, tie) for term in variables.terms(body)]
    return predictors


def read_invariant(options: list[Option], default: set[str]) -> set[str]:
    """The kinds of parameter that `lcinvariant()` holds equal across classes."""
    said = [word for o in options if o.name == "lcinvariant" for word in words(o.argument)]
    kinds = {
        choose(word, "cons coef errv:ar scale all none", "class of parameter") for word in said
    }
    if kinds & {"all", "none"} and len(kinds) > 1:
        raise said[0].error("In lcinvariant(), all and none stand alone.")
    return kinds - {"none"} if said else default
