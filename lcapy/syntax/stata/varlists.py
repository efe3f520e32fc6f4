"""Variable lists and factor-variable terms."""

from __future__ import annotations

import fnmatch
import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

from lcapy import limits
from lcapy.errors import suggest
from lcapy.syntax.rhs import python_name
from lcapy.syntax.scanner import Piece, quote
from lcapy.syntax.stata.source import is_group

_ITEM = r"(?:[^\s#@-]++|(?:(?<!\s)\s++)?[#@-]++\s*+)++"
_OPERATOR = re.compile(r"[ci]|i?bn|i?b[0-9]{1,9}|i?[0-9]{1,9}|i?b\(first\)")


@dataclass(frozen=True)
class Factor:
    """A column under an operator: "c", "i", "ibn", "ib2", or a level such as "2"."""

    operator: str
    column: str

    @property
    def is_categorical(self) -> bool:
        return self.operator.startswith("i")

    def spelled(self, power: int) -> tuple[str, str]:
        """This factor to a power, in a formula and in Stata."""
        name, stata = python_name(self.column), f"{self.operator}.{self.column}"
        if self.operator == "c":
            if power == 1:
                return quote(self.column), self.column
            return f"I({name} ** {power})", "#".join([stata] * power)
        if not self.is_categorical:
            return f"I(1 * ({name} == {self.operator}))", stata
        if self.operator in ("i", "ibn"):
            return f"C({name})", stata
        return f"C({name}, contr.treatment(base={int(self.operator[2:])}))", stata


@dataclass(frozen=True, eq=False)
class Term:
    """A product of factors; the empty one is the intercept. Their order does not matter."""

    factors: tuple[Factor, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and Counter(self.factors) == Counter(other.factors)

    def __hash__(self) -> int:
        return hash(frozenset(self.factors))

    def __str__(self) -> str:
        return ":".join(ours for ours, _ in self.spellings()) or "1"

    def spellings(self) -> list[tuple[str, str]]:
        """Each distinct factor in a formula and in Stata."""
        return [factor.spelled(power) for factor, power in Counter(self.factors).items()]

    def lacks_margins(self, terms: Container[Term]) -> bool:
        """Whether it crosses categorical factors without the terms that leave one of them out."""
        crossed = [factor for factor in self.factors if factor.is_categorical]
        margins = (Term(tuple(f for f in self.factors if f != factor)) for factor in crossed)
        return len(crossed) > 1 and not all(margin in terms for margin in margins)

    @property
    def is_one_column(self) -> bool:
        return not any(factor.is_categorical for factor in self.factors)


INTERCEPT = Term(())


def items(piece: Piece) -> list[Piece]:
    """The items of a variable list; `a - b` and `a # b` are one each."""
    return piece.find_all(_ITEM)


class Variables:
    """Resolves Stata's ways of naming columns."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.names = [name for name in columns if isinstance(name, str)]
        self.places = {name: place for place, name in enumerate(self.names)}

    def one(self, piece: Piece) -> str:
        """A column, named in full or by an abbreviation that fits no other."""
        name = piece.text
        if name in self.places:
            return name
        if "[" in piece.outline:
            raise piece.error(f"Random effects such as {name} are not supported.")
        if not re.fullmatch(r"\w+", name):
            raise piece.error("Expected the name of one variable.")
        nearest = suggest(name, self.names)
        if name[0].isupper():
            raise piece.error(
                f"The data has no column {name!r}, and continuous latent variables are not "
                f"supported.{nearest}"
            )
        longer = [column for column in self.names if column.startswith(name)]
        if len(longer) != 1:
            raise piece.error(f"The data has no column {name!r}.{nearest}")
        return longer[0]

    def number_or_one(self, piece: Piece) -> str | float:
        """A number, or else a column."""
        number = piece.number()
        return self.one(piece) if number is None else number

    def expand(self, item: Piece) -> list[str]:
        """The columns of a name, a range `a-b` or a pattern with `*`, `?` or `~`."""
        first, last = item.partition("-")
        if item.text in self.places:
            return [item.text]
        if last is not None:
            found = self.names[self.places[self.one(first)] : self.places[self.one(last)] + 1]
        elif re.fullmatch(r"\w*[*?~][\w*?~]*", item.text):
            found = [n for n in self.names if fnmatch.fnmatchcase(n, item.text.replace("~", "*"))]
        else:
            found = [self.one(item)]
        if not found:
            raise item.error(f"No columns match {item.text}. A range follows the data's order.")
        if "~" in item.text and len(found) > 1:
            raise item.error(f"{item.text} fits several columns. Write one in full.")
        return found

    def many(self, piece: Piece) -> list[str]:
        """The columns of a list without operators."""
        return [name for item in items(piece) for name in self.expand(item)]

    def terms(self, item: Piece, default: str = "c") -> list[Term]:
        """The terms of one item, such as `x`, `i.(a b)` or `c.age##i.sex`."""
        if item.text == "_cons":
            return [INTERCEPT]
        for mark in ("##", "#"):
            if len(parts := item.split(mark)) > 1:
                # In an interaction, a variable is categorical unless it is marked c.
                terms = self.terms(parts[0], "i")
                for part in parts[1:]:
                    more = self.terms(part, "i")
                    if len(terms) * len(more) > limits.PREDICTOR_COLUMNS:
                        reason = f"This has more terms than {limits.PREDICTOR_COLUMNS:,}."
                        raise item.error(reason)
                    products = [_product(a, b) for a in terms for b in more]
                    terms = list(
                        dict.fromkeys(terms + more + products if mark == "##" else products)
                    )
                return terms
        prefix, rest = item.partition(".")
        if rest is not None and item.text not in self.places:
            default, item = _operator(prefix), rest
        if is_group(item):
            return [term for inner in items(item.inside()) for term in self.terms(inner, default)]
        return [Term((Factor(default, name),)) for name in self.expand(item)]


def _operator(prefix: Piece) -> str:
    if not _OPERATOR.fullmatch(prefix.text):
        raise prefix.error(
            f"The operator {prefix.text}. is not supported. Use c., i., ib#., ibn. or #., or "
            "compute the variable in the data first."
        )
    text = prefix.text.removeprefix("i")
    if text.isdigit():
        return str(int(text))
    return {"c": "c", "": "i", "b(first)": "i"}.get(text, f"i{text}")


def _product(left: Term, right: Term) -> Term:
    new = (f for f in right.factors if f.operator == "c" or f not in left.factors)
    return Term((*left.factors, *new))
