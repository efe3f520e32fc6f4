"""Names for the array types used throughout."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
