"""Words, options and the support of each family."""

import subprocess
import sys

import numpy as np
import pytest

from lcapy.errors import ModelError
from lcapy.families import FAMILIES, WORDS, canonical, make_family

NEEDS = {"binomial": "trials", "tobit": "rcensor", "intreg": "upper", "truncreg": "ltrunc"}


@pytest.mark.parametrize("word", WORDS)
def test_every_word_makes_its_family(word):
    name, link = canonical(word)
    family = make_family(word, {NEEDS[word]: "x"} if word in NEEDS else {}, levels=2)
    assert type(family) is FAMILIES[name]
    assert link in (None, family.link)


@pytest.mark.parametrize(
    ("word", "options", "levels", "message"),
    [
        ("poison", {}, 0, "Did you mean 'poisson'"),
        ("poisson", {"trials": 3}, 0, "does not take the option 'trials'"),
        ("poisson", {"link": "logit"}, 0, "does not take link=logit"),
        ("logit", {"link": "probit"}, 2, "Use family=bernoulli"),
        ("logit", {}, 3, "two levels, not 3"),
        ("ologit", {}, 1, "two or more levels"),
        ("tobit", {}, 0, "needs lcensor= or rcensor="),
        ("binomial", {}, 0, "needs trials="),
        ("intreg", {"upper": "b", "lcensor": 0}, 0, "cannot be used with"),
        ("nbreg", {"dispersion": "big"}, 0, "mean or constant"),
        ("lognormal", {"metric": "ph"}, 0, "does not take the option 'metric'"),
        ("pointmass", {"value": "zero"}, 0, "finite number"),
        ("pointmass", {"value": 1, "event": "d"}, 0, "cured class"),
        ("pointmass", {"entry": "t0"}, 0, "Add event="),
    ],
)
def test_refusals(word, options, levels, message):
    with pytest.raises(ModelError, match=message):
        make_family(word, options, levels)


@pytest.mark.parametrize(
    ("word", "y", "extras", "need"),
    [
        ("poisson", [1, 0.5], {}, "whole numbers"),
        ("tpoisson", [1, 0], {}, "truncation point"),
        ("nbreg", [3, 3], {"ltrunc": [0, 1]}, "ltrunc=0"),
        ("binomial", [2, 3], {"trials": [2, 2]}, "trials"),
        ("beta", [0.5, 1], {}, "strictly between"),
        ("gaussian", [0, np.inf], {}, "finite"),
        ("tobit", [0, 0], {"lcensor": [0, 2], "rcensor": [1, 1]}, "lcensor below rcensor"),
        ("truncreg", [1, 0], {"ltrunc": [0, 0]}, "between ltrunc and rtrunc"),
        ("intreg", [1, 2], {"upper": [1, 1]}, "lower end"),
        ("gamma", [1, 0], {}, "> 0"),
        ("weibull", [1, 1], {"event": [0, 2]}, "event"),
        ("weibull", [1, 1], {"entry": [0, 1]}, "entry"),
    ],
)
def test_rows_outside_the_support_are_named(word, y, extras, need):
    family = make_family(word, dict.fromkeys(extras, "x"))
    columns = {option: np.append(values, np.nan) for option, values in extras.items()}
    rows, message = family.invalid(np.append(y, np.nan), columns)
    assert list(rows) == [False, True, False]
    assert need in message


@pytest.mark.parametrize(
    ("word", "option", "observed"),
    [
        ("binomial", "trials", [False, False]),
        ("weibull", "event", [False, False]),
        ("gamma", "entry", [False, False]),
        ("tobit", "lcensor", [True, False]),
        ("intreg", "upper", [True, True]),
    ],
)
def test_missing_extras(word, option, observed):
    y = np.array([1, np.nan])
    assert list(make_family(word, {option: "x"}).observed(y, {option: y[::-1]})) == observed


def test_the_families_do_not_load_scipy_stats():
    code = "import sys, lcapy.families; print('scipy.stats' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
