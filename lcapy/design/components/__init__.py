"""Components: the pieces of a model, each linking named parameters to the engine's."""
