"""One model of each kind, on bundled data, and the numbers by which fits are compared."""

import functools
import warnings

import numpy as np

import lcapy as lc

ITEMS = "smoke..steal ~ 1 | C(2)"
WAVES = "a1..e1 ~ 1 | T1(3); a2..e2 ~ 1 | T2(3)"
MODELS = {
    "binary": ("values", "A + B + C + D ~ 1 | C(2)", {}),
    "unidentified": ("conference", "weekly + command ~ 1 | C(3)", {}),
    "boundary": ("carcinoma", "A..G ~ 1 | C(3)", {}),
    "text_levels": ("gss82", "PURPOSE..COOPERAT ~ 1 | C(2)", {"vce": "opg"}),
    "constrained": (
        "values",
        "A..D ~ 1 | C(2)",
        {"constraints": ["P(A=1)[2] = 0", "B[1] = C[1]"]},
    ),
    "associated": ("risk", f"{ITEMS}; smoke ~~ drink", {"na_values": {"smoke": [99]}}),
    "covariates": ("cheating", "LIEEXAM..COPYEXAM ~ 1 | C(2); C ~ GPA", {"missing": "listwise"}),
    "correlated": ("diabetes", "glucose + insulin + sspg ~ 1 | C(3), covariance=unstructured", {}),
    "stateful": (
        "risk",
        f"{ITEMS}; wellbeing ~ bs(support, df=4) + C(sex, contr.sum);"
        "C ~ center(age) + scale(support)",
        {},
    ),
    "families": (
        "risk",
        f"{ITEMS}; visits ~ poly(age, 2), family=nbreg; dropout ~ sex, family=probit;"
        "months ~ 1, family=weibull, event=arrested; wellbeing ~ visits, lcensor=35",
        {},
    ),
    "ordinal": (
        "election",
        "CARESG + KNOWG ~ 1 | C(2); MORALG ~ AGE, family=ologit; LEADG ~ GENDER, family=mlogit",
        {"na_values": [-9]},
    ),
    "zero_inflated": (
        "risk",
        "visits ~ 0 | C(2)[1], family=pointmass;"
        "visits ~ support | C[2], family=poisson, exposure=age",
        {},
    ),
    "regression": ("risk", "wellbeing ~ cr(support, df=3) + C(age > 16) - 1", {}),
    "survey": ("risk", f"{ITEMS}; C ~ support", {"weights": "age", "strata": "sex"}),
    "groups": ("risk", f"{ITEMS}; C ~ support; wellbeing ~ age", {"group": "sex"}),
    "free_groups": ("risk", f"{ITEMS}; C ~ support", {"group": "sex", "invariant": "none"}),
    "growth": ("growth", "score ~ time + I(time**2) | C(3); C ~ support", {"id": "person"}),
    "transitions": ("waves", f"{WAVES}; T1 ~ sex; T2 ~ T1 + x", {"invariant": "waves"}),
}


@functools.cache
def fitted(name):
    data, formula, options = MODELS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        return lc.fit(formula, lc.datasets.load(data), starts=8, progress=False, **options)


def new_rows(name):
    """Few enough that anything learnt again from them would differ."""
    return lc.datasets.load(MODELS[name][0]).iloc[5:12]


def numbers(fit, rows):
    """What a loaded fit has to give back, by name."""
    columns = ["estimate", "std_err"]
    found = {
        "params": fit.params,
        "bse": fit.bse,
        "lcprob": fit.lcprob().frame[columns],
        "lcmean": fit.lcmean().frame[columns],
        "lcgof": fit.lcgof().frame.loc[["llf", "n_params", "G2", "df", "BIC", "ICL", "entropy"]],
        "errors": fit.classification().errors,
        "maxima": fit.maxima[["llf", "hits"]],
        **{kind: fit.predict(rows, kind) for kind in ("posterior", "prior", "mean", "density")},
    }
    if len(fit.graph.latents) > 1:
        found["transitions"] = fit.transitions().frame[columns]
    return {key: np.asarray(values, float) for key, values in found.items()}
