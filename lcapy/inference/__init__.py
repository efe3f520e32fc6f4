"""Standard errors and tests: the information, the sandwich and the delta method."""
