"""Standard errors where information is scarce, cancels, or depends on an arbitrary share."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

import lcapy as lc


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
def test_a_skewed_predictor_is_not_separation():
    rng = np.random.default_rng(0)
    x = np.append(np.exp(3 * rng.normal(size=400)), 1e6)
    data = pd.DataFrame({"x": x, "y": 1 * (rng.random(401) < special.expit(0.5 * x - 1))})
    oracle = smf.logit("y ~ x", data).fit(disp=0, maxiter=200)
    np.testing.assert_allclose(lc.fit("y ~ x", data).bse, oracle.bse, rtol=1e-4)


def test_a_rare_event_is_not_separation():
    data = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [1e9, 5, 1e9, 15]})
    fit = lc.fit("y ~ x", data, freq="n")
    assert fit.bse["y~x"] == pytest.approx(np.sqrt(1 / 5 + 1 / 15), rel=1e-4)


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_a_sandwich_of_rounding_errors_is_withheld():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=400), "k": np.arange(400) % 3})
    assert lc.fit("y ~ C(k)", data, cluster="k").bse.isna().tolist() == [True, True, True, False]


def test_twin_classes_have_no_standard_errors():
    data = pd.DataFrame({"y": np.random.default_rng(0).binomial(20, 0.3, 400)})
    with pytest.warns(lc.LcapyWarning, match="not_identified"):
        fit = lc.fit("y ~ 1 | C(2), family=poisson", data)
    assert fit.bse.isna().all()
