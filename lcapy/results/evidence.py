"""Whether two likelihoods are of the same data."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.columns import label
from lcapy.design.components.regressed import family_extras
from lcapy.design.records import Records
from lcapy.design.responses import Response
from lcapy.errors import listing
from lcapy.families.pointmass import PointMass

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_SAME_ROWS = "Drop the rows that either model leaves out, then fit both again."
_SAME_LIMITS = "Give both the same upper=, lcensor= and rcensor=."
_CENSORING = ("lcensor", "rcensor", "upper")


def difference(a: Fit, b: Fit) -> str:
    """How two fits' data differ, with the remedy, or "". The order of rows does not matter."""
    if odd := set(a.spec.schema.responses) ^ set(b.spec.schema.responses):
        return f"only one of them has the response {listing(sorted(odd))}. Give both the same."
    if not np.isclose(a.nobs, b.nobs, rtol=1e-9, atol=0):
        return f"they have {a.nobs:,.10g} and {b.nobs:,.10g} cases. {_SAME_ROWS}"
    one, other = fingerprint(a), fingerprint(b)
    causes = (
        f"their responses differ in value or in which rows are used. {_SAME_ROWS}",
        "their weights differ. Give both the same weights= and freq=.",
        "one gives a density where the other gives a probability. Treat each response as "
        "continuous in both or as discrete in both, with the same censoring.",
    )
    for mine, theirs, cause in zip(one, other, causes, strict=True):
        if not np.allclose(mine, theirs, rtol=1e-11, atol=0):
            return cause
    if odd := {name for name, _ in _atoms(a) ^ _atoms(b)}:
        return (
            f"one gives a density where the other gives a probability, at the pointmass of "
            f"{listing(sorted(odd))}. Give both the same pointmass."
        )
    if a.bound is not None and b.bound is not None and _other_rows(a, b):
        return f"they use as many rows, but not the same ones. {_SAME_ROWS}"
    return _other_intervals(a, b)


def _other_intervals(a: Fit, b: Fit) -> str:
    """How two fits censor or bracket a response differently, or why that cannot be told."""
    one, other = intervals(a), intervals(b)
    for name in a.spec.schema.responses:
        if one is not None and other is not None:
            both = name in one and name in other
            if both and not np.allclose(one[name], other[name], rtol=1e-11, atol=0):
                return f"{name!r} lies in different intervals in each. {_SAME_LIMITS}"
            continue
        mine, theirs = _limits(a, name), _limits(b, name)
        if mine and theirs and (mine != theirs or any(isinstance(at, str) for _, at in mine)):
            return (
                f"one was saved without a record of the intervals in which {name!r} lies, so they "
                f"may differ. {_SAME_LIMITS} Fit the saved one again, with start= that fit."
            )
    return ""


def _limits(fit: Fit, name: str) -> set[tuple[str, str | float]]:
    """The options that censor or bracket a response, each with its column or number."""
    rules = fit.spec.schema.responses[name].rules
    return {pair for rule in rules for pair in rule.columns.items() if pair[0] in _CENSORING}


def intervals(fit: Fit) -> Mapping[str, Array] | None:
    """For each response that has censored or bracketed values, sums (4,) of their hashes.

    Saved files hold them, so the hash must never change. Those of release 0.1.0 give None.
    """
    if fit.stored is not None:
        return fit.stored.intervals
    responses = fit.spec.schema.responses.values()
    sums = {r.name: _intervals(fit, r.name) for r in responses if any(o.columns for o in r.rules)}
    return {name: own for name, own in sums.items() if own.any()}


def _intervals(fit: Fit, name: str) -> Array:
    sample, response = fit.design.sample, fit.spec.schema.responses[name]
    records, hashes = sample.records, np.zeros(sample.records.rows, np.uint64)
    for rule, family in zip(response.rules, response.families, strict=True):
        y = response.values(records.values[name], family)
        lower, upper = family.interval(y, family_extras(rule, records))
        wide = records.observed(name) & (lower < upper)
        # A limit may be stated as a number in one fit, and held in a Stata float in the other.
        ends = np.array([lower[wide], upper[wide]]).clip(-1e38, 1e38).astype(np.float32) + 0
        low, high = map(pd.util.hash_array, ends)
        hashes[wide] = pd.util.hash_array(low + pd.util.hash_array(high))
    return np.asarray(sample.row_weights @ hashes.view(np.uint16).reshape(-1, 4))


def _atoms(fit: Fit) -> set[tuple[str, float]]:
    """The values to which a pointmass gives a probability, where `fingerprint` sees a density."""
    found = set()
    for name, own in fit.spec.schema.responses.items():
        masses = [f.value for f in own.families if isinstance(f, PointMass) and not f.is_cure]
        for value, (rule, family) in product(masses, zip(own.rules, own.families, strict=True)):
            # Limits that differ by row may censor there, which gives a probability anyway.
            by_row = any(isinstance(rule.columns.get(key), str) for key in _CENSORING)
            extras = family_extras(rule, Records(1))
            if not by_row and family.is_density(np.array([value]), extras)[0]:
                found.add((name, value))
    return found


def fingerprint(fit: Fit) -> Array:
    """Sums over cases (3, 4) of hashes of their responses: plain, weighted, and with their kind.

    Sums do not change when rows are reordered, or merged under `freq`. Saved files hold them,
    so the hash must never change.
    """
    if fit.stored is not None:
        return fit.stored.fingerprint
    sample, responses = fit.design.sample, fit.spec.schema.responses
    values = kinds = np.zeros(sample.records.rows, np.uint64)
    for name in sorted(responses):
        own, density = _observations(responses[name], sample.records)
        values = pd.util.hash_array(values + pd.util.hash_array(own) + np.uint64(1))
        kinds = pd.util.hash_array(kinds + density.astype(np.uint64) + np.uint64(1))
    if sample.owner is not None:
        first = np.flatnonzero(np.diff(sample.owner, prepend=-1))
        values, kinds = np.add.reduceat(values, first), np.add.reduceat(kinds, first)
    plain, marked = (
        pd.util.hash_array(own).view(np.uint16).reshape(-1, 4) for own in (values, values + kinds)
    )
    return np.array([sample.counts @ plain, sample.weights @ plain, sample.weights @ marked])


def _observations(response: Response, records: Records) -> tuple[Array, Array]:
    """Each row's value as a number, infinite if it is unused, and whether it has a density."""
    stored, seen = records.values[response.name], records.observed(response.name)
    values = stored
    if response.levels is not None:
        values = np.array([_number(level) for level in response.levels])[stored]
    density = np.zeros(records.rows, bool)
    for rule, family in zip(response.rules, response.families, strict=True):
        density |= family.is_density(response.values(stored, family), family_extras(rule, records))
    return np.where(seen, np.nan_to_num(values, nan=-np.inf), np.inf) + 0.0, density & seen


def _number(level: object) -> float:
    if isinstance(level, float | bool):
        return float(level)
    return float(int(hashlib.sha256(label(level).encode()).hexdigest()[:12], 16))


def _other_rows(a: Fit, b: Fit) -> bool:
    """Whether the frames' labels clearly mean the same rows, and the fits use different ones."""
    names = list(a.spec.schema.responses)
    one, other = (own.design.sample.frame[names].iloc[own.design.sample.rows] for own in (a, b))
    if len(one) != len(other) or not (one.index.is_unique and other.index.is_unique):
        return False
    shared = one.index[one.index.isin(other.index)]
    return len(one) / 2 < len(shared) < len(one) and one.loc[shared].equals(other.loc[shared])
