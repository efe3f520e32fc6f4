"""Choosing the number of classes."""
