"""A number in a formula or in `na_values` means the same however the column stores it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import lcapy as lc
from lcapy.design import saved_terms, terms
from lcapy.design.columns import Reader
from lcapy.results import replicates


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 200
    frame = pd.DataFrame({"x": rng.normal(size=n), "dose": rng.choice([0.5, 1, 2.5], n)})
    return frame.assign(y=frame.dose * frame.x + rng.normal(size=n), arm=rng.integers(1, 4, n))


@pytest.fixture(params=["float32", "dta"])
def single(request, tmp_path):
    """A frame in single precision, as such or widened again by reading a Stata file."""

    def stored(frame):
        frame.astype("float32").to_stata(tmp_path / "a.dta", write_index=False)
        return lc.read(tmp_path / "a.dta") if request.param == "dta" else frame.astype("float32")

    return stored


def test_censoring_limits_in_single_precision(data, single):
    # Single precision rounds 0.1 up and 0.7 down, so both land inside the limits.
    frame = single(data.assign(y=data.y.clip(0.1, 0.7)))
    fit = lc.fit("y ~ x, lcensor=0.1, rcensor=0.7", frame)
    intercept, slope, variance = fit.params
    latent = stats.norm(intercept + slope * frame.x.to_numpy(float), variance**0.5)
    tails = [latent.logcdf(0.1), latent.logsf(0.7)]
    expected = np.select([data.y < 0.1, data.y > 0.7], tails, latent.logpdf(frame.y))
    assert fit.llf == pytest.approx(expected.sum(), abs=1e-8)


def test_a_pointmass_in_single_precision(data, single):
    at_mass = data.x > 1
    frame = single(data.assign(y=data.y.mask(at_mass, 0.7)))
    fit = lc.fit("y ~ 0 | C(2)[1], family=pointmass, value=0.7; y ~ 1 | C[2]", frame)
    assert fit.lcprob().frame["estimate"].iloc[0] == pytest.approx(at_mass.mean())
    assert not fit.predict(kind="survival").to_numpy()[at_mass, 0].any()


def test_only_an_exact_value_lies_on_a_pointmass_among_intervals(data, tmp_path):
    at_mass, low = data.x > 1, np.floor(data.y).clip(-2, 2)
    frame = data.assign(y=low.mask(low == -2), high=(low + 1).mask(low == 2))
    frame.loc[at_mass, ["y", "high"]] = 0.0
    fit = lc.fit(
        "y ~ 0 | C(2)[1], family=pointmass; y ~ 1 | C[2], family=intreg, upper=high", frame
    )
    rest, share = frame[~at_mass], at_mass.mean()
    normal = stats.norm(fit.params["y~1[2]"], fit.params["var(y)[2]"] ** 0.5)
    inside = normal.cdf(rest.high.fillna(np.inf)) - normal.cdf(rest.y.fillna(-np.inf))
    assert fit.lcprob().frame["estimate"].iloc[0] == pytest.approx(share)
    assert fit.llf == pytest.approx(
        at_mass.sum() * np.log(share) + np.log((1 - share) * inside).sum()
    )
    fit.save(tmp_path / "fit.json")
    classes = lc.load(tmp_path / "fit.json").predict(frame, kind="class")
    assert ((classes == 1) == at_mass).all()
    drawn = fit.simulate()
    assert ((drawn.true_C == 1) == ((drawn.y == 0) & (drawn.high == 0))).all()


def test_a_pointmass_cannot_have_intervals_of_its_own(data):
    frame = data.assign(y=data.y.clip(0), high=data.y.clip(0) + 1)
    with pytest.raises(lc.ModelError, match="takes upper= from the other classes"):
        lc.fit("y ~ 0 | C(2)[1], family=pointmass, upper=high; y ~ 1 | C[2]", frame)


@pytest.mark.filterwarnings("ignore:rows_dropped")
def test_a_drawn_value_that_equals_a_missing_code_is_data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"m": rng.poisson(5, 300), "x": rng.normal(size=300)})
    frame["y"] = frame.m + rng.normal(size=300)
    model, blanked = "m ~ x, family=poisson; y ~ m", frame.mask(frame == 6)
    coded, plain = lc.fit(model, frame, na_values=[6]), lc.fit(model, blanked)
    pd.testing.assert_frame_equal(coded.simulate(), plain.simulate())
    found, expected = (
        next(replicates.source(own).pools(1, np.random.default_rng(1))).units.records
        for own in (coded, plain)
    )
    assert (found.values["m"] == 6).any()
    np.testing.assert_array_equal(found.values["m"], expected.values["m"])


def test_a_level_of_one_is_not_shown_as_true_beside_a_boolean(data):
    frame = pd.DataFrame({"flag": data.x > 0, "arm": data.arm})
    levels = lc.fit("flag + arm ~ 1", frame).lcmean().frame.index.get_level_values("level")
    assert [repr(level) for level in levels.tolist()] == ["1", "1", "2", "3"]


def test_missing_codes_in_single_precision(data, single):
    frame = single(data.assign(y=data.y.mask(data.x > 1, -99.9)))
    fit = lc.fit("y ~ 1", frame, na_values=[-99.9])
    assert fit.nobs == (data.x <= 1).sum()
    assert fit.params["y~1"] == pytest.approx(data.y[data.x <= 1].mean())


def test_whole_missing_codes_match_exactly():
    frame = pd.DataFrame({"y": [99_999_999.0, 100_000_000.0]})  # one number in single precision
    assert Reader(frame, [99_999_999])("y", "a response").missing.tolist() == [True, False]


@pytest.mark.parametrize("na_values", [[9], ["9"], {"A": [9]}, ["refused"]])
def test_missing_codes_behind_value_labels(tmp_path, na_values):
    coded = lc.datasets.load("values")
    coded.loc[:20, "A"] = 9
    labels = {"A": {1: "no", 2: "yes", 9: "refused"}}
    coded.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    expected = lc.fit("A..D ~ 1 | K(2)", coded.mask(coded == 9))
    fit = lc.fit("A..D ~ 1 | K(2)", lc.read(tmp_path / "a.dta"), na_values=na_values)
    assert fit.llf == pytest.approx(expected.llf)
    assert fit.n_params == expected.n_params


def test_a_label_that_is_a_number_stands_for_itself():
    frame = pd.DataFrame({"y": pd.Categorical(["8", "9"])})
    frame.attrs["codes"] = {"y": {"8": 9, "9": 10}}
    assert Reader(frame, [9])("y", "a response").missing.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("C(dose) + dose:x", {}),
        ("C(dose) + I(dose * x)", {}),
        ("C(arm) + arm:x", {}),
        ("C(dose) + dose:x", {"dose": "category"}),
        ("C(arm) + arm:x", {"arm": "category"}),
    ],
)
def test_a_factor_in_one_term_is_itself_in_another(data, tmp_path, text, types):
    frame = data.astype(types)
    fit, expected = lc.fit(f"y ~ {text}", frame), smf.ols(f"y ~ {text}", frame).fit()
    assert fit.llf == pytest.approx(expected.llf)
    fit.save(tmp_path / "fit.json")
    for own in (fit, lc.load(tmp_path / "fit.json")):
        means = own.predict(data.head(), kind="mean")
        np.testing.assert_allclose(np.ravel(means), expected.fittedvalues.head(), rtol=1e-6)


def test_saved_terms_keep_the_coding_that_they_learnt(data):
    text = "C(dose) + dose:x"
    columns = terms.variables_in(text, Reader(data.astype({"dose": "category"})))
    learnt = terms.learn(text, columns, None)
    state = saved_terms.state_of(learnt.model_spec)
    restored = replace(learnt, model_spec=saved_terms.restore(text, columns, learnt.names, state))
    design = restored.evaluate(terms.variables_in(text, Reader(data)), len(data))
    np.testing.assert_array_equal(design[-1], data.x * (data.dose == 2.5))


@pytest.mark.parametrize(
    ("one", "other"), [("base=1", "base=2"), ("levels=[1, 2, 3]", "levels=[3, 2, 1]")]
)
def test_classes_cannot_code_a_response_differently(data, one, other):
    model = f"arm ~ x | C(2)[1], family=mlogit, {one}; arm ~ x | C[2], family=mlogit, {other}"
    with pytest.raises(lc.ModelError, match=f"different {one[:4]}"):
        lc.fit(model, data)
