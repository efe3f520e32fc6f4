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
    """Text that cannot be read; `position` is the offset of the fault in `text`.

    Examples
    --------
    >>> import lcapy as lc
    >>> try:
    ...     lc.parse("y ~ 1 | C(0)")
    ... except lc.FormulaError as error:
    ...     print(error.text)
    y ~ 1 | C(0)
    """

    def __init__(self, reason: str, text: str, position: int) -> None:
        super().__init__(reason, text, position)
        self.reason, self.text, self.position = reason, text, position

    def __str__(self) -> str:
        start = max(self.text.rfind("\n", 0, self.position) + 1, self.position - 60)
        line = self.text[start : self.position + 40].partition("\n")[0].replace("\t", " ")
        return f"{self.reason}\n    {line}\n    {' ' * (self.position - start)}^"


class DataError(LcapyError):
    """Data that the model cannot take.

    Examples
    --------
    >>> import lcapy as lc, pandas as pd
    >>> try:
    ...     lc.fit("y ~ 1, family=poisson", pd.DataFrame({"y": [-1, 2, 3]}))
    ... except lc.DataError:
    ...     print("Not counts")
    Not counts
    """


class ModelError(LcapyError):
    """A model, option or request that is contradictory, unsupported or past a limit.

    Examples
    --------
    >>> import lcapy as lc
    >>> try:
    ...     lc.fit("A + B + C ~ 1 | C(2)", lc.datasets.load("values"), vce="exact")
    ... except lc.ModelError:
    ...     print("No such option")
    No such option
    """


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
    """One finding about a fit; `warns` if it puts the conclusions in doubt.

    Examples
    --------
    >>> print(Diagnostic("small_class", "Class 3 has 4 cases."))
    small_class: Class 3 has 4 cases.
    """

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
