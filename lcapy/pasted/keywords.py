"""The keywords of `lcapy.fit`, from a pasted command and from the call around it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from lcapy.errors import ModelError, suggest
from lcapy.results.estimation import fit

_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(fit).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def checked(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that are not None, all of which `fit` must take."""
    for name in keywords:
        if name not in _DEFAULTS:
            raise ModelError(f"There is no keyword {name}=.{suggest(name, _DEFAULTS)}")
    return {name: value for name, value in keywords.items() if value is not None}


def merged(stated: Mapping[str, Any], keywords: Mapping[str, Any], source: str) -> dict[str, Any]:
    """What `source` states, and `keywords`. Where both speak they must agree; None is silence."""
    found = {name: value for name, value in keywords.items() if value is not None}
    for name, value in stated.items():
        if value is None:
            continue
        if name in found and (not isinstance(found[name], str | int) or found[name] != value):
            raise ModelError(f"{name}= conflicts with {source}, which sets it already. Keep one.")
        found[name] = value
    return found


def equivalent_call(keywords: Mapping[str, Any], data: str = "data") -> str:
    """A note with the call of `fit` that gives the same model."""
    shown = [
        f"{name}={value!r}" if name != "start" or isinstance(value, str) else "start=..."
        for name, value in keywords.items()
        if name not in ("progress", "n_jobs", "classes")
    ]
    return f"In lcapy's terms: lc.fit({', '.join(['fit.graph', data, *shown])})"
