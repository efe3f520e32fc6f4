"""Small simulated models that between them use every block and every kind of constraint."""

import numpy as np
import pandas as pd

from lcapy.design.binding import bind
from lcapy.design.settings import Settings
from lcapy.syntax.formula import parse


def frame(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    member, x = np.repeat(rng.integers(2, size=rows // 3), 3), rng.normal(size=rows)
    columns = {"x": x, "person": np.arange(rows) // 3, "g": rng.integers(2, size=rows)}
    for name in "abcd":
        columns[name] = (rng.random(rows) < 0.2 + 0.6 * member).astype(float)
    for name in "uvw":
        columns[name] = rng.normal(2 * member + 0.3 * x, 1 + 0.3 * member)
    columns["k"] = rng.poisson(np.exp(member + 0.3 * x)).astype(float)
    columns["r"] = np.digitize(rng.normal(member, 1), [-0.3, 0.5, 1.2]).astype(float)
    data = pd.DataFrame(columns)
    holes = {f"{name}_": data[name].mask(rng.random(rows) < 0.2) for name in "aruvwk"}
    return data.assign(**holes)


MODELS = {
    "items": ("a + b + c + r_ ~ 1 | C(2)", {}),
    "profiles": ("u + v_ + w ~ 1 | C(2), equal=none", {}),
    "shared variances": ("u + v_ ~ 1 | C(3)", {}),
    "membership": ("a..d ~ 1 | C(3); C ~ x", {}),
    "regressions": (
        "k_ ~ x | C(2), family=poisson; u ~ x, equal=slopes; r ~ x, family=oprobit",
        {},
    ),
    "tabulated": ("k ~ 1 | C(2), family=nbreg; a ~ g", {}),
    "correlated": ("u + v + w ~ x | C(2), covariance=unstructured, equal=none", {}),
    "correlated, missing": ("u_ + v_ + w_ ~ 1 | C(2); u_ ~ x; u_ ~~ v_; v_ ~~ w_", {}),
    "zero-inflated": ("k ~ 0 | C(2)[1], family=pointmass; k ~ x | C[2], family=poisson", {}),
    "persons": ("u_ ~ x | C(2); a_ ~ 1", {"id": "person"}),
    "groups": ("a..d ~ 1 | C(2); C ~ x", {"group": "g"}),
    "chain": ("a + u ~ 1 | P(2); b + v ~ 1 | Q(3); c + w ~ 1 | R(2); Q ~ P + x; R ~ Q", {}),
    "fork": ("a + u ~ 1 | P(2); b + v ~ 1 | Q(2); c + w ~ 1 | R(2); Q ~ P; R ~ P + Q", {}),
    "two waves": (
        "a + r_ ~ 1 | P(2); b + c + d ~ 1 | Q(2); Q ~ P",
        {"constraints": ("a[1] = b[1]",)},
    ),
    "items beside": ("a_ + b + r ~ 1 | C(3); u ~ x", {}),
    "restricted": (
        "a + b + r ~ 1 | C(2)",
        {"constraints": ("P(r=0)[1] = 2 * P(r=3)[2]", "P(r=1)[1] = 0.3", "a[1] = b[1]")},
    ),
}


def problem(name, rows=240):
    formula, settings = MODELS[name]
    return bind(parse(formula), frame(rows), Settings(**settings)).problem
