"""Saving a fit to a file, and loading it."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lcapy.design.columns import Reader
from lcapy.engine import threads
from lcapy.errors import DataError, LcapyError, ModelError
from lcapy.report.table import FilePath
from lcapy.saving.values import Json, canonical, require, special_number

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

FORMAT = "lcapy fit"
VERSION = 1
# For each older version, what turns its content into that of the next. None may ever be removed.
MIGRATIONS: dict[int, Callable[[Json], Json]] = {}

_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_CHECKED_ROWS = 500
_BEFORE_FIT, _AFTER_FIT = b',"fit":', b"}\n"


def save(fit: Fit, path: FilePath) -> None:
    """Write the fit as JSON, without the rows of the data. `lcapy.load` reads it.

    A file that is already there is replaced whole, or not at all.

    Examples
    --------
    >>> import tempfile, lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/values.json")
    """
    from lcapy import __version__
    from lcapy.saving import document

    target = _path(path)
    with threads.numerics():
        content = document.write(fit)
        # The covariance is most of the text, and its numbers come back as they are.
        rest = json.loads(canonical(content | {"covariance": None}), object_hook=special_number)
        _check_copy(fit, document.read(rest | {"covariance": content["covariance"]}))
    body = canonical(content).encode()
    header = {"format": FORMAT, "version": VERSION, "written_by": f"lcapy {__version__}"}
    head = json.dumps(header | {"sha256": _digest(body)}, separators=(",", ":")).encode()
    try:
        _replace(target.resolve(), b"".join([head[:-1], _BEFORE_FIT, body, _AFTER_FIT]))
    except OSError as error:
        raise LcapyError(
            f"Cannot save to {str(path)!r}: {error.strerror}. Give the name of a file in a folder "
            "that exists and that you may write to."
        ) from error


def load(path: FilePath) -> Fit:
    """Read a fit that `Fit.save` wrote, in this release or an earlier one.

    It has its tables and tests, and predicts for new rows. What needs the fitted rows, such as
    `residuals` or `bootstrap`, is refused. No code in the file is run.

    Examples
    --------
    >>> import tempfile, lcapy as lc
    >>> data = lc.datasets.load("values")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     lc.fit("A + B + C + D ~ 1 | C(2)", data).save(f"{folder}/values.json")
    ...     loaded = lc.load(f"{folder}/values.json")
    >>> loaded.predict(data, kind="class").value_counts().tolist()
    [145, 71]
    """
    from lcapy.saving import document

    name, (found, digest) = repr(str(path)), _opened(path)
    try:
        version, content = found["version"], found["fit"]
        require(type(version) is int and version >= 1, "it has no version")
        # Only a file in another layout than `save`'s has to be written out again to be checked.
        intact = found["sha256"] == digest or found["sha256"] == checksum(content)
        require(intact, "it has changed since it was saved")
        for older in range(version, VERSION):
            content = MIGRATIONS[older](content)
        with threads.numerics():
            return document.read(content)
    except (LcapyError, *_MALFORMED) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(
            f"{name} is damaged: {reason}. Restore it from a copy, or fit and save again."
        ) from error


def checksum(content: Json) -> str:
    """A digest that does not depend on white space or on the order of keys."""
    return _digest(canonical(content).encode())


def _digest(text: bytes | memoryview) -> str:
    return hashlib.sha256(text).hexdigest()


def _path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ModelError(f"The path must be the name of a file, not {path!r:.80}.")
    return Path(path).expanduser()


def _opened(path: FilePath) -> tuple[Json, str]:
    """The top object, if it is ours and not a later release's, and the digest of its fit's text."""
    name = repr(str(path))
    try:
        data = _path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    try:
        found = json.loads(data, object_hook=special_number)
    except (ValueError, RecursionError):
        found = None
        if not data or FORMAT.encode() in data[:100]:
            raise DataError(
                f"{name} is cut short or damaged. Restore it from a copy, or fit and save again."
            ) from None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise DataError(f"{name} is not a fit that fit.save() wrote. For data, use lc.read.")
    if isinstance(version := found.get("version"), int) and version > VERSION:
        raise DataError(
            f"{name} has version {version} of the format, and this release reads up to version "
            f"{VERSION}. Upgrade lcapy-stats."
        )
    start = data.find(_BEFORE_FIT) + len(_BEFORE_FIT)
    return found, _digest(memoryview(data)[start : -len(_AFTER_FIT)])


def _check_copy(fit: Fit, copy: Fit) -> None:
    """Refuse now what would be scored differently after loading."""
    if fit.bound is None:
        return
    sample, ours, theirs = fit.design.sample, fit.spec.schema, copy.spec.schema
    some = sample.frame.iloc[sample.rows[:: -(-len(sample.rows) // _CHECKED_ROWS)]]
    readers = [Reader(some, own.settings.na_values) for own in (ours, theirs)]
    for text in ours.terms:
        one, other = (
            schema.design(text, reader, slice(None), False)
            for schema, reader in zip((ours, theirs), readers, strict=True)
        )
        if not np.allclose(one, other, rtol=1e-12, atol=0, equal_nan=True):
            raise ModelError(
                f"The terms {text} cannot be saved so that they give the same values. Compute them "
                "as columns of the data, and fit again."
            )


def _replace(target: Path, data: bytes) -> None:
    temporary = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        with temporary.open("xb") as file:
            if target.is_file():  # a private file stays private
                temporary.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
