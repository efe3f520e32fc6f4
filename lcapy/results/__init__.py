"""A fit, and the analyses that take one."""
