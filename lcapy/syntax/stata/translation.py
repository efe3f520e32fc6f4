"""What a Stata command says, in lcapy's terms."""

from __future__ import annotations

import re
from dataclasses import dataclass

from lcapy.graph import ModelGraph
from lcapy.syntax.stata.conditions import Condition

# The values of tobit's bare `ll` and `ul`, which only the data can turn into numbers.
OBSERVED_LIMITS = {"lcensor": "min()", "rcensor": "max()"}


@dataclass(frozen=True)
class Start:
    """`startvalues()`: its method, the columns of `classid` or `classpr`, and its suboptions."""

    method: str
    columns: tuple[str, ...] = ()
    draws: int | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Translation:
    """A model and everything else that its command says.

    Attributes
    ----------
    constraints
        In lcapy's parameter names, with class 1 as the base whatever `base_classes` says.
    base_classes
        The base class to report against, for each of `graph.latents`.
    freq, weights, cluster, strata, group
        Column names. Under `svy`, clusters are numbered within strata.
    vce
        "oim", "opg", "robust" or "bootstrap"; None if the command leaves it open.
    survey, declares_design
        Whether there is a `svy` prefix, and a `svyset`; without one the caller gives the design.
    where, subpop
        The rows kept by `if` and `in`, and the subpopulation; see `evaluate`.
    group_invariant
        The words of `ginvariant()`.
    quantities, factors
        The predictors whose numbers matter, and those for which labels do as well.
    level
        The confidence level in percent.
    term_names
        Pairs of a formula term and Stata's spelling of it; see `stata_term`.
    notes
        Sentences for the user, on what is done differently from Stata.
    """

    graph: ModelGraph
    constraints: tuple[str, ...] = ()
    base_classes: tuple[int, ...] = ()
    freq: str | None = None
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None
    survey: bool = False
    declares_design: bool = False
    vce: str | None = None
    bootstrap_reps: int | None = None
    bootstrap_seed: int | None = None
    listwise: bool = False
    group: str | None = None
    group_invariant: tuple[str, ...] = ()
    quantities: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    where: Condition | None = None
    subpop: Condition | None = None
    start: Start | None = None
    level: float | None = None
    term_names: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()

    def stata_term(self, column: str) -> str:
        """Stata's name for a column of the design matrix.

        Examples
        --------
        >>> from lcapy.syntax.stata import translate
        >>> said = translate("regress y i.sex##c.age c.age#c.age", ["y", "sex", "age"])
        >>> [said.stata_term(term) for term in ("1", "I(age ** 2)", "C(sex)[T.1]:age")]
        ['_cons', 'c.age#c.age', '1.sex#c.age']
        """
        names = {"1": "_cons", "Intercept": "_cons", **dict(self.term_names)}
        if column in names:
            return names[column]
        parts = []
        for part in _FACTOR.finditer(column):
            name = names.get(part["factor"], part["factor"])
            if part["level"] is not None:
                name = f"{part['level'].removesuffix('.0')}.{name.partition('.')[2]}"
            parts.append(name)
        if len(parts) == 1:
            return parts[0]
        return "#".join(name if "." in name else f"c.{name}" for name in parts)


_FACTOR = re.compile(r"(?P<factor>[^:[]+)(?:\[(?:T\.)?(?P<level>.*?)\](?=:|$))?")
