"""Refit published results, and write them beside ours to docs/published.md.

Usage: python benchmarks/published.py [REFERENCE_FOLDER]
"""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import lcapy as lc

ROOT = Path(__file__).resolve().parents[1]
Case = dict[str, Any]
Row = tuple[str, ...]

COLUMNS = ("Model", "n", "Figure", "Published", "lcapy")
PROFILES = {
    "equal_variances_no_covariances": "",
    "free_variances_no_covariances": ", equal=none",
    "equal_variances_equal_covariances": ", covariance=unstructured",
    "free_variances_free_covariances": ", covariance=unstructured, equal=none",
}
SINGLE_MODELS = {
    "ug_ex7_3": "u1..u4 ~ 1 | C(2)",
    "ug_ex7_6": "u1..u4 ~ 1 | C(2), family=ordinal",
    "direct_effect_lpa": "y1..y4 ~ 1 | C(2), equal=slopes; y3 ~ z",
    "lsay_math_onestep_tech10": "enjoym..mathjob + female + mathirt ~ 1 | C(4)",
    "lsay_science_lta": "ab39m..ab39x ~ 1 | T1(4); ga33a..ga33l ~ 1 | T2(4); T2 ~ T1",
}
INTRODUCTION = """# Published results

Each model below was refitted with the default search and seed. lcapy's figure is rounded to the
digits that were published. `python benchmarks/published.py FOLDER` writes this page from a folder
of printed figures and their data, which are other people's extracts and are not distributed here.
For Stata and poLCA, `tests/pasted` also compares the coefficients and their standard errors.
"""
CREDITS = """## Credits

- Stata's figures: K. L. MacDonald, *Latent Class Analysis (LCA) in Stata* (London Stata Conference
  2018); logs kept by S. Kolenikov (`lca1_k2`, `nhanes2_svy_k2`); and second-hand transcriptions of
  the manuals' examples in the `mohsaqr/latents` repository. `fish_zip` is a second-hand figure from
  Stata's zero-inflated Poisson command, not from `fmm`.
- Their data: Reaven and Miller 1979 (`diabetes`); Stouffer and Toby 1951 (`lca1`); MEPS 2003
  (AHRQ), in Cameron and Trivedi's extracts (`drvisits`, `medexp`); NHANES II (NCHS); StataCorp
  (`fish`).
- poLCA's figures are from version 1.6.0.1, run to a tolerance of 1e-12. Data: Dayton and Scheers
  1997 (`cheat3`); Stouffer and Toby 1951 (`values`); Agresti 2002 (`carcinoma`); McCutcheon 1987
  (`gss82`); Dayton 1998 (`cheating`); ANES 2000 (`election`).
- Mplus's figures are from public output files:
"""


class Page:
    """Collects each program's rows, and the maxima that beat the published ones."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.better: list[Row] = []
        self.credits: list[str] = []

    def cases(self, program: str) -> Iterator[tuple[Case, pd.DataFrame]]:
        for case in json.loads((self.folder / program / "cases.json").read_text("utf-8")):
            if case["data"]:
                yield case, pd.read_csv(self.folder / program / case["data"])

    def likelihood(self, name: str, printed: object, fit: Any, shown: Any = None) -> Row:
        """The row of `shown`, or of `fit`, which is also listed if it beats the printed figure."""
        if fit.llf > float(str(printed)) + 0.01:
            self.better.append((name, str(printed), like(fit.llf, printed), replications(fit)))
        return row(name, shown or fit, "log likelihood", printed, (shown or fit).llf)

    def stata(self) -> Iterator[Row]:
        for case, data in self.cases("stata"):
            name, published = f"`{case['id']}`", case["published"]
            fit, own = lc.stata(case["command"], data), None
            if case.get("published_is_local_maximum"):
                own = lc.stata(case["command"], data, start="stata")
            if "loglik" in published:
                found = self.likelihood(name, published["loglik"], fit, own)
                yield (f'{name}, `start="stata"`', *found[1:]) if own else found
            if ratio := published.get("lcgof", {}).get("chi2_ms"):
                yield row(name, fit, "G²", ratio, fit.lcgof().frame["value"]["G2"])
            if "design_df" in published:
                ours, theirs = fit.lcprob().frame.iloc[0], published["lcprob"]["2"]
                yield row(name, fit, "larger share", theirs["b"], ours["estimate"])
                yield row(name, fit, "its linearized SE", theirs["se"], ours["std_err"])

    def polca(self) -> Iterator[Row]:
        for case, data in self.cases("polca"):
            fit = lc.polca(case["call"], data, freq="count" if "count" in data else None)
            yield self.likelihood(f"`{case['id']}`", f"{case['loglik']:.5f}", fit)

    def mplus(self) -> Iterator[Row]:
        for case, data in self.cases("mplus"):
            rows = [
                self.likelihood(f"`{case['id']}`{variant}", f"{published['loglik']:.3f}", fit)
                for variant, published, fit in mplus_fits(case, data)
            ]
            rows += stepwise_rows(case, data)
            if rows:
                holders = dict.fromkeys(own.partition(":")[0] for own in case["source"]["outputs"])
                origin = case["source"]["original"].replace("SIMULATED", "simulated")
                self.credits.append(f"  - `{case['id']}`: {', '.join(holders)}. Data: {origin}.")
            yield from rows


def mplus_fits(case: Case, data: pd.DataFrame) -> Iterator[tuple[str, Case, Any]]:
    """Each variant's name, its published figures and our fit."""
    name, published = case["id"], case["published"]

    def counts(formula: str, frame: pd.DataFrame, by_count: Case, **keywords: Any) -> Any:
        for key, figures in by_count.items():
            yield f", {key}", figures, lc.fit(formula, frame, classes=int(key[2:]), **keywords)

    if name in SINGLE_MODELS:
        invariant = "waves" if name.endswith("lta") else None
        yield "", published, lc.fit(SINGLE_MODELS[name], data, invariant=invariant)
    elif name.endswith("enumeration"):
        items = " + ".join(column for column in data if data[column].nunique() == 2)
        weights = data.columns[-1] if "weighted" in name else None
        yield from counts(f"{items} ~ 1", data, published, weights=weights)
    elif name == "pisa_lpa":
        for structure, options in PROFILES.items():
            formula = f"{' + '.join(data)} ~ 1, family=gaussian{options}"
            for variant, *rest in counts(formula, data, published[structure]):
                yield f", {structure.replace('_', ' ')}{variant}", *rest
    elif name == "symptoms_lcga":
        long = data.reset_index(names="person").melt("person", value_name="sx")
        long["month"] = long["variable"].str.removeprefix("sx_").astype(int)
        cubic = "sx ~ month + I(month**2) + I(month**3), family=gaussian"
        yield from counts(cubic, long, published, id="person")


def stepwise_rows(case: Case, data: pd.DataFrame) -> list[Row]:
    """The three-step analyses of the cheating data, in which Mplus's class 1 is the smaller."""
    name, published = case["id"], case["published"]
    if name not in ("cheating_r3step", "cheating_du3step"):
        return []
    fit = lc.fit("lieexam..copyexam ~ 1 | C(2)", data)
    if name == "cheating_r3step":
        found = fit.covariates("gpa", "ml", correction=False).frame.loc[2, "gpa"]
        what, printed = "log odds for gpa", published["gpa"]
    else:
        gaussian = "gpa ~ 1, family=gaussian"
        found = fit.distal(gaussian, "ml", shares="fixed", correction=False).frame.iloc[1]
        what, printed = "mean gpa, smaller class", (published["means"][0], published["se"][0])
    return [
        row(f"`{name}`", fit, what, printed[0], found["estimate"]),
        row(f"`{name}`", fit, "its SE", printed[1], found["std_err"]),
    ]


def like(value: float, printed: object) -> str:
    """A value with as many decimals as a printed figure."""
    return f"{value:.{-int(Decimal(str(printed)).as_tuple().exponent)}f}"


def row(name: str, fit: Any, figure: str, printed: object, value: float) -> Row:
    text = like(float(str(printed)), printed)
    text = f"{float(text):.7f}" if len(text.partition(".")[2]) > 7 else text
    return name, f"{fit.nobs:,.0f}", figure, text, like(value, text)


def replications(fit: Any) -> str:
    smallest = np.min(fit.lcprob().frame["estimate"])
    return f"{fit.run.hits} of {fit.run.starts} | {smallest:.3f}"


def table(columns: Row, rows: list[Row]) -> str:
    return "".join(f"| {' | '.join(own)} |\n" for own in (columns, ("---",) * len(columns), *rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT.parent / "shared/reference")
    page = Page(parser.parse_args().folder)
    warnings.simplefilter("ignore", lc.LcapyWarning)
    programs = {
        "Stata": list(page.stata()),
        "poLCA": list(page.polca()),
        "Mplus": list(page.mplus()),
    }
    sections = [
        INTRODUCTION,
        "## Better maxima\n\nHere the default search ends above the published log likelihood.\n",
        table(("Model", "Published", "lcapy", "Starts that hit it", "Smallest share"), page.better),
        *(f"## {program}\n\n{table(COLUMNS, rows)}" for program, rows in programs.items()),
        CREDITS + "\n".join(page.credits) + "\n",
    ]
    (ROOT / "docs/published.md").write_text("\n".join(sections), "utf-8")


if __name__ == "__main__":
    main()
