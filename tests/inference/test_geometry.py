"""Standard errors where information is scarce, cancels, or depends on an arbitrary share."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special

import lcapy as lc
from lcapy.design.binding import bind
from lcapy.design.settings import Settings
from lcapy.inference import covariance, identification
from tests.inference.samples import survey


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
def test_a_skewed_predictor_is_not_separation():
    rng = np.random.default_rng(0)
    x = np.append(np.exp(3 * rng.normal(size=400)), 1e6)
    data = pd.DataFrame({"x": x, "y": 1 * (rng.random(401) < special.expit(0.5 * x - 1))})
    oracle = smf.logit("y ~ x", data).fit(disp=0, maxiter=200)
    np.testing.assert_allclose(lc.fit("y ~ x", data).bse, oracle.bse, rtol=1e-4)


def test_a_rare_event_is_not_separation():
    data = pd.DataFrame({"y": [0, 1, 0, 1], "x": [0, 0, 1, 1], "n": [1e9, 5, 1e9, 15]})
    fit = lc.fit("y ~ x", data, freq="n")
    assert fit.bse["y~x"] == pytest.approx(np.sqrt(1 / 5 + 1 / 15), rel=1e-4)


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_a_sandwich_of_rounding_errors_is_withheld():
    data = pd.DataFrame({"y": np.random.default_rng(0).normal(size=400), "k": np.arange(400) % 3})
    assert lc.fit("y ~ C(k)", data, cluster="k").bse.isna().tolist() == [True, True, True, False]


def test_twin_classes_have_no_standard_errors():
    data = pd.DataFrame({"y": np.random.default_rng(0).binomial(20, 0.3, 400)})
    with pytest.warns(lc.LcapyWarning, match="not_identified"):
        fit = lc.fit("y ~ 1 | C(2), family=poisson", data)
    assert fit.bse.isna().all()


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_ridge_that_ends_at_a_boundary_is_found_with_predictors(seed):
    """A binary predictor acts as a fourth item, so this is Goodman's unidentified model."""
    fit = lc.fit("y1..y3 ~ 1 | C(3); C ~ female", survey(300, seed))
    assert "not_identified" in [finding.code for finding in fit.diagnostics]
    assert (fit.n_params, fit.covariance.geometry.rank) == (13, 12)
    assert np.isnan(fit.bse["C~1[2]"])


def waves(data, count):
    return data.reset_index().melt("index", [f"y{at + 1}" for at in range(count)], "t", "y")


def with_gaps(data):
    return data.assign(odd=np.where(data.index % 7, data.index % 2, np.nan), gap=data.x.shift())


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
@pytest.mark.parametrize("seed", [1, 3])
@pytest.mark.parametrize("side", ["y1", "y1:region", "odd", "gap", "x", "1, offset=x", None])
def test_goodmans_ridge_is_found_in_other_forms(side, seed):
    """A response that is alike in all classes, or the long form, does not make up its deficit."""
    data = with_gaps(survey(300, seed))
    if side is None:
        fit = lc.fit("y ~ t | C(3)", waves(data, 4), id="index")
    else:
        fit = lc.fit(f"y1..y4 ~ 1 | C(3); female ~ {side}, equal=all", data)
        alone = lc.fit(f"female ~ {side}", data).bse
        np.testing.assert_allclose(fit.bse[alone.index + "[1]"], alone, rtol=1e-5)
    assert "not_identified" in [finding.code for finding in fit.diagnostics]
    assert fit.covariance.geometry.rank == fit.n_params - 1
    assert fit.lcprob().frame["std_err"].isna().all()


def deficit(model, data, **settings):
    design = bind(lc.parse(model), data, Settings(**settings))
    count = design.problem.space.tangent(design.problem.initial).basis.shape[1]
    return identification._structural_null(design, count)[0]


@pytest.mark.parametrize(("trials", "classes"), [(2, 2), (3, 2), (4, 3), (5, 3), (4, 4)])
def test_repeated_trials_determine_as_many_parameters_as_there_are_trials(trials, classes):
    expected, long = max(2 * classes - 1 - trials, 0), waves(survey(60), trials)
    long = long[(long["index"] % 3 > 0) | (long.t == "y1")]  # shorter persons add nothing
    assert deficit(f"y ~ 1 | C({classes})", long, id="index") == expected
    sums = long.groupby("index").y.agg(["sum", "size"])
    assert deficit(f"sum ~ 1 | C({classes}), family=binomial, trials=size", sums) == expected


def test_one_long_person_or_complete_row_removes_the_deficit():
    long = waves(survey(60), 3)
    assert deficit("y ~ 1 | C(2)", long[(long["index"] == 5) | (long.t != "y3")], id="index") == 0
    data = survey(60).copy()
    data.loc[1:30, ["y1", "y2"]] = data.loc[31:, ["y3", "y4"]] = np.nan
    assert deficit("y1..y4 ~ 1 | C(2)", data) == 0
    assert deficit("y1..y4 ~ 1 | C(2)", data[1:]) == 9 - 2 * 3  # two tables of four cells


def test_a_spline_of_a_count_below_its_trials_does_not_stop_a_fit():
    data = survey(300).assign(k=lambda d: d.y1 + d.y2 + d.y3, rare=lambda d: d.y5 * (d.x > 2))
    with pytest.warns(lc.LcapyWarning, match="separation"):
        fit = lc.fit("k ~ 1, family=binomial, trials=5; y4 ~ bs(k, df=3); y5 ~ rare", data)
    alone = smf.logit("y4 ~ C(k)", data).fit(disp=0).bse["Intercept"]
    np.testing.assert_allclose(fit.bse["y4~1"], alone, rtol=1e-5)


def test_a_path_model_has_the_rank_of_its_table():
    data = survey(200).assign(word=lambda d: np.where(d.y1, "yes", "no"))
    assert deficit("y1..y3 ~ 1 | C(2); y2 ~ y1", data) == 9 - 7
    assert deficit("word + y2 + y3 ~ 1 | C(2); y2 ~ word", data) == 9 - 7
    assert deficit("y1..y5 ~ 1 | C(2); y2 ~ y1", data) == 0
    pairs = data.assign(pair=data.index // 2)
    assert deficit("y1 ~ 1 | C(2); y2 ~ y1", pairs, id="pair") == 7 - 6  # two draws of four cells
    assert deficit("y1..y5 ~ 1 | C(2); y1 ~ odd; y2 ~ y1 * gap", with_gaps(data)) == 0


@pytest.mark.parametrize(
    "model",
    [
        "y1..y3 ~ 1 | C(3); C ~ region + rare",
        "y1..y3 ~ 1 | C(4); C ~ x",
        "y1..y4 ~ rare | C(2)",
        "y1 ~ x | C(3)",
        "y1 ~ wild | C(2)",
        "y1 ~ wild | C(3)",
        "n ~ x | C(2), family=ordinal",
    ],
)
def test_weak_identification_by_predictors_is_no_rank_deficit(model):
    data = survey(150).assign(rare=lambda d: d.index == 3, wild=lambda d: d.x + 1e4 * d.rare)
    design = bind(lc.parse(model), data, Settings())
    count = design.problem.space.tangent(design.problem.initial).basis.shape[1]
    found = identification._structural_null(design, count)
    assert found is None or found[0] == 0


def test_the_theorem_claims_only_models_whose_jacobian_has_full_rank(monkeypatch):
    theorem, claimed = identification._identified_by_theorem, []
    monkeypatch.setattr(identification, "_identified_by_theorem", lambda spec: False)
    shapes = [(2,) * items for items in range(2, 8)] + [(3, 3), (3, 3, 3), (4, 3, 2, 2), (5, 5, 2)]
    for shape, classes in itertools.product(shapes, range(1, 6)):
        data = pd.DataFrame(itertools.product(*map(range, shape))).add_prefix("y")
        graph = lc.parse(f"y0..y{len(shape) - 1} ~ 1 | C({classes})")
        design = bind(graph, pd.concat([data, data]), Settings())
        if theorem(design.spec):
            claimed.append((shape, classes))
            count = classes * (1 + sum(shape) - len(shape)) - 1
            assert identification._structural_null(design, count)[0] == 0
    assert ((2, 2, 2), 2) in claimed and ((2,) * 5, 3) in claimed
    assert ((2, 2, 2, 2), 3) not in claimed  # Goodman's model, with a rank of 13 for 14 parameters


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_the_delta_method_is_the_same_with_sparse_matrices(monkeypatch, classes):
    model, data = f"A + B + C + D ~ 1 | L({classes})", lc.datasets.load("values")
    fit = lc.fit(model, data, constraints=["P(A=1)[1] = 0.3"])
    dense = fit.lcmean().frame["std_err"]
    monkeypatch.setattr(covariance, "_DENSE_UP_TO", 0)
    np.testing.assert_allclose(fit.lcmean().frame["std_err"], dense, rtol=1e-10)
