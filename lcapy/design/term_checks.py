"""Refuses, from its text alone, a right-hand side that would expand without end or mislead."""

from __future__ import annotations

import ast
import math
import re

from lcapy import limits
from lcapy.errors import ModelError
from lcapy.syntax.scanner import BACKTICKED, STRING

_MOST_PRODUCTS = 10 * limits.PREDICTOR_COLUMNS  # formulaic forms them all before it merges any
_BASIS = re.compile(r"\b(?:poly|bs|cr|cs|cc|hashed)\(((?:[^()]|\([^()]*\))*)")
_BASIS_SIZE = re.compile(r",\s*(?:(?:df|degree|levels)\s*=\s*)?(\d{1,18})\s*(?=,|$)")


def check_columns(text: str, columns: float) -> None:
    if columns > limits.PREDICTOR_COLUMNS:
        shown = text if len(text) < 80 else f"{text[:70]} ..."
        raise ModelError(
            f"The right-hand side {shown!r} would need more columns than the limit of "
            f"{limits.PREDICTOR_COLUMNS:,}. Use fewer terms, interactions or levels."
        )


def check_operators(factor: str) -> None:
    """Refuse what NumPy reads as logic, where R and Stata would do arithmetic."""
    try:
        tree = ast.parse(re.sub(f"{STRING}|{BACKTICKED}", "v", factor), mode="eval")
    except SyntaxError:  # a column's name
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.BinOp):
            continue
        logical = _is_condition(node.left) and _is_condition(node.right)
        if isinstance(node.op, ast.BitXor) and not logical:
            raise ModelError(f"In the term {factor}, ^ is not a power. Write ** instead.")
        if isinstance(node.op, ast.Add) and logical:
            raise ModelError(
                f"The term {factor} adds two conditions, which Python reads as 'or'. To count "
                "them, multiply the first by 1, as in 1 * (a > 0) + (b > 0). For either, write |."
            )


def _is_condition(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr() | ast.BitXor() | ast.Mult()):
            return _is_condition(node.left) and _is_condition(node.right)
        case ast.UnaryOp(op=ast.Invert()):
            return _is_condition(node.operand)
        case ast.Call(func=ast.Attribute(attr=name)):
            return name in ("isin", "between", "eq", "ne", "gt", "ge", "lt", "le")
    return isinstance(node, ast.Compare)


def check_expansion(text: str) -> None:
    plain = re.sub(f"{BACKTICKED}|{STRING}", "v", text)
    for arguments in _BASIS.findall(plain):
        check_columns(text, max(map(int, _BASIS_SIZE.findall(arguments)), default=0))
    # Brackets give way, innermost first, to `#n` for a group of n terms; a call is one term.
    innermost = re.compile(r"([\w.]?)[(\[{]([^()\[\]{}]*)[)\]}]")
    for _ in range(limits.FORMULA_NESTING + 1):
        plain = innermost.sub(lambda m: "v" if m[1] else f"#{_products(m[2])}", plain)
    if (products := _products(plain)) > _MOST_PRODUCTS:
        check_columns(text, products)


def _products(flat: str) -> int:
    """An upper bound on the terms of a text without brackets, capped just past the limit."""
    total = 0
    for term in re.split(r"[+-]", flat.replace("**", "^")):
        crossed = [math.prod(map(_power, part.split(":"))) for part in term.split("*")]
        total += math.prod(size + 1 for size in crossed) - 1
    return min(total, _MOST_PRODUCTS + 1)


def _power(factor: str) -> int:
    base, *exponents = factor.split("^")
    size = math.prod(int(group) for group in re.findall(r"#(\d{1,9})", base))
    for exponent in map(str.strip, exponents):
        times = int(exponent[:9]) if exponent.isdecimal() else 1
        size = _MOST_PRODUCTS + 1 if times > 100 else min(size**times, _MOST_PRODUCTS + 1)
    return size
