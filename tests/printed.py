"""Comparing with figures as other programs printed them."""

from decimal import Decimal

import numpy as np
from scipy.optimize import linear_sum_assignment

RELATIVE = 5e-5  # Stata's last one or two digits are sometimes unconverged


def close_to_printed(value, text, relative=RELATIVE):
    """Whether `value` is within half a unit of the last digit of `text`, or `relative` of it."""
    printed = Decimal(str(text).replace(",", ""))
    half_unit = 0.5 * 10.0 ** printed.as_tuple().exponent
    allowed = max(half_unit * (1 + 1e-9), relative * abs(float(printed)))
    return bool(abs(value - float(printed)) <= allowed)


def assert_printed(value, text, relative=RELATIVE):
    assert close_to_printed(value, text, relative), f"{value!r} was printed as {text}"


def assert_row(row, printed):
    """Check a row of an estimate table against a published {"b", "se", "ci"}."""
    texts = {"estimate": printed.get("b"), "std_err": printed.get("se")}
    texts |= dict(zip(("ci_low", "ci_high"), printed.get("ci", ()), strict=False))
    for column, text in texts.items():
        if text is not None:
            assert close_to_printed(row[column], text), (
                f"{column} of {row.name} is {row[column]!r}, and was printed as {text}"
            )


def class_order(ours, published):
    """Our classes, from 1, in the published order; each argument has one row for each class."""
    ours, published = (np.array(v, float).reshape(len(v), -1) for v in (ours, published))
    distances = np.abs(published[:, None] - ours[None]).sum(axis=2)
    return [int(at) + 1 for at in linear_sum_assignment(distances)[1]]


def aligned(fit, shares):
    """The fit with its classes in the order of the published shares."""
    return fit.reorder(class_order(fit.lcprob().frame["estimate"], shares))
