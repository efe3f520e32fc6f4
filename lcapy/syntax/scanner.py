"""Names, numbers, quotes and brackets: the level of syntax that every reader shares."""

from __future__ import annotations

import keyword
import math
import re
from dataclasses import dataclass

from lcapy import limits
from lcapy.errors import FormulaError, ModelError

# \w lacks combining accents and the vowel signs of Indic scripts and Thai.
_LETTER = r"[\w\u0300-\u036f\u0900-\u0e7f]"
PLAIN_NAME = rf"\.?[^\W\d](?:{_LETTER}|\.(?!\.))*+"
BACKTICKED = r"(?:`[^`]*`)++"
STRING = r""""(?:[^"\\\n]|\\[\s\S])*+"|'(?:[^'\\\n]|\\[\s\S])*+'"""
NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]+)?"

_PLAIN_NAME = re.compile(PLAIN_NAME)
_NAME = re.compile(f"{PLAIN_NAME}|{BACKTICKED}")
_SIGNED_NUMBER = re.compile(f"[-+]?{NUMBER}")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_FORMULA_MARKS = re.compile(
    rf"(?P<quoted>{BACKTICKED}|{STRING})|(?P<blank>#[^\n]*)|[][(){{}}`'\"\n]"
)


def quote(name: str) -> str:
    """A column name as a formula must spell it.

    Examples
    --------
    >>> quote("age"), quote("age at entry")
    ('age', '`age at entry`')
    """
    if _PLAIN_NAME.fullmatch(name) and not name.endswith(".") and not keyword.iskeyword(name):
        return name
    return "`" + name.replace("`", "``") + "`"


def unquote(token: str) -> str:
    """The text that a plain name, a backticked name or a string literal stands for."""
    if token[0] == "`":
        return token[1:-1].replace("``", "`")
    if token[0] in "'\"":
        return re.sub(r"\\([\s\S])", r"\1", token[1:-1])
    return token


def check_text(text: object, example: str) -> None:
    """Refuse what is not text like `example`, or is past the limit on length."""
    if not isinstance(text, str):
        raise ModelError(f"Expected text such as {example!r}, not a {type(text).__name__}.")
    if len(text) > limits.FORMULA_LENGTH:
        reason = f"The text is longer than the limit of {limits.FORMULA_LENGTH:,} characters."
        raise FormulaError(reason, text, limits.FORMULA_LENGTH)


def check_nesting(depth: int, text: str, position: int) -> None:
    """Refuse brackets past the limit on nesting."""
    if depth > limits.FORMULA_NESTING:
        reason = f"The nesting is deeper than the limit of {limits.FORMULA_NESTING}."
        raise FormulaError(reason, text, position)


@dataclass(slots=True)
class Piece:
    """A stretch of source text that remembers where it stands.

    `text` has comments blanked. `outline` is as long, with whatever is quoted or bracketed
    overwritten by underscores, so that a search in it sees only the top level.
    """

    source: str
    start: int
    text: str
    outline: str
    marks: re.Pattern[str]

    def __bool__(self) -> bool:
        return bool(self.text)

    def cut(self, start: int, stop: int | None = None) -> Piece:
        """A part of this piece, without white space around it."""
        text = self.text[start:stop]
        start += len(text) - len(text.lstrip())
        text = text.strip()
        outline = self.outline[start : start + len(text)]
        return Piece(self.source, self.start + start, text, outline, self.marks)

    def partition(self, mark: str) -> tuple[Piece, Piece | None]:
        """What stands before the first top-level `mark`, and after it (None without one)."""
        at = self.outline.find(mark)
        return (self, None) if at < 0 else (self.cut(0, at), self.cut(at + len(mark)))

    def split(self, mark: str) -> list[Piece]:
        """The parts between top-level marks, empty ones included."""
        parts, start = [], 0
        for part in self.outline.split(mark):
            parts.append(self.cut(start, start + len(part)))
            start += len(part) + len(mark)
        return parts

    def find_all(self, pattern: str) -> list[Piece]:
        """The parts whose outline matches `pattern`."""
        return [self.cut(*found.span()) for found in re.finditer(pattern, self.outline)]

    def inside(self) -> Piece:
        """What stands between this piece's first opening bracket and its last character."""
        opening = min(at for mark in _CLOSERS if (at := self.outline.find(mark)) >= 0)
        return _scan(self.source, self.start + opening + 1, self.text[opening + 1 : -1], self.marks)

    def error(self, reason: str, offset: int = 0) -> FormulaError:
        """An error that points into this piece."""
        return FormulaError(reason, self.source, min(self.start + offset, len(self.source)))

    def forbid(self, pattern: re.Pattern[str], reason: str) -> None:
        """Raise an error at the first top-level match of `pattern`."""
        if found := pattern.search(self.outline):
            raise self.error(reason, found.start())

    def name(self, role: str) -> str:
        """The one name that this piece holds; `role` says what it is for."""
        found = _NAME.match(self.text)
        if found and found.end() == len(self.text) and self.text != "``":
            return unquote(self.text)
        remedy = " Put backticks around a name with spaces or symbols." if self else ""
        raise self.error(f"Expected the name of {role}.{remedy}", found.end() if found else 0)

    def number(self) -> float | None:
        """The number that this piece holds, or None if it holds something else."""
        if not _SIGNED_NUMBER.fullmatch(self.text):
            return None
        if not math.isfinite(value := float(self.text)):
            raise self.error("This number is too large.")
        return value

    def count(self, role: str, most: int, least: int = 1) -> int:
        """The whole number that this piece holds."""
        value = self.number()
        if value is None or not value.is_integer() or not least <= value <= most:
            raise self.error(f"{role} must be a whole number from {least} to {most:,}.")
        return int(value)


def scan(source: str, marks: re.Pattern[str] = _FORMULA_MARKS, tidied: str | None = None) -> Piece:
    """Check the quotes and brackets of `source`, and outline its top level.

    `marks` matches brackets, newlines and stray quotes, with the groups `quoted` for quoted text
    and `blank` for comments. `tidied`, of the same length, is read in place of `source`.
    """
    return _scan(source, 0, tidied or source, marks)


def _scan(source: str, offset: int, text: str, marks: re.Pattern[str]) -> Piece:
    clean, outline = list(text), list(text)
    opened: list[int] = []
    for found in marks.finditer(text):
        (start, stop), mark = found.span(), found.group()
        if found.lastgroup == "quoted":
            outline[start:stop] = "_" * len(mark)
        elif found.lastgroup == "blank" or (mark == "\n" and opened):
            clean[start:stop] = outline[start:stop] = " " * len(mark)
        elif mark in _CLOSERS:
            opened.append(start)
            check_nesting(len(opened), source, offset + start)
        elif mark in ")]}":
            if not opened:
                raise FormulaError(f"This {mark!r} closes nothing.", source, offset + start)
            opening = opened.pop()
            if mark != (closer := _CLOSERS[text[opening]]):
                raise FormulaError(f"Expected {closer!r}, not {mark!r}.", source, offset + start)
            if not opened:
                outline[opening + 1 : start] = "_" * (start - opening - 1)
        elif mark != "\n":
            raise FormulaError(f"This {mark} is never closed.", source, offset + start)
    if opened:
        reason = f"This {text[opened[-1]]!r} is never closed."
        raise FormulaError(reason, source, offset + opened[-1])
    return Piece(source, offset, "".join(clean), "".join(outline), marks).cut(0)
