"""How classes, groups and levels are named in results."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lcapy.design.columns import Level
from lcapy.design.spec import Spec
from lcapy.errors import ModelError, listing, suggest

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def classes(fit: Fit, latent: str) -> list[Hashable]:
    """A latent variable's labels, or else its numbers from 1."""
    return list(fit.class_labels.get(latent, range(1, fit.spec.latents[latent] + 1)))


def class_number(fit: Fit, latent: str, given: object) -> int:
    """The class, from 0, that a label or a number from 1 means."""
    for names in (classes(fit, latent), range(1, fit.spec.latents[latent] + 1)):
        if isinstance(given, Hashable) and given in names:
            return list(names).index(given)
    raise ModelError(
        f"There is no class {given!r}. The classes are {listing(classes(fit, latent), 12)}."
    )


def one_latent(spec: Spec, latent: str | None) -> str:
    """The latent variable that is meant, which must be named if there are several."""
    if latent is None and len(spec.latents) > 1:
        raise ModelError(f"Say which latent variable with latent=: {listing(spec.latents)}.")
    if latent is not None and latent not in spec.latents:
        raise ModelError(f"There is no latent variable {latent!r}.{suggest(latent, spec.latents)}")
    return next(iter(spec.latents)) if latent is None else latent


def natural(level: Level) -> Hashable:
    """A level as the user wrote it: 2 for a column of whole numbers, not 2.0."""
    return int(level) if isinstance(level, float) and level % 1 == 0 else level


def groups(spec: Spec) -> list[tuple[int | None, tuple[Hashable, ...]]]:
    """Each group's code and its part of an index; without groups, one with neither."""
    if spec.schema.groups is None:
        return [(None, ())]
    return [(code, (natural(level),)) for code, level in enumerate(spec.schema.groups)]


def group_level(spec: Spec) -> list[str]:
    """The name of the groups' level in an index, if there is one."""
    return [] if spec.schema.groups is None else ["group"]


def group_heading(fit: Fit, prefix: tuple[Hashable, ...]) -> tuple[str, ...]:
    return tuple(f"{fit.spec.schema.settings.group}={own}" for own in prefix)


def index(keys: Sequence[tuple[Hashable, ...]], names: Sequence[str]) -> pd.Index:
    """An index whose levels keep the order in which they appear, so that lookups need no sort."""
    if len(names) == 1:
        return pd.Index([key[0] for key in keys], name=names[0], tupleize_cols=False)
    levels, codes = [], []
    for column in zip(*keys, strict=True) if keys else [()] * len(names):
        distinct = {value: at for at, value in enumerate(dict.fromkeys(column))}
        # True and 1 must share a label, and only 1 can stand for both.
        shown = {value: value for value in column if not isinstance(value, bool)}
        levels.append(pd.Index([shown.get(own, own) for own in distinct], tupleize_cols=False))
        codes.append([distinct[value] for value in column])
    return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)


def sample_facts(fit: Fit) -> list[tuple[str, str]]:
    """The lines at the top right of every table."""
    what = "persons" if fit.spec.schema.settings.id is not None else "obs"
    facts = [(f"Number of {what}", f"{fit.nobs:,.10g}")]
    if fit.covariance.df is not None:
        facts.append(("Design df", f"{fit.covariance.df:,.10g}"))
    return facts
