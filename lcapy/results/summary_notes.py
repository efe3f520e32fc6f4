"""The text around a summary's numbers: what was modelled, held equal, searched and found."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lcapy.design.components.regressed import Predicted
from lcapy.design.equalities import is_shared
from lcapy.design.plan import Rule
from lcapy.design.responses import WITH_LEVELS, Response
from lcapy.design.spec import Spec
from lcapy.errors import listing
from lcapy.families import Family

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_FAMILY_OPTIONS = ("dispersion", "metric", "value")


def heading(**texts: object) -> list[str]:
    """Lines such as `Family   : poisson`, leaving out any that is empty."""
    return [f"{name:<9}: {text}" for name, text in texts.items() if text != ""]


def responses(spec: Spec) -> list[str]:
    """One block of lines for each set of responses that are modelled alike."""
    alike: dict[tuple[str, ...], dict[str, None]] = {}
    for response in spec.schema.responses.values():
        for rule, family in zip(response.rules, response.families, strict=True):
            alike.setdefault(tuple(_modelled(response, rule, family)), {})[response.name] = None
    return [
        "\n".join([*heading(Response=listing(names, 40)), *lines]) for lines, names in alike.items()
    ]


def _modelled(response: Response, rule: Rule, family: Family) -> list[str]:
    levels = ""
    if family.name in WITH_LEVELS:
        first, *rest = response.labels
        levels = {
            "bernoulli": f"{first}, {rest[0]} (success)",
            "categorical": ", ".join([f"{first} (base)", *rest]),
            "ordinal": " < ".join(response.labels),
        }[family.name]
    options = rule.columns | {k: rule.options[k] for k in _FAMILY_OPTIONS if k in rule.options}
    stated = f"{response.latent}[{', '.join(str(at + 1) for at in rule.classes)}]"
    return heading(
        Equation=stated if len(response.rules) > 1 else "",
        Family=family.name,
        Link=family.link,
        Levels=levels,
        Options=", ".join(f"{option}={value}" for option, value in options.items()),
    )


def notes(fit: Fit) -> list[str]:
    findings = [
        f"{'Warning' if own.warns else 'Note'} ({own.code}): {own.message}"
        for own in sorted(fit.diagnostics, key=lambda own: not own.warns)
    ]
    lines = [f"Model: {fit.graph}", *_held_equal(fit.spec), _searched(fit), *fit.notes]
    return [line for line in (*lines, fit.covariance.note, *findings) if line]


def _held_equal(spec: Spec) -> Iterator[str]:
    settings = spec.schema.settings
    if shared := dict.fromkeys(_shared_by_classes(spec)):
        yield f"Equal across classes: {listing(shared, 8)}. To free them, add equal=none."
    if settings.group is not None:
        held = " and ".join(w for w in settings.invariant if w in ("measurement", "shares"))
        yield (
            f"Equal across the groups of {settings.group}: {held or 'nothing'}. "
            "Change this with invariant=."
        )
    if "waves" in settings.invariant:
        yield "Measurement is equal across waves."
    if "transitions" in settings.invariant:
        yield "Transitions are equal across waves."
    if settings.constraints:
        yield f"Constraints: {'; '.join(settings.constraints)}"


def _shared_by_classes(spec: Spec) -> Iterator[str]:
    for own in spec.measurements:
        if spec.latents[own.latent] < 2:
            continue
        if isinstance(own, Predicted):
            yield from (str(label) for label in own.labels if is_shared(spec.plan, own, label))
        elif {"all", "intercepts"} & set(own.responses[0].rules[0].equal):
            yield own.responses[0].name


def _searched(fit: Fit) -> str:
    run = fit.run
    if math.prod(fit.spec.shape) == 1 or run.degenerate:
        return ""
    if run.chosen:
        return (
            f"This is a lower local maximum, from fit.maxima; the best is {run.maxima[0].llf:.8g}."
        )
    if run.start != "random":
        whose = "Stata's default" if run.start == "stata" else "the given"
        return f"Only {whose} start was run, so this may be a local maximum."
    parts = [f"{run.hits} of {run.starts} random starts reached this maximum"]
    if run.stopped:
        parts.append(f"{run.stopped} fell behind and {_were(run.stopped)} stopped")
    if run.collapsed:
        parts.append(
            f"{run.collapsed} collapsed onto a few values and {_were(run.collapsed)} discarded"
        )
    return f"{'; '.join(parts)}."


def _were(count: int) -> str:
    return "was" if count == 1 else "were"
