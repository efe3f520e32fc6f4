"""Time of a three-class mixture regression in each family, against Poisson's.

    python benchmarks/families.py [--rows 20000] [--cpu] [NAME ...]

The data are simulated, with 7 predictors. Times and ratios are medians over three data sets. The
target is at most five times Poisson's time for each linear predictor.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import lcapy as lc

PREDICTORS = [f"x{at}" for at in range(1, 8)]
SHARES, INTERCEPTS = (0.5, 0.3, 0.2), (-1.0, 0.3, 1.5)
TARGET = 5
SEEDS = (0, 1, 2)
FOLLOWED = "event=event, entry=entry"
CUTS = {"cut(y,1)": -1.5, "cut(y,2)": 0.0, "cut(y,3)": 1.5}

# Each case's options, and its parameters beside the coefficients.
CASES = {
    "poisson": ("poisson", {}),
    "regress": ("regress", {"var(y)": 0.25}),
    "gaussian-log": ("gaussian, link=log", {"var(y)": 0.25}),
    "tobit": ("tobit, lcensor=-1, rcensor=2", {"var(y)": 0.25}),
    "intreg": ("intreg, upper=upper", {"var(y)": 0.25}),
    "truncreg": ("truncreg, ltrunc=-2", {"var(y)": 0.25}),
    "truncreg-both": ("truncreg, ltrunc=-2, rtrunc=3", {"var(y)": 0.25}),
    "logit": ("logit", {}),
    "probit": ("probit", {}),
    "cloglog": ("cloglog", {}),
    "binomial": ("binomial, trials=10", {}),
    "ologit": ("ologit", CUTS),
    "oprobit": ("oprobit", CUTS),
    "ocloglog": ("ocloglog", CUTS),
    "mlogit": ("mlogit, levels=[a, b, c]", {}),
    "nbreg": ("nbreg", {"lnalpha(y)": -2.0}),
    "nbreg-constant": ("nbreg, dispersion=constant", {"lndelta(y)": -1.0}),
    "tpoisson": ("tpoisson", {}),
    "beta": ("beta", {"logs(y)": 3.0}),
    "gamma": ("gamma", {"logs(y)": -1.0}),
    "gamma-censored": (f"gamma, {FOLLOWED}", {"logs(y)": -1.0}),
    "exponential": (f"exponential, {FOLLOWED}", {}),
    "weibull": (f"weibull, {FOLLOWED}", {"ln_p(y)": 0.7}),
    "lognormal": (f"lognormal, {FOLLOWED}", {"logs(y)": -1.0}),
    "loglogistic": (f"loglogistic, {FOLLOWED}", {"logs(y)": -1.5}),
}


def subjects(name):
    """What each linear predictor's coefficients are named after."""
    return ["y=b", "y=c"] if name == "mlogit" else ["y"]


def workload(name, rows, seed=0):
    """The formula and simulated data for one case."""
    options, auxiliary = CASES[name]
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, len(PREDICTORS))), columns=PREDICTORS)
    if "event" in options:  # each row's follow-up ends at y; a third enter late
        entry = rng.uniform(0, 0.2, rows) * (rng.random(rows) < 1 / 3)
        data = data.assign(y=0.2 + rng.exponential(6, rows), event=0, entry=entry)
    if "upper" in options:
        data = data.assign(y=0.0, upper=0.5)
    # A response with few levels says little about its class, so it needs stronger effects.
    strength = 1.5 if name.endswith(("logit", "probit", "cloglog")) else 0.3
    params = {f"P(C={k})": share for k, share in enumerate(SHARES, 1)}
    for k, intercept in enumerate(INTERCEPTS, 1):
        params |= {f"{own}[{k}]": value for own, value in auxiliary.items()}
        for subject in subjects(name):
            params |= {f"{subject}~{x}[{k}]": rng.normal(0, strength) for x in PREDICTORS}
            if auxiliary is not CUTS:
                params[f"{subject}~1[{k}]"] = intercept
    formula = f"y ~ {' + '.join(PREDICTORS)} | C(3), family={options}, equal=none"
    return formula, lc.simulate(formula, params, data=data, seed=seed + 1)


def measure(name, rows, seed, clock):
    formula, data = workload(name, rows, seed)
    started = clock()
    fit = lc.fit(formula, data, progress=False)
    return clock() - started, fit.converged


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--cpu", action="store_true", help="use CPU time in place of the clock")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", lc.LcapyWarning)
    clock = time.process_time if arguments.cpu else time.perf_counter
    measure("poisson", arguments.rows, 0, clock)  # pays for the imports
    print(f"| Family | {'CPU seconds' if arguments.cpu else 'Seconds'} | Ratio | Note |")
    print("|:--|--:|--:|:--|")
    times = {}
    for name in dict.fromkeys(["poisson", *(arguments.names or CASES)]):
        runs = [measure(name, arguments.rows, seed, clock) for seed in SEEDS]
        times[name], converged = np.transpose(runs)
        ratio = np.median(times[name] / times["poisson"]) / len(subjects(name))
        notes = ["over the target"] * int(ratio > TARGET)
        notes += ["not converged"] * (not converged.all())
        seconds = np.median(times[name])
        print(f"| {name} | {seconds:.2f} | {ratio:.1f} | {', '.join(notes)} |", flush=True)


if __name__ == "__main__":
    main()
