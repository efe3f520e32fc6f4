"""Time everything that a user can call, on small and large simulated data.

Each family has its own timing in families.py.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

ITEMS = "y1..y10 ~ 1 | C(3)"
METHODS = ("modal", "proportional", "pseudoclass", "bch", "ml", "two-step", "lanza", "one-step")


def simulated(rows: int) -> pd.DataFrame:
    """Ten binary items at each of two waves, with predictors, outcomes and a survey design."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=(rows, 2))
    member = (x @ rng.normal(0, 0.5, (2, 3)) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    later = np.where(rng.random(rows) < 0.7, member, rng.integers(3, size=rows))
    yes = np.where(rng.random((3, 10)) < 0.5, 0.2, 0.8)
    columns = {"x1": x[:, 0], "x2": x[:, 1]}
    for prefix, classes in (("y", member), ("z", later)):
        columns |= {f"{prefix}{j + 1}": rng.binomial(1, yes[classes, j]) for j in range(10)}
    columns |= {f"u{j + 1}": rng.normal(3 * yes[member, j]) for j in range(5)}
    columns |= {"sex": rng.integers(2, size=rows), "weight": rng.uniform(0.5, 2, rows)}
    return pd.DataFrame(columns | {"psu": np.arange(rows) // 10, "stratum": np.arange(rows) // 100})


def tasks(rows: int, folder: Path) -> dict[str, Callable[[], object]]:
    import matplotlib.pyplot as plt

    import lcapy as lc
    from lcapy.__main__ import main

    data, rng = simulated(rows), np.random.default_rng(0)
    holes = data.mask((rng.random(data.shape) < 0.05) & data.columns.str.match("[yu]"))
    person = np.arange(rows) // 5
    score = rng.normal((person % 3) * (1 + 0.3 * data.x1))
    long = pd.DataFrame({"person": person, "x1": data.x1, "score": score})
    data.to_csv(folder / "data.csv", index=False)

    def fit(formula: str = ITEMS, frame: pd.DataFrame = data, **options: object) -> lc.Fit:
        found = lc.fit(formula, frame, progress=False, **options)
        _ = found.bse
        return found

    def drawn(kind: str, of: lc.Fit, **options: object) -> None:
        replace(of).plot(kind, **options).figure.canvas.draw()
        plt.close("all")

    def command_line() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            main([ITEMS, str(folder / "data.csv")])

    plain, predicted = fit(), fit(f"{ITEMS}; C ~ x1 + x2")
    regression = fit("u1 + u2 ~ x1 + x2 | C(3)")
    waves = "y1..y10 ~ 1 | T1(3); z1..z10 ~ 1 | T2(3); T2 ~ T1"
    moving = fit(waves, invariant="waves")
    # `replace` gives a fit that has cached nothing.
    return {
        "fit: items": fit,
        "fit: missing values": lambda: fit(frame=holes),
        "fit: membership predictors": lambda: fit(f"{ITEMS}; C ~ x1 + x2"),
        "fit: profiles": lambda: fit("u1..u5 ~ 1 | C(3), equal=none"),
        "fit: correlated errors": lambda: fit("u1..u5 ~ 1 | C(3), covariance=unstructured"),
        "fit: the same, missing values": lambda: fit(
            "u1..u5 ~ 1 | C(3), covariance=unstructured", holes
        ),
        "fit: regressions": lambda: fit("u1 + u2 ~ x1 + x2 | C(3)"),
        "fit: ~~ between items": lambda: fit(f"{ITEMS}; y1 ~~ y2"),
        "fit: equated items": lambda: fit(constraints=["y1[1] = y1[2]"]),
        "fit: constrained probability": lambda: fit(constraints=["P(y1=1)[1] = 0.2"]),
        "fit: vce=opg": lambda: fit(vce="opg"),
        "fit: vce=robust": lambda: fit(vce="robust"),
        "fit: survey design": lambda: fit(weights="weight", cluster="psu", strata="stratum"),
        "fit: groups": lambda: fit(group="sex"),
        "fit: id": lambda: fit("score ~ x1 | C(3)", long, id="person"),
        "fit: two waves": lambda: fit(waves, invariant="waves"),
        "lc.stata": lambda: lc.stata("gsem (y1-y10 <- ), logit lclass(C 3)", data),
        "lc.polca": lambda: lc.polca(f"cbind({', '.join(data.filter(like='y'))}) ~ 1", data, 3),
        "command line, from CSV": command_line,
        "select, 1 to 4 classes": lambda: lc.select(ITEMS, data, range(1, 5), progress=False),
        "select, 2 and 3, 19 draws": lambda: lc.select(ITEMS, data, [2, 3], 19, progress=False),
        "invariance": lambda: fit(group="sex").invariance(),
        "bootstrap, 200 draws": lambda: plain.bootstrap(progress=False).bse,
        "summary, as text and HTML": lambda: (str(t := replace(predicted).summary()), t.to_html()),
        "overview": lambda: repr(replace(predicted)),
        "lcprob, with predictors": lambda: replace(predicted).lcprob(),
        "lcmean, with predictors": lambda: replace(regression).lcmean(),
        "lcgof": lambda: replace(plain).lcgof(),
        "classification": lambda: replace(predicted).classification(),
        "residuals": lambda: replace(plain).residuals(),
        "residuals, with predictors": lambda: replace(predicted).residuals(),
        "patterns": lambda: replace(plain).patterns(),
        "transitions": lambda: replace(moving).transitions(),
        "margins, 5 values": lambda: predicted.margins({"x1": [-2, -1, 0, 1, 2]}),
        "margins, effects": lambda: predicted.margins(dydx=["x1", "x2"]),
        "predict": lambda: predicted.predict(data),
        "simulate": predicted.simulate,
        **{f"distal: {m}": lambda m=m: replace(plain).distal("u1 ~ 1", m) for m in METHODS},
        "distal: bch, 50 draws": lambda: plain.distal(
            "u1 ~ 1", vce="bootstrap", draws=50, progress=False
        ),
        "covariates": lambda: replace(plain).covariates("x1 + x2"),
        "save and load": lambda: (
            replace(predicted).save(folder / "fit.json"),
            lc.load(folder / "fit.json"),
        ),
        "plot: profile": lambda: drawn("profile", predicted),
        "plot: membership": lambda: drawn("membership", predicted, x="x1"),
        "plot: density": lambda: drawn("density", regression, response="u1"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 200_000])
    parser.add_argument("--only", default="", help="run the tasks whose name holds this text")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        sizes = [tasks(rows, Path(tempfile.mkdtemp(dir=folder))) for rows in options.rows]
        print("| Milliseconds |", " | ".join(f"{rows:,} rows" for rows in options.rows), "|")
        print("| --- |" + " ---: |" * len(sizes))
        for name in (name for name in sizes[0] if options.only in name):
            sizes[0][name]()  # imports
            cells = []
            for size in sizes:
                start = clock()
                size[name]()
                cells.append(f"{1e3 * (clock() - start):,.0f}")
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    import matplotlib

    matplotlib.use("Agg")
    sys.path.insert(1, str(Path(__file__).resolve().parents[1]))
    main()
