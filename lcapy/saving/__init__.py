"""Fits as versioned JSON files. The format is described in docs/saving.md."""
