"""Latent class analysis and finite mixture models, from a formula.

Examples
--------
>>> import lcapy as lc
>>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
>>> round(fit.llf, 4)
-504.4677
"""

from lcapy import datasets
from lcapy.enumeration.selection import select
from lcapy.errors import (
    DataError,
    Diagnostic,
    FormulaError,
    LcapyError,
    LcapyWarning,
    ModelError,
)
from lcapy.graph import ModelGraph
from lcapy.pasted.polca import polca
from lcapy.pasted.stata import stata
from lcapy.reading import read
from lcapy.report.table import Table
from lcapy.results.comparison import compare, lrtest
from lcapy.results.estimation import fit
from lcapy.results.fit import Fit
from lcapy.results.stated_model import simulate
from lcapy.saving.files import load
from lcapy.syntax.formula import parse

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "Diagnostic",
    "Fit",
    "FormulaError",
    "LcapyError",
    "LcapyWarning",
    "ModelError",
    "ModelGraph",
    "Table",
    "compare",
    "datasets",
    "fit",
    "load",
    "lrtest",
    "parse",
    "polca",
    "read",
    "select",
    "simulate",
    "stata",
]
