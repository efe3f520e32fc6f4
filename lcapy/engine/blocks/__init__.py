"""Blocks: the factors whose log densities the engine adds."""
