"""Stata's `ginvariant()` as the keywords of `lcapy.fit`."""

from __future__ import annotations

from typing import Any

from lcapy.design.binding import bind
from lcapy.design.components.base import Label
from lcapy.design.settings import Settings, constraint_texts
from lcapy.errors import ModelError
from lcapy.pasted.stata_data import StataData

_DEFAULT = ("cons", "coef")


def group_keywords(data: StataData) -> dict[str, Any]:
    """`invariant`, and `constraints` where groups share only some kinds of parameter."""
    stated, keywords = data.said.group_invariant, data.keywords
    if stated and "invariant" in keywords:
        raise ModelError("invariant= conflicts with the command's ginvariant(). Keep one.")
    if data.said.group is None or "invariant" in keywords:
        return {}
    shared = set(stated or _DEFAULT)
    if shared & {"all", "none"} and len(shared) > 1:
        raise ModelError("In ginvariant(), all and none stand alone.")
    if data.graph.latents and len(shared & set(_DEFAULT)) == 1:
        raise ModelError(
            "With lclass(), ginvariant() needs both cons and coef, or neither. To share the items "
            'and free the class shares, drop it and pass invariant="measurement".'
        )
    layout = {key: keywords.get(key) for key in ("freq", "subpop", "group", "id")}
    missing = keywords.get("missing", "available")
    settings = Settings(**layout, missing=missing, na_values=data.na_values)  # type: ignore[arg-type]
    spec = bind(data.graph, data.frame, settings).spec
    copies: dict[tuple[Any, ...], list[str]] = {}
    everything = True
    for name, own in zip(spec.parameters.names, spec.parameters.all, strict=True):
        if shared & {"all", _kind(own.label)}:
            key = spec.components[own.component].latent, own.label, own.class_
            copies.setdefault(key, []).append(name)
        else:
            everything = False
    if everything:
        return {"invariant": "measurement + shares"}
    ties = [f"{name} = {names[0]}" for names in copies.values() for name in names[1:]]
    ties += constraint_texts(keywords.get("constraints"))
    return {"invariant": "none", **({"constraints": ties} if ties else {})}


def _kind(label: Label) -> str:
    if label.kind == "coef":
        return "cons" if label.term == "1" else "coef"
    return {"cut": "cons", "var": "errvar", "cov": "errvar"}.get(label.kind, "scale")
