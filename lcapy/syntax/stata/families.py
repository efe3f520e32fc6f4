"""Stata's family, link and censoring options as the options of an equation."""

from __future__ import annotations

from lcapy.graph import OptionValue
from lcapy.syntax.scanner import Piece
from lcapy.syntax.stata.source import Option, choose, first_word, read_options
from lcapy.syntax.stata.varlists import Variables

Stated = dict[str, OptionValue]

SURVIVAL = ("exponential", "weibull", "lognormal", "loglogistic", "gamma")
GAUSSIAN = ("gaussian", "tobit", "intreg", "truncreg")
SCALED = ("nbreg", "nbinomial", "beta", "betareg", *SURVIVAL[1:])
NOMINAL = ("mlogit", "categorical")
ORDINAL = ("ologit", "oprobit", "ocloglog", "ordinal")

PREDICTOR_OPTIONS = "nocon:stant off:set() exp:osure()"
_SHORTHANDS = (
    "reg:ress logit probit cloglog ologit oprobit ocloglog mlogit poisson nbreg "
    "exponential weibull lognormal loglogistic gamma"
)
RESPONSE_OPTIONS = f"f:amily() l:ink() {PREDICTOR_OPTIONS} {_SHORTHANDS}"

_FAMILIES = (
    "gau:ssian nor:mal b:inomial be:rnoulli beta o:rdinal mu:ltinomial p:oisson nb:inomial "
    "gam:ma e:xponential w:eibull logn:ormal logl:ogistic point:mass"
)
_BINARY_LINKS = "l:ogit p:robit c:loglog"
_LINKS = {
    "gaussian": "i:dentity log",
    "mlogit": "logit",
    **dict.fromkeys(("bernoulli", "binomial", "beta", "betareg", "ordinal"), _BINARY_LINKS),
}
_TIMES = "fail:ure() lt:runcated()"
_SUBOPTIONS = {
    "gaussian": "ld:epvar() ud:epvar() lc:ensored() rc:ensored() lt:runcated() rt:runcated()",
    "poisson": "lt:runcated()",
    **dict.fromkeys(SURVIVAL[:2], f"{_TIMES} ph aft"),
    **dict.fromkeys(SURVIVAL[2:], f"{_TIMES} aft"),
}
_OUR_NAMES = {
    "ldepvar": "lower",  # not ours: the lower bound becomes the response
    "udepvar": "upper",
    "lcensored": "lcensor",
    "rcensored": "rcensor",
    "ltruncated": "ltrunc",
    "rtruncated": "rtrunc",
    "failure": "event",
}


def response_options(options: list[Option], variables: Variables, family: str = "") -> Stated:
    """Translate options out of `RESPONSE_OPTIONS`; `family` is the one already implied."""
    stated: Stated = {"family": family} if family else {}
    link = None
    for option in options:
        if option.name == "link":
            link = option.argument
        elif option.name in ("offset", "exposure"):
            stated[option.name] = variables.one(option.argument)
        elif option.name == "noconstant":
            stated["noconstant"] = "yes"
        elif "family" in stated:
            raise option.piece.error("A family is given twice. Keep one.")
        elif option.name == "family":
            stated.update(_family(option.argument, variables))
        else:
            stated["family"] = "gaussian" if option.name == "regress" else option.name
    if link is not None:
        name = str(stated.setdefault("family", "gaussian"))
        links = _LINKS.get(name, "log" if name in ("poisson", *SCALED, *SURVIVAL) else "")
        if link.text == "log" and links == _BINARY_LINKS:  # not short for logit
            raise link.error(f"The log link is not supported for {name}.")
        chosen = choose(link, links, f"{name} link")
        if len(links.split()) > 1:
            stated["link"] = chosen
    return stated


def time_metric(family: str) -> Stated:
    """The option for the accelerated failure-time metric, where it is not the only one."""
    return {"metric": "aft"} if family in SURVIVAL[:2] else {}


def dispersion(word: Piece) -> Stated:
    """The kind of negative binomial."""
    return {"dispersion": choose(word, "m:ean c:onstant", "dispersion")}


def point(value: Piece) -> Stated:
    """Where a point mass lies."""
    if (number := value.number()) is None:
        raise value.error("A point mass lies at a number.")
    return {"value": number}


def _family(argument: Piece, variables: Variables) -> Stated:
    body, more = argument.partition(",")
    word, rest = first_word(body)
    name = choose(word, _FAMILIES, "family")
    name = {"normal": "gaussian", "multinomial": "mlogit"}.get(name, name)
    stated: Stated = {"family": "bernoulli" if name == "binomial" and not rest else name}
    if rest and name == "binomial":
        stated["trials"] = variables.number_or_one(rest)
    elif rest and name in ("nbinomial", "pointmass"):
        stated.update(dispersion(rest) if name == "nbinomial" else point(rest))
    elif rest:
        raise rest.error(f"family({name}) takes no argument. Suboptions follow a comma.")
    for option in read_options(more, _SUBOPTIONS.get(name, "")):
        if option.name == "aft":
            stated.update(time_metric(name))
        elif option.name != "ph":
            is_entry = option.name == "ltruncated" and name in SURVIVAL
            ours = "entry" if is_entry else _OUR_NAMES[option.name]
            read = variables.one if ours in ("lower", "upper") else variables.number_or_one
            stated[ours] = read(option.argument)
    if {"lower", "upper"} <= stated.keys():
        raise argument.error("Give ldepvar() or udepvar(): the response is the other bound.")
    if stated.keys() & {"lower", "upper"}:
        stated["family"] = "intreg"
    return stated
