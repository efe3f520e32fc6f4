"""Each family's likelihood and sampler, written again with scipy.stats."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

CDFS = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}


@dataclass
class Oracle:
    """`law(eta, *auxiliary)` gives a scipy distribution and its arguments."""

    options: str
    law: Callable
    auxiliary: dict = field(default_factory=dict)
    intercepts: tuple = (0.0, 2.0)

    def eta(self, data, intercept, slope):
        shift = data.off if "offset" in self.options else 0
        shift = np.log(data.time) if "exposure" in self.options else shift
        return (intercept + slope * data.x + shift).to_numpy()

    def call(self, method, data, values, *at):
        distribution, *arguments = self.law(self.eta(data, *values[:2]), *values[2:])
        return getattr(distribution, method)(*at, *arguments)

    def range(self, data):
        floor = self.number("ltrunc", 0 if "tpoisson" in self.options else -np.inf)
        floor = data.entry.to_numpy() if "entry" in self.options else floor
        return floor, self.number("rtrunc", np.inf)

    def number(self, name, absent):
        found = self.options.partition(f"{name}=")[2]
        return float(found.split(",")[0]) if found else absent

    def density(self, data, values):
        def at(method, points):
            return self.call(method, data, values, np.asarray(points))

        discrete = isinstance(self.law(0.0, *values[2:])[0], stats.rv_discrete)
        found = at("pmf" if discrete else "pdf", data.y)
        if "upper" in self.options:
            inside = at("cdf", data.upper.fillna(np.inf)) - at("cdf", data.y.fillna(-np.inf))
            found = np.where(data.y == data.upper, found, inside)
        if "censor" in self.options:
            found = np.where(data.y <= self.number("lcensor", -np.inf), at("cdf", data.y), found)
            found = np.where(data.y >= self.number("rcensor", np.inf), at("sf", data.y), found)
        if "event" in self.options:
            found = np.where(data.event == 0, at("sf", data.y), found)
        floor, ceiling = self.range(data)
        if np.isfinite(floor).any():
            found = found / (at("sf", floor) - (at("sf", ceiling) if np.isfinite(ceiling) else 0))
        return found

    def draw(self, rng, data, values):
        low, high = (self.call("cdf", data, values, end) for end in self.range(data))
        y = self.call("ppf", data, values, rng.uniform(low, high, len(data)))
        y = y.clip(self.number("lcensor", -np.inf), self.number("rcensor", np.inf))
        if "event" in self.options:
            end = data.entry + rng.exponential(3 * np.median(y), len(y))
            return data.assign(y=np.minimum(y, end), event=(y <= end).astype(int))
        if "upper" in self.options:
            exact = rng.random(len(y)) < 0.2
            lower, upper = np.where(exact, y, np.floor(2 * y) / 2 + np.array([[0], [0.5]]))
            return data.assign(
                y=np.where(y < -1, np.nan, np.minimum(lower, 3)),
                upper=np.where(y > 3, np.nan, np.maximum(upper, -1)),
            )
        return data.assign(y=y)


def normal(eta, var):
    return stats.norm, eta, np.sqrt(var)


def poisson(eta):
    return stats.poisson, np.exp(eta)


def nbreg(eta, lnalpha):
    return stats.nbinom, np.exp(-lnalpha), special.expit(-eta - lnalpha)


def constant_nbreg(eta, lndelta):
    return stats.nbinom, np.exp(eta - lndelta), special.expit(-lndelta)


def gamma(eta, logs):
    return stats.gamma, np.exp(-2 * logs), 0, np.exp(eta + 2 * logs)


def beta(cdf):
    return lambda eta, logs: (stats.beta, cdf(eta) * np.exp(logs), (1 - cdf(eta)) * np.exp(logs))


def binomial(cdf):
    return lambda eta: (stats.binom, 12, cdf(eta))


VAR, LOGS, FOLLOWED = {"var": 0.25}, {"logs": -1.0}, "event=event, entry=entry"
ORACLES = [
    Oracle("regress, offset=off", normal, VAR),
    Oracle("gaussian, link=log", lambda eta, var: normal(np.exp(eta), var), VAR, (0.0, 1.5)),
    Oracle("tobit, lcensor=-0.3, rcensor=2.6", normal, VAR),
    Oracle("intreg, upper=upper", normal, VAR),
    Oracle("truncreg, ltrunc=-0.6, rtrunc=3", normal, VAR),
    *(Oracle(f"binomial, trials=12, link={k}", binomial(CDFS[k]), {}, (-1.5, 0.4)) for k in CDFS),
    Oracle("poisson, exposure=time", poisson),
    Oracle("tpoisson", poisson, {}, (0.5, 2.2)),
    Oracle("tpoisson, ltrunc=2, offset=off", poisson, {}, (1.0, 2.5)),
    Oracle("nbreg, exposure=time", nbreg, {"lnalpha": -1.5}, (1.0, 3.0)),
    Oracle("nbreg, ltrunc=0", nbreg, {"lnalpha": -1.5}, (1.0, 3.0)),
    Oracle("nbreg, dispersion=constant", constant_nbreg, {"lndelta": 0.0}, (1.0, 3.0)),
    *(Oracle(f"beta, link={k}", beta(CDFS[k]), {"logs": 3.0}, (-1.0, 0.2)) for k in CDFS),
    Oracle("gamma", gamma, LOGS),
    Oracle(f"gamma, {FOLLOWED}", gamma, LOGS),
    Oracle(f"exponential, {FOLLOWED}", lambda eta: (stats.expon, 0, np.exp(-eta)), {}, (-2, 1)),
    Oracle(
        f"weibull, {FOLLOWED}",
        lambda eta, ln_p: (stats.weibull_min, np.exp(ln_p), 0, np.exp(-eta / np.exp(ln_p))),
        {"ln_p": 1.0},
        (-4.0, 0.0),
    ),
    Oracle(
        f"weibull, metric=aft, {FOLLOWED}",
        lambda eta, ln_p: (stats.weibull_min, np.exp(ln_p), 0, np.exp(eta)),
        {"ln_p": 1.0},
    ),
    Oracle(
        f"lognormal, {FOLLOWED}",
        lambda eta, logs: (stats.lognorm, np.exp(logs), 0, np.exp(eta)),
        LOGS,
    ),
    Oracle(
        f"loglogistic, {FOLLOWED}",
        lambda eta, logs: (stats.fisk, np.exp(-logs), 0, np.exp(eta)),
        {"logs": -1.5},
    ),
]


def predictors(rng, rows):
    return pd.DataFrame(
        {
            "x": rng.uniform(-1, 2, rows),
            "z": rng.normal(1, 1, rows),
            "off": rng.uniform(-0.3, 0.3, rows),
            "time": rng.uniform(0.7, 1.5, rows),
            "entry": rng.uniform(0, 0.5, rows) * (rng.random(rows) < 0.4),
            "n": rng.integers(1, 4, rows),
        }
    )


def assert_maximum(fit, loglike, names=None):
    """`fit` is a maximum of `loglike(values of names)`, and its covariance the inverse Hessian."""
    names = list(fit.params.index if names is None else names)
    values, errors = fit.params[names].to_numpy(), fit.bse[names].to_numpy()
    assert fit.converged
    assert fit.n_params == len(names)
    np.testing.assert_allclose(fit.llf, loglike(values), rtol=1e-10)

    def by_errors(steps):
        return loglike(values + errors * steps)

    origin = np.zeros(len(names))
    assert np.abs(approx_fprime(origin, by_errors, 1e-4, centered=True)).max() < 1e-4
    covariance = np.linalg.inv(-approx_hess3(origin, by_errors, 2e-3))
    ours = fit.cov_params().loc[names, names] / np.outer(errors, errors)
    np.testing.assert_allclose(ours, covariance, atol=2e-4)


def assert_recovered(fit, truth):
    truth = pd.Series(truth)
    assert ((fit.params[truth.index] - truth).abs() < 4 * fit.bse[truth.index]).all()
