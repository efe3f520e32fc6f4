"""Limits, set well above real use, past which lcapy refuses at once."""

FORMULA_LENGTH = 200_000
FORMULA_NESTING = 30
LEVELS = 100  # of one categorical response
PREDICTOR_COLUMNS = 1_000  # of one right-hand side, after dummy coding
CLASSES = 200
CELLS = 4_096  # joint classes of several latent variables
GROUPS = 100
PARAMETERS = 10_000  # the information matrix alone is then 800 MB
STARTS = 100_000
