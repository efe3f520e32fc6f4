"""Turn `@` marks into constraints."""

from __future__ import annotations

from lcapy.errors import FormulaError
from lcapy.syntax.linear import parse_linear
from lcapy.syntax.options import write_number
from lcapy.syntax.scanner import Piece


class Ties:
    """Parameters fixed at a number, or tied to others by a symbol or a sum of symbols."""

    def __init__(self) -> None:
        self.symbols: dict[str, str] = {}  # the first parameter that each symbol marks
        self.marked: list[tuple[str, Piece]] = []
        self.zeros: list[str] = []

    def add(self, parameter: str, tie: Piece) -> None:
        if tie.text.isidentifier():
            self.symbols.setdefault(tie.text, parameter)
        self.marked.append((parameter, tie))

    def constraints(self) -> tuple[str, ...]:
        sides = [(parameter, self._value(tie)) for parameter, tie in self.marked]
        sides += [(parameter, "0") for parameter in self.zeros]
        return tuple(dict.fromkeys(f"{left} = {right}" for left, right in sides if left != right))

    def _value(self, tie: Piece) -> str:
        if tie.text in self.symbols:
            return self.symbols[tie.text]
        if "=" in tie.text:
            raise tie.error("A constraint after @ takes no equals sign.")
        try:
            coefficients, constant = parse_linear(tie.text, self.symbols)[0]
        except FormulaError as error:
            reason = (
                "After @ comes a number, a symbol, or a sum of symbols that are used alone too."
            )
            raise tie.error(reason, error.position) from None
        terms = [f"{write_number(v)} * {self.symbols[name]}" for name, v in coefficients.items()]
        return " + ".join([*terms, write_number(constant)] if constant or not terms else terms)
