"""The options of a statement, from text to values and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

from lcapy.errors import FormulaError, suggest
from lcapy.syntax.scanner import BACKTICKED, STRING, Piece, quote, scan, unquote

OptionValue = str | float | tuple[str | float, ...]
Options = tuple[tuple[str, OptionValue], ...]

COVARIANCES = ("unstructured", "diagonal", "exchangeable", "identity")

_QUOTED = re.compile(f"{STRING}|{BACKTICKED}")
_NOT_IN_TERM = re.compile(r"[\s+,;|~=]")


def read_options(piece: Piece, allowed: Collection[str] | None = None) -> Options:
    """Read `name=value, ...`, in the order stated."""
    options: dict[str, OptionValue] = {}
    for option in piece.split(","):
        label, value = option.partition("=")
        if value is None:
            raise option.error(f"Expected an option, written name=value.{_hint(option.text)}")
        name = label.text
        if name not in _READERS:
            raise label.error(f"There is no option {name!r}.{suggest(name, allowed or _READERS)}")
        if allowed and name not in allowed:
            raise label.error(f"{name}= does not apply here.{suggest('', allowed)}")
        if name in options:
            raise label.error(f"{name}= is given twice. Keep one.")
        if not value:
            raise value.error(f"{name}= needs a value.")
        if "=" in value.outline:
            raise value.error("Put a comma between options.", value.outline.index("="))
        options[name] = _READERS[name](value)
    return tuple(options.items())


def write_options(options: Options) -> str:
    """The text that `read_options` reads back, with a comma before each option."""
    return "".join(f", {name}={_write_value(name, value)}" for name, value in options)


def write_number(value: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(value)).removesuffix(".0")


def _family_words() -> Collection[str]:
    from lcapy.families import WORDS  # a later layer, so not imported with this one

    return WORDS


def _hint(word: str) -> str:
    return f" Did you mean family={word}?" if word in _family_words() else ""


def _word(piece: Piece, role: str = "a choice") -> str:
    if piece.text[:1] in ("'", '"') and _QUOTED.fullmatch(piece.text):
        return unquote(piece.text)
    return piece.name(role)


def _choice(piece: Piece, kind: str, valid: Collection[str]) -> str:
    word = _word(piece, f"a {kind}")
    if word not in valid:
        raise piece.error(f"There is no {kind} {word!r}.{suggest(word, valid)}")
    return word


def _number(piece: Piece) -> float:
    if (number := piece.number()) is None:
        raise piece.error("Expected a number.")
    return number


def _number_or_word(piece: Piece, role: str = "a column, or a number") -> str | float:
    number = piece.number()
    return _word(piece, role) if number is None else number


def _level(piece: Piece) -> str | float:
    return _number_or_word(piece, "a level, or a number")


def _levels(piece: Piece) -> tuple[str | float, ...]:
    if not re.fullmatch(r"\[_*\]", piece.outline):
        raise piece.error('Write the levels in square brackets: levels=[low, mid, "very high"].')
    levels: dict[str | float, None] = {}
    for part in piece.inside().split(","):
        if (level := _level(part)) in levels:
            raise part.error(f"The level {part.text} is listed twice.")
        levels[level] = None
    return tuple(levels)


def _equal(piece: Piece) -> tuple[str, ...]:
    parts = piece.split("+")
    for part in parts:
        if not part or part.text in ("``", '""', "''"):
            raise part.error("Expected what the classes share, such as slopes or a term.")
        if part.text in ("none", "all") and len(parts) > 1:
            raise part.error(f"equal={part.text} cannot be joined with anything else.")
    terms = (unquote(p.text) if _QUOTED.fullmatch(p.text) else p.text for p in parts)
    return tuple(dict.fromkeys(terms))


_COLUMN_OPTIONS = "offset exposure trials event entry lcensor rcensor ltrunc rtrunc upper"
_READERS: dict[str, Callable[[Piece], OptionValue]] = {
    "family": lambda piece: _choice(piece, "family", _family_words()),
    "link": _word,
    "equal": _equal,
    "covariance": lambda piece: _choice(piece, "covariance structure", COVARIANCES),
    "levels": _levels,
    "base": _level,
    "dispersion": _word,
    "metric": _word,
    "value": _number,
    **dict.fromkeys(_COLUMN_OPTIONS.split(), _number_or_word),
}


def _write_value(name: str, value: OptionValue) -> str:
    if isinstance(value, tuple):
        if name == "equal":
            return " + ".join(_write_term(str(term), len(value) == 1) for term in value)
        return "[" + ", ".join(_write_value(name, level) for level in value) + "]"
    if isinstance(value, str):
        return quote(value) if value else '""'
    return write_number(value)


def _write_term(term: str, alone: bool) -> str:
    try:
        piece = scan(term)
        bare = piece.text == term and not _NOT_IN_TERM.search(piece.outline)
    except FormulaError:
        bare = False
    if bare and not _QUOTED.fullmatch(term) and (alone or term not in ("none", "all")):
        return term
    return "`" + term.replace("`", "``") + "`"
