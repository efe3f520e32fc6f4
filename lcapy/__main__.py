"""`python -m lcapy FORMULA DATA`: fit a model, and print the summary and Stata's three tables."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import lcapy as lc

_READ_OPTIONS = ("sep", "decimal", "thousands", "encoding", "sheet_name", "skiprows")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m lcapy",
        description="Fit a latent class model. The options are those of lcapy.fit and lcapy.read.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("formula", help='such as "A + B + C + D ~ 1 | C(2)"')
    parser.add_argument("data", help=f"a data file, or one of: {', '.join(lc.datasets.names())}")
    for name in ("freq", "weights", "cluster", "strata", "subpop", "group", "id"):
        parser.add_argument(f"--{name}", metavar="COLUMN")
    for name in ("vce", "missing", "invariant", "start"):
        parser.add_argument(f"--{name}")
    for name in ("classes", "starts", "seed"):
        parser.add_argument(f"--{name}", type=int)
    for name, each in (("constraints", "EQUATION"), ("na-values", "CODE")):
        parser.add_argument(f"--{name}", nargs="+", action="extend", metavar=each)
    reading = parser.add_argument_group("reading a file")
    for name in _READ_OPTIONS:
        reading.add_argument(f"--{name.replace('_', '-')}", type=int if name == "skiprows" else str)
    return parser


def _data(source: str, options: dict[str, Any]) -> pd.DataFrame:
    if Path(source).suffix or (Path(source).is_file() and source not in lc.datasets.names()):
        return lc.read(source, **options)
    if options:
        raise lc.DataError(f"--{next(iter(options))} applies to a file, and {source!r} is not one.")
    return lc.datasets.load(source)


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    formula, source = options.pop("formula"), options.pop("data")
    try:
        data = _data(source, {name: options.pop(name) for name in _READ_OPTIONS if name in options})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lc.LcapyWarning)  # the summary shows them
            fit = lc.fit(formula, data, **options)
        by_class = [fit.lcprob(), fit.lcmean()] if fit.graph.latents else []
        print(fit.summary(), *by_class, fit.lcgof(), sep="\n\n")
    except lc.LcapyError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(main())
