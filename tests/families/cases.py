"""Every family and option combination on simulated rows, each with a scipy.stats counterpart."""

from dataclasses import dataclass, field

import numpy as np
from scipy import stats

from lcapy.families import COLUMN_OPTIONS, make_family

ERRORS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


@dataclass
class Case:
    word: str
    truth: tuple  # linear predictors, then auxiliaries
    options: dict = field(default_factory=dict)
    levels: int = 0

    def __str__(self):
        stated = [k if k in COLUMN_OPTIONS else str(v) for k, v in self.options.items()]
        return "-".join([self.word, *stated, str(self.truth[-1])])

    @property
    def family(self):
        return make_family(self.word, self.options, self.levels)

    def eta(self, n, spread=0.4, seed=0):
        rng, linear = np.random.default_rng(seed), self.family.n_linear
        return [
            value + spread * rng.normal(size=n) if i < linear else np.array([float(value)])
            for i, value in enumerate(self.truth)
        ]

    def data(self, eta, n, seed=1):
        """Responses drawn at `eta`, and the extras: each stated option, cycled over the rows."""
        rng = np.random.default_rng(seed)
        extras = {
            option: np.resize(np.array(value, float), n)
            for option, value in self.options.items()
            if option in COLUMN_OPTIONS
        }
        y = np.full(n, np.nan)
        if "event" in extras:
            y = extras.get("entry", 0) + rng.uniform(0.5, 4, n)
        if "upper" in extras:
            y = np.resize([0, 0.5, np.nan, 2, 1], n)
        with np.errstate(all="ignore"):
            drawn = self.family.sample(rng, eta, y, extras)
        return drawn.pop("y"), extras | drawn

    def latent(self, eta, extras):
        """The scipy distribution before any censoring or truncation; None for levels."""
        family, linear, other = self.family, eta[0], eta[-1]
        aft = self.options.get("metric") == "aft"
        match family.name:
            case "bernoulli" | "binomial":
                return stats.binom(extras.get("trials", 1), ERRORS[family.link].cdf(linear))
            case "gaussian":
                return stats.norm(np.exp(linear) if family.link == "log" else linear, other**0.5)
            case "poisson":
                return stats.poisson(np.exp(linear))
            case "nbinomial":
                size = np.exp(-other + linear * (family.dispersion == "constant"))
                return stats.nbinom(size, size / (size + np.exp(linear)))
            case "beta":
                mu = ERRORS[family.link].cdf(linear)
                return stats.beta(mu * np.exp(other), (1 - mu) * np.exp(other))
            case "gamma":
                return stats.gamma(np.exp(-2 * other), scale=np.exp(linear + 2 * other))
            case "exponential":
                return stats.expon(scale=np.exp(linear if aft else -linear))
            case "weibull":
                p = np.exp(other)
                return stats.weibull_min(p, scale=np.exp(linear if aft else -linear / p))
            case "lognormal":
                return stats.lognorm(np.exp(other), scale=np.exp(linear))
            case "loglogistic":
                return stats.fisk(np.exp(-other), scale=np.exp(linear))

    def level_probabilities(self, eta):
        if self.family.name == "categorical":
            odds = np.exp([0 * eta[0], *eta])
            return odds / odds.sum(0)
        below = [ERRORS[self.family.link].cdf(cut - eta[0]) for cut in eta[1:]]
        return np.diff(below, axis=0, prepend=0, append=1)

    def log_likelihood(self, y, eta, extras):
        latent = self.latent(eta, extras)
        if latent is None:
            return np.log(self.level_probabilities(eta)[y.astype(int), np.arange(len(y))])

        def column(option, absent):
            return np.nan_to_num(extras.get(option, absent), nan=absent, posinf=None, neginf=absent)

        lower = np.where(np.isnan(y) | (y <= column("lcensor", -1e9)), -1e9, y)
        upper = column("upper", 1e9) if "upper" in extras else y
        upper = np.where((y >= column("rcensor", 1e9)) | (column("event", 1) == 0), 1e9, upper)
        floor = column("ltrunc", 0 if self.word == "tpoisson" and not extras else -1e9)
        floor, ceiling = np.maximum(floor, column("entry", -1e9)), column("rtrunc", 1e9)

        def between(a, b):
            low = latent.cdf(a) < 0.5
            beyond = latent.sf(b) * (b < 1e9)
            return np.where(
                low, np.where(b < 1e9, latent.cdf(b), 1) - latent.cdf(a), latent.sf(a) - beyond
            )

        density = latent.logpmf(y) if hasattr(latent.dist, "pmf") else latent.logpdf(y)
        censored = np.log(between(np.maximum(lower, floor), np.minimum(upper, ceiling)))
        return np.where(lower == upper, density, censored) - np.log(between(floor, ceiling))


def evaluate(family, prepared, eta, exact=True, dtype=float):
    """As the engine calls it: only the selected auxiliaries, all in one dtype."""
    chosen = family.selectors(prepared)
    if chosen is not None:
        cuts = np.concatenate(eta[family.n_linear :], axis=-1)
        eta = [*eta[: family.n_linear], *(cuts[..., index] for index in chosen)]
    arguments = [a.astype(dtype) for a in (prepared, *eta)]
    for argument in arguments:
        argument.flags.writeable = False
    return family.evaluate(arguments[0], arguments[1:], exact)


def dense(family, prepared, eta, exact=True, dtype=float):
    """Value (..., n), gradient (..., n, k) and Hessian (..., n, k, k) in all of `eta`."""
    value, first, second = evaluate(family, prepared, eta, exact, dtype)
    assert {a.dtype for a in (value, *first, *second.values())} == {np.dtype(dtype)}
    chosen = family.selectors(prepared)
    slots = range(len(eta))
    if chosen is not None:
        slots = [*range(family.n_linear), *(family.n_linear + index for index in chosen)]
    units = [np.eye(len(eta))[np.broadcast_to(slot, value.shape)] for slot in slots]
    gradient = sum(g[..., None] * unit for g, unit in zip(first, units, strict=True))
    hessian = 0
    for (i, j), h in second.items():
        assert i <= j
        outer = h[..., None, None] * units[i][..., :, None] * units[j][..., None, :]
        hessian = hessian + (outer if i == j else outer + outer.swapaxes(-1, -2))
    return value, gradient, hessian


NAN = np.nan
GAUSSIAN_LIMITS = [
    {},
    {"lcensor": 0.3},
    {"lcensor": [0, NAN, 0.5], "rcensor": 2},
    {"ltrunc": 0.5},
    {"ltrunc": [0, NAN, NAN], "rtrunc": [3, 2, NAN, 2.5]},
    {"ltrunc": -0.5, "rtrunc": 4, "lcensor": 0.2, "rcensor": 2},
    {"upper": [1, 0.5, 0, NAN, 1.25]},
    {"upper": [1, 0.5, 0, NAN, 1.25], "ltrunc": -1},
]
FOLLOW_UP = [
    {},
    {"event": [1, 0]},
    {"entry": 0.4},
    {"event": [1, 0], "entry": [0, 0.3, 0.8]},
]
CASES = [
    *(Case(link, (0.3,), levels=2) for link in ERRORS),
    *(Case("binomial", (-0.3,), {"link": link, "trials": [1, 5, 30]}) for link in ERRORS),
    *(Case(f"o{link}", (0.2, -1, 0, 0.8), levels=4) for link in ERRORS),
    Case("ologit", (0.2, 0.5), levels=2),
    Case("mlogit", (0.5, -0.5, 0.1), levels=4),
    Case("mlogit", (0.5,), levels=2),
    *(Case("gaussian", (1, 1.5), limits) for limits in GAUSSIAN_LIMITS),
    *(Case("gaussian", (0.3, 0.7), {"link": "log", **limits}) for limits in GAUSSIAN_LIMITS[:4]),
    Case("poisson", (1,)),
    Case("tpoisson", (0,)),
    Case("tpoisson", (1.5,), {"ltrunc": 2}),
    Case("tpoisson", (1,), {"ltrunc": [0, 3, NAN, 1.5]}),
    *(
        Case("nbreg", (1.2, value), {"dispersion": kind, **limits})
        for kind in ("mean", "constant")
        for value, limits in ((0.3, {}), (-1, {}), (-0.5, {"ltrunc": [0, NAN]}))
    ),
    *(Case("beta", (-0.3, logs), {"link": link}) for link in ERRORS for logs in (1.2, 4)),
    *(
        Case(word, truth, {**options, **follow_up})
        for word, truth, options in (
            ("gamma", (0.5, -0.6), {}),
            ("gamma", (0.5, 0.4), {}),
            ("exponential", (-0.5,), {}),
            ("exponential", (0.5,), {"metric": "aft"}),
            ("weibull", (-0.8, 0.4), {}),
            ("weibull", (0.5, 0.4), {"metric": "aft"}),
            ("lognormal", (0.5, -0.3), {}),
            ("loglogistic", (0.5, -1.2), {}),
        )
        for follow_up in FOLLOW_UP
    ),
]
