"""Stata's `if` and `in` as an expression tree, and its value by Stata's rules."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lcapy.errors import DataError, listing
from lcapy.syntax.scanner import NUMBER, Piece, check_nesting
from lcapy.syntax.stata.varlists import Variables

_MISSING = np.inf  # which is larger than any number and equal to itself, as in Stata
_MOST_OPERATORS = 200
_TOKEN = re.compile(rf'{NUMBER}|\.\w*|\w+|"[^"]*"|[<>=!~]=|\S')
_PRECEDENCE = (("|",), ("&",), ("==", "!=", "~=", "<", "<=", ">", ">="), ("+", "-"), ("*", "/"))
_ARGUMENTS = {"missing": (1, 250), "inlist": (2, 250), "inrange": (3, 3), "abs": (1, 1)}
_COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_ARITHMETIC = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "abs": np.abs,
}


@dataclass(frozen=True)
class Condition:
    """An operator or function with its operands.

    The leaves are "column", "number" and "text", which have a `value`, and "_n" and "_N".
    """

    operator: str
    operands: tuple[Condition, ...] = ()
    value: str | float | None = None

    def columns(self) -> list[str]:
        """The columns that it reads."""
        if self.operator == "column":
            return [str(self.value)]
        return list(dict.fromkeys(name for part in self.operands for name in part.columns()))

    def quantities(self) -> set[str]:
        """The columns that it reads other than to match a text or to see if they are missing."""
        if self.operator == "column":
            return {str(self.value)}
        as_text = self.operator == "missing" or any(o.operator == "text" for o in self.operands)
        parts = [part for part in self.operands if not (as_text and part.operator == "column")]
        return {name for part in parts for name in part.quantities()}


def both(first: Condition | None, second: Condition) -> Condition:
    """The rows that meet both conditions."""
    return second if first is None else Condition("&", (first, second))


def read_if(piece: Piece, variables: Variables) -> Condition:
    """The expression after `if`."""
    reader = _Reader(piece, variables)
    condition = reader.binary(0, 0)
    reader.expect("")
    return condition


def read_in(piece: Piece) -> Condition:
    """The range after `in`: rows count from 1, or back from the last if negative."""
    first, last = piece.partition("/")
    ends = []
    for end in (first, first if last is None else last):
        row = {"f": 1, "l": -1}.get(end.text.lower()) or end.count("A row", 10**12, -(10**12))
        ends.append(
            _number(row) if row >= 0 else Condition("+", (Condition("_N"), _number(row + 1)))
        )
    return Condition("inrange", (Condition("_n"), *ends))


def evaluate(condition: Condition, data: Mapping[str, Any]) -> np.ndarray:
    """Which rows of `data`, a mapping of columns, meet the condition.

    As in Stata, a missing value is larger than any number and counts as true, and arithmetic on
    it gives a missing value.

    Examples
    --------
    >>> from lcapy.syntax.stata import translate
    >>> where = translate("regress y if y > 1", ["y"]).where
    >>> evaluate(where, {"y": [1.0, 2.0, float("nan")]}).tolist()
    [False, True, True]
    """
    rows = len(data[next(iter(data))])
    with np.errstate(all="ignore"):
        value = _value(Condition("!=", (condition, _number(0))), data, rows)
    return np.broadcast_to(value, rows).astype(bool)


def _number(value: float) -> Condition:
    return Condition("number", value=float(value))


def _column(values: Any) -> np.ndarray:
    import pandas as pd

    column = pd.Series(values)
    if column.dtype.kind in "iufb":
        return column.astype(float).fillna(_MISSING).to_numpy()
    column = column.astype(object)
    if any(isinstance(value, str) for value in column):
        return column.where(column.notna(), "").to_numpy(dtype=str)
    return column.where(column.notna(), _MISSING).to_numpy(dtype=float)


def _value(node: Condition, data: Mapping[str, Any], rows: int) -> np.ndarray:
    operator = node.operator
    if operator == "column":
        try:
            return _column(data[str(node.value)])
        except (KeyError, TypeError) as error:
            raise DataError(f"The condition needs {node.value} as numbers or text.") from error
    if operator in ("_n", "_N"):
        return np.arange(1.0, rows + 1) if operator == "_n" else np.asarray(float(rows))
    if not node.operands:
        return np.asarray(node.value)
    values = [_value(operand, data, rows) for operand in node.operands]
    is_text = [value.dtype.kind == "U" for value in values]
    takes_text = operator in (*_COMPARISONS, "inlist") and all(is_text)
    if any(is_text) and not takes_text and operator != "missing":
        raise DataError(
            f"The condition on {listing(node.columns()) or 'constants'} mixes text with numbers. "
            "Compare a labelled column with its label in double quotes, or use its codes."
        )
    return np.asarray(_apply(operator, values), dtype=float)


def _apply(operator: str, values: list[np.ndarray]) -> Any:
    first, last = values[0], values[-1]
    if operator in _COMPARISONS:
        return _COMPARISONS[operator](first, last)
    if operator == "!":
        return first == 0
    if operator in ("&", "|"):
        return (first != 0) & (last != 0) if operator == "&" else (first != 0) | (last != 0)
    if operator == "inlist":
        return sum(first == value for value in values[1:]) > 0
    if operator == "inrange":
        low = values[1]
        return (first < _MISSING) & ((low <= first) | (low == _MISSING)) & (first <= last)
    missing = sum(value == ("" if value.dtype.kind == "U" else _MISSING) for value in values) > 0
    if operator == "missing":
        return missing
    result = _ARITHMETIC[operator](*values)
    return np.where(missing | ~np.isfinite(result), _MISSING, result)


class _Reader:
    """Recursive descent, from the loosest operators to the tightest."""

    def __init__(self, piece: Piece, variables: Variables) -> None:
        self.variables, self.at = variables, 0
        self.tokens = [piece.cut(*found.span()) for found in _TOKEN.finditer(piece.text)]
        if sum(token.text[0] in "|&=!~<>+-*/^" for token in self.tokens) > _MOST_OPERATORS:
            raise piece.error(f"The condition has more than {_MOST_OPERATORS} operators.")
        self.tokens.append(piece.cut(len(piece.text)))

    def take(self, *marks: str) -> str:
        text = self.tokens[self.at].text
        if text not in marks:
            return ""
        self.at += 1
        return text.replace("~", "!")

    def expect(self, mark: str) -> None:
        token = self.tokens[self.at]
        if token.text != mark:
            wanted = "'==' to compare" if token.text == "=" else "an operator"
            raise token.error(f"Expected {wanted} here.")
        self.at += 1

    def binary(self, level: int, depth: int) -> Condition:
        if level == len(_PRECEDENCE):
            return self.power(depth)
        left = self.binary(level + 1, depth)
        while operator := self.take(*_PRECEDENCE[level]):
            left = Condition(operator, (left, self.binary(level + 1, depth)))
        return left

    def power(self, depth: int) -> Condition:
        if self.take("-"):
            return Condition("-", (_number(0), self.power(depth)))
        left = self.operand(depth)
        while self.take("^"):
            left = Condition("^", (left, self.operand(depth)))
        return left

    def operand(self, depth: int) -> Condition:
        token = self.tokens[self.at]
        check_nesting(depth, token.source, token.start)
        if self.take("!", "~"):
            return Condition("!", (self.operand(depth),))
        if self.take("-"):
            return Condition("-", (_number(0), self.operand(depth)))
        if self.take("("):
            inner = self.binary(0, depth + 1)
            self.expect(")")
            return inner
        if not token:
            raise token.error("The condition ends too early.")
        self.at += 1
        if (number := _MISSING if token.text == "." else token.number()) is not None:
            return _number(number)
        if token.text[0] == ".":
            raise token.error("Extended missing values are not supported. Use missing().")
        if token.text[0] == '"':
            return Condition("text", value=token.text[1:-1])
        if token.text in ("_n", "_N"):
            return Condition(token.text)
        if self.take("("):
            return self.call(token, depth + 1)
        return Condition("column", value=self.variables.one(token))

    def call(self, function: Piece, depth: int) -> Condition:
        name = "missing" if function.text == "mi" else function.text
        if name not in _ARGUMENTS:
            raise function.error(f"{name}() is not supported. Use {listing(_ARGUMENTS)}.")
        operands = [self.binary(0, depth)]
        while self.take(","):
            operands.append(self.binary(0, depth))
        self.expect(")")
        least, most = _ARGUMENTS[name]
        if not least <= len(operands) <= most:
            raise function.error(f"{name}() cannot take {len(operands)} arguments.")
        return Condition(name, tuple(operands))
