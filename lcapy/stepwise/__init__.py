"""Relates classes that are already measured to outcomes and predictors."""
