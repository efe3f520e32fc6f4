"""Two-class mixtures of each family, against a likelihood written with scipy.stats."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import lcapy as lc
from tests.families import oracles
from tests.families.oracles import assert_maximum, assert_recovered

ROWS = 600


class Mixture:
    def __init__(self, oracle):
        self.oracle, rng = oracle, np.random.default_rng(3)
        self.truth = {"C~1[2]": -1.2, "C~z[2]": 0.6}
        for k, intercept, slope in zip((1, 2), oracle.intercepts, (0.4, -0.2), strict=True):
            self.truth |= {f"y~1[{k}]": intercept, f"y~x[{k}]": slope}
            self.truth |= {f"{kind}(y)[{k}]": value for kind, value in oracle.auxiliary.items()}
        self.formula = f"y ~ x | C(2), family={oracle.options}, equal=none; C ~ z"
        data = oracles.predictors(rng, ROWS)
        second = rng.random(ROWS) < self.prior(data, list(self.truth.values()))[1]
        parts = zip((~second, second), self.by_class(list(self.truth.values())), strict=True)
        self.data = pd.concat([oracle.draw(rng, data[rows], own) for rows, own in parts])
        self.fit = lc.fit(self.formula, self.data, progress=False)
        self.values = self.fit.params[list(self.truth)].to_numpy()

    def by_class(self, values):
        return np.reshape(values[2:], (2, -1))

    def prior(self, data, values):
        second = special.expit(values[0] + values[1] * data.z.to_numpy())
        return np.array([1 - second, second])

    def densities(self, data, values):
        return np.array([self.oracle.density(data, own) for own in self.by_class(values)])

    def likelihoods(self, data, values):
        return (self.prior(data, values) * self.densities(data, values)).sum(axis=0)

    def each(self, method, data, *at):
        return np.array(
            [self.oracle.call(method, data, v, *at) for v in self.by_class(self.values)]
        )


@pytest.fixture(scope="module", params=oracles.ORACLES, ids=lambda oracle: oracle.options)
def mixture(request):
    return Mixture(request.param)


def test_the_default_search_recovers_the_truth(mixture):
    assert_recovered(mixture.fit, mixture.truth)


def test_counted_and_incomplete_rows_give_the_likelihood_and_information(mixture):
    data = mixture.data.copy()
    data.loc[data.index[:9], data.columns.intersection(["y", "upper"])] = np.nan
    fit, kept = lc.fit(mixture.formula, data, freq="n", start=mixture.fit), data.iloc[9:]
    assert fit.nobs == kept.n.sum()
    assert_maximum(fit, lambda v: kept.n @ np.log(mixture.likelihoods(kept, v)), mixture.truth)
    np.testing.assert_allclose(fit.predict().iloc[:9], fit.predict(kind="prior").iloc[:9])


def test_predictions_on_new_rows(mixture):
    fit, oracle, values = mixture.fit, mixture.oracle, mixture.values
    new = mixture.data.iloc[::-13].assign(x=lambda d: d.x + 0.1, z=lambda d: -d.z)
    prior, density = mixture.prior(new, values), mixture.densities(new, values)
    expected = {
        "prior": prior,
        "density": density,
        "posterior": prior * density / mixture.likelihoods(new, values),
        "eta": [oracle.eta(new, *own[:2]) for own in mixture.by_class(values)],
        "mean": mixture.each("mean", new),
        "survival": mixture.each("sf", new, new.y.to_numpy()),
    }
    for kind, own in expected.items():
        found = fit.predict(new, kind)
        assert found.index.equals(new.index)
        np.testing.assert_allclose(found.T, own, rtol=1e-6, atol=1e-12, err_msg=kind)
    bare = new.drop(columns=["y", "upper", "event", "entry"], errors="ignore")
    marginal = (prior * expected["mean"]).sum(axis=0)
    np.testing.assert_allclose(fit.predict(bare, "mean", over="prior"), marginal)
    lacking = fit.predict(new.assign(x=np.nan), "mean")
    assert lacking.isna().all(axis=None)


def test_class_means(mixture):
    means = mixture.each("mean", mixture.data).mean(axis=1)
    table = mixture.fit.lcmean().frame
    np.testing.assert_allclose(table["estimate"], means, rtol=1e-8)
    assert (table["std_err"] > 0).all()


def test_a_stated_model_gives_data_that_recover_it(mixture):
    rows = pd.concat([mixture.data] * 4, ignore_index=True)
    if "event" in rows:
        rows = rows.assign(
            y=rows.entry + stats.expon.rvs(0.1, 10, len(rows), random_state=0), event=0
        )
    data = lc.simulate(mixture.formula, mixture.truth, data=rows, seed=2)
    assert_recovered(lc.fit(mixture.formula, data, start=mixture.truth), mixture.truth)


def test_a_fit_gives_data_that_recover_it(mixture):
    fit = mixture.fit
    assert_recovered(lc.fit(mixture.formula, fit.simulate(2000), start=fit), fit.params)
