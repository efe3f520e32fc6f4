"""Fit a pasted poLCA formula or call."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lcapy import limits
from lcapy.design.columns import Reader, label, missing_codes
from lcapy.design.frames import as_frame
from lcapy.errors import ModelError, listing
from lcapy.graph import ModelGraph
from lcapy.pasted.keywords import checked, equivalent_call, merged
from lcapy.results import estimation
from lcapy.results.fit import Fit
from lcapy.results.run import whole
from lcapy.syntax.polca import read_call, translate


def polca(
    formula: str,
    data: Any,
    nclass: int | None = None,
    nrep: int | None = None,
    na_rm: bool | None = None,
    probs_start: Any = None,
    **keywords: Any,
) -> Fit:
    """Fit a poLCA model: categorical items, listwise deletion and outer-product errors.

    Parameters
    ----------
    formula : str
        ``"cbind(a, b, c) ~ x"``, where x predicts class membership, or a whole ``poLCA(...)``
        call. An argument that contradicts the call is an error.
    data : pandas or polars DataFrame
        It is never changed. Items need not be coded from 1.
    nclass : int, default 2
        The number of classes.
    nrep : int, optional
        The number of random starts. The default is the search of `fit`, not one start.
    na_rm : bool, default True
        Whether to drop rows with a missing item.
    probs_start : list or dict, optional
        For each item, in order or by name, its probabilities (classes, levels). Without `nrep`
        this is the only start, and the classes keep its order.
    **keywords
        Those of `fit`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.polca("cbind(A, B, C, D) ~ 1", lc.datasets.load("values"), nclass=2)
    >>> fit.lcprob().frame["std_err"].round(4).tolist()
    [0.0561, 0.0561]
    """
    frame, call, keywords = as_frame(data), read_call(formula), checked(keywords)
    if na_rm is not None and not isinstance(na_rm, bool):
        raise ModelError(f"na_rm must be True or False, not {na_rm!r}.")
    if call.probs_start and probs_start is None:
        raise call.probs_start.error("R objects cannot be read. Pass these as probs_start=.")
    said = merged(
        {"nclass": call.nclass, "nrep": call.nrep, "na_rm": call.na_rm},
        {"nclass": nclass, "nrep": nrep, "na_rm": na_rm},
        "the pasted call",
    )
    classes = said.get("nclass", keywords.get("classes", 2))
    graph = translate(call.formula, classes, list(frame.columns))
    stated: dict[str, Any] = {}
    if "na_rm" in said:
        stated["missing"] = "listwise" if said["na_rm"] else "available"
    if probs_start is not None:
        reader = Reader(frame, missing_codes(keywords.get("na_values"), frame))
        stated["start"] = _start(probs_start, graph, reader)
    if "nrep" in said and whole("nrep", said["nrep"], 1, limits.STARTS) > ("start" in stated):
        stated["starts"] = said["nrep"]
    defaults = {"missing": "listwise"}
    if not keywords.keys() & {"weights", "cluster", "strata"}:
        defaults["vce"] = "opg"
    options: dict[str, Any] = defaults | merged(stated, keywords, "nrep, na_rm or probs_start")
    result = estimation.fit(graph, frame, **options)
    return replace(result, notes=(*result.notes, equivalent_call(options), *call.notes))


def _start(probs: Any, graph: ModelGraph, reader: Reader) -> dict[str, float]:
    """poLCA's list of matrices as probabilities by name."""
    items, classes = [str(name) for name in graph.equations[0].responses], graph.latents[0].classes
    if isinstance(probs, Mapping) and set(probs) == set(items):
        probs = [probs[item] for item in items]
    if not isinstance(probs, list | tuple | np.ndarray) or len(probs) != len(items):
        raise ModelError(f"probs_start needs one matrix for each of {listing(items, 12)}.")
    values = {}
    for item, given in zip(items, probs, strict=True):
        levels = reader(item, "an item", labels=True).levels or ()
        try:
            matrix = pd.DataFrame(given).to_numpy(float)
        except (TypeError, ValueError):
            matrix = np.empty(0)
        if matrix.shape != (classes, len(levels)):
            raise ModelError(
                f"probs_start for {item} must have {classes} rows, one for each class, of "
                f"{len(levels)} probabilities, for {listing(map(label, levels))}."
            )
        for (row, column), value in np.ndenumerate(matrix):
            values[f"P({item}={label(levels[column])})[{row + 1}]"] = float(value)
    return values
