"""Picks the rows of `lcmean` to draw, in a section for each group and latent variable."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lcapy.design.columns import Level, label
from lcapy.design.components.base import Output
from lcapy.design.responses import Response
from lcapy.errors import ModelError, listing, suggest
from lcapy.plots import canvas
from lcapy.results import labels, marginals, unobserved

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

Responses = str | Sequence[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Section:
    """Rows with the columns of `lcmean`, its index and `is_probability`, and what to call them."""

    rows: pd.DataFrame
    classes: list[Hashable]
    legend: list[str]
    groups: tuple[Hashable, ...]
    latents: tuple[str, ...]
    title: str = ""


def chosen_groups(fit: Fit, group: object) -> list[tuple[int | None, tuple[Hashable, ...]]]:
    """Like `labels.groups`, but only `group` if it is given."""
    every = labels.groups(fit.spec)
    if group is None:
        return every
    if fit.spec.schema.groups is None:
        raise ModelError("group= picks one of a model's known groups, and this model has none.")
    found = [own for own in every if own[1] == (group,)]
    if not found:
        known = listing(prefix[0] for _, prefix in every)
        raise ModelError(f"There is no group {group!r}. The groups are {known}.")
    return found


def group_title(fit: Fit, groups: Sequence[Hashable]) -> str:
    return f"{fit.spec.schema.settings.group} = {listing(groups)}" if groups else ""


def setting_title(fit: Fit, groups: Sequence[Hashable], at: Mapping[str, Any] | None) -> str:
    """The group and the fixed predictors that a panel is drawn for."""
    fixed = listing((f"{name} = {label(value)}" for name, value in (at or {}).items()), 12)
    return "; ".join(filter(None, [group_title(fit, groups), fixed]))


def response_names(fit: Fit, responses: Responses) -> dict[str, str]:
    """The responses to draw, in order, each with the name to show."""
    known = fit.spec.schema.responses
    wanted = known if responses is None else responses
    listed = wanted if np.iterable(wanted) and not isinstance(wanted, str) else [wanted]
    names = {str(name): str(name) for name in listed}
    for name in names:
        if name not in known:
            raise ModelError(f"There is no response {name!r}.{suggest(name, known)}")
    return {k: str(v) for k, v in responses.items()} if isinstance(responses, Mapping) else names


def one_of(option: str, given: str | None, able: Sequence[str], need: str) -> str:
    """The name that an option gives, or the only one that it could give."""
    able = list(dict.fromkeys(able))
    if not able:
        raise ModelError(f"This plot needs {need}, and the model has none.")
    if given is None and len(able) > 1:
        raise ModelError(f"Say which with {option}=: {listing(able)}.")
    if given is not None and given not in able:
        raise ModelError(f"{option}={given!r} is not {need}.{suggest(given, able)}")
    return able[0] if given is None else given


def _output(fit: Fit, name: str) -> Output:
    """One of a response's outputs. A point mass among proportions is itself no probability."""
    every = [o for own in fit.spec.measurements for o in own.outputs if o.response == name]
    return max(every, key=lambda output: output.is_probability)


def predicted_response(fit: Fit, given: str | None) -> tuple[Response, Output]:
    """A response that has predictors and a single mean."""
    varying = [r.name for own in fit.spec.measurements if own.varies for r in own.responses]
    name = one_of("response", given, varying, "a response with predictors")
    response = fit.spec.schema.responses[name]
    if response.families[-1].name in ("categorical", "ordinal"):
        raise ModelError(f'{name!r} has categories, and no single mean. Use kind="stacked".')
    return response, _output(fit, name)


def predicted_name(fit: Fit, output: Output) -> str:
    what = "probability" if output.is_probability else "mean"
    return f"Predicted {what} of {marginals.output_name(fit.spec, output)}"


def confidence(level: float | None) -> float:
    """The level at which to ask for a table, whose intervals None hides."""
    return 0.95 if level is None else level


def class_names(fit: Fit, latent: str) -> list[str]:
    return [canvas.class_name(own) if latent else "All" for own in labels.classes(fit, latent)]


def sections(
    fit: Fit, names: Mapping[str, str], group: object, latent: str | None, level: float | None
) -> list[Section]:
    """Groups and waves that share their measurement model make one section."""
    spec = fit.spec
    rows = unobserved.blanked(fit, fit.lcmean(confidence(level))).reset_index()
    if level is None:
        rows[["ci_low", "ci_high"]] = np.nan
    is_probability = {name: _output(fit, name).is_probability for name in names}
    rows = rows[rows["response"].isin(list(names))]
    rows = rows.assign(is_probability=rows["response"].map(is_probability).astype(bool))
    rows["level"] = [*map(partial(_level_label, fit), rows["response"], rows["level"])]
    order = {name: at for at, name in enumerate(names)}
    rows = rows.iloc[np.argsort([order[name] for name in rows["response"]], kind="stable")]
    shares, found = fit.lcprob().frame.reset_index(), []
    for _, prefix in chosen_groups(fit, group):
        for name in spec.latents if latent is None else [labels.one_latent(spec, latent)]:
            own = _within(rows, prefix, name)
            legend = class_names(fit, name)
            if len(legend) > 1:
                sizes = _within(shares, prefix, name)["estimate"]
                legend = [f"{c} ({percent(size)})" for c, size in zip(legend, sizes, strict=True)]
            if len(own):
                found.append(Section(own, labels.classes(fit, name), legend, prefix, (name,)))
    if not found:
        raise ModelError("There is no response to draw. Check responses= and latent=.")
    return [replace(own, title=_title(fit, own)) for own in _merged(fit, found)]


def _level_label(fit: Fit, name: str, level: Level) -> str:
    """The response's own name for a level, since an index cannot tell True from 1."""
    response = fit.spec.schema.responses[name]
    return dict(zip(response.levels or (), response.labels, strict=True)).get(level, "")


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else f"{share:.1%}"


def _within(rows: pd.DataFrame, prefix: tuple[Hashable, ...], latent: str) -> pd.DataFrame:
    rows = rows[rows["group"] == prefix[0]] if prefix else rows
    return rows[rows["latent"] == latent] if "latent" in rows else rows


def _merged(fit: Fit, found: list[Section]) -> list[Section]:
    kept: list[Section] = []
    for own in found:
        at = next((at for at, other in enumerate(kept) if _alike(own, other)), None)
        if at is None:
            kept.append(own)
            continue
        first = kept[at]
        kept[at] = replace(
            first,
            legend=class_names(fit, first.latents[0]),  # the shares differ
            groups=tuple(dict.fromkeys(first.groups + own.groups)),
            latents=tuple(dict.fromkeys(first.latents + own.latents)),
        )
    return kept


def _alike(one: Section, other: Section) -> bool:
    if one.classes != other.classes or len(one.rows) != len(other.rows):
        return False
    return np.allclose(
        one.rows["estimate"], other.rows["estimate"], rtol=1e-9, atol=1e-12, equal_nan=True
    )


def _title(fit: Fit, own: Section) -> str:
    latents = listing(own.latents) if len(fit.spec.latents) > 1 else ""
    return "; ".join(filter(None, [latents, group_title(fit, own.groups)]))
