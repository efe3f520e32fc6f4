"""The data as a Stata command sees them: its numbers, and its rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lcapy.arrays import Array
from lcapy.design import frames
from lcapy.design.columns import Column, Reader, missing_codes
from lcapy.errors import DataError, ModelError, listing
from lcapy.families import COLUMN_OPTIONS
from lcapy.graph import ModelGraph, unused_name
from lcapy.syntax.stata import Condition, Translation, evaluate
from lcapy.syntax.stata.families import NOMINAL, ORDINAL
from lcapy.syntax.stata.translation import OBSERVED_LIMITS

_BINARY = ("logit", "probit", "cloglog", "bernoulli")


class StataData:
    """A private `frame`, with the `graph` and `keywords` under which `fit` sees what Stata sees.

    Rows that Stata leaves out get a count of zero. So they stay in predictions, and out of any
    analysis that fits the frame again.
    """

    def __init__(self, said: Translation, frame: pd.DataFrame, keywords: dict[str, Any]) -> None:
        self.said, self.frame, self.keywords = said, frame, dict(keywords)
        self.na_values = missing_codes(keywords.get("na_values"), frame)
        self.notes: list[str] = []
        self.kept = np.ones(len(frame), bool)
        if not len(frame):
            raise DataError("The data have no rows.")
        if said.where is not None:
            self._leave_out(~self._meets(said.where), "by if or in")
        inside = None if said.subpop is None else self._meets(said.subpop)
        self._use_codes()
        self._leave_out_unweighted()
        self._leave_out_truncated()
        if said.survey:
            self._survey(inside)
        for name, options in self._responses():
            if options["family"] in _BINARY:
                self._nonzero_is_one(name, must_vary=True)
            if isinstance(options.get("event"), str):
                self._nonzero_is_one(options["event"], must_vary=False)
        self.graph = self._with_observed_limits()
        if not self.kept.all():
            self._count_kept_rows()

    def numbers(self, name: str) -> Array:
        """A column's numbers, or the codes behind its value labels."""
        source = frames.series(self.frame, name, "in the command")
        if _is_labelled(source):
            if (codes := self._codes(name)) is None:
                raise DataError(
                    f"The command needs Stata's numbers for {name!r}, but the column has only "
                    f"labels ({listing(map(repr, source.cat.categories), 3)}). Read the file with "
                    "lc.read, which keeps both, or with convert_categoricals=False."
                )
            absent = self._read(source, name).missing
            source = source.map(codes).astype(float).mask(absent)
        return self._read(source, name).numbers("as in Stata; write i. before a factor")

    def _read(self, source: pd.Series, name: str) -> Column:
        return Reader(source.to_frame(name), self.na_values)(name, "in the command")

    def _codes(self, name: str) -> dict[Any, float] | None:
        codes = self.frame.attrs.get("codes", {}).get(name, {})
        usable = (isinstance(codes.get(v), int | float) for v in self.frame[name].dropna().unique())
        return codes if codes and all(usable) else None

    def _responses(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for equation in self.said.graph.equations:
            for name in equation.responses:
                yield str(name), dict(equation.options)

    def _meets(self, condition: Condition) -> Array:
        columns: dict[str, Any] = {"": self.kept}  # a condition on _n alone still needs a length
        quantities = condition.quantities()
        for name in condition.columns():
            source = frames.series(self.frame, name, "in the condition")
            if source.dtype.kind in "iufb" or (
                name in quantities and isinstance(source.dtype, pd.CategoricalDtype)
            ):
                columns[name] = self.numbers(name)
            elif source.dtype.kind in "mM":
                raise DataError(f"The condition reads the dates {name!r}. Make them numbers first.")
            else:
                columns[name] = source
        return evaluate(condition, columns)

    def _leave_out(self, rows: Array, why: str) -> None:
        if count := np.count_nonzero(rows & self.kept):
            self.kept &= ~rows
            if not self.kept.any():
                raise DataError(f"No rows are left to fit: the last {count:,} were left out {why}.")
            self.notes.append(f"{count:,} row(s) were left out {why}.")

    def _use_codes(self) -> None:
        """Replace labels by numbers wherever the numbers matter; elsewhere labels print better."""
        needed, optional = list(self.said.quantities), list(self.said.factors)
        for name, options in self._responses():
            family = options["family"]
            by_label = family in (*_BINARY, *NOMINAL, *ORDINAL)
            by_label &= not isinstance(options.get("base"), float)
            (optional if by_label else needed).append(name)
            needed += [
                value
                for option, value in options.items()
                if option in (*COLUMN_OPTIONS, "offset", "exposure") and value in self.frame
            ]
        needed += [self.keywords[key] for key in ("freq", "weights") if key in self.keywords]
        for name in optional:
            source = frames.series(self.frame, name, "in the command")
            if name in self.said.factors and source.dtype.kind == "f":
                if (self.numbers(name)[self.kept] % 1 > 0).any():
                    raise DataError(
                        f"The factor variable {name!r} has fractions. In an interaction, write "
                        f"c.{name} for a continuous variable."
                    )
            elif _is_labelled(source) and (codes := self._codes(name)):
                order = [codes[level] for level in source.cat.categories if level in codes]
                if self.na_values or order != sorted(order):  # na_values may list codes
                    needed.append(name)
        coded = []
        for name in dict.fromkeys(needed):
            source = frames.series(self.frame, name, "in the command")
            if source.dtype.kind not in "iuf":
                coded += [name] if _is_labelled(source) else []
                self.frame[name] = self.numbers(name)
        if coded:
            self.notes.append(f"Codes stand in for the value labels of {listing(coded)}.")

    def _nonzero_is_one(self, name: str, must_vary: bool) -> None:
        source = frames.series(self.frame, name, "a response")
        codes = self._codes(name) if _is_labelled(source) else None
        levels = self._read(source, name).take(self.kept).levels or ()
        if codes is None and any(isinstance(level, str) for level in levels):
            if len(levels) == 2:
                self.notes.append(f"{name} has no codes, so {levels[1]!r} is taken as success.")
            return
        values = self.numbers(name)
        seen = np.unique(values[self.kept & ~np.isnan(values)])
        if must_vary and len(seen) > 1 and 0 not in seen:
            raise DataError(
                f"{name!r} has the values {listing(seen.tolist())}. Stata takes any nonzero value "
                "as a success, so this outcome does not vary. Recode it to 0 and 1, or use lc.fit, "
                "which takes the higher of two values as the success."
            )
        if np.isin(seen, (0, 1)).all():
            return
        if name in (*self.said.quantities, *self.said.factors):
            raise DataError(
                f"{name!r} is both a binary outcome and a predictor, and has the values "
                f"{listing(seen.tolist())}. Recode it to 0 and 1, or predict from a copy."
            )
        self.frame[name] = np.where(np.isnan(values), np.nan, values != 0)
        self.notes.append(f"Any nonzero value of {name} counts as 1, as in Stata.")

    def _leave_out_unweighted(self) -> None:
        for key in ("freq", "weights", "cluster", "strata"):
            if (name := self.keywords.get(key)) is not None:
                source = frames.series(self.frame, name, f"{key}=")
                self._leave_out(source.isna().to_numpy(), f"for a missing {name}")
                if key == "weights" and not self.said.survey:
                    self._leave_out(source.isin([0]).to_numpy(), "for a weight of zero")

    def _leave_out_truncated(self) -> None:
        beyond = np.ones(len(self.frame), bool)
        for name, options in self._responses():
            if options["family"] != "truncreg":
                return
            low, high = (
                self.numbers(limit) if isinstance(limit, str) else limit
                for limit in (options.get("ltrunc", -np.inf), options.get("rtrunc", np.inf))
            )
            values = self.numbers(name)
            beyond &= (values <= low) | (values >= high)
        self._leave_out(beyond, "at or beyond the limits of truncation")

    def _survey(self, inside: Array | None) -> None:
        keywords = self.keywords
        if not (self.said.declares_design or keywords.keys() & {"weights", "cluster", "strata"}):
            raise ModelError(
                "svy: needs a design. Put the svyset command before it, or pass weights=, "
                "cluster= and strata=."
            )
        if inside is not None:
            if "subpop" in keywords:
                raise ModelError("subpop= conflicts with the command's subpop(). Keep one.")
            keywords["subpop"] = self._added("_subpop", inside * 1, "1 in the subpopulation")
        if "strata" not in keywords:
            keywords["strata"] = self._added("_strata", 1, "1, since the design has one stratum")
        elif "subpop" in keywords:
            strata = self.frame[keywords["strata"]]
            reached = strata.isin(strata[self._inside()].unique()).to_numpy()
            if reached.any():
                self._leave_out(~reached, "in strata with no member of the subpopulation")

    def _inside(self) -> Array:
        if "subpop" not in self.keywords:
            return self.kept.copy()
        inside: Array = self.kept & (np.nan_to_num(self.numbers(self.keywords["subpop"])) != 0)
        return inside

    def _with_observed_limits(self) -> ModelGraph:
        """Tobit's bare `ll` and `ul` are the extremes of the rows that are fitted."""
        equations = []
        for equation in self.said.graph.equations:
            options = dict(equation.options)
            for option, mark in OBSERVED_LIMITS.items():
                if options.get(option) == mark:
                    values = self._fitted_values(str(equation.responses[0]))
                    options[option] = float(values.min() if option == "lcensor" else values.max())
            equations.append(replace(equation, options=tuple(options.items())))
        return replace(self.said.graph, equations=tuple(equations))

    def _fitted_values(self, response: str) -> Array:
        rows = self._inside()
        for name in (response, *self.said.quantities, *self.said.factors):
            rows &= ~self._read(self.frame[name], name).missing
        if "freq" in self.keywords:
            rows &= self.frame[self.keywords["freq"]].to_numpy(float, na_value=0) > 0
        if not rows.any():
            raise DataError(f"No complete row is left to give the limits of {response!r}.")
        values: Array = self.numbers(response)[rows]
        return values

    def _count_kept_rows(self) -> None:
        freq, weights = self.keywords.get("freq"), self.keywords.get("weights")
        counts = 1 if freq is None else self.frame[freq].to_numpy(float, na_value=0)
        meaning = f"{freq or 1} in the rows that are kept and 0 elsewhere"
        self.keywords["freq"] = self._added("_sample", np.where(self.kept, counts, 0), meaning)
        if weights is not None and not (self.frame[weights].fillna(-1)[~self.kept] >= 0).all():
            values = np.where(self.kept, self.frame[weights].to_numpy(float, na_value=0), 0)
            self.keywords["weights"] = self._added("_weight", values, f"{weights} in those rows")

    def _added(self, stem: str, values: Any, meaning: str) -> str:
        name = unused_name(stem, self.frame.columns)
        self.frame[name] = values
        self.notes.append(f"The added column {name} is {meaning}.")
        return name


def _is_labelled(source: pd.Series) -> bool:
    return isinstance(source.dtype, pd.CategoricalDtype) and any(
        isinstance(category, str) for category in source.cat.categories
    )
