"""Every plot uses the axes that it is given, keeps names as text, and refuses by name."""

import io
import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import lcapy as lc
from lcapy.plots import canvas
from tests.plots.conftest import quiet_fit

NAMES = [r"_a $\bad{$ <b>", "$x$"]


@pytest.fixture(scope="module")
def awkward():
    renamed = {"smoke": "_$s$", "wellbeing": "_$w$", "age": "$a$"}
    data = lc.datasets.load("risk").head(400).rename(columns=renamed)
    formula = "`_$s$` + drink + fight + steal ~ 1 | C(2); `_$w$` ~ `$a$`; C ~ `$a$`"
    return quiet_fit(formula, data).relabel(NAMES)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("profile", [*NAMES, "_$s$"]),
        ("means", [*NAMES, "_$s$"]),
        ("stacked", [*NAMES, "_$s$"]),
        ("predictions", [*NAMES, "_$w$"]),
        ("density", [*NAMES, "_$w$"]),
        ("membership", [*NAMES, "$a$"]),
        ("curves", [*NAMES, "$a$", "_$w$"]),
        ("residuals", ["_$s$"]),
        ("graph", ["_$s$", "$a$"]),
        ("maxima", []),
    ],
)
def test_plots_stay_in_their_axes_and_names_stay_text(awkward, kind, names):
    figure = Figure(figsize=(16, 4))
    other, ax = figure.subplots(1, 2)
    assert awkward.plot(kind, ax) is ax
    assert ax.has_data() and not other.has_data() and not pyplot.get_fignums()
    assert all(own.get_position().x0 > 0.5 for own in figure.axes if own is not other)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    for name in names:
        assert name.replace("<b>", "&lt;b&gt;") in svg.getvalue()


def test_axes_placed_by_hand_can_be_divided(mixed):
    ax = Figure().add_axes((0.5, 0.5, 0.4, 0.4))
    assert mixed.plot(ax=ax) is ax
    corners = np.array([own.get_position().extents for own in ax.figure.axes])
    np.testing.assert_allclose([corners.min(), corners.max()], [0.5, 0.9])


@pytest.mark.parametrize("kind", ["profile", "stacked", "residuals", "graph"])
def test_thirty_long_names_and_eight_classes_fit_the_figure(kind):
    rng = np.random.default_rng(0)
    answers = rng.random((400, 30)) < rng.uniform(0.1, 0.9, (8, 30))[np.arange(400) % 8]
    names = [f"How often did you feel this way, item {at}" for at in range(30)]
    fit = quiet_fit(f"`{names[0]}`..`{names[-1]}` ~ 1 | C(8)", pd.DataFrame(answers, columns=names))
    ax = fit.relabel([f"A class with a long description {at}" for at in range(8)]).plot(kind)
    ax.figure.draw_without_rendering()
    drawn, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.02
    level = ax.texts if kind == "graph" else ax.get_yticklabels()
    boxes = [text.get_window_extent() for text in level]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_no_two_classes_look_alike():
    assert len({canvas.line_style(at)["color"] for at in range(10)}) == 10
    for style in (canvas.point_style, canvas.line_style, canvas.fill_style):
        assert len({str(style(at)) for at in range(40)}) == 40


def test_a_loaded_fit_draws_what_needs_no_rows(cheating, tmp_path):
    cheating.save(tmp_path / "fit.json")
    loaded = lc.load(tmp_path / "fit.json")
    for kind, options in ("profile", {}), ("membership", {"values": [1, 2, 4]}):
        one, other = (fit.plot(kind, **options).lines[1].get_xydata() for fit in (cheating, loaded))
        np.testing.assert_allclose(one, other)
    with pytest.raises(lc.ModelError, match="values="):
        loaded.plot("membership")


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("profil", {}, "Did you mean 'profile'"),
        ("profile", {"respones": "FRAUD"}, "Did you mean 'responses'"),
        ("graph", {"level": 0.9}, "level= does not apply"),
        ("profile", {"responses": ["FRAUDS"]}, "Did you mean 'FRAUD'"),
        ("profile", {"responses": []}, "no response to draw"),
        ("profile", {"category": 3}, "no category 3"),
        ("profile", {"group": "men"}, "has none"),
        ("profile", {"level": 95}, "between 0 and 1"),
        ("profile", {"ax": "left"}, "one matplotlib Axes"),
        ("density", {}, "a quantity or a count"),
        ("predictions", {}, "a response with predictors"),
        ("membership", {"x": "gpa"}, "Did you mean 'GPA'"),
        ("membership", {"at": {"GPA": 1}}, "values="),
        ("transitions", {}, "no transitions"),
    ],
)
def test_refusals_leave_no_empty_figure(cheating, kind, options, message):
    with pytest.raises(lc.ModelError, match=message):
        cheating.plot(kind, **options)
    assert not pyplot.get_fignums()


def test_density_refuses_censored_times_and_asks_which_response(diabetes):
    fit = quiet_fit("months ~ 1, family=weibull, event=arrested", "risk")
    with pytest.raises(lc.ModelError, match="event="):
        fit.plot("density")
    with pytest.raises(lc.ModelError, match="response=: glucose, insulin, sspg"):
        diabetes.plot("density")


def test_a_cured_class_is_shown_to_have_no_finite_mean():
    formula = "months ~ 0 | C(2)[1], family=pointmass; months ~ age | C[2], family=weibull"
    fit = quiet_fit(f"{formula}, event=arrested", "risk")
    ax = fit.plot("means")
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == ["∞"]
    assert ax.patches[1].get_height() == fit.lcmean().frame["estimate"].iloc[1]
    entries = fit.plot("predictions").get_legend().get_texts()
    assert [text.get_text() for text in entries] == ["Class 1 (no finite mean)", "Class 2"]
