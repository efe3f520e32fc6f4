"""Checks on faulty text that every reader's tests share."""

import random

import pytest

from lcapy.errors import FormulaError

_SCRAPS = [*"~|,;+-*/=:#@^&!()[]{}`'\"\\\n\t\r .019_Cxyé²\0", "..", "~~", "<-", "1e999", "C(2)"]


def damaged(samples, count, seed):
    """Samples with parts deleted, inserted and borrowed from one another."""
    rng = random.Random(seed)
    for _ in range(count):
        text = rng.choice(samples)
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randint(0, len(text)), rng.choice(samples)
            start = rng.randint(0, len(other))
            new = rng.choice(["", rng.choice(_SCRAPS), other[start : start + rng.randint(1, 15)]])
            text = text[:at] + new + text[at + rng.choice([0, 0, 1, 1, 4]) :]
        yield text


def survivors(read, texts):
    """What `read` makes of the texts it accepts; it must refuse the others with a position."""
    results = []
    for text in texts:
        try:
            results.append(read(text))
        except FormulaError as error:
            assert error.text == text and 0 <= error.position <= len(text), text
            assert "^" in str(error)
    return results


def assert_refused_at_mark(read, marked, message):
    """`read` refuses the text, and points where the § stands."""
    with pytest.raises(FormulaError, match=message) as caught:
        read(marked.replace("§", ""))
    assert caught.value.position == marked.index("§")
