"""How survival times were observed: the `event` and `entry` columns."""

from __future__ import annotations

import numpy as np

from lcapy.arrays import Array
from lcapy.families.base import Extras
from lcapy.families.limited import limit


def is_followed(y: Array, extras: Extras) -> Array:
    """Which rows have their time, event and entry all known."""
    return ~(np.isnan(y) | np.isnan(extras.get("event", 0)) | np.isnan(extras.get("entry", 0)))


def follow_up_checks(y: Array, extras: Extras) -> dict[str, Array]:
    event, entry = limit(extras, "event", 1, len(y)), limit(extras, "entry", 0, len(y))
    return {
        "finite numbers > 0": np.isfinite(y) & (y > 0),
        "an event column of 1 (event) and 0 (censored)": (event == 0) | (event == 1),
        "an entry time that is at least 0 and before the exit time": (entry >= 0) & (entry < y),
    }


def censoring_times(rng: np.random.Generator, y: Array, extras: Extras) -> Array:
    """When each row's follow-up ends, or inf, by the conditional bootstrap.

    A censored row keeps its time. Any other draws one beyond its own from the Kaplan-Meier
    estimate of the censoring distribution (Davison and Hinkley 1997, section 3.5).
    """
    seen, entry = is_followed(y, extras), limit(extras, "entry", 0, len(y))
    censored = seen & (limit(extras, "event", 1, len(y)) == 0)
    times, leaving = np.unique(y[censored], return_counts=True)
    # An event that ties with a censoring time comes first, so it was never at risk of that one.
    gone = np.searchsorted(np.sort(y[seen]), times, side="right") - leaving
    at_risk = np.searchsorted(np.sort(entry[seen]), times) - gone
    hazard = np.append(0, np.cumsum(-np.log((1 - leaving / at_risk).clip(1e-300))))
    start = np.where(seen, np.searchsorted(times, y), np.searchsorted(times, entry, side="right"))
    index = np.searchsorted(hazard[1:], hazard[start] + rng.exponential(size=len(y)))
    return np.where(censored, y, np.append(times, np.inf)[index])
