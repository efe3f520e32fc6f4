"""Observed against expected response patterns, as in poLCA's `predcell`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import assemble
from lcapy.design.records import Records
from lcapy.design.spec import Spec
from lcapy.engine import threads
from lcapy.engine.expectation import log_joint, normalize
from lcapy.errors import DataError, ModelError, listing
from lcapy.inference.identification import table_shape
from lcapy.report.table import Table
from lcapy.results import averages, labels

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

_MOST_EVALUATIONS = 50_000_000  # patterns times rows, when items have predictors


def patterns(fit: Fit) -> Table:
    """Each complete response pattern that occurs, with its observed and expected count.

    The expected count is the sum, over the cases that answered every item, of the pattern's
    probability given the case's predictors and group. Counts carry the fit's weights.

    Returns
    -------
    Table
        Indexed by group and by each item's level, with the columns `observed` and `expected`.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.patterns().frame.loc[(2, 2, 2, 2)].round(3).tolist()
    [42.0, 41.835]
    """
    spec, sample = fit.spec, fit.design.sample
    _check(spec)
    responses = spec.schema.responses
    complete = np.all([sample.records.observed(name) for name in responses], axis=0)
    if not complete.any():
        raise DataError("No case answered every item, so there are no patterns. Use residuals().")
    rows = np.flatnonzero(complete)
    everyone = averages.Rows(sample.records.take(rows), sample.weights[rows])
    levels = [[labels.natural(level) for level in own.levels or ()] for own in responses.values()]
    keys, counts = [], []
    for group, prefix in labels.groups(spec):
        own = everyone.in_group(group)
        if not own.records.rows:
            continue
        answers = np.array([own.records.values[name] for name in responses])
        codes, inverse = np.unique(answers, axis=1, return_inverse=True)
        with threads.numerics():
            expected = _expected(fit, codes, own, group)
        counts.append(np.column_stack([np.bincount(inverse.ravel(), own.weights), expected]))
        keys += [(*prefix, *map(list.__getitem__, levels, pattern)) for pattern in codes.T]
    group_name = spec.schema.settings.group
    index = labels.index(keys, [*([group_name] if group_name else []), *responses])
    notes = []
    if not complete.all():
        notes.append(
            f"{sample.counts[~complete].sum():,.10g} case(s) with a missing item are not counted. "
            "Unless items are missing completely at random, the rest may depart from the model."
        )
    return Table(
        pd.DataFrame(np.vstack(counts), index, ["observed", "expected"]),
        f"Response patterns of {listing(responses, 40)}",
        facts=labels.sample_facts(fit),
        notes=notes,
        rows=[
            (*map(str, key[: bool(group_name)]), _spelled(key[bool(group_name) :])) for key in keys
        ],
        formats={"observed": ".7g", "expected": ".3f"},
    )


def _spelled(pattern: tuple[object, ...]) -> str:
    texts = [str(level) for level in pattern]
    return (", " if any(" " in text for text in texts) else " ").join(texts)


def _check(spec: Spec) -> None:
    if spec.schema.settings.id is not None:
        raise ModelError("patterns() needs one row for each case, so it does not apply with id=.")
    responses = spec.schema.responses
    if table_shape(spec) is None:
        others = [n for n, r in responses.items() if not r.levels or r.rules[0].columns]
        raise ModelError(
            f"patterns() needs categorical items with no offset, which {listing(others)} are not."
        )
    used = {name for terms in spec.schema.terms.values() for name in terms.variables}
    if paths := [name for name in responses if name in used]:
        raise ModelError(
            f"patterns() does not apply when an item, here {listing(paths)}, predicts another. "
            "State the dependence with ~~ instead."
        )


def _expected(fit: Fit, codes: Array, rows: averages.Rows, group: int | None) -> Array:
    spec, count = fit.spec, codes.shape[1]
    responses = spec.schema.responses
    texts = {rule.predictors for own in responses.values() for rule in own.rules}
    if texts <= {"0", "1"}:  # then only the class shares differ from row to row
        values = dict(zip(responses, codes, strict=True))
        records = Records(count, values, group=None if group is None else np.full(count, group))
        model = assemble.model(spec, assemble.Units(records, np.ones(count)), spec.measurements)
        shares = averages.share_values(spec, fit.theta, rows, group, list(spec.latents))
        return np.asarray(rows.weights.sum() * shares.ravel() @ np.exp(log_joint(model, fit.theta)))
    if count * rows.records.rows > _MOST_EVALUATIONS:
        raise ModelError(
            f"With predictors of the items, {count:,} patterns are too many to average over "
            f"{rows.records.rows:,} distinct rows. Use residuals()."
        )

    def total(pattern: Array) -> float:
        answers = np.repeat(pattern[:, None], rows.records.rows, axis=1)
        records = replace(rows.records, values=dict(zip(responses, answers, strict=True)))
        model = assemble.model(spec, assemble.Units(records, rows.weights))
        return float(np.exp(normalize(log_joint(model, fit.theta))[0]) @ rows.weights)

    return np.array([total(pattern) for pattern in codes.T])
