"""Starting values, local maxima, class order and interruption, on the published examples."""

import signal

import numpy as np
import pandas as pd
import pytest

import lcapy as lc
from lcapy.engine.expectation import Workspace
from lcapy.results.run import Progress

GOODMAN, GOODMAN_LLF = "A + B + C + D ~ 1 | C(2)", pytest.approx(-504.46767, abs=1e-5)
DIABETES = "glucose + insulin + sspg ~ 1 | C(4)"


@pytest.fixture(scope="module")
def values():
    return lc.datasets.load("values")


@pytest.fixture(scope="module")
def goodman(values):
    return lc.fit(GOODMAN, values)


@pytest.fixture(scope="module")
def diabetes():
    return lc.fit(DIABETES, lc.datasets.load("diabetes"))


STARTS = {
    "fit": lambda fit: fit,
    "series": lambda fit: fit.params,
    "dict": lambda fit: fit.params.to_dict(),
    "bare names": lambda fit: {"B[1]": 2, "B[2]": -1, "D[1]": 1, "D[2]": -2},
    "probabilities": lambda fit: {"P(B=2)[1]": 1.0, "P(B=2)[2]": 0.3, "P(D=2)[1]": 0.8},
    "classes": lambda fit: fit.predict(kind="class"),
    "shuffled classes": lambda fit: fit.predict(kind="class").sample(frac=1, random_state=0),
    "list": lambda fit: fit.predict(kind="class").tolist(),
    "posteriors": lambda fit: fit.predict(),
    "array": lambda fit: fit.predict().to_numpy(),
}


@pytest.mark.parametrize("form", STARTS)
def test_a_given_start_decides_the_class_order(values, goodman, form):
    fit = lc.fit(GOODMAN, values, start=STARTS[form](goodman.reorder([2, 1])))
    assert fit.llf == GOODMAN_LLF
    assert fit.lcprob().frame["estimate"].round(3).tolist() == [0.279, 0.721]


@pytest.mark.parametrize(
    ("start", "words"),
    [
        ("Stat", "Did you mean 'stata'"),
        ({"A~1[3]": 0}, "no parameter"),
        ({"A[1]": "high"}, "must be a number"),
        ({"P(A=2)[1]": 1.5}, "probabilities that sum to 1"),
        ([1, 2], "for each row"),
        (3, "for each row"),
        ([0, 1] * 108, "from 1 to 2"),
        (np.full((216, 2), -1.0), "cannot be negative"),
    ],
)
def test_a_bad_start_is_named(values, start, words):
    with pytest.raises(lc.ModelError, match=words):
        lc.fit(GOODMAN, values, start=start)


def test_a_start_alone_keeps_its_local_maximum_but_a_search_leaves_it(diabetes):
    data = lc.datasets.load("diabetes")
    local = lc.fit(DIABETES, data, start="stata")
    assert local.llf == pytest.approx(-1626.83, abs=5e-3)
    assert lc.fit(DIABETES, data, start=local).llf == pytest.approx(local.llf, abs=1e-7)
    assert lc.fit(DIABETES, data, start=local, starts=64).llf == pytest.approx(diabetes.llf)


def test_each_listed_maximum_is_one(diabetes):
    maxima = diabetes.maxima
    assert maxima["llf"][0] == pytest.approx(-1606.298, abs=5e-4)
    assert (maxima["llf"].diff()[1:] < 0).all()
    second = diabetes.at_maximum(1)
    assert second.llf == pytest.approx(maxima["llf"][1], abs=1e-6)
    shares = maxima.filter(like="share").loc[1]
    np.testing.assert_allclose(second.lcprob().frame["estimate"], shares, atol=1e-5)
    again = lc.fit(DIABETES, lc.datasets.load("diabetes"), start=second)
    np.testing.assert_allclose(again.params, second.params, rtol=1e-6)
    assert "lower local maximum" in " ".join(second.summary().notes)


def test_reordering_equals_estimating_in_that_order():
    formula, data = "LIEEXAM..COPYEXAM ~ 1 | C(2); C ~ GPA", lc.datasets.load("cheating").dropna()
    fit = lc.fit(formula, data)
    swapped = fit.reorder([2, 1])
    assert swapped.params["C~GPA[2]"] == pytest.approx(0.84248, abs=1e-5)
    refitted = lc.fit(formula, data, start=swapped.predict())
    pd.testing.assert_frame_equal(swapped.summary().frame, refitted.summary().frame, rtol=1e-5)
    assert fit.reorder(base=2).params["C~GPA[1]"] == pytest.approx(0.84248, abs=1e-5)
    assert "2.C          |  (base outcome)" in str(fit.reorder(base=2).summary())


def test_labels_show_in_every_table(goodman):
    fit = goodman.relabel(["loyal", "strict"])
    assert list(fit.lcprob().frame.index) == ["loyal", "strict"]
    for text in (str(fit), str(fit.summary()), str(fit.lcmean()), fit.summary().to_html()):
        assert "loyal" in text and "strict" in text
    assert list(goodman.lcprob().frame.index) == [1, 2]


def test_ratios_are_exponentiated_coefficients(goodman):
    plain, ratios = goodman.summary(level=0.9).frame, goodman.summary(0.9, eform=True).frame
    columns = ["estimate", "ci_low", "ci_high"]
    pd.testing.assert_frame_equal(ratios[columns], np.exp(plain[columns]))
    np.testing.assert_allclose(ratios["std_err"], plain["std_err"] * ratios["estimate"])


def test_ctrl_c_stops_the_search_at_once(values, monkeypatch):
    ticks, late_steps, expect = [], [], Workspace.expect

    def press(self, done=1):
        ticks.append(done)
        if len(ticks) == 3:
            signal.raise_signal(signal.SIGINT)

    def counted(self, *arguments, **options):
        late_steps.extend(ticks[2:])
        return expect(self, *arguments, **options)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Progress, "__call__", press)
            patch.setattr(Workspace, "expect", counted)
            lc.fit(GOODMAN, values, starts=5_000)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert (len(ticks), late_steps) == (3, [])
    assert lc.fit(GOODMAN, values).llf == GOODMAN_LLF


def test_the_two_formulas_of_the_design_run_on_bundled_data():
    with pytest.warns(lc.LcapyWarning, match="not_identified"):
        fit = lc.fit("weekly + command ~ 1 | C(3)", lc.datasets.load("conference"))
    assert fit.lcgof().frame.loc["G2", "value"] == pytest.approx(0, abs=1e-6)
    from statsmodels.formula.api import poisson

    data = lc.datasets.load("doctor_visits")
    fit = lc.fit("drvisits ~ age + chronic, family=poisson", data)
    expected = poisson("drvisits ~ age + chronic", data).fit(disp=0)
    np.testing.assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-6)
