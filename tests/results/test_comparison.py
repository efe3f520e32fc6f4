import dataclasses
import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import lcapy as lc
from lcapy.saving.files import checksum
from tests.inference.samples import MODEL, survey

SMALL, LARGE = "score ~ x", "score ~ x + female + region"


def test_matches_statsmodels_in_either_order():
    data = survey()
    theirs = [smf.ols(formula, data).fit() for formula in (SMALL, LARGE)]
    small, large = lc.fit(SMALL, data), lc.fit(LARGE, data.sample(frac=1, random_state=0))
    for found in (lc.lrtest(small, large), lc.lrtest(large, small)):
        expected = theirs[1].compare_lr_test(theirs[0])
        assert_allclose([found.statistic, found.pvalue, found.df], expected, rtol=1e-7)
    frame = lc.compare({"small": small, "large": large}).frame
    assert frame.index.tolist() == ["small", "large"]
    assert_allclose(frame["AIC"], [own.aic + 2 for own in theirs])  # we count the variance
    assert_allclose(frame["BIC"], [own.bic + np.log(900) for own in theirs])


def test_the_same_data_in_other_forms_are_comparable():
    data = survey()
    expanded = data.loc[data.index.repeat(data.n)].reset_index(drop=True)
    counted = lc.fit("y1..y5 ~ 1 | C(2)", data, freq="n")
    assert lc.lrtest(counted, lc.fit(MODEL, expanded)).df == 1
    assert lc.lrtest(counted, lc.fit("y1..y5 ~ 1 | C(2)", expanded, group="female")).df == 1
    counts = [lc.fit(f"n ~ 1, family={family}", data) for family in ("poisson", "categorical")]
    assert lc.compare(counts).frame.index.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("time ~ x", {}, {}, "only one of them has the response"),
        (LARGE, {}, {"subpop": "inside"}, "cases"),
        (LARGE, {}, {"id": "psu"}, "cases"),
        (LARGE, {"score": lambda own: 2 * own.score}, {}, "differ in value"),
        (LARGE, {"score": lambda own: own.score.mask(own.index == 5, 0)}, {}, "differ in value"),
        (LARGE, {}, {"weights": "w"}, "weights differ"),
        (f"{LARGE}, lcensor=0", {}, {}, "density"),
    ],
)
def test_other_data_are_refused(formula, change, options, message):
    fits = lc.fit(SMALL, survey()), lc.fit(formula, survey().assign(**change), **options)
    with pytest.raises(lc.LcapyError, match=message):
        lc.lrtest(*fits)
    with pytest.raises(lc.LcapyError, match=message):
        lc.compare(fits)


def test_other_rows_with_the_same_responses_are_refused():
    data = survey()
    one, other = data.index[data.y1 == 1][:2]
    with pytest.raises(lc.LcapyError, match="not the same ones"):
        lc.lrtest(lc.fit("y1 ~ 1", data.drop(one)), lc.fit("y1 ~ x", data.drop(other)))


def test_ratios_that_are_not_chi_squared_are_refused():
    data = survey()
    counts = [lc.fit("y1..y5 ~ 1", data, classes=count) for count in (1, 2)]
    assert lc.compare(counts).frame["BIC"].idxmin() == 2
    with pytest.raises(lc.LcapyError, match="numbers of classes"):
        lc.lrtest(*counts)
    for design in ({"weights": "w"}, {"cluster": "psu"}):
        fits = [lc.fit(formula, data, **design) for formula in (SMALL, LARGE)]
        assert "pseudolikelihood" in str(lc.compare(fits))
        with pytest.raises(lc.LcapyError, match="wald_test"):
            lc.lrtest(*fits)
    with pytest.raises(lc.LcapyError, match="neither is nested"):
        lc.lrtest(lc.fit(SMALL, data), lc.fit("score ~ income", data))
    for given in ([], counts[0], [counts[0], "fit"]):
        with pytest.raises(lc.LcapyError, match="fits"):
            lc.compare(given)


def test_doubtful_tests_warn():
    data = survey()
    free = lc.fit(MODEL, data)
    with pytest.warns(lc.LcapyWarning, match="on the boundary"):
        lc.lrtest(free, lc.fit(MODEL, data, constraints="P(y1=1)[1] = 0"))
    counts = [lc.fit(f"visits ~ x, family={own}", data) for own in ("poisson", "nbinomial")]
    with pytest.warns(lc.LcapyWarning, match="on the boundary"):
        lc.lrtest(*counts)
    small = lc.fit("y1..y5 ~ 1 | C(2)", data)
    with pytest.warns(lc.LcapyWarning, match="lower log likelihood"):
        assert np.isnan(lc.lrtest(small, dataclasses.replace(free, llf=small.llf - 1)).pvalue)
    with pytest.warns(lc.LcapyWarning, match="may not be nested"):
        lc.lrtest(lc.fit("score ~ income", data), lc.fit(LARGE, data))


def test_loaded_fits_are_compared_and_tested_like_the_originals(tmp_path):
    small, large = lc.fit("y1..y5 ~ 1 | C(2)", survey()), lc.fit(MODEL, survey()).bootstrap(20)
    large.save(tmp_path / "large.json")
    loaded = lc.load(tmp_path / "large.json")
    assert lc.lrtest(small, loaded).statistic == lc.lrtest(small, large).statistic
    assert_allclose(lc.compare([small, loaded]).frame, lc.compare([small, large]).frame)
    assert_allclose(loaded.lincom("P(C=2)").frame, large.lincom("P(C=2)").frame)
    assert_allclose(loaded.margins({"x": [0, 1]}).frame, large.margins({"x": [0, 1]}).frame)
    with pytest.raises(lc.LcapyError, match="differ in value"):
        lc.lrtest(lc.fit("y1..y5 ~ 1 | C(2)", survey(seed=1)), loaded)


def test_a_pointmass_is_not_compared_with_a_density_at_its_value(tmp_path):
    data = survey()
    data = data.assign(y=(data.score - data.score.median()).clip(0), floor=0.0)
    model = "y ~ 0 | C(2)[1], family=pointmass; y ~ {} | C[2]"
    two_part = lc.fit(model.format("1"), data)
    two_part.save(tmp_path / "fit.json")
    for own in (two_part, lc.load(tmp_path / "fit.json")):
        with pytest.raises(lc.ModelError, match="at the pointmass of y"):
            lc.compare([own, lc.fit("y ~ x", data)])
        assert lc.lrtest(own, lc.fit(model.format("x"), data)).df == 1
    for limit in ("0", "floor"):  # both give the zeros a probability
        tobit = f", lcensor={limit}"
        fits = [lc.fit(text + tobit, data) for text in ("y ~ x", model.format("x"))]
        assert len(lc.compare(fits).frame) == 2


def bracketed():
    data = survey().assign(y=lambda d: np.floor(d.score))
    return data.assign(near=data.y + 1, far=data.y + 2, floor=-0.5)


def reloaded(fit, folder, recorded=True):
    """The fit from a file, which if not `recorded` lacks the intervals, as 0.1.0's do."""
    path = folder / "fit.json"
    fit.save(path)
    if not recorded:
        found = json.loads(path.read_text())
        del found["fit"]["sample"]["intervals"]
        path.write_text(json.dumps(found | {"sha256": checksum(found["fit"])}))
    lc.load(path).save(path)
    return lc.load(path)


@pytest.mark.parametrize("saved", [0, 1, 2])
def test_fits_that_bracket_or_censor_a_response_differently_are_refused(saved, tmp_path):
    def kept(*fits):
        return [reloaded(own, tmp_path) if at < saved else own for at, own in enumerate(fits)]

    data = bracketed()
    for one, other, rows in (
        ("upper=near", "upper=far", data),
        ("upper=near", "upper=near", data.assign(near=data.far)),
        ("lcensor=-0.5", "lcensor=-0.1", data),
    ):
        with pytest.raises(lc.ModelError, match="'y' lies in different intervals"):
            lc.compare(kept(lc.fit(f"y ~ 1, {one}", data), lc.fit(f"y ~ x, {other}", rows)))
    shuffled = data.sample(frac=1, random_state=0)
    same = [lc.fit("y ~ 1, lcensor=-0.5", data), lc.fit("y ~ x, lcensor=floor", shuffled)]
    assert lc.lrtest(*kept(*same)).statistic == pytest.approx(2 * (same[1].llf - same[0].llf))


def test_a_file_without_intervals_is_compared_only_if_its_limits_are_the_same_numbers(tmp_path):
    data = bracketed()
    tobit = reloaded(lc.fit("y ~ 1, lcensor=-0.5", data), tmp_path, recorded=False)
    assert lc.lrtest(tobit, lc.fit("y ~ x, lcensor=-0.5", data)).df == 1
    brackets = reloaded(lc.fit("y ~ 1, upper=near", data), tmp_path, recorded=False)
    for old, option in ((tobit, "lcensor=-0.1"), (brackets, "upper=near")):
        new = lc.fit(f"y ~ x, {option}", data)
        with pytest.raises(lc.ModelError, match="without a record of the intervals in which 'y'"):
            lc.compare([new, old])
    assert lc.lrtest(lc.fit(brackets.graph, data, start=brackets), new).df == 1


def test_zero_inflated_models_are_warned_of_the_boundary_too():
    data, inflated = lc.datasets.load("risk"), "; visits ~ 0 | C[1], family=pointmass"
    counts = "smoke + drink + steal ~ 1 | C(2); visits ~ 1, family="
    small = lc.fit(counts + "poisson" + inflated, data)
    for larger in (counts + "nbinomial" + inflated, counts + "poisson"):
        with pytest.warns(lc.LcapyWarning, match="on the boundary"):
            lc.lrtest(small, lc.fit(larger, data))
    regular = lc.lrtest(small, lc.fit(counts + "poisson" + inflated + "; C ~ sex", data))
    assert not any("on the boundary" in note for note in regular.notes)


def test_tuples_can_name_the_fits():
    data = survey()
    table = lc.compare({("a", 1): lc.fit(SMALL, data), ("a", 2): lc.fit(LARGE, data)})
    assert table.frame.index.tolist() == [("a", 1), ("a", 2)]
    assert str(table).count("*") == 5


@pytest.mark.parametrize("group", [None, "female"])
def test_proportions_give_estimates_but_no_tests_or_criteria(group, tmp_path):
    model, data = "y1..y5 ~ 1 | C(2)", survey().assign(share=1 / 900)
    if group:
        data = data.assign(share=1 / data.groupby(group).x.transform("size"))
    counted = lc.fit(model, data.assign(share=450 * data.share), freq="share", group=group)
    with pytest.warns(lc.LcapyWarning, match="not_counts: freq= holds proportions"):
        fit = lc.fit(model, data, freq="share", group=group)
    assert [finding.code for finding in fit.diagnostics] == ["not_counts"]
    assert_allclose(fit.params, counted.params, atol=1e-6)
    for own in (fit, reloaded(fit, tmp_path)):
        table = own.lcgof()
        assert table.frame["value"].dropna().index.tolist() == ["llf", "n_params", "entropy"]
        assert "proportions" in table.notes[0] and "BIC" not in repr(own)
        assert own.bse.isna().all() and own.pvalues.isna().all()
        assert own.cov_params().isna().all(axis=None) and "(no counts)" in str(own.summary())
        for estimates in (own.lcprob(), own.lcmean(), own.lincom("y1[1] - y1[2]")):
            assert estimates.frame.dropna(axis=1, how="all").columns.tolist() == ["estimate"]
        test = own.wald_test("y1[1] = y1[2]")
        assert np.isnan(test.statistic) and "proportions" in test.reason
        for refused in (lambda *fits: lc.compare(fits), lc.lrtest):
            with pytest.raises(lc.ModelError, match="proportions"):
                refused(own, own)
    with pytest.raises(lc.ModelError, match="proportions"):
        fit.residuals()
    with pytest.raises(lc.DataError, match="proportions"):
        lc.select(model, data, 2, freq="share", group=group)
    for analysis, formula in ((fit.distal, "score ~ 1"), (fit.covariates, "x")):
        with pytest.warns(lc.LcapyWarning, match="not_counts"):
            result = analysis(formula)
        assert [finding.code for finding in result.diagnostics].count("not_counts") == 1
        assert result.frame["std_err"].isna().all()


def test_percentages_warn_but_a_hundred_cases_do_not():
    with pytest.warns(lc.LcapyWarning, match="If they are percentages"):
        lc.fit(SMALL, survey().assign(percent=100 / 900), freq="percent")
    with pytest.warns(lc.LcapyWarning, match="sum to 3. If they are proportions"):
        lc.fit("score ~ x", survey().assign(stacked=3 / 900), freq="stacked")
    assert not lc.fit(SMALL, survey()[:50].assign(n=2), freq="n").diagnostics
