import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats

import lcapy as lc
from lcapy.enumeration import vuong
from lcapy.results import replicates
from lcapy.results.run import Effort

ITEMS = "y0..y4 ~ 1"


@pytest.fixture(scope="module")
def data():
    """Simulated: two classes that depend on x, with missing answers."""
    rng = np.random.default_rng(4)
    x = rng.normal(size=240)
    member = rng.random(240) < 1 / (1 + np.exp(-x))
    answers = (rng.random((240, 5)) < np.where(member, 0.85, 0.2)[:, None]).astype(float)
    answers[:, 1:][rng.random((240, 4)) < 0.08] = np.nan
    frame = pd.DataFrame(answers).add_prefix("y")
    return frame.assign(x=x, g=np.arange(240) % 2, n=1 + np.arange(240) % 3, w=rng.random(240) + 1)


def test_tail_against_chi_squared_and_a_convolution():
    for df, x in [(1, 0.01), (1, 3.84), (7, 0.5), (7, 90.0), (150, 160.0)]:
        assert vuong.tail(np.full(df, 2.0), 2 * x) == pytest.approx(stats.chi2.sf(x, df), rel=1e-6)
    for x in (0.0, 4.0):
        exact = integrate.quad(
            lambda v, x=x: stats.chi2.pdf(v, 4) * stats.chi2.sf((x + 0.5 * v) / 3, 2), 0, np.inf
        )[0]
        assert vuong.tail(np.array([3, 3, -0.5, -0.5, -0.5, -0.5]), x) == pytest.approx(exact)


def test_derived_columns_and_winners(data):
    table = lc.select(ITEMS + " | C(9)", data, 2)
    frame, fit = table.frame, lc.fit(ITEMS, data, classes=2)
    assert table[2].llf == pytest.approx(fit.llf, abs=1e-8)
    assert frame.at[2, "AICc"] == pytest.approx(-2 * fit.llf + 2 * 11 * 240 / (240 - 12))
    odds = np.exp((frame.at[2, "BIC"] - frame.at[1, "BIC"]) / 2)
    assert frame.at[1, "bayes_factor"] == pytest.approx(odds, abs=0)
    assert frame.at[1, "model_prob"] == pytest.approx(odds / (1 + odds), abs=0)
    assert frame.at[2, "smallest_class"] == pytest.approx(fit.lcprob().frame["estimate"].min())
    assert (2, "BIC") in table.flags
    assert table.best() is table[2]
    assert "Mplus's form" in repr(table)
    assert table.plot(Figure().subplots(), "BIC").lines[0].get_ydata() == pytest.approx(
        frame["BIC"]
    )


def test_the_likelihood_never_falls_even_from_one_start():
    table = lc.select("lieexam..copyexam ~ 1".upper(), lc.datasets.load("cheating"), 4, starts=1)
    assert (table.frame["llf"].diff().dropna() > -1e-6).all()


def test_failed_and_unidentified_counts_stay_and_cannot_win():
    values = lc.datasets.load("values")
    table = lc.select("A + B + C + D ~ 1", values, [1, 2, 4], constraints=["A[1] = A[2]"])
    assert table.frame["problem"].tolist() == ["failed", "", "not identified"]
    assert {row for row, _ in table.flags} == {2}
    assert table.frame.at[2, "model_prob"] == 1
    with pytest.raises(lc.ModelError, match="could not be fitted"):
        table[1]


def test_a_collapsed_count_has_no_criteria():
    tied = pd.DataFrame({"y": np.r_[np.zeros(40), np.arange(3.0, 23)]})
    frame = lc.select("y ~ 1, family=gaussian, equal=none", tied, 2).frame
    assert frame["problem"].tolist() == ["", "collapsed"]
    assert np.isnan(frame.at[2, "BIC"])


def test_bootstrap_is_the_same_for_any_jobs_and_row_order(data):
    one = lc.select(ITEMS, data, [2], 39)
    with joblib.parallel_config(backend="threading"):
        other = lc.select(ITEMS, data[::-1], [2], 39, n_jobs=2)
    pd.testing.assert_frame_equal(one.frame, other.frame)
    assert one.blrt_ratios[2] == pytest.approx(other.blrt_ratios[2])
    assert one.frame.loc[2, ["blrt_p", "blrt_draws"]].tolist() == [1 / 40, 39]


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_drawn_ratios_are_those_of_fitting_each_draw(data):
    table = lc.select(ITEMS, data, [2, 3], 3)
    rng = np.random.default_rng((Effort().seed, 2, 0))
    (pool,) = replicates.source(table[2]).pools(3, rng)
    codes = pd.DataFrame(pool.units.records.values).replace(-1, np.nan)
    exact = []
    for counts in pool.weights:
        drawn = codes.assign(n=counts)
        assert (drawn.isna().T @ counts)[:5].tolist() == data.isna().sum()[:5].tolist()
        small, large = (lc.fit(ITEMS, drawn, classes=k, freq="n").llf for k in (2, 3))
        exact.append(2 * (large - small))
    assert table.blrt_ratios[3] == pytest.approx(exact, abs=0.25)


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
def test_draws_are_searched_for_small_classes_as_the_data_are():
    model = "x0..x2 ~ 1, equal=none, covariance=unstructured"
    noise = pd.DataFrame(np.random.default_rng(6).normal(size=(120, 3))).add_prefix("x")
    table = lc.select(model, noise, [1, 2], 6, progress=False)
    rng = np.random.default_rng((Effort().seed, 2, 0))
    exact = []
    for pool in replicates.source(table[1]).pools(6, rng):
        drawn = pd.DataFrame(pool.units.records.values)
        small, large = (lc.fit(model, drawn, classes=k).llf for k in (1, 2))
        exact.append(2 * (large - small))
    assert table.blrt_ratios[2].mean() > np.mean(exact) - 1
    assert table.frame.at[2, "blrt_p"] > 1 / 7


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        (ITEMS + "; C ~ x", {}),
        (ITEMS, {"freq": "n"}),
        (ITEMS, {"group": "g"}),
        (ITEMS, {"group": "g", "invariant": "none"}),
        (ITEMS, {"constraints": ["y0[1] = y1[1]"]}),
        ("y0..y2 ~ 1 | S(2); y3 + y4 + g ~ 1 | T(2); T ~ S", {"latent": "S"}),
    ],
)
def test_bootstrap_with_each_feature(data, formula, keywords):
    row = lc.select(formula, data, [2], 4, starts=8, **keywords).frame.loc[2]
    assert (row["blrt_p"], row["blrt_draws"]) == (0.2, 4)


def test_bootstrap_draws_persons():
    rng = np.random.default_rng(1)
    person = np.repeat(np.arange(60), 4)
    long = pd.DataFrame({"person": person, "y": rng.normal(3.0 * (person % 2))})
    table = lc.select("y ~ 1", long, [2], 9, id="person")
    assert table.frame.at[2, "blrt_p"] == 0.1
    assert 0 <= table.blrt_ratios[2].min() <= table.blrt_ratios[2].max() < 15


def test_vlmr_with_counts_and_clusters(data):
    copies = data.loc[data.index.repeat(data["n"])]
    counted, copied = lc.select(ITEMS, data, 2, freq="n"), lc.select(ITEMS, copies, 2)
    pd.testing.assert_frame_equal(counted.frame, copied.frame)
    plain, alone = (
        lc.select(ITEMS, data.assign(own=range(240)), 2, **given)
        for given in ({}, {"cluster": "own"})
    )
    means = [vuong.vlmr(table[1], table[2], "vuong").mean for table in (plain, alone)]
    assert means[1] == pytest.approx(means[0] * 240 / 239)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"blrt": 9, "weights": "w"}, "weights="),
        ({"blrt": 9, "freq": "w"}, "fractions"),
        ({"blrt": True}, "whole number"),
        ({"start": "stata"}, "start="),
        ({"classes": []}, "classes="),
        ({"vlmr": "mpls"}, "mplus"),
        ({"structures": "all"}, "Gaussian"),
        ({"freq": "absent"}, "absent"),
        ({"freq": "share"}, "proportions"),
    ],
)
def test_refusals(data, keywords, message):
    with pytest.raises(lc.LcapyError, match=message):
        lc.select(ITEMS, data.assign(share=1 / len(data)), **keywords)


def test_a_diagonal_structure_never_has_a_covariance(data):
    with pytest.raises(lc.ModelError, match="Remove x ~~ w"):
        lc.select("x + w ~ 1; x ~~ w", data, 2, structures="all")


def test_structures_reach_a_response_that_has_a_pointmass():
    rng = np.random.default_rng(0)
    spiked = pd.DataFrame({"y": np.r_[np.zeros(40), rng.normal(5, 1, 60), rng.normal(20, 4, 60)]})
    model = "y ~ 1 | C(2), family=gaussian; y ~ 0 | C[1], family=pointmass"
    table = lc.select(model, spiked, [3], structures=["equal_diagonal", "free_diagonal"], starts=8)
    assert table.frame["n_params"].tolist() == [5, 6]


def test_a_model_that_two_structures_share_has_one_probability(data):
    frame = lc.select("x + w ~ 1", data, 1, structures="all").frame
    odds = np.exp((frame["BIC"].iloc[2] - frame["BIC"].iloc[0]) / 2)
    expected = [odds / (1 + odds), np.nan, 1 / (1 + odds), np.nan]
    assert frame["model_prob"].tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.filterwarnings("ignore::lcapy.LcapyWarning")
@pytest.mark.parametrize(("clusters", "tested"), [(2, False), (6, False), (7, True)])
def test_vlmr_needs_more_clusters_than_added_parameters(data, clusters, tested):
    table = lc.select(ITEMS, data.assign(psu=np.arange(240) % clusters), [2], cluster="psu")
    assert table.frame.loc[2, ["vlmr_p", "lmr_p"]].notna().tolist() == [tested, tested]
    assert ("too few clusters" in " ".join(table.notes)) != tested
    assert "pseudolikelihoods" in " ".join(table.notes)


def test_bootstrap_errors_and_their_warnings_come_back_from_workers():
    from joblib.externals.loky import get_reusable_executor

    few = pd.DataFrame({"y": np.r_[np.linspace(-2, 2, 20), 8.0, 9.0, 10.5]})
    model = "y ~ 1, equal=none"
    try:
        with pytest.warns(lc.LcapyWarning, match="replicates failed"):
            table = lc.select(model, few, 2, vce="bootstrap", n_jobs=2, progress=False)
    finally:
        get_reusable_executor().shutdown()
    with pytest.warns(lc.LcapyWarning):
        alone = lc.fit(model, few, classes=2, vce="bootstrap")
    pd.testing.assert_series_equal(table[2].bse, alone.bse)
