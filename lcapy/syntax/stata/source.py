"""Stata's general syntax: log prompts, comments, options, and `if`, `in` and weights."""

from __future__ import annotations

import re
from dataclasses import dataclass

from lcapy.errors import FormulaError, suggest
from lcapy.syntax.scanner import Piece, scan

_STRING = r'"[^"\n]*"'
_MARKS = re.compile(rf'(?P<quoted>{_STRING})|[][(){{}}"\n]')
_NOISE = re.compile(
    rf"(?P<keep>{_STRING})|/\*[\s\S]*?(?:\*/|\Z)"
    r"|///[^\n]*\n(?=\s*\S)(?!\s*(?:\.\s|estat\b|estimates\b))(?:[ \t]*>)?"
    r"|///(?:\s*>)?"  # with no line to go on to, the command was pasted as one line
    r"|(?<!\S)//[^\n]*|\n[ \t]*>|^[ \t]*(?:\. +)?\*[^\n]*|(?P<prompt>^[ \t]*\.(?=\s))",
    re.MULTILINE,
)
_LINE_COMMAND = re.compile(r"^[ \t]*(?:svyset|stset|estat|estimates|est)\b.*", re.MULTILINE)
_SECTION = re.compile(r"(?<![^\s)\]])(?:if|in)\b|\[\s*_*\]")


def commands(text: str) -> list[Piece]:
    """The commands in pasted text. A model may run over several lines, even without `///`."""

    def blank(found: re.Match[str]) -> str:
        return found["keep"] or (";" if found["prompt"] else "").ljust(len(found.group()))

    tidied = _NOISE.sub(blank, text)
    if macro := re.search(r"[`$]", re.sub(_STRING, lambda s: " " * len(s.group()), tidied)):
        raise FormulaError("Macros are not supported. Write out their text.", text, macro.start())
    found = []
    for part in scan(text, _MARKS, tidied).split(";"):
        cuts = [0, *(at for line in _LINE_COMMAND.finditer(part.outline) for at in line.span())]
        found += [part.cut(a, b) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]
    return [command for command in found if command]


def words(piece: Piece) -> list[Piece]:
    """The parts between top-level spaces."""
    return piece.find_all(r"\S+")


def first_word(piece: Piece) -> tuple[Piece, Piece]:
    """The leading word, which may be empty, and the rest."""
    end = len(piece.text) - len(re.sub(r"^\w+", "", piece.outline))
    return piece.cut(0, end), piece.cut(end)


def is_group(piece: Piece) -> bool:
    """Whether the piece is one pair of parentheses."""
    return bool(re.fullmatch(r"\(_*\)", piece.outline))


def unabbreviate(word: str, known: str) -> str | None:
    """The full form of a word. In `known`, "off:set" lets "offset" be cut down to "off"."""
    for entry in known.split():
        full = entry.replace(":", "")
        if full.startswith(word) and word.startswith(entry.partition(":")[0]):
            return full
    return None


def choose(word: Piece, known: str, kind: str) -> str:
    """The full form of a word, which must be one of `known`."""
    if (full := unabbreviate(word.text, known)) is None:
        nearest = suggest(word.text, known.replace(":", "").split())
        raise word.error(f"The {kind} {word.text!r} is not supported here.{nearest}")
    return full


@dataclass
class Option:
    """`name` or `name(argument)`, with the name in full."""

    name: str
    piece: Piece
    given: Piece | None

    @property
    def argument(self) -> Piece:
        if not self.given:
            raise self.piece.error(f"{self.name}() needs an argument.")
        return self.given


def read_options(piece: Piece | None, known: str, repeatable: str = "") -> list[Option]:
    """Options in order. In `known`, those that take an argument end in "()"."""
    options: list[Option] = []
    takers = known.replace(":", "").split()
    for part in piece.find_all(r"\w+\s*\(_*\)|[^\s,]+") if piece else ():
        if part.text == ">":  # a log's continuation mark, in a command pasted as one line
            continue
        word, rest = first_word(part)
        if not word or (rest and not is_group(rest)):
            raise part.error("Expected an option, such as lclass(C 2).")
        name = choose(word, known.replace("()", ""), "option")
        if rest and f"{name}()" not in takers:
            raise rest.error(f"{name} takes no argument.")
        if name not in repeatable.split() and any(name == other.name for other in options):
            raise part.error(f"{name} is given twice. Keep one.")
        options.append(Option(name, part, rest.inside() if rest else None))
    return options


def qualifiers(piece: Piece) -> tuple[Piece, list[Piece]]:
    """What comes before `if`, `in` and `[weight]`, and each of those."""
    starts = [
        found.start()
        for found in _SECTION.finditer(piece.outline)
        if found.group()[0] != "[" or "=" in piece.text[found.start() : found.end()]
    ]
    parts = [piece.cut(a, b) for a, b in zip([0, *starts], [*starts, None], strict=True)]
    return parts[0], parts[1:]
