import numpy as np
import pandas as pd
import pytest
from scipy import special

import lcapy as lc
from tests.printed import assert_printed, class_order
from tests.results.longitudinal_oracle import covariance, slopes

THREE = "a1..e1 ~ 1 | T1(3); a2..e2 ~ 1 | T2(3); a3..e3 ~ 1 | T3(3)"
ESTIMATES = ["estimate", "std_err"]


@pytest.fixture(scope="module")
def waves():
    return lc.datasets.load("waves").assign(female=lambda d: (d.sex == "female").astype(float))


def test_mplus_transitions(mplus):
    published = mplus["lsay_science_lta"]["published"]
    model = "ab39m..ab39x ~ 1 | T1(4); ga33a..ga33l ~ 1 | T2(4); T2 ~ T1"
    fit = lc.fit(model, mplus.data("lsay_science_lta"), invariant="waves", vce="robust")
    shares = np.column_stack([published["shares_t1"], published["shares_t2"]])
    fit = fit.reorder(class_order(fit.lcprob().frame["estimate"].unstack().T, shares))
    assert (fit.nobs, fit.n_params) == (published["n"], published["n_params"])
    for ours, key in ((fit.llf, "loglik"), (fit.bic, "bic"), (fit.entropy, "entropy")):
        assert_printed(ours, f"{published[key]:.3f}", 0)
    np.testing.assert_allclose(fit.lcprob().frame["estimate"], shares.T.ravel(), atol=3e-4)
    assert fit.lcprob().frame["std_err"].notna().all()
    moves = fit.transitions().frame.loc["T1 -> T2", "estimate"].unstack()
    np.testing.assert_allclose(moves, published["transitions"], atol=1e-3)
    for k in (1, 3):
        threshold, error = published["parameters"][f"c1.{k}|Thresholds|AB39M$1"]
        assert -fit.params[f"ab39m~1[{k}]"] == pytest.approx(threshold, abs=1e-3)
        assert fit.bse[f"ab39m~1[{k}]"] == pytest.approx(error, abs=1e-3)


def prior(b, data, counts):
    """P(T1, T2, T3 | row) from parameters by name; a term that is not there counts as zero."""
    one, two, _, _ = np.indices((*counts, 1))
    columns = {"1": 1, "x": data["x"].to_numpy(), "female": data["female"].to_numpy()}
    for k in (2, 3):
        columns |= {f"T1={k}": one == k - 1, f"T2={k}": two == k - 1}
        columns[f"T1={k}:x"] = columns[f"T1={k}"] * columns["x"]
    found = 1
    for axis, name in enumerate(("T1", "T2", "T3")):
        logits = np.zeros((*counts, len(data)))
        for k in range(2, counts[axis] + 1):
            terms = [(term, f"{name}~{term}[{k}]") for term in columns]
            eta = sum(b[key] * columns[term] for term, key in terms if key in b)
            logits += eta * (np.indices((*counts, 1))[axis] == k - 1)
        found = found * special.softmax(logits, axis=axis)
    return found


def joint(b, data, counts):
    found = prior(b, data, counts)
    for axis, count in enumerate(counts):
        items = [f"{letter}{axis + 1}" for letter in "abcde"]
        eta = np.array([[b[f"{item}~1[{k + 1}]"] for item in items] for k in range(count)])
        y = data[items].to_numpy(float).T
        logs = special.log_expit(eta) @ (y == 1) + special.log_expit(-eta) @ (y == 0)
        found = found * np.exp(logs).reshape([count if a == axis else 1 for a in range(3)] + [-1])
    return found


def test_likelihood_posteriors_and_information_against_brute_force(waves):
    data = waves.iloc[:300][[*waves.columns[:15], "x", "female"]].astype(float)
    data.iloc[::4, 5:10] = np.nan
    fit = lc.fit(THREE.replace("(3)", "(2)") + "; T2 ~ T1 + x; T3 ~ T2", data)
    names, point, counts = fit.params.index, fit.params.to_numpy(), (2, 2, 2)
    assert fit.bse.notna().all()

    def by_case(values):
        return np.log(
            joint(dict(zip(names, values, strict=True)), data, counts).sum(axis=(0, 1, 2))
        )

    assert fit.llf == pytest.approx(by_case(point).sum(), abs=1e-8)
    posterior = joint(fit.params, data, counts) / np.exp(by_case(point))
    for axis, name in enumerate(("T1", "T2", "T3")):
        expected = posterior.sum(axis=tuple({0, 1, 2} - {axis})).T
        np.testing.assert_allclose(fit.predict()[name], expected, atol=1e-10)
        np.testing.assert_allclose(fit.predict(latent=name), expected, atol=1e-10)
    # Along a few directions only, since the whole Hessian takes long.
    directions = np.random.default_rng(0).normal(size=(len(point), 6))
    ours = np.linalg.inv(directions.T @ np.linalg.solve(fit.cov_params(), directions))
    expected = covariance(lambda step: by_case(point + directions @ step), np.zeros(6))
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize(
    "structure",
    [
        "T2 ~ T1; T3 ~ T2",
        "T1 ~ female; T2 ~ T1 * x; T3 ~ T2",
        "T2 ~ T1 + x + female; T3 ~ T1 + T2 + x",
    ],
)
def test_shares_and_transitions_against_the_numerical_delta_method(waves, structure):
    data = waves.assign(w=1 + np.arange(len(waves)) % 3)
    fit = lc.fit(f"{THREE}; {structure}", data, invariant="waves", weights="w", starts=8)
    fit = fit.reorder([3, 1, 2])
    names = [name for name in fit.params.index if name.startswith("T")]
    matrix = fit.cov_params().loc[names, names].to_numpy()

    def check(table, function, rows=data):
        def derived(values):
            mean = prior(dict(zip(names, values, strict=True)), rows, (3, 3, 3)) @ data["w"].values
            return np.ravel(function(mean / data["w"].sum()))

        point = fit.params[names].to_numpy()
        jacobian = slopes(derived, point)
        errors = np.sqrt((jacobian @ matrix @ jacobian.T).diagonal())
        np.testing.assert_allclose(table[ESTIMATES].T, [derived(point), errors], rtol=1e-6)

    def moves(mean):
        pairs = [mean.sum(axis=2), *[mean.sum(axis=1)] * ("T1 + T2" in structure), mean.sum(axis=0)]
        return [own / own.sum(axis=1, keepdims=True) for own in pairs]

    check(fit.lcprob(joint=True).frame, lambda mean: mean)
    check(
        fit.lcprob().frame, lambda m: [m.sum(axis=(1, 2)), m.sum(axis=(0, 2)), m.sum(axis=(0, 1))]
    )
    check(fit.transitions().frame, moves)
    for at in ({"x": 0.7}, {"female": 1}, {"x": -1, "female": 0}) if "x" in structure else ():
        check(fit.transitions(at=at).frame, moves, data.assign(**at))


def test_transitions_with_covariates_recover_the_truth(waves):
    model = f"{THREE}; T1 ~ female + x; T2 ~ T1 + x; T3 ~ T2 + x"
    fit = lc.fit(model, waves, invariant="waves + transitions")
    profiles = fit.lcmean().frame.loc["T1", "estimate"].to_numpy().reshape(3, 5)
    fit = fit.reorder((1 + profiles.sum(axis=1).argsort()).tolist())
    truth = np.log([[0.7, 0.2, 0.1], [0.1, 0.7, 0.2], [0.05, 0.15, 0.8]])
    for x in (-1, 0, 1.5):
        expected = special.softmax(truth + x * np.array([0, 0.4, 0.8]), axis=1).ravel()
        frame = fit.transitions(0.999, at={"x": x}).frame
        pd.testing.assert_frame_equal(frame.loc["T1 -> T2"], frame.loc["T2 -> T3"])
        assert (
            pd.Series(np.tile(expected, 2), frame.index).between(frame.ci_low, frame.ci_high).all()
        )
        assert frame["std_err"].max() < 0.07


def test_waves_are_reordered_and_relabelled_together(waves):
    fit = lc.fit(f"{THREE}; T2 ~ T1 + x; T3 ~ T2", waves, invariant="waves", starts=8)
    moved = fit.relabel(["a", "b", "c"]).reorder(["c", "a", "b"], base="b")
    letters = {1: "a", 2: "b", 3: "c"}
    for method, options in (("transitions", {}), ("lcprob", {}), ("lcprob", {"joint": True})):
        ours, theirs = (getattr(own, method)(**options).frame for own in (moved, fit))
        assert ours.index[0][-1] == "c"
        np.testing.assert_allclose(ours, theirs.rename(letters).loc[ours.index], rtol=1e-9)
    np.testing.assert_allclose(moved.predict()["T3"], fit.predict()["T3"][[3, 1, 2]], atol=1e-12)


def test_transitions_by_group_equal_those_of_separate_fits(waves):
    model = "a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T2 ~ T1 + x"
    fit = lc.fit(model, waves, group="sex", invariant="waves")
    assert fit.transitions().frame.index.names == ["group", "transition", "from", "to"]
    for sex, rows in waves.groupby("sex", observed=True):
        ours = fit.transitions().frame.loc[sex]
        theirs = lc.fit(model, rows, invariant="waves").transitions().frame
        np.testing.assert_allclose(np.sort(ours, axis=0), np.sort(theirs, axis=0), rtol=1e-4)


def test_a_transition_at_the_boundary_has_no_interval(waves):
    model = "a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T2 ~ T1"
    data = waves.assign(**{f"{item}2": waves[f"{item}1"] for item in "abcde"})
    fit = lc.fit(model, data, invariant="waves")
    frame = fit.transitions().frame
    np.testing.assert_allclose(frame["estimate"], [1, 0, 0, 1], atol=1e-7)
    assert frame["ci_low"].isna().all()
    assert fit.lcprob().frame["std_err"].notna().all()


def test_requests_that_do_not_apply(waves):
    with pytest.raises(lc.ModelError, match="no transitions"):
        lc.fit("a1..e1 ~ 1 | C(2)", waves).transitions()
    fit = lc.fit("a1..e1 ~ 1 | T1(2); a2..e2 ~ 1 | T2(2); T2 ~ T1 + x + sex", waves)
    for at in ({"y": 1}, {"x": [1, 2]}, {"x": np.nan}, {"x": "a"}, {"sex": "other"}, [1]):
        with pytest.raises(lc.LcapyError):
            fit.transitions(at=at)


def test_the_limit_on_joint_classes(waves):
    with pytest.raises(lc.LcapyError, match="4,096"):
        lc.fit(THREE.replace("(3)", "(17)"), waves)
