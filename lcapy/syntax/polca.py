"""Read a poLCA formula, `cbind(a, b) ~ x`, or a whole call, into a model graph."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from lcapy import limits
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
_ARGUMENTS = (
    *("formula", "data", "nclass", "maxiter", "graphs", "tol", "na.rm", "probs.start", "nrep"),
    *("verbose", "calc.se"),
)
_LOGICAL = {"TRUE": True, "T": True, "FALSE": False, "F": False}


class Call(NamedTuple):
    """A formula, and what the call around it says, if there is one; None where it is silent."""

    formula: Piece
    nclass: int | None = None
    nrep: int | None = None
    na_rm: bool | None = None
    probs_start: Piece | None = None
    notes: tuple[str, ...] = ()


def read_call(text: str) -> Call:
    """Read a bare formula, or `poLCA(...)` with perhaps `f <- cbind(...) ~ x` before it.

    Examples
    --------
    >>> call = read_call("f <- cbind(a, b) ~ 1; poLCA(f, answers, 3, na.rm = FALSE)")
    >>> call.formula.text, call.nclass, call.na_rm
    ('cbind(a, b) ~ 1', 3, False)
    """
    check_text(text, "cbind(a, b, c) ~ 1")
    whole = scan(text)
    found = re.search(r"(?:[\w.]+\s*(?:<-|=)\s*)?(?:poLCA::)?\bpoLCA\s*(\(_*\))", whole.outline)
    if found is None:
        return Call(whole)
    if after := [part for part in whole.cut(found.end()).split(";") if part]:
        raise after[0].error("Give one poLCA() call, with nothing after it.")
    call, before = whole.cut(*found.span(1)), whole.cut(0, found.start()).split(";")
    given = _arguments(call.inside())
    if "formula" not in given:
        raise call.error("poLCA() needs a formula, such as cbind(a, b, c) ~ 1.")
    formula = given["formula"]
    for statement in filter(None, before):
        name, value = statement.partition("<-" if "<-" in statement.outline else "=")
        if value is None or name.text != formula.text:
            raise statement.error("Only the formula's definition may come before poLCA().")
        formula = value
    if "data" in given and not re.fullmatch(PLAIN_NAME, given["data"].text):
        raise given["data"].error("R code is not run. Pass the rows to fit as data, and name them.")
    if "na.rm" in given and given["na.rm"].text not in _LOGICAL:
        raise given["na.rm"].error("na.rm is TRUE or FALSE.")
    idle = [name for name in ("maxiter", "tol") if name in given]
    start = given.get("probs.start")
    return Call(
        formula,
        given["nclass"].count("nclass", limits.CLASSES) if "nclass" in given else None,
        given["nrep"].count("nrep", limits.STARTS) if "nrep" in given else None,
        _LOGICAL[given["na.rm"].text] if "na.rm" in given else None,
        start if start and start.text != "NULL" else None,
        tuple(f"{name} has no effect: lcapy runs its own search to the end." for name in idle),
    )


def _arguments(inside: Piece) -> dict[str, Piece]:
    """Matched as in R: by name or its start, and the rest by position."""
    named: dict[str, Piece] = {}
    unnamed = []
    for argument in inside.split(","):
        name, value = argument.partition("=")
        if value is None:
            unnamed.append(argument)
            continue
        matches = [known for known in _ARGUMENTS if known.startswith(name.text)]
        if len(matches) != 1:
            raise name.error(f"poLCA has no argument {name.text}.{suggest(name.text, _ARGUMENTS)}")
        if matches[0] in named:
            raise name.error(f"{matches[0]} is given twice. Keep one.")
        named[matches[0]] = value
    free = [known for known in _ARGUMENTS if known not in named]
    if len(unnamed) > len(free):
        raise unnamed[-1].error("poLCA does not take so many arguments.")
    return named | {name: value for name, value in zip(free, unnamed, strict=False) if value}


def translate(formula: str | Piece, nclass: int, columns: Sequence[str]) -> ModelGraph:
    """The graph of a poLCA formula: categorical items, and predictors of class membership.

    Examples
    --------
    >>> translate("cbind(a, b) ~ factor(g) + I(x^2)", 2, ["a", "b", "g", "x"])
    a + b ~ 1 | C(2), family=categorical; C ~ C(g) + I(x ** 2)
    """
    piece = formula if isinstance(formula, Piece) else read_call(formula).formula
    left, right = piece.partition("~")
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
        elif text == "%in%" and not in_call:  # formulaic's would add the outer main effect
            text = ":"
        elif text.isspace():
            text = " "
        elif text == "," and calls[-1:] != ["poly"]:
            raise piece.error("Only poly() may have a second argument here.", at)
        elif not (token["literal"] or text in "+-*/,"):
            allowed = (token["keyword"] or token["comparison"]) if in_call else text == ":"
            if not allowed:
                reason = f"R's {text!r} is not supported here. Name columns of the data."
                raise piece.error(reason, at)
        written.append(text)
    return "".join(written)
