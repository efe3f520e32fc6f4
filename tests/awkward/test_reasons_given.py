"""Findings name the true cause, and numbers that print alike are one level."""

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from tests.awkward.cases import codes, warned


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    second = np.arange(300) < 100
    x, z, noise = rng.normal(size=(3, 300))
    frame = pd.DataFrame({"x": x, "z": z, "marker": 30 * second + noise, "second": second})
    return frame.assign(k=np.arange(300) % 3, y=rng.integers(0, 2, 300))


def test_a_gaussian_slope_without_cases_is_not_separation(data):
    data.loc[data.second, "y"] = 0
    fit, text = warned("not_identified", "marker ~ 1 | C(2); z ~ y", data)
    assert "z~y[2]" in text
    assert "separation" not in codes(fit)


def test_responses_never_seen_together_have_no_covariance(data):
    data = data.assign(x=data.x.where(data.second), z=data.z.mask(data.second))
    _, text = warned("not_identified", "x + z ~ 1, covariance=unstructured", data)
    assert "say nothing about cov(x,z)" in text


def test_few_clusters_warn_and_more_are_noted(data):
    assert "only 3 cluster" in warned("few_clusters", "z ~ x", data, cluster="k")[1]
    for count, expected in ((20, ["few_clusters"]), (30, [])):
        assert codes(lc.fit("z ~ x", data.assign(k=data.index % count), cluster="k")) == expected


def test_an_exact_regression_is_not_blamed_on_classes(data):
    _, text = warned("degenerate", "z ~ x", data.assign(z=2 * data.x))
    assert "determine exactly" in text
    assert "classes" not in text


def test_two_valued_gaussian_data_are_called_degenerate(data):
    _, text = warned("degenerate", "y ~ 1 | C(2), family=gaussian, equal=none", data)
    assert "collapsed" in text


def test_levels_that_differ_by_rounding_are_one(data):
    fit = lc.fit("k ~ 1", data.assign(k=np.array([0.3, 0.1 + 0.2, 0.5])[data.k]))
    assert fit.params.tolist() == pytest.approx([np.log(1 / 2)])


def test_long_codes_keep_their_digits_or_are_refused(data):
    fit = lc.fit("y ~ 1", data.assign(k=10**15 + data.k), group="k", invariant="none")
    assert fit.params.index.is_unique
    with pytest.raises(lc.DataError, match="too long to tell apart"):
        lc.fit("z ~ C(k)", data.assign(k=2**60 + data.k))


@pytest.mark.parametrize("term", ["poly({}, 2)", "center(exp({}))"])
def test_a_quoted_name_works_inside_a_stateful_term(data, term):
    quoted = term.format("Q('my x')")
    fit = lc.fit(f"z ~ {quoted}", data.rename(columns={"x": "my x"}))
    assert fit.params.tolist() == pytest.approx(lc.fit(f"z ~ {term.format('x')}", data).params)
