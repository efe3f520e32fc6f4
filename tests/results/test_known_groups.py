import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lcapy as lc
from tests.printed import assert_printed, class_order

ITEMS = "smoke..steal ~ 1 | C(3)"


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lc.LcapyWarning)
        return function(*arguments, **options)


def simulated(shares, profiles, size, seed=0):
    """Binary items, given each group's shares and its profiles (classes, items)."""
    rng, frames = np.random.default_rng(seed), []
    for group, (own, profile) in enumerate(zip(shares, profiles, strict=True)):
        chances = profile[rng.choice(len(own), size, p=own)]
        frame = pd.DataFrame((rng.random(chances.shape) < chances).astype(int)).add_prefix("y")
        frames.append(frame.assign(g=group))
    return pd.concat(frames, ignore_index=True)


def test_a_group_is_an_item_when_only_shares_differ(mplus):
    case = "lsay_math_onestep_tech10"
    data, published = mplus.data(case), mplus[case]["published"]
    model = "enjoym..mathjob ~ 1 | C(4); mathirt ~ 1"
    fit = quietly(lc.fit, model, data, group="female")
    # Mplus also models the group, and so keeps the rows in which nothing else is known.
    counts = data["female"].value_counts().sort_index()
    assert data["female"].notna().all()
    assert_printed(fit.llf + counts @ np.log(counts / len(data)), published["loglik"], 5e-8)
    assert fit.n_params == published["n_params"] - 1
    shares = fit.lcprob().frame["estimate"].unstack().T @ (counts / len(data))
    np.testing.assert_allclose(sorted(shares), sorted(published["class_shares"]), atol=5e-4)


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [
        ("risk", f"{ITEMS}; wellbeing ~ age; C ~ support", {}),
        ("growth", "score ~ time | C(3)", {"id": "person"}),
        ("waves", "a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T2 ~ T1", {}),
    ],
)
def test_free_groups_equal_separate_fits(name, model, options):
    data = lc.datasets.load(name)
    fit = lc.fit(model, data, group="sex", invariant="none", **options)
    alone = {sex: lc.fit(model, own, **options) for sex, own in data.groupby("sex", observed=True)}
    assert fit.llf == pytest.approx(sum(own.llf for own in alone.values()), abs=1e-6)
    assert fit.n_params == sum(own.n_params for own in alone.values())
    for sex, own in alone.items():
        for table in ("lcprob", "lcmean"):
            ours, theirs = getattr(fit, table)().frame.loc[sex], getattr(own, table)().frame
            for column in ("estimate", "std_err"):
                np.testing.assert_allclose(
                    np.sort(ours[column]), np.sort(theirs[column]), rtol=1e-4, atol=1e-7
                )


def test_many_groups_with_hard_maxima_equal_separate_fits():
    rng = np.random.default_rng(1)
    data = simulated(rng.dirichlet([5] * 4, 10), rng.beta(2, 2, (10, 4, 8)), 150)
    model = "y0..y7 ~ 1 | C(4)"
    fit = quietly(lc.fit, model, data, group="g", invariant="none")
    alone = [quietly(lc.fit, model, own) for _, own in data.groupby("g")]
    assert sum(len(own.maxima) > 2 for own in alone) > 5
    assert fit.llf > sum(own.llf for own in alone) - 1e-4
    assert quietly(fit.at_maximum, 1).llf == pytest.approx(fit.maxima.loc[1, "llf"], abs=1e-6)
    assert fit.maxima["llf"].is_monotonic_decreasing


PROFILES = np.array([[0.9] * 6, [0.9] * 3 + [0.1] * 3, [0.1] * 6])


def test_free_classes_are_aligned_by_profile_and_not_by_size():
    shares = [np.roll([0.6, 0.25, 0.15], group) for group in range(4)]
    data = simulated(shares, [PROFILES] * 4, 600)
    fit = lc.fit("y0..y5 ~ 1 | C(3)", data, group="g", invariant="none")
    means = fit.lcmean().frame["estimate"].to_numpy().reshape(4, 3, 6)
    order = np.array(class_order(means[0], PROFILES)) - 1
    np.testing.assert_allclose(means[:, order], [PROFILES] * 4, atol=0.12)
    np.testing.assert_allclose(
        fit.lcprob().frame["estimate"].unstack()[order + 1], shares, atol=0.06
    )


def test_equal_shares_alone_reach_the_maximum_that_the_truth_leads_to():
    rng = np.random.default_rng(2)
    profiles = [PROFILES[rng.permutation(3)] for _ in range(8)]
    data = simulated([[0.55, 0.3, 0.15]] * 8, profiles, 300)
    truth = {
        f"P(y{item}=1)[{k + 1},g={group}]": chance
        for (group, k, item), chance in np.ndenumerate(np.array(profiles))
    }
    options = {"group": "g", "invariant": "shares"}
    found = quietly(lc.fit, "y0..y5 ~ 1 | C(3)", data, **options)
    assert found.llf > quietly(lc.fit, "y0..y5 ~ 1 | C(3)", data, start=truth, **options).llf - 1e-5


@pytest.mark.parametrize("invariant", ["none", "measurement", "shares", "measurement + shares"])
def test_the_invariance_table_holds_the_three_fits_and_their_tests(invariant):
    data, model = lc.datasets.load("risk"), "smoke..steal ~ 1 | C(2); wellbeing ~ age; C ~ support"
    table = lc.fit(model, data, group="sex", invariant=invariant).invariance()
    fits = [lc.fit(model, data, group="sex", invariant=own) for own in ("none", "measurement")]
    fits.append(lc.fit(model, data))
    frame = table.frame
    assert frame.index.tolist() == ["free", "measurement", "shares"]
    np.testing.assert_allclose(frame["llf"], [own.llf for own in fits], atol=1e-6)
    assert [table[name].llf for name in frame.index] == frame["llf"].tolist()
    ratios, df = -2 * np.diff(frame["llf"]), -np.diff([own.n_params for own in fits])
    expected = np.column_stack([ratios, df, stats.chi2.sf(ratios, df)])
    np.testing.assert_allclose(frame[["LR", "df", "p"]].iloc[1:], expected, rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_nested_log_likelihoods_are_in_order_even_from_one_start(seed):
    rng = np.random.default_rng(seed)
    data = simulated([[0.25] * 4] * 3, [rng.beta(2, 2, (4, 7))] * 3, 120, seed)
    fit = quietly(lc.fit, "y0..y6 ~ 1 | C(4)", data, group="g", starts=1)
    frame = quietly(fit.invariance).frame
    assert frame["llf"].is_monotonic_decreasing
    assert frame.loc["measurement", "llf"] >= fit.llf


def test_invariance_keeps_waves_equal():
    model = "a1..e1 ~ 1 | T1(3); a2..e2 ~ 1 | T2(3); T2 ~ T1"
    fit = lc.fit(model, lc.datasets.load("waves"), group="sex", invariant="measurement + waves")
    assert quietly(fit.invariance).frame["n_params"].tolist() == [2 * (15 + 8), 15 + 2 * 8, 15 + 8]


def test_tests_are_withheld_under_a_survey_design():
    table = lc.fit(ITEMS, lc.datasets.load("risk"), group="sex", weights="age").invariance()
    assert table.frame["p"].isna().all()
    assert "not chi-squared" in " ".join(table.notes)
    with pytest.raises(lc.ModelError, match="Did you mean 'free'"):
        table["fre"]


def test_invariance_refuses_by_name():
    data = lc.datasets.load("risk")
    with pytest.raises(lc.ModelError, match="group="):
        lc.fit(ITEMS, data).invariance()
    with pytest.raises(lc.ModelError, match="constraints="):
        lc.fit(ITEMS, data, group="sex", constraints="smoke[1] = drink[1]").invariance()
