"""Case counts, sampling weights, persons and the survey design."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import frames
from lcapy.design.columns import Reader
from lcapy.design.settings import Settings
from lcapy.errors import DataError, Diagnostic, listing

_FEW_CLUSTERS, _TOO_FEW_CLUSTERS = 30, 10
PROPORTIONS = (
    "freq= holds proportions, so the number of cases is unknown. Multiply them by the size of the "
    "sample, or of each group."
)


def weight_column(frame: pd.DataFrame, name: str | None, option: str) -> Array | None:
    """Weights for every row. Missing-value codes do not apply, since 99 is a fine count."""
    if name is None:
        return None
    values = Reader(frame)(name, f"{option}=").numbers(f"{option}=")
    for fault, bad in (("missing", np.isnan(values)), ("negative", values < 0)):
        if bad.any():
            raise DataError(
                f"{option}={name!r} is {fault} in {bad.sum():,} row(s), the first at index "
                f"{frame.index[bad.argmax()]!r}. Correct those weights or drop those rows."
            )
    if not values.any():
        raise DataError(f"{option}={name!r} is zero in every row, which leaves nothing to fit.")
    return values


def identifiers(frame: pd.DataFrame, name: str, option: str) -> tuple[Array, pd.Index]:
    """Codes in the order of the sorted identifiers, with -1 for missing, and the identifiers."""
    source = frames.series(frame, name, f"{option}=")
    try:
        codes, distinct = pd.factorize(source, sort=True)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"{option}={name!r} must hold numbers or labels: {error}.") from None
    if source.dtype.kind not in "iufbmM":
        blank = [
            at for at, value in enumerate(distinct) if isinstance(value, str) and not value.strip()
        ]
        codes = np.where(np.isin(codes, blank), -1, codes)
    return codes, pd.Index(distinct)


def by_person(values: Array, person: Array, ids: pd.Index, what: str) -> Array:
    """Give every row its person's one value, ignoring NaN; values that differ are an error."""
    known = ~np.isnan(values) if values.dtype.kind == "f" else np.ones(len(values), bool)
    own = np.full(len(ids), np.nan if values.dtype.kind == "f" else 0, values.dtype)
    own[person[known]] = values[known]
    differs = known & (own[person] != values)
    if differs.any():
        raise DataError(
            f"{what} varies within a person (id {listing(ids[np.unique(person[differs])], 3)}). "
            "A person has one class, so it must be the same in all of that person's rows."
        )
    return own[person]


@dataclass(frozen=True, eq=False)
class Survey:
    """Primary sampling units, including those that have no case in the likelihood.

    Attributes
    ----------
    cluster
        Each case's cluster; None if each case is its own.
    stratum
        Each case's stratum.
    sizes
        The number of primary sampling units in each stratum. It is zero in a stratum that has no
        case, which adds no variance and so no degrees of freedom.
    """

    cluster: Array | None
    stratum: Array
    sizes: Array


def survey(
    frame: pd.DataFrame, settings: Settings, in_design: Array, cases: Array, freq: Array | None
) -> Survey:
    """The design of the rows `in_design`, for the cases whose first rows are `cases`."""
    labels = pd.Index([0])
    stratum = np.zeros(len(frame), int)
    if settings.strata is not None:
        stratum, labels = _design_codes(frame, settings.strata, "strata", in_design)
    cluster = None
    if settings.cluster is not None:
        codes, distinct = _design_codes(frame, settings.cluster, "cluster", in_design)
        cluster = stratum * len(distinct) + codes  # numbers may restart in each stratum
        sizes = np.bincount(np.unique(cluster[in_design]) // len(distinct), minlength=len(labels))
        cluster = np.unique(cluster[cases], return_inverse=True)[1]
    else:
        rows = np.flatnonzero(in_design)
        if settings.id is not None:
            person = identifiers(frame, settings.id, "id")[0]
            rows = rows[np.unique(person[rows], return_index=True)[1]]
        counts = None if freq is None else freq[rows]
        sizes = np.bincount(stratum[rows], counts, minlength=len(labels))
    sizes[np.bincount(stratum[cases], minlength=len(sizes)) == 0] = 0
    lonely = (sizes > 0) & (sizes <= 1)
    if lonely.any() and settings.complex_sample:
        where = f"Stratum {listing(labels[lonely])} of {settings.strata!r} has"
        raise DataError(
            f"{where if settings.strata else 'The data have'} only one sampling unit, so no "
            "variance can be estimated. Merge such strata, or check cluster=."
        )
    return Survey(cluster, stratum[cases], sizes)


def few_clusters(design: Survey, settings: Settings) -> list[Diagnostic]:
    if design.cluster is None or settings.strata is not None:
        return []  # a stratified design's t distribution allows for its number of clusters
    count = int(design.cluster.max()) + 1
    if count >= _FEW_CLUSTERS:
        return []
    message = (
        f"The fitted rows lie in only {count} cluster(s) of {settings.cluster!r}, so the standard "
        "errors are unstable and tend to be too small. Treat tests and intervals as rough, or "
        "model the clusters as groups."
    )
    return [Diagnostic("few_clusters", message, count < _TOO_FEW_CLUSTERS)]


def _design_codes(
    frame: pd.DataFrame, name: str, option: str, rows: Array
) -> tuple[Array, pd.Index]:
    codes, distinct = identifiers(frame, name, option)
    if (absent := (codes < 0) & rows).any():
        raise DataError(
            f"{option}={name!r} is missing in {absent.sum():,} row(s). Fill it in or drop them."
        )
    return codes, distinct
