"""Binds a structural model whose log odds, and constraints on them, are against any class."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import pandas as pd

from lcapy.design import constraints
from lcapy.design.binding import Design, bind
from lcapy.design.components.membership import Membership
from lcapy.design.parameters import Linear
from lcapy.design.settings import Settings
from lcapy.design.spec import Spec
from lcapy.graph import ModelGraph


def bind_against(base: int, graph: ModelGraph, frame: pd.DataFrame, settings: Settings) -> Design:
    """`bind` reads constraints against the first class, so they are restated in those terms."""
    if not base:
        return bind(graph, frame, settings, measured=True)
    latent = graph.latents[0].name
    design = bind(graph, frame, replace(settings, constraints=()), measured=True)
    if settings.constraints:
        spec, texts = design.spec.with_base(latent, base), []
        for text in settings.constraints:
            rows = constraints.read(spec.parameters, [text])
            named = any(_is_log_odds(spec, name) for row in rows for name in row.coefficients)
            texts += [_restated(spec, base, row) for row in rows] if named else [text]
        design = bind(graph, frame, replace(settings, constraints=tuple(texts)), measured=True)
    spec = design.spec.with_base(latent, base)
    return design.with_spec(replace(spec, schema=replace(spec.schema, settings=settings)))


def _is_log_odds(spec: Spec, name: str) -> bool:
    own = spec.parameters.by_name.get(name)
    return own is not None and isinstance(spec.components[own.component], Membership)


def _restated(spec: Spec, base: int, row: Linear) -> str:
    factors: dict[str, float] = defaultdict(float)
    for name, factor in row.coefficients.items():
        if not _is_log_odds(spec, name):
            factors[name] += factor
            continue
        own = spec.parameters.by_name[name]
        if own.class_:
            factors[name] += factor
        factors[f"{own.label}[{base + 1}]"] -= factor
    terms = " ".join(f"{factor:+.17g} * {name}" for name, factor in factors.items())
    return f"0 {terms} {row.constant:+.17g} = 0"
