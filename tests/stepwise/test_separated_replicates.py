"""Simulated classes that are all but observed, so that a 2 x 2 table gives the standard error."""

import re

import numpy as np
import pandas as pd
import pytest

import lcapy as lc

DRAWS = 150
METHODS = ["modal", "bch", "ml", "two-step", "one-step", "modal-inclusive"]
WOOLF = np.sqrt(1 / 2 + 1 / 148 + 1 / 30 + 1 / 220)


def fitted(seed, certain):
    rng, member = np.random.default_rng(seed), np.repeat([0, 1], [250, 150])
    answers = rng.random((400, 8)) < np.where(member, 0.9, 0.1)[:, None]
    data = pd.DataFrame(answers.astype(int), columns=[f"y{j}" for j in range(8)])
    rare = np.repeat([1, 0, 1, 0], [30, 220, 2, 148])
    if certain:
        data.loc[rare == 1] = member[rare == 1, None].repeat(8, axis=1)
    half = np.arange(400) % 2
    return lc.fit("y0..y7 ~ 1 | C(2)", data.assign(rare=rare, half=half))


@pytest.fixture(scope="module")
def fit():
    return fitted(1, certain=True)


def runaways(result):
    text = " ".join(repr(result).split())
    assert f"{DRAWS} of {DRAWS} replicates used" in text
    return int(re.search(r"In (\d+), a coefficient grew without limit", text)[1])


@pytest.mark.parametrize("method", METHODS)
def test_a_rare_predictor_of_membership(fit, method):
    result = fit.covariates("rare", method, vce="bootstrap", draws=DRAWS)
    assert result.bse["C~rare[2]"] == pytest.approx(WOOLF, rel=0.2)
    # Both of the class's two cases are left out of a replicate with this probability.
    assert runaways(result) / DRAWS == pytest.approx(np.exp(-2), abs=0.06)


@pytest.mark.parametrize("method", [*METHODS, "lanza"])
def test_a_rare_count(fit, method):
    result = fit.distal("rare ~ 1, family=poisson", method, vce="bootstrap", draws=DRAWS)
    binomial = np.sqrt(2 / 150 * 148 / 150 / 150)
    assert result.frame["std_err"].iloc[1] == pytest.approx(binomial, rel=0.25)
    assert runaways(result) / DRAWS == pytest.approx(np.exp(-2), abs=0.06)


@pytest.mark.parametrize("method", ["modal", "ml", "two-step", "one-step"])
def test_a_control_that_separates_an_outcome(fit, method):
    result = fit.distal("rare ~ half", method, vce="bootstrap", draws=DRAWS)
    assert result.bse["rare~half[2]"] == pytest.approx(np.sqrt(2 + 2 / 74), rel=0.3)
    assert runaways(result) > DRAWS / 3


@pytest.mark.parametrize("method", ["bch", "two-step"])
def test_the_small_batches_of_a_large_sample_change_nothing(fit, method, monkeypatch):
    whole = fit.covariates("rare", method, vce="bootstrap", draws=30)
    monkeypatch.setattr("lcapy.stepwise.bootstrap._ELEMENTS", 600)
    pieces = fit.covariates("rare", method, vce="bootstrap", draws=30)
    np.testing.assert_allclose(pieces.bse, whole.bse, rtol=2e-3)


def test_every_method_finds_the_same_replicates_separated(fit):
    results = (fit.covariates("rare", m, vce="bootstrap", draws=DRAWS) for m in METHODS)
    assert len(set(map(runaways, results))) == 1


@pytest.mark.parametrize("method", ["proportional", "pseudoclass"])
def test_traces_of_posterior_do_not_hide_a_separated_replicate(method):
    fit, drawn = fitted(2, certain=False), {"vce": "bootstrap", "draws": DRAWS}
    result = fit.distal("rare ~ half", method, **drawn)
    assert result.bse["rare~half[2]"] == pytest.approx(np.sqrt(2 + 2 / 74), rel=0.2)
    assert runaways(result) == runaways(fit.distal("rare ~ half", "modal", **drawn))


@pytest.mark.parametrize("method", ["bch", "two-step", "proportional"])
def test_the_base_class_changes_neither_the_count_nor_the_errors(method):
    rng, member = np.random.default_rng(0), np.repeat([0, 1, 2], [250, 150, 100])
    chances = np.repeat([[0.9, 0.9], [0.9, 0.1], [0.1, 0.1]], 5, axis=1)
    data = pd.DataFrame(rng.binomial(1, chances[member]), columns=[f"y{j}" for j in range(10)])
    rare = np.repeat([1, 0, 1, 0, 1, 0], [30, 220, 15, 135, 2, 98])
    fit, counts, errors = lc.fit("y0..y9 ~ 1 | C(3)", data.assign(rare=rare)), set(), []
    for order in ([1, 2, 3], [3, 1, 2]):
        result = fit.reorder(order).covariates("rare", method, vce="bootstrap", draws=DRAWS)
        counts.add(runaways(result))
        errors.append(result.margins(dydx="rare").frame["std_err"].to_numpy()[np.argsort(order)])
    assert len(counts) == 1
    np.testing.assert_allclose(*errors, rtol=1e-3)
