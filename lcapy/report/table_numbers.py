"""How a table writes one number."""

from __future__ import annotations

import math

_CHARACTERS = 8  # %9.0g keeps its ninth for the sign


def stata_number(value: float) -> str:
    """A number as Stata's %9.0g format writes it.

    Examples
    --------
    >>> [stata_number(x) for x in (0.72075391, -42.465061, 1.98e-11, 0.5)]
    ['.7207539', '-42.46506', '1.98e-11', '.5']
    """
    size = abs(value)
    if size == 0:
        return "0"
    if not math.isfinite(size):
        return str(value)
    if 1e-5 <= size < 9_999_999.5:
        whole_digits = len(str(int(size)).lstrip("0"))
        text = f"{size:#.{_CHARACTERS - 1 - whole_digits}f}".strip("0").rstrip(".")
    else:
        text = f"{size:.2e}"
        if len(text) > _CHARACTERS:
            text = f"{size:.1e}"
    return f"-{text}" if value < 0 else text


def number_text(value: float, spec: str | None, digits: int | None) -> str:
    """A number in `spec`, or Stata's way; `digits` overrides both, except for whole numbers."""
    if not math.isfinite(value):
        return str(value)
    if spec is None and isinstance(value, int):
        return str(value)
    if spec is not None and spec.endswith("d"):  # counts from fractional weights are not whole
        return format(int(value), spec) if value == int(value) else stata_number(value)
    if digits is not None and not _keeps_its_format(value, spec or ""):
        return f"{value:z.{digits}f}"
    return stata_number(value) if spec is None else format(value, spec)


def _keeps_its_format(value: float, spec: str) -> bool:
    # Counts are floats where they may be missing or fractional, and then have a bare "g" format.
    is_count = spec.endswith("g") and "#" not in spec and value % 1 == 0
    return isinstance(value, int) or is_count or spec.endswith((".0f", "%"))
