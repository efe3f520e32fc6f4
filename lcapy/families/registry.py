"""From the words and options of a formula to a family."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from lcapy.errors import ModelError, listing, suggest
from lcapy.families.base import Family
from lcapy.families.beta import Beta
from lcapy.families.binomial import Bernoulli, Binomial
from lcapy.families.categorical import Categorical, Ordinal
from lcapy.families.counts import NegativeBinomial, Poisson
from lcapy.families.durations import Exponential, Gamma, LogLogistic, LogNormal, Weibull
from lcapy.families.gaussian import Gaussian
from lcapy.families.links import LINKS
from lcapy.families.loglinear import LogLinear
from lcapy.families.pointmass import PointMass

_CENSORING, _TRUNCATION = ("lcensor", "rcensor"), ("ltrunc", "rtrunc")
_DURATION = ("event", "entry")

# Options whose value is a number or the name of a column.
COLUMN_OPTIONS = ("trials", *_DURATION, *_CENSORING, *_TRUNCATION, "upper")

_CHOICES = {"dispersion": ("mean", "constant"), "metric": ("ph", "aft")}


class _Entry(NamedTuple):
    kind: type[Family]
    links: tuple[str, ...]  # the default first
    options: tuple[str, ...] = ()


class _Word(NamedTuple):
    family: str
    link: str | None = None
    needs: tuple[str, ...] = ()  # at least one of these options


_ENTRIES = {
    entry.kind.name: entry
    for entry in (
        _Entry(Bernoulli, tuple(LINKS)),
        _Entry(Binomial, tuple(LINKS), ("trials",)),
        _Entry(Categorical, ("logit",)),
        _Entry(Ordinal, tuple(LINKS)),
        _Entry(Gaussian, ("identity", "log"), (*_CENSORING, *_TRUNCATION, "upper")),
        _Entry(Poisson, ("log",), ("ltrunc",)),
        _Entry(NegativeBinomial, ("log",), ("dispersion", "ltrunc")),
        _Entry(Beta, tuple(LINKS)),
        _Entry(Gamma, ("log",), _DURATION),
        _Entry(Exponential, ("log",), (*_DURATION, "metric")),
        _Entry(Weibull, ("log",), (*_DURATION, "metric")),
        _Entry(LogNormal, ("log",), _DURATION),
        _Entry(LogLogistic, ("log",), _DURATION),
        _Entry(PointMass, ("identity",), ("value", "upper", *_DURATION)),
    )
}

_WORDS = {
    **{name: _Word(name) for name in _ENTRIES},
    "binomial": _Word("binomial", needs=("trials",)),
    "normal": _Word("gaussian"),
    "regress": _Word("gaussian", "identity"),
    "tobit": _Word("gaussian", "identity", _CENSORING),
    "intreg": _Word("gaussian", "identity", ("upper",)),
    "truncreg": _Word("gaussian", "identity", _TRUNCATION),
    **{link: _Word("bernoulli", link) for link in LINKS},
    **{f"o{link}": _Word("ordinal", link) for link in LINKS},
    "mlogit": _Word("categorical", "logit"),
    "multinomial": _Word("categorical"),
    "nbreg": _Word("nbinomial", "log"),
    "tpoisson": _Word("poisson", "log"),
    "betareg": _Word("beta"),
    "llogistic": _Word("loglogistic"),
    "lnormal": _Word("lognormal"),
}

WORDS = tuple(_WORDS)

FAMILIES: dict[str, type[Family]] = {
    **{name: entry.kind for name, entry in _ENTRIES.items()},
    LogLinear.name: LogLinear,
}


def canonical(word: str) -> tuple[str, str | None]:
    """The family that a word names, and the link that it implies, if any.

    Examples
    --------
    >>> canonical("oprobit"), canonical("normal")
    (('ordinal', 'probit'), ('gaussian', None))
    """
    if word not in _WORDS:
        raise ModelError(f"There is no family {word!r}.{suggest(word, WORDS)}")
    return _WORDS[word].family, _WORDS[word].link


def make_family(word: str, options: Mapping[str, str | float], levels: int = 0) -> Family:
    """The family for `family=word` with the stated options.

    Parameters
    ----------
    word
        One of `WORDS`.
    options
        `link` and the family's own options. Of `COLUMN_OPTIONS`, only the presence is recorded.
    levels
        The number of levels of a bernoulli, categorical or ordinal response.

    Examples
    --------
    >>> make_family("nbreg", {"dispersion": "constant"}).auxiliary
    ('lndelta',)
    """
    name, implied = canonical(word)
    entry = _ENTRIES[name]
    _check_options(word, entry, options)
    links = (implied,) if implied else entry.links
    settings: dict[str, Any] = {"link": options.get("link", links[0])}
    if settings["link"] not in links:
        remedy = f" Use family={name} with that link." if settings["link"] in entry.links else ""
        raise ModelError(
            f"family={word} does not take link={settings['link']};"
            f" it takes {listing(links)}.{remedy}"
        )
    for option, choices in _CHOICES.items():
        if option in options:
            if options[option] not in choices:
                raise ModelError(f"{option} is {' or '.join(choices)}, not {options[option]!r}.")
            settings[option] = options[option]
    if "value" in options:
        settings["value"] = _number(options["value"])
    known = {field.name for field in fields(entry.kind)}
    if "columns" in known:
        stated = {*options, "ltrunc"} if word == "tpoisson" else options
        settings["columns"] = tuple(option for option in COLUMN_OPTIONS if option in stated)
    if "levels" in known:
        if levels < 2:
            raise ModelError(f"family={word} needs a response with two or more levels.")
        settings["levels"] = levels
    if name == "bernoulli" and levels > 2:
        raise ModelError(
            f"family={word} needs a response with two levels, not {levels}."
            " Use family=categorical or family=ordinal."
        )
    return entry.kind(**settings)


def _check_options(word: str, entry: _Entry, options: Mapping[str, str | float]) -> None:
    allowed = ("link", *entry.options)
    for option in options:
        if option not in allowed:
            raise ModelError(
                f"family={word} does not take the option {option!r}; it takes {listing(allowed)}."
            )
    needs = _WORDS[word].needs
    if needs and not any(option in options for option in needs):
        choices = " or ".join(f"{option}=" for option in needs)
        raise ModelError(f"family={word} needs {choices}, with a number or a column.")
    if "upper" in options and any(option in options for option in _CENSORING):
        raise ModelError(
            "upper= cannot be used with lcensor= or rcensor=. Leave an end of the interval missing"
            " to censor a row."
        )
    if entry.kind is PointMass:
        if "value" in options and "event" in options:
            raise ModelError("A pointmass with event= is the cured class, which takes no value=.")
        if "entry" in options and "event" not in options:
            raise ModelError("A pointmass takes entry= only as a cured class. Add event=.")


def _number(value: str | float) -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ModelError(f"value= needs a finite number, not {value!r}.")
    return number
