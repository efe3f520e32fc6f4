"""The parameter space: constraints, M-steps, and local coordinates for Newton's method."""
