"""Fit the commands of other programs as they were published."""
