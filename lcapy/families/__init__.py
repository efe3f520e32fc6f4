"""Response families: densities, derivatives, means and samplers on plain arrays."""

from lcapy.families.base import Family
from lcapy.families.loglinear import LogLinear
from lcapy.families.registry import COLUMN_OPTIONS, FAMILIES, WORDS, canonical, make_family

__all__ = ["COLUMN_OPTIONS", "FAMILIES", "WORDS", "Family", "LogLinear", "canonical", "make_family"]
