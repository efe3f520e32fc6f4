"""What `fit` is told about the data and the model, beside the formula."""

from __future__ import annotations

from dataclasses import dataclass

from lcapy.design import frames
from lcapy.design.columns import MissingCodes
from lcapy.errors import ModelError, suggest

INVARIANCES = ("none", "measurement", "shares", "waves", "transitions")


@dataclass(frozen=True)
class Settings:
    """The keywords of `lcapy.fit` that shape the likelihood, checked and in one form."""

    freq: str | None = None
    weights: str | None = None
    cluster: str | None = None
    strata: str | None = None
    subpop: str | None = None
    group: str | None = None
    id: str | None = None
    invariant: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    missing: str = "available"
    na_values: MissingCodes = ()

    def __post_init__(self) -> None:
        for option in ("freq", "weights", "cluster", "strata", "subpop", "group", "id"):
            if (name := getattr(self, option)) is not None:
                frames.require_name(name, f"{option}=")

    @property
    def complex_sample(self) -> bool:
        """Whether cases are not independent and equally likely, so that a sandwich is needed."""
        return (self.weights, self.cluster, self.strata) != (None, None, None)


def choice(option: str, value: object, valid: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in valid:
        raise ModelError(f"{option}={value!r} is not known.{suggest(value, valid)}")
    return value


def invariances(invariant: object, group: str | None) -> tuple[str, ...]:
    """`invariant=` as words. Groups share their measurement model unless it says otherwise."""
    if invariant is None:
        return ("measurement",) if group is not None else ()
    words = invariant.split("+") if isinstance(invariant, str) else invariant
    if not isinstance(words, list | tuple):
        raise ModelError(
            f'invariant= takes words such as "measurement + shares", not {invariant!r}.'
        )
    found = tuple(choice("invariant", str(word).strip(), INVARIANCES) for word in words)
    if "none" in found and len(found) > 1:
        raise ModelError('invariant="none" cannot be combined with other words.')
    if group is None and {"measurement", "shares"} & set(found):
        raise ModelError(
            f"invariant={invariant!r} compares known groups, so it needs group=. To hold "
            'measurement equal across latent variables, use invariant="waves".'
        )
    return tuple(word for word in found if word != "none")


def constraint_texts(constraints: object) -> tuple[str, ...]:
    texts = [] if constraints is None else constraints
    texts = [texts] if isinstance(texts, str) else texts
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise ModelError('constraints= takes a list of equations as text, such as ["A[1] = A[2]"].')
    return tuple(texts)
