"""What is drawn is what the tables hold, or what scipy gives for the same parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lcapy as lc
from lcapy.plots.criteria import plot_criteria
from lcapy.plots.outcomes import plot_outcomes
from tests.plots.conftest import quiet_fit


def heights(line):
    y = np.asarray(line.get_ydata(), float)
    return y[~np.isnan(y)]


def intervals(collection):
    return np.array([segment[:, 1] for segment in collection.get_segments()])


def words(texts):
    return [text.get_text() for text in texts]


def test_profile_draws_lcmean_at_the_level_asked_for(survey):
    ax, table = survey.plot(level=0.9), survey.lcmean(0.9).frame
    for at, number in enumerate([1, 2]):
        assert_allclose(heights(ax.lines[at]), table.loc[number, "estimate"])
        limits = table.loc[number, ["ci_low", "ci_high"]].dropna()
        assert_allclose(intervals(ax.collections[at]), limits)
    assert words(ax.get_xticklabels()) == list(table.loc[1].index.get_level_values("level"))
    assert not survey.plot(level=None).collections[0].get_segments()


def test_profile_follows_reorder_and_relabel(cheating):
    ax = cheating.reorder([2, 1]).relabel(["cheats", "honest"]).plot()
    assert_allclose(heights(ax.lines[0]), cheating.lcmean().frame.loc[2, "estimate"])
    assert words(ax.get_legend().get_texts()) == ["cheats (18%)", "honest (82%)"]
    assert ax.get_ylabel() == 'Probability of "2"'


def test_the_lower_category_mirrors_the_interval(cheating):
    ax = cheating.plot(category=1, responses={"FRAUD": "Bought a paper", "LIEEXAM": "Lied"})
    rows = cheating.lcmean().frame.loc[2].loc[["FRAUD", "LIEEXAM"]]
    assert_allclose(heights(ax.lines[1]), 1 - rows["estimate"])
    assert_allclose(intervals(ax.collections[1]), 1 - rows[["ci_high", "ci_low"]])
    assert words(ax.get_xticklabels()) == ["Bought a paper", "Lied"]


def test_groups_and_scales_get_panels_of_their_own(mixed):
    table, panels = mixed.lcmean().frame["estimate"], mixed.plot().figure.axes
    assert len(panels) == 6
    cells = sorted(panels, key=lambda ax: (-round(ax.get_position().y0, 1), ax.get_position().x0))
    for row, group in zip((cells[:3], cells[3:]), ("female", "male"), strict=True):
        assert row[0].get_title("left") == f"sex = {group}"
        assert_allclose(np.concatenate([heights(ax.lines[1]) for ax in row]), table[group, 2])
    assert cells[1].get_ylim() == cells[4].get_ylim()
    men = mixed.plot(group="male", responses="visits")
    assert_allclose(heights(men.lines[0]), table["male", 1, "visits"])


def test_waves_with_one_measurement_model_are_drawn_once(waves):
    ax = waves.plot()
    assert ax.figure.axes == [ax] and ax.get_title("left") == "T1, T2"
    assert words(waves.plot(latent="T2").get_xticklabels()) == ["a2", "b2", "c2", "d2", "e2"]


def test_means_are_bars(diabetes):
    bars = diabetes.plot("means").patches
    assert_allclose([bar.get_height() for bar in bars], diabetes.lcmean().frame["estimate"])


def test_stacked_bars_hold_each_answer_and_reach_one(survey):
    table, panels = survey.lcmean().frame["estimate"], survey.plot("stacked").figure.axes
    assert_allclose([bar.get_width() for bar in panels[1].patches], table[2, "PURPOSE"])
    untrue = table[1, "ACCURACY", "Not true"]
    assert_allclose([bar.get_width() for bar in panels[2].patches], [1 - untrue, untrue])
    assert words(panels[3].get_legend().get_texts()) == ["Mostly true", "Not true"]
    assert_allclose([ax.patches[-1].get_x() + ax.patches[-1].get_width() for ax in panels], 1)


def test_density_is_the_normal_mixture(diabetes):
    ax = diabetes.plot("density", response="insulin", bins=12)
    x, spread = ax.lines[0].get_xdata(), diabetes.params["var(insulin)[1]"] ** 0.5
    means = diabetes.lcmean().frame["estimate"].xs("insulin", level="response").to_numpy()
    shares = diabetes.lcprob().frame["estimate"].to_numpy()
    exact = shares[:, None] * stats.norm.pdf(x, means[:, None], spread)
    assert_allclose([line.get_ydata() for line in ax.lines], [*exact, exact.sum(0)], atol=2e-5)
    observed = np.histogram(lc.datasets.load("diabetes")["insulin"], 12, density=True)[0]
    assert_allclose(ax.patches[0].get_data().values, observed)


@pytest.mark.parametrize(("rows", "tolerance"), [(500, 1e-12), (4406, 2e-4)])
def test_count_plots_average_over_rows_with_their_weights(rows, tolerance):
    data = lc.datasets.load("doctor_visits").head(rows).assign(w=lambda own: 1 + own["chronic"])
    data.loc[::9, "drvisits"] = np.nan
    fit = quiet_fit("drvisits ~ age + income | C(2), family=poisson", data, weights="w")
    data = data.dropna(subset="drvisits")
    means, posterior = fit.predict(data, "mean").to_numpy(), fit.predict(data).to_numpy()
    ax = fit.plot("density")
    masses = stats.poisson.pmf(ax.lines[0].get_xdata()[:, None, None], means) * posterior
    exact = np.average(masses, axis=1, weights=data["w"]).T
    assert_allclose([line.get_ydata() for line in ax.lines[:2]], exact, atol=tolerance)
    counts = np.bincount(data["drvisits"].astype(int), data["w"]) / data["w"].sum()
    assert_allclose(ax.patches[0].get_data().values, counts)
    drawn = fit.plot("predictions", bins=7).patches[2].get_data()
    expected = np.histogram(means[:, 1].clip(*drawn.edges[[0, -1]]), drawn.edges, weights=data["w"])
    assert_allclose(drawn.values * np.diff(drawn.edges), expected[0] / data["w"].sum())


def test_a_point_mass_fills_its_bar():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": np.where(rng.random(400) < 0.3, 0, rng.normal(9, 1, 400))})
    fit = quiet_fit("y ~ 0 | C(2)[1], family=pointmass; y ~ 1 | C[2]", data)
    ax = fit.plot("density")
    assert_allclose(ax.lines[0].get_ydata()[0], ax.patches[0].get_data().values[0], rtol=1e-6)


def test_membership_is_the_logistic_curve_with_the_band_of_margins(cheating):
    ax, gpa = cheating.plot("membership"), np.arange(1, 6)
    curve = special.expit(cheating.params["C~1[2]"] + cheating.params["C~GPA[2]"] * gpa)
    assert_allclose(ax.lines[1].get_xydata(), np.c_[gpa, curve])
    table = cheating.margins({"GPA": gpa}).frame.xs(2, level="class")
    edge = np.unique(ax.collections[1].get_paths()[0].vertices[:, 1])
    assert_allclose(edge, np.sort(table[["ci_low", "ci_high"]], axis=None))


def test_membership_by_group_and_by_wave(mixed, waves):
    table = mixed.margins({"support": [-1, 0, 1]}).frame["estimate"]
    men = mixed.plot("membership", values=[1, -1, 0]).figure.axes[1]
    assert_allclose(heights(men.lines[1]), table.loc[:, "male", 2])
    ax = waves.plot("membership", values=[-1, 0, 1])
    assert ax.figure.axes == [ax] and ax.get_title() == "T2"
    table = waves.margins({"x": [-1, 0, 1]}).frame["estimate"]
    assert_allclose(heights(ax.lines[2]), table.loc[:, "T2", 3])


def test_membership_against_a_categorical_predictor():
    data = lc.datasets.load("risk").rename(columns={"sex": "group"})
    fit = quiet_fit("smoke..steal ~ 1 | C(2); C ~ group + age", data)
    ax = fit.plot("membership", x="group", at={"age": 16})
    new = pd.DataFrame({"group": words(ax.get_xticklabels()), "age": 16})
    assert_allclose(heights(ax.lines[1]), fit.predict(new, "prior")[2])
    assert ax.get_title() == "age = 16"


def test_curves_are_each_class_regression():
    fit = quiet_fit("score ~ time | C(3)", "growth", id="person")
    time = np.arange(6)
    for number, line in enumerate(fit.plot("curves").lines, 1):
        mean = fit.params[f"score~1[{number}]"] + fit.params[f"score~time[{number}]"] * time
        assert_allclose(line.get_xydata(), np.c_[time, mean])
    step = np.diff(fit.plot("density").lines[-1].get_xdata())[0]
    assert 0.99 < fit.plot("density").lines[-1].get_ydata().sum() * step < 1


def test_transitions_run_from_rows_to_columns(waves):
    fit = waves.relabel(["z", "a", "m"])
    ax, table = fit.plot("transitions", at={"x": 1}), fit.transitions(at={"x": 1}).frame
    assert_allclose(ax.images[0].get_array().ravel(), table["estimate"])
    assert_allclose(ax.images[0].get_array().sum(axis=1), 1)
    assert words(ax.get_yticklabels()) == ["z", "a", "m"] and ax.get_ylabel() == "From T1"


def test_maxima_show_hits_and_log_likelihoods(diabetes):
    ax = diabetes.plot("maxima")
    assert [bar.get_width() for bar in ax.patches] == diabetes.maxima["hits"].tolist()
    assert words(ax.get_yticklabels())[:2] == ["-1606.298", "-1626.828"]


def arrows(ax):
    return {patch.get_label() for patch in ax.patches} - {""}


def test_the_diagram_has_every_path_and_no_other(waves):
    formula = "y1 ~ x1 + y2 | C(3); y2 ~ np.log(x2); C + z ~ 1; z ~~ y2"
    assert arrows(lc.parse(formula).plot()) == {
        *("C -> y1", "C -> y2", "C -> C", "C -> z"),
        *("x1 -> y1", "y2 -> y1", "x2 -> y2", "z <-> y2"),
    }
    items = {f"T{wave} -> {item}{wave}" for wave in (1, 2) for item in "abcde"}
    assert arrows(waves.plot("graph")) == items | {"T1 -> T2", "x -> T2"}


def test_criteria_leave_gaps_and_ring_the_best_sound_row():
    columns = {"AIC": [9, 7, np.nan, 5], "BIC": [9, 8, np.nan, 10], "problem": ["", "", "x", "x"]}
    frame = pd.DataFrame(columns, index=[1, 2, 3, 4])
    ax = plot_criteria(frame)
    assert words(ax.get_legend().get_texts()) == ["BIC", "AIC"]
    assert_allclose(ax.lines[1].get_ydata(), frame["AIC"])
    marks = [own.get_offsets().tolist() for own in ax.collections]
    assert marks == [[[4, 10]], [[4, 5]], [[2, 8]], [[2, 7]]]
    both = pd.concat({"free": frame[["BIC"]] - 1, "equal": frame[["BIC"]]})
    ax = plot_criteria(both)
    assert words(ax.get_legend().get_texts()) == ["free", "equal"]
    assert [own.get_offsets().tolist() for own in ax.collections] == [[[2, 7]]]


def test_outcomes_get_a_panel_each_with_methods_side_by_side():
    index = pd.MultiIndex.from_product([["bch", "modal"], ["pay", "rent"], [1, 2], [""]])
    frame = pd.DataFrame({"estimate": np.arange(8.0)}, index)
    frame = frame.assign(ci_low=frame["estimate"] - 1, ci_high=frame["estimate"] + 2)
    rent = plot_outcomes(frame).figure.axes[1]
    assert rent.get_title() == "rent"
    assert_allclose([heights(line) for line in rent.lines], [[2, 3], [6, 7]])
    assert_allclose(intervals(rent.collections[1]), [[5, 8], [6, 9]])
    assert_allclose([heights(line) for line in plot_outcomes(frame.loc["modal"]).lines], [[4], [5]])


def test_a_point_mass_among_binary_answers_is_drawn_as_a_probability():
    data = lc.datasets.load("risk").assign(dropout=lambda own: own["dropout"] + 1)
    mass = "dropout ~ 0 | C(2)[1], family=pointmass, value=1; dropout ~ age | C[2]"
    fit = quiet_fit(f"{mass}; smoke + drink + steal ~ 1", data)
    assert heights(fit.plot(responses="dropout").lines[0]).tolist() == [0]
    assert [bar.get_width() for bar in fit.plot("stacked", responses="dropout").patches] == [1, 0]


def test_each_residual_stands_under_its_pair(mixed):
    ax, table = mixed.plot("residuals"), mixed.residuals().frame["bvr"]
    down, across = words(ax.get_yticklabels()), words(ax.get_xticklabels())
    grid = ax.images[0].get_array()
    drawn = {frozenset([down[i], across[j]]): grid[i, j] for i, j in np.argwhere(~grid.mask)}
    assert drawn == {frozenset(pair): value for pair, value in table.items()}


def test_an_outcomes_levels_share_a_scale_and_other_outcomes_do_not():
    keys = [("pay", 1, ""), ("vote", 1, "a"), ("vote", 1, "b")]
    values = np.array([500, 0.95, 0.05])
    columns = {"estimate": values, "ci_low": values - 0.01, "ci_high": values + 0.01}
    frame = pd.DataFrame(columns, pd.MultiIndex.from_tuples(keys))
    pay, common, rare = plot_outcomes(frame).figure.axes
    low, high = rare.get_ylim()
    assert common.get_ylim() == (low, high) and low < 0.04 and 0.96 < high < 1.1
    assert (pay.get_ylabel(), common.get_ylabel()) == ("", "Probability")
    assert pay.get_ylim()[0] > 400


@pytest.mark.parametrize("items", ["A + B + C + D", "B + A + C + D"])
def test_boolean_and_numbered_items_keep_their_own_levels(items):
    data = lc.datasets.load("values") - 1
    fit = quiet_fit(f"{items} ~ 1 | C(2)", data.assign(A=data["A"] == 1))
    means = fit.lcmean().frame.loc[1, "estimate"].droplevel("level")
    for name, category in (("A", True), ("B", 1)):
        assert_allclose(heights(fit.plot(responses=name, category=category).lines[0]), means[name])
    widths = [bar.get_width() for bar in fit.plot("stacked", responses=["B", "A"]).patches]
    assert_allclose(widths, [1 - means["B"], means["B"]])


def test_intervals_have_the_level_of_a_pasted_command():
    command = "gsem (LIEEXAM LIEPAPER FRAUD COPYEXAM <- ) (C <- GPA), logit lclass(C 2) level(80)"
    data = lc.datasets.load("cheating").dropna()
    fit = lc.stata(command, data - 1)
    limits = fit.lcmean(0.8).frame.loc[1, ["ci_low", "ci_high"]].dropna()
    assert_allclose(intervals(fit.plot().collections[0]), limits)
    limits = fit.margins({"GPA": [0, 1]}, level=0.8).frame.xs(1, level="class")
    drawn = fit.plot("membership", values=[0, 1]).collections[0]
    assert_allclose(intervals(drawn), limits[["ci_low", "ci_high"]])
