"""Plots of fits and tables. matplotlib is imported when the first one is drawn."""
