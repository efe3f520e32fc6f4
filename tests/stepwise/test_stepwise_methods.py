"""Each method against its formula, another program, or the same model stated another way."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from statsmodels.stats.multitest import multipletests

import lcapy as lc
from tests.stepwise.conftest import ITEMS


def bch_weights(posterior, assigned):
    errors = posterior.T @ assigned
    return assigned @ np.linalg.inv(errors / errors.sum(axis=1, keepdims=True))


def modal(posterior):
    return np.eye(posterior.shape[1])[posterior.argmax(axis=1)]


def means(weights, y):
    seen = ~np.isnan(np.asarray(y, float))
    return np.asarray(y, float)[seen] @ weights[seen] / weights[seen].sum(axis=0)


@pytest.fixture(scope="module")
def posterior(fit):
    return fit.predict().to_numpy()


def test_weighted_means_and_their_tests_follow_the_closed_forms(fit, risk, posterior):
    y = risk["wellbeing"].to_numpy()
    for method, options, weights in [
        ("modal", {}, modal(posterior)),
        ("proportional", {}, posterior),
        ("bch", {}, bch_weights(posterior, modal(posterior))),
        ("bch", {"assignment": "proportional"}, bch_weights(posterior, posterior)),
    ]:
        result = fit.distal("wellbeing ~ 1", method, correction=False, **options)
        centre = means(weights, y)
        seen = ~np.isnan(y)
        influence = (weights * (y[:, None] - centre))[seen] / weights[seen].sum(axis=0)
        covariance = influence.T @ influence * len(y) / (len(y) - 1)
        np.testing.assert_allclose(result.frame["estimate"], centre)
        np.testing.assert_allclose(result.frame["std_err"], covariance.diagonal() ** 0.5)
        contrast = np.array([[-1, 1, 0], [-1, 0, 1]])
        gap = contrast @ centre
        chi2 = gap @ np.linalg.solve(contrast @ covariance @ contrast.T, gap)
        assert result.tests.frame.loc["wellbeing", "chi2"] == pytest.approx(chi2)
        assert ("attenuates" in repr(result)) == (method != "bch")


@pytest.mark.parametrize("adjust", ["holm", "bonferroni"])
def test_pairwise_p_values_are_adjusted_as_in_statsmodels(fit, adjust):
    plain = fit.distal("sex ~ 1", adjust="none").pairwise.frame
    np.testing.assert_allclose(plain["p"], 2 * stats.norm.sf(abs(plain["z"])))
    found = fit.distal("sex ~ 1", adjust=adjust).pairwise.frame["p"]
    np.testing.assert_allclose(found, multipletests(plain["p"], method=adjust)[1])


def test_bch_serves_discrete_count_and_survival_outcomes(fit, risk):
    frame = risk.assign(band=pd.qcut(risk["wellbeing"], 3, labels=False))
    formula = (
        "dropout ~ 1; band ~ 1, family=ologit; visits ~ 1, family=poisson;"
        "months ~ 1, family=exponential, event=arrested"
    )
    fit = lc.fit(ITEMS, frame, start=fit)
    posterior = fit.predict().to_numpy()
    weights, result = bch_weights(posterior, modal(posterior)), fit.distal(formula)
    found = result.frame["estimate"]
    assert found.index.names == ["outcome", "class", "level"]
    np.testing.assert_allclose(found["dropout"], means(weights, risk["dropout"]), rtol=1e-6)
    np.testing.assert_allclose(found["visits"], means(weights, risk["visits"]), rtol=1e-6)
    top = (frame["band"] == 2).where(frame["band"].notna())
    np.testing.assert_allclose(found["band"].xs(2, level="level"), means(weights, top), rtol=1e-6)
    waiting = means(weights, risk["months"]) / means(weights, risk["arrested"])
    np.testing.assert_allclose(found["months"], waiting, rtol=1e-6)
    assert result.tests.frame["df"].tolist() == [2, 4, 2, 2]
    # These counts are Poisson within class, so the dispersions go to their limit.
    dispersed = fit.distal("visits ~ 1, family=nbinomial").frame["estimate"]
    np.testing.assert_allclose(dispersed, found["visits"], rtol=1e-6)


def test_modal_analyses_are_ordinary_regressions(fit, risk, posterior):
    dummies = modal(posterior)
    result = fit.distal("visits ~ age, family=poisson, equal=slopes", "modal")
    theirs = sm.Poisson(risk["visits"], np.column_stack([dummies, risk["age"]])).fit(
        disp=0, cov_type="HC0"
    )
    names = ["visits~1[1]", "visits~1[2]", "visits~1[3]", "visits~age[1]"]
    np.testing.assert_allclose(result.params[names], theirs.params, rtol=1e-6)
    np.testing.assert_allclose(result.bse[names], theirs.bse * np.sqrt(1500 / 1499), rtol=1e-6)
    logit = sm.MNLogit(dummies.argmax(axis=1), sm.add_constant(risk["age"].to_numpy())).fit(disp=0)
    result = fit.covariates("age", "modal")
    np.testing.assert_allclose(result.frame["estimate"], logit.params.T.ravel(), rtol=1e-6)
    np.testing.assert_allclose(result.odds_ratios.frame["estimate"], np.exp(logit.params[1]), 1e-6)
    effects = result.margins(dydx="age").frame["estimate"]
    np.testing.assert_allclose(effects, logit.get_margeff().margeff.ravel(), rtol=1e-4)


def test_two_step_maximises_the_likelihood_with_the_items_fixed(fit, risk):
    density, x = fit.predict(kind="density").to_numpy(), risk["support"].to_numpy()

    def loss(b):
        prior = special.softmax(np.append(0, b[::2]) + np.outer(x, np.append(0, b[1::2])), axis=1)
        return -np.log((prior * density).sum(axis=1)).sum()

    best = optimize.minimize(loss, np.zeros(4)).x
    np.testing.assert_allclose(fit.covariates("support").frame["estimate"], best, atol=1e-5)


def test_one_step_is_the_joint_model(fit, risk):
    joint = lc.fit(f"{ITEMS}; wellbeing ~ 1, equal=none; C ~ age", risk, vce="robust")
    result = fit.distal("wellbeing ~ 1; C ~ age", "one-step")
    np.testing.assert_allclose(result.params, joint.params[result.params.index], rtol=1e-5)
    np.testing.assert_allclose(result.bse, joint.bse[result.params.index], rtol=1e-4)
    after = result.shift.frame["share_after"]
    np.testing.assert_allclose(after, joint.lcprob().frame["estimate"], rtol=1e-5)
    assert "How far the classes moved" in repr(result)


def test_lanza_with_a_discrete_outcome_is_one_step(fit):
    both = fit.distal("dropout ~ 1", ["lanza", "one-step"]).frame
    np.testing.assert_allclose(both.loc["lanza"], both.loc["one-step"], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:rows_dropped")
def test_lanza_reverses_the_logit_by_bayes_theorem(fit, risk):
    rows = risk.dropna(subset="wellbeing")
    reverse, y = lc.fit(f"{ITEMS}; C ~ wellbeing", rows), rows["wellbeing"].to_numpy()
    found = fit.distal("wellbeing ~ 1", ["lanza", "proportional-inclusive"]).frame["estimate"]
    expected = means(reverse.predict(kind="prior").to_numpy(), y)
    np.testing.assert_allclose(found.to_numpy().reshape(2, 3), [expected] * 2, rtol=1e-6)
    grid = np.linspace(y.min() - 20, y.max() + 20, 800)
    density = stats.norm.pdf(grid[:, None], y, 1.06 * y.std() * len(y) ** -0.2).mean(axis=1)
    prior = reverse.predict(pd.DataFrame({"wellbeing": grid}), "prior").to_numpy()
    smooth = fit.distal("wellbeing ~ 1", "lanza", density="kernel").frame["estimate"]
    np.testing.assert_allclose(smooth, means(prior * density[:, None], grid), rtol=1e-6)


def test_pseudoclass_variance_is_rubins(fit, risk, posterior):
    rng, y = np.random.default_rng(0), risk["dropout"].to_numpy()
    drawn = rng.multinomial(1, posterior, (400, len(y)))
    each = np.array([means(own, y) for own in drawn])
    total = (each * (1 - each) / drawn.sum(axis=1)).mean(axis=0) + each.var(axis=0)
    found = fit.distal("dropout ~ 1", "pseudoclass", imputations=400, correction=False).frame
    np.testing.assert_allclose(found["estimate"], each.mean(axis=0), atol=0.003)
    np.testing.assert_allclose(found["std_err"], total**0.5, rtol=0.04)


@pytest.mark.parametrize("method", ["bch", "ml", "two-step", "one-step"])
def test_order_labels_and_base_follow_the_fit(fit, method):
    moved = fit.relabel(["low", "middle", "high"]).reorder([3, 1, 2], base="low")
    before, after = (own.distal("dropout ~ 1", method).frame for own in (fit, moved))
    assert after.index.get_level_values("class").tolist() == ["high", "low", "middle"]
    np.testing.assert_allclose(after, before.iloc[[2, 0, 1]], rtol=1e-5)
    before, after = (own.covariates("age", method).frame for own in (fit, moved))
    np.testing.assert_allclose(after.loc["high"], before.loc[3], rtol=1e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [(f"{ITEMS}; C ~ support", {}), (ITEMS, {"group": "sex"})],
)
def test_assignments_ignore_what_predicts_membership(risk, formula, options):
    fit = lc.fit(formula, risk, **options)
    posterior = fit.predict().to_numpy()
    assigned = modal(fit.predict(kind="density").to_numpy() * posterior.mean(axis=0))
    expected = means(bch_weights(posterior, assigned), risk["dropout"])
    np.testing.assert_allclose(fit.distal("dropout ~ 1").frame["estimate"], expected)
    with pytest.raises(lc.LcapyError, match="two-step"):
        fit.distal("dropout ~ 1", "lanza")


def test_two_step_returns_a_membership_model_that_was_already_fitted(risk):
    fit = lc.fit(f"{ITEMS}; C ~ support", risk, vce="robust", constraints=["smoke[1] = drink[1]"])
    result = fit.covariates("support")
    np.testing.assert_allclose(result.params, fit.params[result.params.index], rtol=1e-5)
    np.testing.assert_allclose(result.bse, fit.bse[result.params.index], rtol=1e-4)
    again = lc.fit(ITEMS, risk, constraints=["smoke[1] = drink[1]"], start=fit.predict().to_numpy())
    joint = again.covariates("support", "one-step")
    np.testing.assert_allclose(joint.params, result.params, rtol=1e-4)


def test_one_of_several_latent_variables():
    waves = lc.datasets.load("waves")
    fit = lc.fit("a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T2 ~ T1", waves)
    with pytest.raises(lc.LcapyError, match="latent="):
        fit.distal("x ~ 1")
    posterior = fit.predict(latent="T2").to_numpy()
    assigned = modal(
        fit.predict(kind="density")["T2"].fillna(1).to_numpy() * posterior.mean(axis=0)
    )
    result = fit.distal("x ~ 1", latent="T2")
    expected = means(bch_weights(posterior, assigned), waves["x"])
    np.testing.assert_allclose(result.frame["estimate"], expected)
    for method in ("bch", "two-step"):
        analytic = fit.covariates("x", method, latent="T2")
        drawn = fit.covariates("x", method, latent="T2", vce="bootstrap", draws=150)
        np.testing.assert_allclose(drawn.bse, analytic.bse, rtol=0.2)


def test_persons_count_once():
    growth = lc.datasets.load("growth")
    fit = lc.fit("score ~ time | C(3)", growth, id="person")
    first = ~growth["person"].duplicated().to_numpy()
    posterior = fit.predict().to_numpy()[first]
    result = fit.distal("support ~ 1")
    expected = means(bch_weights(posterior, modal(posterior)), growth["support"][first])
    np.testing.assert_allclose(result.frame["estimate"], expected)
    assert result.nobs == first.sum()
    scored = fit.distal("support ~ 1", ["bch", "lanza"], data=growth.iloc[::-1])
    np.testing.assert_allclose(scored["bch"].frame["estimate"], expected)
    np.testing.assert_allclose(scored["lanza"].frame, fit.distal("support", "lanza").frame, 1e-5)
    with pytest.raises(lc.LcapyError, match="varies within a person"):
        fit.covariates("time")


def test_a_subpopulation_keeps_its_own_rows(risk):
    frame = risk.assign(older=1 * (risk["age"] > 15), school=np.arange(len(risk)) % 40)
    inside = lc.fit(ITEMS, frame, subpop="older", cluster="school")
    alone = lc.fit(ITEMS, frame[frame["older"] == 1], cluster="school")
    ours = inside.distal("dropout ~ 1").frame
    np.testing.assert_allclose(ours, alone.distal("dropout ~ 1").frame, rtol=1e-5)
    np.testing.assert_allclose(
        inside.distal("dropout", data=frame).frame["estimate"], ours["estimate"]
    )


def test_a_loaded_fit_analyses_a_frame(fit, risk, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = lc.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(
        loaded.distal("dropout ~ 1", data=risk).frame, fit.distal("dropout ~ 1", data=risk).frame
    )


def test_methods_side_by_side(fit):
    from matplotlib.figure import Figure

    both = fit.distal("dropout ~ 1", ["modal", "ml"], assignment="proportional")
    alone = fit.distal("dropout ~ 1", "ml", assignment="proportional")
    assert both.frame.index.names == ["method", "outcome", "class", "level"]
    np.testing.assert_allclose(both.frame.loc["ml"], alone.frame)
    assert "(modal) Classifying" in repr(both)
    assert both.plot(Figure().subplots()).get_title() == "dropout = 1"
    assert fit.covariates("age", ["bch", "ml"]).plot(Figure().subplots()).get_title() == "age"
    assert "Odds Ratio" in fit.covariates("age").to_html()


@pytest.mark.parametrize("method", ["two-step", "bch", "one-step", "proportional-inclusive"])
def test_constraints_are_against_the_fits_base(fit, method):
    stated = ["C~age[3] = 0", "C~support[1] = 2 * C~support[3] + 1e-5"]
    found = fit.reorder(base=2).covariates("age + support", method, constraints=stated).params
    assert found["C~age[3]"] == pytest.approx(0, abs=1e-12)
    assert found["C~support[1]"] == pytest.approx(2 * found["C~support[3]"] + 1e-5, abs=1e-10)
    stated[1] = stated[1].replace("[1]", "[2]")
    swapped = fit.reorder([2, 1, 3]).covariates("age + support", method, constraints=stated).params
    np.testing.assert_allclose(found, swapped, atol=1e-6)


def test_fixed_shares_are_the_first_steps(fit):
    result = fit.distal("wellbeing ~ 1", "ml", shares="fixed")
    found = result.lincom(["P(C=1)", "P(C=2)", "P(C=3)"]).frame
    np.testing.assert_allclose(found["estimate"], fit.lcprob().frame["estimate"], atol=1e-7)
    assert found["std_err"].isna().all()


@pytest.mark.parametrize("others", ["", " + support"])
def test_a_predictor_without_a_derivative_only_loses_its_marginal_effect(fit, risk, others):
    found = fit.covariates(f"I(age > 16){others}")
    coded = lc.fit(fit.graph, risk.assign(old=1 * (risk.age > 16))).covariates(f"old{others}")
    np.testing.assert_allclose(found.frame, coded.frame, atol=1e-6)
    assert "'age' has no marginal effect" in found.notes[0]
    assert ("Average marginal effects" in repr(found)) == bool(others)


@pytest.mark.parametrize("method", ["bch", "ml", "two-step", "modal", "one-step"])
def test_a_point_mass_among_the_outcomes_stays_one(risk, method):
    fit = lc.fit("smoke..steal ~ 1 | C(2)", risk)
    second = (np.random.default_rng(0).random(len(risk)) < fit.predict()[2]).to_numpy()
    count = np.random.default_rng(1).poisson(3, len(risk)) * second
    fit = lc.fit(fit.graph, risk.assign(count=count))
    rest = "count ~ 1 | C[2], family=poisson"
    found = fit.distal(f"count ~ 0 | C[1], family=pointmass; {rest}", method)
    assert found.params.index.tolist() == ["C~1[2]", "count~1[2]"]
    means = found.frame["estimate"].tolist()
    expected = count[fit.predict(kind="class") == 2] if method == "modal" else count[second]
    assert means == pytest.approx([0, expected.mean()], rel=0.05)
