"""`python -m lcapy FORMULA DATA`: fit a model, and print the summary and Stata's three tables."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import lcapy as lc


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m lcapy", description="Fit a latent class model."
    )
    parser.add_argument("formula", help='such as "A + B + C + D ~ 1 | C(2)"')
    parser.add_argument("data", help=f"a data file, or one of: {', '.join(lc.datasets.names())}")
    for name in ("freq", "weights", "cluster", "strata", "subpop", "group", "id"):
        parser.add_argument(f"--{name}", metavar="COLUMN")
    for name in ("vce", "missing", "invariant", "start"):
        parser.add_argument(f"--{name}")
    for name in ("classes", "starts", "seed"):
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--constraints", nargs="+", metavar="EQUATION")
    parser.add_argument("--na-values", nargs="+", metavar="CODE")
    options = {k: v for k, v in vars(parser.parse_args(arguments)).items() if v is not None}
    formula, source = options.pop("formula"), options.pop("data")
    try:
        is_file = Path(source).is_file() or Path(source).suffix
        data = lc.read(source) if is_file else lc.datasets.load(source)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lc.LcapyWarning)  # the summary shows them
            fit = lc.fit(formula, data, **options)
        print(fit.summary(), fit.lcprob(), fit.lcmean(), fit.lcgof(), sep="\n\n")
    except lc.LcapyError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
