"""What the summary and the overview say."""

import numpy as np
import pytest

import lcapy as lc


def words(table):
    return " ".join(str(table).split())


def test_families_levels_and_equalities_are_stated():
    data = lc.datasets.load("gss82")
    text = words(lc.fit("PURPOSE..COOPERAT ~ 1 | C(2)", data).summary())
    assert "PURPOSE Family : categorical Link : logit Levels : Good (base), Depends" in text
    assert "Levels : Mostly true, Not true (success)" in text
    assert "Equal across" not in text
    text = words(lc.fit("glucose + sspg ~ 1 | C(2)", lc.datasets.load("diabetes")).summary())
    assert "Equal across classes: var(glucose), var(sspg). To free them, add equal=none." in text


def test_warnings_stand_out_in_html():
    with pytest.warns(lc.LcapyWarning):
        fit = lc.fit("A..D ~ 1 | C(3)", lc.datasets.load("values"))
    assert 'lc-warning">Warning (not_identified)' in fit.summary().to_html()


def test_each_kind_of_ratio_has_its_own_heading():
    fit = lc.fit("PURPOSE..COOPERAT ~ 1 | C(2)", lc.datasets.load("gss82"))
    text = words(fit.summary(eform=True))
    assert (text.count("RRR"), text.count("Odds ratio"), text.count("Class : 1")) == (2, 3, 1)
    with pytest.raises(lc.ModelError, match="logit or log link"):
        lc.fit("glucose ~ sspg", lc.datasets.load("diabetes")).summary(eform=True)


def test_the_overview_shows_coefficients_by_class():
    fit = lc.fit("LIEEXAM..COPYEXAM ~ 1 | C(2); C ~ GPA", lc.datasets.load("cheating").dropna())
    assert "C (log odds) | GPA | -0.8425 _cons | 0.1134" in words(fit)
    fit = lc.fit("score ~ time | C(2)", lc.datasets.load("growth"), id="person")
    slopes = words(fit).partition("Coefficients")[2].partition("time |")[2].split()[:2]
    np.testing.assert_allclose(np.array(slopes, float), fit.params.filter(like="~time"), rtol=1e-3)
    assert "Coefficients" in fit._repr_html_()
