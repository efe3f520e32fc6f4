"""Readers of text: lcapy formulas, linear restrictions, and Stata and poLCA commands."""
