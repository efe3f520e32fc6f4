"""Read a poLCA formula, `cbind(a, b) ~ x`, into a model graph."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lcapy.errors import suggest
from lcapy.graph import DEFAULT_LATENT, Equation, Latent, ModelGraph, class_count, unused_name
from lcapy.syntax.formula import checked_predictors
from lcapy.syntax.rhs import python_name
from lcapy.syntax.scanner import (
    BACKTICKED,
    NUMBER,
    PLAIN_NAME,
    STRING,
    Piece,
    check_text,
    quote,
    scan,
    unquote,
)

_FUNCTIONS = {
    **dict.fromkeys(("factor", "as.factor"), "C"),
    **{name: name for name in ("I", "poly", "scale", "log", "log2", "log10", "exp")},
    **{name: f"np.{name}" for name in ("sqrt", "abs", "log1p")},
}
_TOKEN = re.compile(
    rf"(?P<literal>{NUMBER}|{STRING})|(?P<call>{PLAIN_NAME})\s*\(|(?P<keyword>\w+)\s*=(?!=)"
    rf"|(?P<name>{PLAIN_NAME}|{BACKTICKED})|(?P<comparison>[<>=!]=|[<>])|%in%|\s+|\S"
)


def translate(formula: str, nclass: int, columns: Sequence[str]) -> ModelGraph:
    """The graph of a poLCA formula: categorical items, and predictors of class membership.

    Examples
    --------
    >>> translate("cbind(a, b) ~ factor(g) + I(x^2)", 2, ["a", "b", "g", "x"])
    a + b ~ 1 | C(2), family=categorical; C ~ C(g) + I(x ** 2)
    """
    check_text(formula, "cbind(a, b, c) ~ 1")
    left, right = scan(formula).partition("~")
    left = left.partition("<-")[1] or left
    if right is None or not re.fullmatch(r"cbind\s*\(_*\)", left.outline):
        raise left.error("A poLCA formula has the form cbind(item1, item2) ~ predictors.")
    items: list[str] = []
    for item in left.inside().split(","):
        name = _column(item.name("an item"), item, 0, columns)
        if name in items:
            raise item.error(f"{name} is listed twice. Remove one.")
        items.append(name)
    if checked_predictors(right) in ("1", "NULL"):
        latent = Latent(DEFAULT_LATENT, class_count(nclass))
    else:
        name = unused_name(DEFAULT_LATENT, columns)
        latent = Latent(name, class_count(nclass), _predictors(right, columns))
    equation = Equation(tuple(items), "1", latent.name, options=(("family", "categorical"),))
    return ModelGraph((equation,), (latent,))


def _column(name: str, piece: Piece, offset: int, columns: Sequence[str]) -> str:
    if name not in columns:
        raise piece.error(f"The data has no column {name!r}.{suggest(name, columns)}", offset)
    return name


def _predictors(piece: Piece, columns: Sequence[str]) -> str:
    """R's right-hand side in formulaic's spelling."""
    written: list[str] = []
    calls: list[str] = []  # the function of each open bracket, or "" where it only groups
    for token in _TOKEN.finditer(piece.text):
        text, at, in_call = token.group(), token.start(), any(calls)
        if function := token["call"]:
            if function not in _FUNCTIONS:
                reason = f"R's {function}() is not supported. Compute it in the data first."
                raise piece.error(reason, at)
            calls.append(function)
            text = f"{_FUNCTIONS[function]}("
        elif text == "(":
            calls.append("")
        elif text == ")":
            calls.pop()
        elif in_call and text in ("TRUE", "FALSE", "T", "F") and text not in columns:
            text = str(text.startswith("T"))
        elif token["name"]:
            name = _column(unquote(text), piece, at, columns)
            text = python_name(name) if in_call else quote(name)
        elif text == "^":
            text = " ** "
        elif text.isspace():
            text = " "
        elif text == "," and calls[-1:] != ["poly"]:
            raise piece.error("Only poly() may have a second argument here.", at)
        elif not (token["literal"] or text in "+-*/,"):
            allowed = (
                (token["keyword"] or token["comparison"]) if in_call else text in (":", "%in%")
            )
            if not allowed:
                reason = f"R's {text!r} is not supported here. Name columns of the data."
                raise piece.error(reason, at)
        written.append(text)
    return "".join(written)
