"""Read one estimation command, such as `poisson y x`, alone or as a component of `fmm`."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field, replace

from lcapy.syntax.scanner import Piece
from lcapy.syntax.stata import families
from lcapy.syntax.stata.draft import Moment, Path, Predictor, read_predictors
from lcapy.syntax.stata.families import Stated
from lcapy.syntax.stata.settings import SETTINGS, Settings
from lcapy.syntax.stata.source import Option, choose, first_word, read_options
from lcapy.syntax.stata.translation import OBSERVED_LIMITS
from lcapy.syntax.stata.varlists import Factor, Term, Variables, items

ESTIMATORS = (
    "reg:ress ivregress tobit intreg truncreg logit logistic probit cloglog ologit oprobit mlogit "
    "poisson nbreg tpoisson betareg glm streg pointmass"
)
_OWN_OPTIONS = {
    "tobit": "ll() ul()",
    "truncreg": "ll() ul()",
    "tpoisson": "ll()",
    "mlogit": "b:aseoutcome()",
    "nbreg": "d:ispersion()",
    "betareg": "li:nk()",
    "glm": "f:amily() l:ink()",
    "streg": "d:istribution() time tr:atio",
}
_FAMILY = {"regress": "gaussian", "ivregress": "gaussian", "logistic": "logit", "glm": ""}
_DISTRIBUTIONS = "e:xponential w:eibull logn:ormal ln:ormal logl:ogistic ll:ogistic gam:ma"
_INSTRUMENTS = re.compile(r"(?<![.#])\(_*\)(?!#)")


@dataclass
class Survival:
    """What `stset` declares: the time, and the options `event` and `entry`."""

    time: str
    options: Stated


@dataclass
class Component:
    """One estimator's equations, with the options that are left for `fmm`."""

    estimator: str
    paths: list[Path]
    others: list[Option]
    moments: list[Moment] = field(default_factory=list)


def read_stset(command: Piece, settings: Settings) -> Survival:
    """Read what follows `stset`, for data with one record for each subject."""
    variables = settings.variables
    body, rest = command.partition(",")
    survival = Survival(variables.one(settings.strip_qualifiers(body)), {})
    for option in read_options(rest, "f:ailure() en:ter() nosh:ow"):
        if option.name == "failure":
            column, code = option.argument.partition("==")
            if code is not None and code.text != "1":
                raise code.error("Failure codes other than 1 are not supported. Use a 0/1 column.")
            survival.options["event"] = variables.one(column)
        elif option.name == "enter":
            word, time = first_word(option.argument)
            when = time if word.text == "time" and time else option.argument
            survival.options["entry"] = variables.number_or_one(when)
    return survival


def stored_survival(variables: Variables) -> Survival | None:
    """The declaration that a data set saved after `stset` carries in its columns."""
    if not {"_t", "_d", "_t0"} <= variables.places.keys():
        return None
    return Survival("_t", {"event": "_d", "entry": "_t0"})


def read_estimator(
    command: Piece, settings: Settings, survival: Survival | None, more_options: str = ""
) -> Component:
    """Read a command; `more_options` are those that `fmm` allows in it."""
    variables = settings.variables
    word, rest = first_word(command)
    name = choose(word, ESTIMATORS, "command")
    body, rest_of_options = rest.partition(",")
    own = f"{families.PREDICTOR_OPTIONS} {_OWN_OPTIONS.get(name, '')}"
    known = f"{'val:ue()' if name == 'pointmass' else own} {more_options} {SETTINGS}"
    given = read_options(rest_of_options, known)
    options = settings.take(given)
    if name == "streg":  # only the accelerated failure-time metric has time ratios
        options += [replace(option, name="time") for option in given if option.name == "tratio"]
    others = [option for option in options if option.name.startswith("lc")]
    stated = _options(name, [option for option in options if option not in others], variables)
    body = settings.strip_qualifiers(body)
    if name == "streg":
        if survival is None:
            raise word.error("streg needs its times. Put 'stset t, failure(d);' before it.")
        if stated["family"] == "streg":
            raise word.error("streg needs distribution(), such as distribution(weibull).")
        path = Path(
            survival.time, word, read_predictors(body, variables), stated | survival.options
        )
        return Component(name, [path], others)
    if name == "ivregress" and (method := first_word(body))[0].text in ("2sls", "gmm", "liml"):
        choose(method[0], "liml", "estimator (lcapy fits by maximum likelihood)")
        body = method[1]
    response, body = _take_response(body, variables)
    if name == "intreg":
        stated["upper"], body = _take_response(body, variables)
    if name == "ivregress":
        settings.set("listwise", True, word)
        return _instrumented(Path(response, word, [], stated), body, variables, others)
    if name == "pointmass" and body:
        raise body.error("A point mass has no predictors. Those of its class go in lcprob().")
    return Component(name, [Path(response, word, read_predictors(body, variables), stated)], others)


def _take_response(body: Piece, variables: Variables) -> tuple[str, Piece]:
    first = next(iter(items(body)), body)
    return variables.one(first), body.cut(len(first.text))


def _options(name: str, options: list[Option], variables: Variables) -> Stated:
    shared = [
        o for o in options if o.name in ("family", "link", "offset", "exposure", "noconstant")
    ]
    stated = families.response_options(shared, variables, _FAMILY.get(name, name))
    stated.setdefault("family", "gaussian")
    if name == "tpoisson":
        stated["ltrunc"] = 0.0
    for option in sorted(options, key=lambda option: option.name == "time"):
        if option.name in ("ll", "ul"):
            side = "l" if option.name == "ll" else "r"
            limit = side + ("censor" if name == "tobit" else "trunc")
            bare = name == "tobit" and option.given is None
            stated[limit] = (
                OBSERVED_LIMITS[limit] if bare else variables.number_or_one(option.argument)
            )
        elif option.name == "baseoutcome":
            number = option.argument.number()
            stated["base"] = option.argument.text.strip('"') if number is None else number
        elif option.name == "dispersion":
            stated.update(families.dispersion(option.argument))
        elif option.name == "value":
            stated.update(families.point(option.argument))
        elif option.name == "distribution":
            family = choose(option.argument, _DISTRIBUTIONS, "distribution")
            stated["family"] = {"lnormal": "lognormal", "llogistic": "loglogistic"}.get(
                family, family
            )
        elif option.name == "time":
            stated.update(families.time_metric(str(stated["family"])))
    if name in ("tobit", "truncreg") and not any(o.name in ("ll", "ul") for o in options):
        stated["family"] = "gaussian"
    return stated


def _instrumented(
    outcome: Path, body: Piece, variables: Variables, others: list[Option]
) -> Component:
    """The outcome and each first stage, with correlated errors."""
    found = _INSTRUMENTS.search(body.outline)
    inner = body.cut(*found.span()).inside() if found else body
    left, right = inner.partition("=")
    if not found or not left or not right:
        raise inner.error("ivregress needs (endogenous = instruments).")
    exogenous = read_predictors(body.cut(0, found.start()), variables)
    exogenous += read_predictors(body.cut(found.end()), variables)
    endogenous = variables.many(left)
    outcome.predictors = [Predictor(Term((Factor("c", n),)), left) for n in endogenous] + exogenous
    instruments = exogenous + read_predictors(right, variables)
    stages = [Path(name, left, instruments, {"family": "gaussian"}) for name in endogenous]
    pairs = itertools.combinations(dict.fromkeys([outcome.subject, *endogenous]), 2)
    return Component("ivregress", [outcome, *stages], others, [Moment(p, inner) for p in pairs])
