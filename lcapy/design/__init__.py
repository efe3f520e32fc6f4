"""Binds a data frame to a model graph, and gives the engine its arrays."""
