"""Linear expressions and equations in parameter names."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
import re
from collections.abc import Collection

from lcapy.errors import FormulaError, listing, suggest
from lcapy.syntax.scanner import NUMBER, check_nesting, check_text

Linear = tuple[dict[str, float], float]

_NUMBER = re.compile(NUMBER)
_AFTER_OPERAND = ("", "+", "-", "*", "/", "^", ")", "=", "<", ">")
_LIKE_A_NAME = re.compile(r"(?:\([^()]*\)|\[[^][]*\]|=(?=\w+~)|[^-+*/=)])*")


def parse_linear(text: str, names: Collection[str]) -> list[Linear]:
    """Read a linear expression, or a chain of equations, in the parameters `names`.

    Returns
    -------
    list of (dict, float)
        Each pair (coefficients, constant) means sum(coefficient * parameter) + constant.
        ``a = b = c`` gives a - b and b - c; text without ``=`` gives its one expression.
        Parameters that cancel are left out.

    Examples
    --------
    >>> parse_linear("y~x[1] = 2 * y~x[2] - 1", ["y~x[1]", "y~x[2]"])
    [({'y~x[1]': 1.0, 'y~x[2]': -2.0}, 1.0)]
    """
    check_text(text, "y~x[1] = y~x[2]")
    reader = _Reader(text, tuple(names))
    sides = [reader.sum(0)]
    while reader.take("="):
        reader.take("=")
        sides.append(reader.sum(0))
    if reader.peek():
        raise reader.unexpected()
    if len(sides) > 1:
        sides = [_add((dict(a[0]), a[1]), b, -1.0) for a, b in itertools.pairwise(sides)]
    if not all(math.isfinite(v) for terms, shift in sides for v in (shift, *terms.values())):
        raise FormulaError("A number here is too large.", text, 0)
    return [({n: v for n, v in terms.items() if v}, shift + 0.0) for terms, shift in sides]


def _squeeze(text: str) -> str:
    return "".join(text.replace("`", "").split())


@functools.lru_cache(maxsize=4)
def _index(names: tuple[str, ...]) -> tuple[dict[str, list[str]], list[int]]:
    """Names by their spelling without spaces, and the lengths of those, longest first."""
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        spellings.setdefault(_squeeze(name), []).append(name)
    return spellings, sorted({len(key) for key in spellings if key}, reverse=True)


def _add(total: Linear, other: Linear, factor: float) -> Linear:
    """total + factor * other, reusing the dictionary of `total`."""
    for name, value in other[0].items():
        total[0][name] = total[0].get(name, 0.0) + factor * value
    return total[0], total[1] + factor * other[1]


def _bigrams(text: str) -> set[tuple[str, str]]:
    return set(itertools.pairwise(text.lower()))


class _Reader:
    """Recursive descent over the text without its spaces."""

    def __init__(self, text: str, names: tuple[str, ...]) -> None:
        self.text, self.names, self.at = text, names, 0
        self.spellings, self.lengths = _index(names)
        self.squeezed = _squeeze(text)
        self.places = [found.start() for found in re.finditer(r"[^\s`]", text)] + [len(text)]

    def peek(self, ahead: int = 0) -> str:
        return self.squeezed[self.at + ahead : self.at + ahead + 1]

    def take(self, marks: str) -> str:
        mark = self.peek()
        if not mark or mark not in marks:
            return ""
        self.at += 1
        return mark

    def error(self, reason: str, at: int) -> FormulaError:
        return FormulaError(reason, self.text, self.places[at])

    def unexpected(self) -> FormulaError:
        reasons = {
            "": "Expected ')'.",
            ")": "This ')' closes nothing.",
            "^": "Powers are not linear. Use sums and multiples of parameters.",
            **dict.fromkeys("<>", "Inequalities are not supported. Use '='."),
        }
        return self.error(reasons.get(self.peek(), "Expected +, -, * or / here."), self.at)

    def sum(self, depth: int) -> Linear:
        total = self.product(depth)
        while sign := self.take("+-"):
            total = _add(total, self.product(depth), float(f"{sign}1"))
        return total

    def product(self, depth: int) -> Linear:
        left = self.signed(depth)
        while operator := self.take("*/"):
            at = self.at - 1
            if self.peek() == "*":
                raise self.error("Powers are not linear. Use sums and multiples.", at)
            right = self.signed(depth)
            if right[0] and (left[0] or operator == "/"):
                raise self.error("This is not linear. Multiply or divide only by numbers.", at)
            if operator == "*":
                left = _add(({}, 0.0), *((right, left[1]) if right[0] else (left, right[1])))
            elif right[1] == 0:
                raise self.error("This divides by zero.", at)
            else:
                left = {n: v / right[1] for n, v in left[0].items()}, left[1] / right[1]
        return left

    def signed(self, depth: int) -> Linear:
        factor = 1.0
        while not (name := self.name()) and (sign := self.take("+-")):
            factor *= float(f"{sign}1")
        return _add(({}, 0.0), ({name: 1.0}, 0.0) if name else self.operand(depth), factor)

    def name(self) -> str | None:
        for length in self.lengths:
            key = self.squeezed[self.at : self.at + length]
            if len(key) == length and key in self.spellings and self.peek(length) in _AFTER_OPERAND:
                alike = self.spellings[key]
                written = self.text[self.places[self.at] : self.places[self.at + length - 1] + 1]
                if len(alike) > 1 and written not in alike:
                    raise self.error(f"This could mean {listing(alike)}. Copy one.", self.at)
                self.at += length
                return written if len(alike) > 1 else alike[0]
        return None

    def operand(self, depth: int) -> Linear:
        start = self.at
        if self.take("("):
            check_nesting(depth + 1, self.text, self.places[start])
            inner = self.sum(depth + 1)
            if not self.take(")"):
                raise self.unexpected()
            return inner
        if number := _NUMBER.match(self.text, self.places[start]):
            self.at += len(number.group())
            if self.peek() in _AFTER_OPERAND:
                return {}, float(number.group())
            if self.peek() == "(" or self.name():
                raise self.error("Write '*' between a number and what it multiplies.", start)
        raise self.unknown(start)

    def unknown(self, start: int) -> FormulaError:
        found = _LIKE_A_NAME.match(self.squeezed[start : start + 200])
        if not found or not (written := found.group()):
            return self.error("Expected a parameter or a number.", start)
        if re.match(r"(exp|log|ln|sqrt|abs)\(", written):
            return self.error("This is not linear. Use sums and multiples of parameters.", start)
        # difflib is slow on thousands of names, so it sees only the most promising.
        pairs = _bigrams(written)
        near = heapq.nsmallest(50, self.names, key=lambda name: len(pairs ^ _bigrams(name)))
        return self.error(f"There is no parameter {written!r}.{suggest(written, near)}", start)
