import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import lcapy as lc
from tests.inference.samples import MODEL, delta, survey

RICH = "y1..y5 ~ 1 | C(2); C ~ x * female + I(x**2) + log(income) + region"


def numbers(table):
    return table.frame[["estimate", "std_err"]].to_numpy().T


def second_class(b, data):
    def coefficient(term):
        return b[f"C~{term}[2]"]

    square = next(name for name in b.index if "**" in name)
    return expit(
        coefficient(1)
        + (coefficient("x") + coefficient("x:female") * data.female) * data.x
        + b[square] * data.x**2
        + coefficient("female") * data.female
        + coefficient("log(income)") * np.log(data.income)
        + coefficient("region[T.north]") * (data.region == "north")
        + coefficient("region[T.south]") * (data.region == "south")
    )


@pytest.fixture(scope="module")
def rich():
    return lc.fit(RICH, survey(), weights="w", freq="n")


def test_probabilities_at_crossed_values(rich):
    data = survey()
    table = rich.margins({"x": np.array([-1, 2]), "region": ["south", "east"]})
    points = [(x, region) for x in (-1, 2) for region in ("south", "east")]

    def expected(b):
        each = [second_class(b, data.assign(x=x, region=region)) for x, region in points]
        return [(1 - p, p) for p in np.average(each, axis=1, weights=data.w * data.n)]

    assert table.frame.index.names == ["x", "region", "class"]
    assert table.frame.index.tolist() == [(*point, k) for point in points for k in (1, 2)]
    assert_allclose(numbers(table), delta(expected, rich), rtol=1e-6)
    assert_allclose(rich.margins().frame, rich.lcprob().frame, rtol=1e-9)
    mean = np.average(data.x, weights=data.w * data.n)
    assert_allclose(rich.margins({"x": "mean"}).frame, rich.margins({"x": mean}).frame)


def test_effects_pass_through_transforms_and_interactions(rich):
    data = survey()

    def expected(b):
        p, square = second_class(b, data), next(name for name in b.index if "**" in name)
        slope = b["C~x[2]"] + b["C~x:female[2]"] * data.female + 2 * b[square] * data.x
        effects = [
            p * (1 - p) * slope,
            second_class(b, data.assign(female=1)) - second_class(b, data.assign(female=0)),
            p * (1 - p) * b["C~log(income)[2]"] / data.income,
            *(
                second_class(b, data.assign(region=own))
                - second_class(b, data.assign(region="east"))
                for own in ("north", "south")
            ),
        ]
        return [(-own, own) for own in np.average(effects, axis=1, weights=data.w * data.n)]

    table = rich.margins(dydx=True)
    terms = ["x", "female", "income", "region=north", "region=south"]
    assert table.frame.index.unique("term").tolist() == terms
    assert_allclose(numbers(table), delta(expected, rich), rtol=2e-6)


@pytest.mark.parametrize(("response", "family"), [("y1", "probit"), ("visits", "poisson")])
def test_one_class_effects_match_statsmodels(response, family):
    formula = f"{response} ~ x + female"
    expected = getattr(smf, family)(formula, survey()).fit(disp=0).get_margeff(dummy=True)
    table = lc.fit(f"{formula}, family={family}", survey()).margins(dydx=["x", "female"])
    assert_allclose(numbers(table), [expected.margeff, expected.margeff_se], rtol=1e-5)


def test_class_means_with_exposure_and_missing_predictors():
    data = survey().assign(income=lambda own: own.income.mask(own.index < 50))
    fit = lc.fit("visits ~ x + income | C(2), family=poisson, exposure=w; score ~ x", data)
    known = data.dropna()

    def expected(b):
        for k in (1, 2):
            eta = (
                b[f"visits~1[{k}]"] + b[f"visits~x[{k}]"] + b[f"visits~income[{k}]"] * known.income
            )
            yield np.mean(known.w * np.exp(eta))
            yield b[f"score~1[{k}]"] + b[f"score~x[{k}]"]

    table = fit.margins({"x": 1}, kind="mean")
    assert table.frame.index.names == ["x", "class", "response", "level"]
    assert_allclose(numbers(table), delta(lambda b: list(expected(b)), fit), rtol=1e-6)
    assert_allclose(fit.margins(kind="mean").frame, fit.lcmean().frame, rtol=1e-7)
    slopes = fit.margins(dydx="x", kind="mean", response="score")
    names = ["score~x[1]", "score~x[2]"]
    assert_allclose(numbers(slopes), [fit.params[names], fit.bse[names]], rtol=1e-6)


def test_groups_average_over_their_own_rows_and_follow_a_reordering():
    data = survey()
    fit = lc.fit(f"{MODEL} + income", data, group="female").reorder([2, 1]).relabel(["a", "b"])
    expected = fit.predict(data.assign(x=0.5), "prior").groupby(data.female).mean().stack()
    found = fit.margins({"x": 0.5}).frame["estimate"].loc[0.5]
    assert found.index.tolist() == [(0, "a"), (0, "b"), (1, "a"), (1, "b")]
    assert_allclose(found, expected)


def test_each_person_counts_once():
    wide = survey().assign(person=range(900))
    long = wide.melt(["person", "x", "income"], ["y1", "y2", "y3", "y4", "y5"], value_name="y")
    long = long[(long.variable != "y5") | (long.income > 3)]
    fit = lc.fit("y ~ 1 | C(2); C ~ x + income", long, id="person")
    b = fit.params
    expected = expit(b["C~1[2]"] + b["C~x[2]"] + b["C~income[2]"] * wide.income).mean()
    assert fit.margins({"x": 1}).frame.loc[(1, 2), "estimate"] == pytest.approx(expected)


def test_effects_pass_through_an_earlier_latent_variable():
    data = lc.datasets.load("waves")
    model = "a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T1 ~ x; T2 ~ T1"
    fit = lc.fit(model, data, invariant="waves")
    above, below = (fit.predict(data.assign(x=data.x + h), "prior").mean() for h in (1e-5, -1e-5))
    expected = (above - below) / 2e-5
    if data.x.nunique() == 2:
        above, below = (fit.predict(data.assign(x=x), "prior").mean() for x in (1, 0))
        expected = above - below
    assert_allclose(fit.margins(dydx="x").frame["estimate"], expected, rtol=1e-6)
    assert_allclose(fit.margins(dydx="x", latent="T2").frame["estimate"], expected["T2"], rtol=1e-6)


def test_splines_other_bases_and_units():
    data = survey()
    spline = lc.fit("score ~ bs(x, df=3)", data).margins(dydx="x")
    cubic = lc.fit("score ~ x + I(x**2) + I(x**3)", data).margins(dydx="x")
    assert_allclose(numbers(spline), numbers(cubic), rtol=1e-5)
    year = lc.fit(MODEL, data.assign(x=2e6 + 1e3 * data.x)).margins(dydx="x")
    assert_allclose(1e3 * numbers(year), numbers(lc.fit(MODEL, data).margins(dydx="x")), rtol=1e-6)
    fit = lc.fit("score ~ C(n, contr.treatment(base=2))", data)
    frame = fit.margins(dydx="n").frame
    assert frame.index.unique("term").tolist() == ["n=1", "n=3"]
    assert_allclose(frame["estimate"], fit.params.iloc[1:3])


def test_an_effect_that_is_fixed_has_no_standard_error():
    fit = lc.fit(f"{MODEL} + income", survey(), constraints="C~income[2] = 0")
    frame = fit.margins(dydx="income").frame
    assert_allclose(frame["estimate"], 0, atol=1e-10)
    assert frame["std_err"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"incom": 1}}, "Did you mean 'income'"),
        ({"at": {"region": "west"}}, "east, north, south"),
        ({"at": {"x": np.nan}}, "finite numbers"),
        ({"at": {"x": []}}, "from 1 to"),
        ({"at": {"income": -1}}, "log.income. is infinite or undefined"),
        ({"at": ["x"]}, "takes a dict"),
        ({"at": {"x": 1}, "kind": "mean"}, 'Try kind="prior"'),
        ({"at": {"female": 1}, "dydx": "female"}, "leave it out"),
        ({"response": "y1"}, 'kind="mean"'),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_requests_are_named(rich, options, message):
    with pytest.raises(lc.LcapyError, match=message):
        rich.margins(**options)


@pytest.mark.parametrize("term", ["I(n > 2)", "I(n > 2.5)", "sqrt(n - 1)"])
def test_a_jump_has_no_derivative(term):
    with pytest.raises(lc.LcapyError, match="no derivative"):
        lc.fit(f"score ~ {term}", survey()).margins(dydx="n")


def test_correlated_responses_are_each_averaged_over_their_own_rows():
    data = lc.datasets.load("diabetes")[["glucose", "insulin", "sspg"]]
    data = data.assign(z=np.where(data.sspg > 200, np.nan, np.arange(145) % 7))
    fit = lc.fit("glucose ~ sspg + I(sspg**2); insulin ~ z; glucose ~~ insulin", data)
    assert_allclose(numbers(fit.margins()), numbers(fit.lcmean()))
    linear, square = fit.params.filter(like="sspg")
    effects = fit.margins(dydx="sspg").frame["estimate"]
    assert effects.tolist() == pytest.approx([linear + 2 * square * data.sspg.mean()])


@pytest.mark.parametrize(
    ("model", "kind", "name", "values"),
    [
        ("y1..y5 ~ 1 | C(2); C ~ region + x", "prior", "region", ["south", "east", "north"]),
        ("y1..y5 ~ 1 | C(2); C ~ region * x", "prior", "region", ["south", "east"]),
        ("y1..y5 ~ 1 | C(2); C ~ region + I(`lambda` * x)", "prior", "lambda", [0, 1]),
        ("income ~ region + x + I(x**2) | C(2)", "mean", "x", [-1, 0, 2]),
        ("grade ~ 0 + x + female, family=ordinal", "mean", "female", [0, 1]),
    ],
)
def test_values_together_give_what_each_does_alone(model, kind, name, values, monkeypatch):
    data = survey()
    data["lambda"], data["grade"] = data.female, data.y1 + data.y2
    fit = lc.fit(model, data, weights="w", starts=4)
    monkeypatch.setattr("lcapy.results.scenarios._POINTS", 2)
    alone = np.hstack([numbers(fit.margins({name: own}, kind=kind)) for own in values])
    assert_allclose(numbers(fit.margins({name: values}, kind=kind)), alone, rtol=1e-8)
