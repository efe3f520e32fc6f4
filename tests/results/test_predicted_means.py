"""Means differentiated by the chain rule, against differences in every parameter."""

import numpy as np
import pytest

import lcapy as lc
from lcapy.inference.covariance import differentiate
from lcapy.results import averages
from tests.engine.models import frame


@pytest.mark.parametrize(
    "formula",
    [
        "k ~ x + C(g) | C(2), family=poisson, exposure=t",
        "t ~ x, family=weibull",
        "t ~ x, family=lognormal",
        "r ~ x, family=ologit",
        "five ~ 0 + x, family=oprobit",
        "r ~ x, family=mlogit",
        "u + v ~ x; u ~ w_; u ~~ v",
        "a + b ~ x; a ~~ b",
        "u ~ x | C(2); a ~ w_",
        "k ~ 0 | C(2)[1], family=pointmass; k ~ x | C[2], family=poisson",
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_slopes_equal_differences_in_each_parameter(formula, monkeypatch):
    monkeypatch.setattr(averages, "_ROWS", 100)
    data = frame(450)
    data = data.assign(t=np.exp(data["v"] / 4), five=data["r"] + data["a"])
    fit = lc.fit(formula, data, starts=2)
    rows = averages.fitted_rows(fit.design.sample)
    for own in fit.spec.measurements:

        def means(batch, own=own):
            return averages.average(lambda records: own.means(batch, records), rows)

        for at, found in zip(own.positions, averages.set_means(own, fit.theta, rows), strict=True):
            expected = differentiate(means, fit.theta, at, own.relative())
            np.testing.assert_allclose(found.values, expected.values, rtol=1e-12)
            np.testing.assert_allclose(found.slopes, expected.slopes, rtol=1e-7, atol=1e-9)
