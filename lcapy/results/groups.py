"""The measurement-invariance table of a model with known groups."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design.binding import Design, bind
from lcapy.engine import search, threads
from lcapy.engine.expectation import Workspace
from lcapy.engine.race import race_starts
from lcapy.errors import ModelError, suggest
from lcapy.report.table import Table
from lcapy.results import labels, marginals, ordering

if TYPE_CHECKING:
    from lcapy.results.fit import Fit

# What the groups share in each model; each is nested in the one before.
_MODELS = {"free": (), "measurement": ("measurement",), "shares": ("measurement", "shares")}
_MOST_GROUPS = 5  # whose own estimates start a model in which they are shared
_MOST_ROUNDS = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Invariance(Table):
    """The table that `Fit.invariance` returns. `table[name]` is the fit of that row.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("smoke..steal ~ 1 | C(2)", lc.datasets.load("risk"), group="sex")
    >>> fit.invariance()["free"].n_params
    26
    """

    fits: Mapping[str, Fit]

    def __getitem__(self, name: str) -> Fit:
        if not isinstance(name, str) or name not in self.fits:
            raise ModelError(f"There is no model {name!r}.{suggest(name, self.fits)}")
        return self.fits[name]


def invariance(fit: Fit) -> Invariance:
    """Fit and test the models in which the groups share nothing, measurement, and shares too.

    Each model also starts from the others' solutions, so that the log likelihoods are in order.
    What is held equal across waves stays so.

    Returns
    -------
    Invariance
        The rows are "free", "measurement" and "shares", and `table[name]` is that fit. `LR`, `df`
        and `p` test a row against the one above. A test that does not apply is NaN, with the
        reason below the table. `lcapy.compare(table.fits)` has the other criteria.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("smoke..steal ~ 1 | C(2)", lc.datasets.load("risk"), group="sex")
    >>> fit.invariance().frame["df"].tolist()
    [nan, 12.0, 1.0]
    """
    from lcapy.results.comparison import compare, lrtest
    from lcapy.results.estimation import warn

    fits = _fit_all(fit)
    compared = compare(dict(fits.items()))
    tests = pd.DataFrame(np.nan, compared.frame.index, ["LR", "df", "p"])
    notes = [
        f"Equal across the groups of {fit.spec.schema.settings.group}: nothing (free), then "
        "measurement, then shares too. LR tests each model against the one above."
    ]
    for larger, smaller in zip(_MODELS, list(_MODELS)[1:], strict=False):
        try:
            test = lrtest(fits[larger], fits[smaller])
        except ModelError as error:
            notes.append(f"{smaller} is not tested against {larger}. {error}")
            continue
        tests.loc[smaller] = [test.statistic, test.df, test.pvalue]
        if np.isnan(test.pvalue):
            notes.append(f"{smaller} has no p-value, because {test.reason}")
    for name, own in fits.items():
        new = [found for found in own.diagnostics if found not in fit.diagnostics]
        warn([replace(found, message=f'Model "{name}": {found.message}') for found in new])
    formats: dict[Hashable, str] = {"LR": ".3f", "df": ".0f", "p": ".4f"}
    return Invariance(
        compared.frame[["llf", "n_params", "BIC"]].join(tests),
        "Measurement invariance",
        facts=labels.sample_facts(fit),
        notes=[*notes, *compared.notes],
        flags=[flag for flag in compared.flags or () if flag[1] == "BIC"],
        formats={**(compared.formats or {}), **formats},
        fits=fits,
    )


def _fit_all(fit: Fit) -> dict[str, Fit]:
    from lcapy.results.estimation import estimate

    designs, fits = _designs(fit), dict[str, "Fit"]()
    for _ in range(_MOST_ROUNDS):
        before = dict(fits)
        for name, design in reversed(designs.items()):
            known = fits.get(name, fit if _is_model(fit, name) else None)
            others = [own for own in (fit, *fits.values()) if own is not known]
            starts = _starts(design, others if known is None else [known, *others])
            if known is None or known.run.start != "random" or _can_beat(design, starts, known):
                known = estimate(design, fit.covariance.kind, fit.run.effort, extra=starts)
                known = replace(known, term_labels=fit.term_labels, level=fit.level)
            fits[name] = known
        if fits == before:
            break
    return {name: fits[name] for name in _MODELS}


def _is_model(fit: Fit, name: str) -> bool:
    shared = {"measurement", "shares"} & set(fit.spec.schema.settings.invariant)
    return shared == set(_MODELS[name]) and not fit.run.chosen


def _designs(fit: Fit) -> dict[str, Design]:
    settings = fit.spec.schema.settings
    if settings.group is None:
        raise ModelError("invariance() compares known groups. Fit the model with group=.")
    if max(fit.spec.shape) == 1:
        raise ModelError("invariance() needs two or more classes. Use lc.lrtest for one.")
    if settings.constraints:
        raise ModelError(
            "invariance() cannot carry constraints= over, because the parameters have other names "
            "in each model. Fit each with its own invariant= and constraints=, and use lc.lrtest."
        )
    waves = tuple(word for word in settings.invariant if word not in _MODELS)
    frame = fit.design.sample.frame
    return {
        name: bind(fit.graph, frame, replace(settings, invariant=(*words, *waves)))
        for name, words in _MODELS.items()
    }


def _starts(design: Design, sources: list[Fit]) -> Array:
    """The sources' solutions as starting values. What they leave to each group gives several."""
    groups = range(len(design.spec.schema.groups or ()))
    largest = sorted(groups, key=lambda group: -marginals.cases(sources[0], group))[:_MOST_GROUPS]
    with threads.numerics():
        starts = [
            ordering.transferred(ordering.as_stated(own.spec), own.theta, design.spec, group)
            for own in sources
            for group in largest
        ]
        return design.problem.space.project(np.unique(starts, axis=0))


def _can_beat(design: Design, starts: Array, known: Fit) -> bool:
    problem, least = design.problem, known.llf + search.SAME
    with threads.numerics():
        rough = race_starts(problem, Workspace(problem.model), starts, 1, None, known.llf).maxima
    return any(
        own.llf > least and not search.from_start(problem, own.theta).degenerate for own in rough
    )
