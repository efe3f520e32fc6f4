from pathlib import Path

import pandas as pd
import pytest

import lcapy as lc

FILES = Path(__file__).parent / "files"
MODEL = "y1..y6 ~ 1 | C(2)"
ITEMS = [f"y{number}" for number in range(1, 7)]


def load(name):
    return pd.read_csv(FILES / f"{name}.csv")


def printed(llf):
    return pytest.approx(llf, abs=5e-4)


BASE_LLF, GAPS_LLF, SLOPE_LLF = printed(-1772.235), printed(-1617.587), printed(-1710.819)


def codes(fit):
    return [finding.code for finding in fit.diagnostics]


def message(fit, code):
    """The message of the one finding of a kind."""
    (found,) = (finding.message for finding in fit.diagnostics if finding.code == code)
    return found


def warned(code, formula, data, **options):
    """A fit that gives exactly one warning of a kind, and that warning's message."""
    with pytest.warns(lc.LcapyWarning) as caught:
        fit = lc.fit(formula, data, **options)
    assert all(own.category is lc.LcapyWarning for own in caught)
    assert [str(own.message).partition(":")[0] for own in caught].count(code) == 1
    return fit, message(fit, code)
