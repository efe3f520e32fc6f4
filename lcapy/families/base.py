"""What a response family provides to the shared linear-predictor block."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from lcapy.arrays import Array

# A family's own columns by option name (trials, event, entry, lcensor, ...), each of shape (n,).
Extras = Mapping[str, Array]

# Stands for log(0): finite, so that multiplying it by a zero weight gives zero.
LOG_ZERO = -1e30


class Derivatives(NamedTuple):
    """A log density and its derivatives in the predictors, each broadcastable to (..., n).

    `second` is keyed by (i, j) with i <= j; an absent pair is zero.
    """

    value: Array
    first: Sequence[Array]
    second: Mapping[tuple[int, int], Array]


class Units(NamedTuple):
    """User's scale from the internal one: shift + scale * eta, and auxiliary * each auxiliary."""

    shift: float = 0.0
    scale: float = 1.0
    auxiliary: float = 1.0


@dataclass(frozen=True)
class Family(ABC):
    """A conditional distribution for one response. Fields are plain values, so it can be saved.

    Methods take `eta`, a sequence of arrays that broadcast against each other: the `n_linear`
    linear predictors, of shape (..., n), then the auxiliary parameters, of shape (..., 1). They
    keep its dtype (the search runs in float32), never change their arguments, and are called with
    numpy's floating-point warnings off. Impossible parameter values give NaN.

    For a family with levels, `y` holds level codes from 0.
    """

    link: str

    name: ClassVar[str]
    has_intercept: ClassVar[bool] = True
    is_probability: ClassVar[bool] = False  # the mean is one, so its interval is on the logit scale

    @property
    def n_linear(self) -> int:
        """How many linear predictors the right-hand side has coefficients for."""
        return 1

    @property
    def auxiliary(self) -> tuple[str, ...]:
        """Kinds of further parameters: `var` (positive), `cut`, `lnalpha`, `ln_p`, `logs`, ..."""
        return ()

    @property
    def units(self) -> Units:
        return Units()

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is called, such as "Odds ratio"; None if it means nothing."""
        return None

    def calibrated(self, y: Array, extras: Extras, weights: Array, centre: bool) -> Self:
        """This family with internal units chosen for `y`; it may shift them only if `centre`."""
        return self

    def observed(self, y: Array, extras: Extras) -> Array:
        """Which rows say something about the response. Missing values are NaN."""
        return ~np.isnan(y)

    @abstractmethod
    def invalid(self, y: Array, extras: Extras) -> tuple[Array, str]:
        """Which observed rows lie outside the support, and what is needed ("whole numbers")."""

    def interval(self, y: Array, extras: Extras) -> tuple[Array, Array]:
        """The ends between which each row's value is known to lie."""
        return y, y

    def is_density(self, y: Array, extras: Extras) -> Array:
        """Which rows contribute a density, as opposed to a probability."""
        return np.zeros(y.shape[-1], bool)

    @abstractmethod
    def prepare(self, y: Array, extras: Extras) -> Array:
        """All that `evaluate` needs of valid, observed rows, as float64 of shape (columns, n)."""

    def selectors(self, prepared: Array) -> Sequence[Array] | None:
        """If each row reads only some auxiliaries (two cutpoints), their indices, each (n,).

        `evaluate` then gets those, of shape (..., n), in place of all the auxiliaries.
        """
        return None

    @abstractmethod
    def initial(self, prepared: Array, weights: Array) -> Array:
        """Crude constant values for the linear predictors and then the auxiliaries."""

    @abstractmethod
    def evaluate(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        """The log density, constants included, on the scale of the user's response.

        Unless `exact`, `second` is a cheap negative semi-definite stand-in, such as minus the
        expected information, which makes a good M-step. `value` is a fresh array of full shape.
        """

    def groups(self, prepared: Array) -> Sequence[Array]:
        """The indices of each kind of row that has its own formula, if there are several."""
        return ()

    def evaluate_alike(self, prepared: Array, eta: Sequence[Array], exact: bool) -> Derivatives:
        """As `evaluate`, for rows that all lie in one of `groups`."""
        return self.evaluate(prepared, eta, exact)

    def is_open(self, prepared: Array) -> bool:
        """Whether the rows of one of `groups` are known only to lie beyond some value."""
        return False

    @abstractmethod
    def mean(self, eta: Sequence[Array], extras: Extras) -> Sequence[Array]:
        """The mean on the user's scale, or with levels (binary aside), each level's probability."""

    def survival(self, y: Array, eta: Sequence[Array], extras: Extras) -> Array | None:
        """P(Y > y), or None if the family has no order."""
        return None

    @abstractmethod
    def sample(
        self, rng: np.random.Generator, eta: Sequence[Array], y: Array, extras: Extras
    ) -> dict[str, Array]:
        """Draws for predictors of shape (n,), under "y", with any extras that they change.

        `y` holds the observed responses or NaN, from which a censoring pattern may be taken.
        """

    def spread(self, auxiliary: Sequence[Array]) -> Array | None:
        """Roughly the variance of `linearized(y)`, if the likelihood is unbounded as it nears 0."""
        return None

    def linearized(self, prepared: Array) -> Array:
        """The exactly observed responses on the scale of `spread`."""
        return prepared[0]
