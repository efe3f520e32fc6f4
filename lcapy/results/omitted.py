"""What results say when they meet a term that was omitted as collinear."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from lcapy.design.components.regressed import Side
from lcapy.design.records import Records
from lcapy.design.spec import Spec
from lcapy.errors import Diagnostic, listing
from lcapy.results.scenarios import inputs_of


def any_in(spec: Spec) -> bool:
    return bool(inputs_of(spec.components).reduced)


def caution(spec: Spec, records: Records, results: str, everywhere: Collection[str] = ()) -> None:
    """Warn of the rows whose `results` depend on an omitted term.

    A response's equation counts in the rows that have the response, or else `everywhere`.
    """
    from lcapy.results.estimation import warn

    rows, terms = np.zeros(records.rows, bool), list[str]()
    for own in spec.components:
        for equation in inputs_of([own]).reduced:
            if equation.terms.text not in records.designs:
                continue
            used = records.in_group(own.group)
            if isinstance(equation, Side) and (name := equation.response) not in everywhere:
                used = used & (name in records.values and records.observed(name))
            if (odd := used & ~equation.estimable(records)).any():
                rows, terms = rows | odd, terms + equation.omitted
    if terms:
        message = (
            f"{rows.sum():,} row(s) have a level or combination of predictors that an equation was "
            f"not fitted to. Their {results} take the omitted {listing(dict.fromkeys(terms))} to "
            "have no effect, about which the data say nothing."
        )
        warn([Diagnostic("collinear", message)])


def notes(spec: Spec, response: str | None = None) -> list[str]:
    """That average means may leave rows out. It reads no rows, since a loaded fit has none."""
    names = dict.fromkeys(
        own.response
        for own in inputs_of(spec.components).reduced
        if isinstance(own, Side)
        and own.scaling.aliases is not None
        and response in (None, own.response)
    )
    note = (
        f"The averages for {listing(names)} leave out any row whose prediction needs an omitted "
        "term, as at a level where the response was never observed."
    )
    return [note] if names else []
