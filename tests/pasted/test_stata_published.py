"""Every published Stata result, through its own command."""

import functools
import itertools
import re
import warnings

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from tests.printed import aligned, assert_printed, assert_row

CASES = [
    "diabetes_k2",
    "diabetes_k3",
    "diabetes_k4",
    "diabetes_k3_unstructured",
    "drvisits_slides_k2",
    "drvisits_manual_k2",
    "lca1_k1",
    "lca1_k2",
    "lca1_k3",
    "nhanes2_svy_k2",
    "medexp_k1",
    "medexp_k2",
    "medexp_k3",
    "fish_zip",
]
AT_THE_BOUNDARY = ("2:hlthstat:cut4", "2:5.hlthstat")


@pytest.fixture(scope="module")
def fitted(stata):
    @functools.cache
    def fit(name, start=None):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", lc.LcapyWarning)
            found = lc.stata(stata[name]["command"], stata.data(name), start=start)
        codes = {str(own.message).partition(":")[0] for own in caught}
        assert ("not_identified" in codes) == (name == "lca1_k3")
        assert codes <= {"not_identified", "boundary", "small_class"}
        return found

    return fit


def parameter(fit, name):
    """Our name for Stata's."""
    if found := re.fullmatch(r"(\d)\.C:_cons", name):
        return f"C~1[{found[1]}]"
    number, rest = name.split(":", 1) if name[0].isdigit() else ("1", name)
    if rest.startswith(("var", "cov")):
        return f"{re.sub(r'(?<=[(,])e[.]', '', rest)}[{number}]"
    response, term = rest.split(":")
    if term.startswith("cut"):
        return f"cut({response},{term[3:]})[{number}]"
    ours = {theirs: own for own, theirs in fit.term_labels.items()}
    return f"{response}~{ours[term]}[{number}]"


def check_tables(fit, published):
    frame = fit.summary().frame
    for name, row in published.get("coefficients", {}).items():
        if name not in AT_THE_BOUNDARY:
            assert_row(frame.loc[parameter(fit, name)], row)
    for number, row in published.get("lcprob", {}).items():
        assert_row(fit.lcprob().frame.loc[int(number)], row)
    means = fit.lcmean().frame
    for name, row in published.get("lcmean", {}).items():
        number, _, rest = name.partition(":")
        level, _, response = rest.rpartition(".")
        if name not in AT_THE_BOUNDARY:
            assert_row(means.loc[int(number), response].iloc[int(level or 0) - 1], row)
    values = fit.lcgof().frame["value"]
    printed = {**published, **published.get("lcgof", {})}
    for theirs, ours in (("aic", "AIC"), ("bic", "BIC"), ("chi2_ms", "G2")):
        if theirs in printed:
            assert_printed(values[ours], printed[theirs], 0)


def test_every_case_is_covered(stata):
    assert set(stata.cases) == {*CASES, "conference_k3"}


@pytest.mark.parametrize("name", CASES)
def test_published_figures(stata, fitted, name):
    case, published = stata[name], stata[name]["published"]
    fit = fitted(name, "stata" if case.get("published_is_local_maximum") else None)
    if "loglik" in published:
        assert_printed(fit.llf, published["loglik"], 1e-10)
    assert fit.nobs == published.get("n_subpop", published.get("n", fit.nobs))
    assert fit.n_params == published.get("df", fit.n_params)
    if name == "nhanes2_svy_k2":  # Stata's start was random
        fit = aligned(fit, [row["b"] for row in published["lcprob"].values()])
    check_tables(fit, published)


@pytest.mark.parametrize("name", CASES)
def test_the_search_finds_the_best_maximum(stata, fitted, name):
    case, fit = stata[name], fitted(name)
    if "best_known_loglik" in case:
        assert fit.llf == pytest.approx(case["best_known_loglik"], abs=1e-4)
        assert "random starts reached this maximum" in " ".join(fit.summary().notes)
    if case.get("published_is_local_maximum"):
        note = next(note for note in fit.notes if 'start="stata"' in note)
        theirs, ours = map(float, re.findall(r"-\d+\.\d+", note))
        assert_printed(theirs, case["published"]["loglik"], 0)
        assert ours == pytest.approx(fit.llf, abs=1e-3)


def test_survey_degrees_of_freedom_and_rows(stata, fitted):
    fit, published = fitted("nhanes2_svy_k2"), stata["nhanes2_svy_k2"]["published"]
    assert fit.covariance.df == published["design_df"]
    assert len(fit.predict()) == published["n"]


def test_entropy_and_predicted_means(stata, fitted):
    assert_printed(fitted("lca1_k2").entropy, stata["lca1_k2"]["published"]["entropy"])
    least = fitted("drvisits_slides_k2", "stata").predict(kind="mean").min()
    printed = stata["drvisits_slides_k2"]["published"]["min_predicted_mu"]
    for ours, text in zip(least, printed, strict=True):
        assert_printed(ours, text)


def test_zero_inflated_poisson(stata, fitted):
    params = fitted("fish_zip").params
    for name, text in stata["fish_zip"]["published"]["zip_coefficients"].items():
        equation, term = name.replace("_cons", "1").split(":")
        ours = f"Class~{term}[1]" if equation == "inflate" else f"count~{term}[2]"
        assert_printed(params[ours], text)


def test_conference_tables_from_their_own_expected_counts(stata):
    case = stata["conference_k3"]
    published = case["published"]
    items = list(published["item_means"])
    shares = np.array([float(row["b"]) for row in published["lcprob"].values()])
    means = np.array([[float(published["lcmean"][f"{k}:{i}"]["b"]) for i in items] for k in "123"])
    table = pd.DataFrame(itertools.product((0, 1), repeat=9), columns=items)
    table["n"] = 576 * np.where(table.to_numpy()[:, None], means, 1 - means).prod(axis=2) @ shares
    command = case["command"].replace("<- ),", "<- ) [iweight=n],")
    fit = aligned(lc.stata(command, table), shares)
    found = fit.lcmean().frame["estimate"].to_numpy().reshape(3, 9)
    np.testing.assert_allclose(found, means, atol=2e-6)
    for name, row in published["coefficients"].items():
        assert_printed(fit.params[parameter(fit, name)], row["b"])
    assert fit.lcgof().frame["value"]["df"] == published["lcgof"]["df"]
