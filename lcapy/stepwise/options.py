"""The methods of a stepwise analysis, and the options that each one takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lcapy.design.settings import choice
from lcapy.errors import ModelError, listing
from lcapy.results.resampling import MOST_DRAWS
from lcapy.results.run import Effort, whole

NAIVE = ("modal", "proportional", "pseudoclass")
METHODS = (*NAIVE, "bch", "ml", "two-step", "lanza", "one-step")
_INCLUSIVE = "-inclusive"
_ADJUSTMENTS = ("holm", "bonferroni", "none")
# The options that only some methods take: their values, and those methods.
_PARTICULAR = {
    "assignment": (("modal", "proportional"), ("bch", "ml")),
    "shares": (("free", "fixed"), ("ml",)),
    "density": (("empirical", "kernel"), ("lanza",)),
}


@dataclass(frozen=True)
class Method:
    """One way to relate classes to other variables."""

    name: str
    inclusive: bool = False
    assignment: str = "modal"
    shares: str = "free"
    density: str = "empirical"
    imputations: int = 20

    @property
    def label(self) -> str:
        return self.name + _INCLUSIVE * self.inclusive

    @property
    def refits(self) -> bool:
        """Whether the measurement model is estimated again."""
        return self.inclusive or self.name in ("lanza", "one-step")


@dataclass(frozen=True)
class Inference:
    """How uncertainty is measured and shown. Without `draws`, it is by the sandwich."""

    correction: bool
    draws: int | None
    level: float
    adjust: str
    effort: Effort


def methods(
    given: str | Sequence[str], inclusive: bool, imputations: int | None, **stated: str | None
) -> list[Method]:
    """The methods that are asked for; an option that none of them takes is an error."""
    names = list(given) if isinstance(given, list | tuple) else [given]
    valid = (*METHODS, *(name + _INCLUSIVE for name in NAIVE))
    words = [choice("method", name, valid) for name in names]
    found = [Method(word.removesuffix(_INCLUSIVE), word.endswith(_INCLUSIVE)) for word in words]

    def apply(option: str, value: object, takers: tuple[str, ...]) -> None:
        if not any(own.name in takers for own in found):
            raise ModelError(f"{option}= applies only to method {listing(takers)}. Remove it.")
        change: dict = {option: value}
        found[:] = [replace(own, **change) if own.name in takers else own for own in found]

    if _flag("inclusive", inclusive):
        apply("inclusive", True, NAIVE)
    if imputations is not None:
        apply("imputations", whole("imputations", imputations, 2, MOST_DRAWS), ("pseudoclass",))
    for option, value in stated.items():
        if value is not None:
            values, takers = _PARTICULAR[option]
            apply(option, choice(option, value, values), takers)
    if not found or len({own.label for own in found}) < len(found):
        raise ModelError(f"method={given!r} must name at least one method, and each only once.")
    return found


def inference(
    vce: str, correction: bool, draws: int | None, level: float, adjust: str, effort: Effort
) -> Inference:
    _flag("correction", correction)
    if choice("vce", vce, ("robust", "bootstrap")) == "bootstrap":
        if not correction:
            raise ModelError(
                'The bootstrap repeats the first step, so correction=False needs vce="robust".'
            )
        draws = whole("draws", 500 if draws is None else draws, 2, MOST_DRAWS)
    elif draws is not None:
        raise ModelError(
            'draws= counts bootstrap samples, so it needs vce="bootstrap". For the number of '
            "pseudo-class draws, use imputations=."
        )
    return Inference(correction, draws, level, choice("adjust", adjust, _ADJUSTMENTS), effort)


def _flag(option: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ModelError(f"{option} must be True or False, not {value!r}.")
    return value
