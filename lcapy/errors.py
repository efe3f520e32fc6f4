"""The errors, warnings and findings that lcapy reports."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


class LcapyError(Exception):
    """The root of every error that lcapy raises.

    Examples
    --------
    >>> import lcapy as lc
    >>> try:
    ...     lc.parse("y ~ 1 | C(0)")
    ... except lc.LcapyError as error:
    ...     print(type(error).__name__)
    FormulaError
    """


class FormulaError(LcapyError):
    """Text that cannot be read; `position` is the offset of the fault in `text`."""

    def __init__(self, reason: str, text: str, position: int) -> None:
        super().__init__(reason, text, position)
        self.reason, self.text, self.position = reason, text, position

    def __str__(self) -> str:
        start = max(self.text.rfind("\n", 0, self.position) + 1, self.position - 60)
        line = self.text[start : self.position + 40].partition("\n")[0].replace("\t", " ")
        return f"{self.reason}\n    {line}\n    {' ' * (self.position - start)}^"


class DataError(LcapyError):
    """Data that the model cannot take."""


class ModelError(LcapyError):
    """A model, option or request that is contradictory, unsupported or past a limit."""


class LcapyWarning(UserWarning):
    """The root of every warning that lcapy gives.

    Examples
    --------
    >>> import warnings, lcapy as lc
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", lc.LcapyWarning)
    """


@dataclass(frozen=True)
class Diagnostic:
    """One finding about a fit; `warns` if it puts the conclusions in doubt."""

    code: str
    message: str
    warns: bool = True

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def suggest(name: object, valid: Iterable[object]) -> str:
    """A sentence, with a leading space, that offers the valid name nearest to a misspelt one."""
    names = {str(candidate).lower(): str(candidate) for candidate in valid}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    if nearest:
        return f" Did you mean {names[nearest[0]]!r}?"
    return f" Choose from {listing(names.values(), 12)}." if names else ""


def listing(values: Iterable[object], most: int = 6) -> str:
    """Values joined by commas, cut off after `most`."""
    texts = [f"{value:.10g}" if isinstance(value, float) else str(value) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
