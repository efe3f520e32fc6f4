"""Each shortcut for large models gives what the plain computation does."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lcapy.design import assemble
from lcapy.design.binding import bind
from lcapy.design.settings import Settings
from lcapy.engine import crosstabs, expectation, matrices, missing_information, threads
from lcapy.engine.blocks import missing_patterns, multivariate_normal, sparse_design
from lcapy.engine.expectation import Workspace, log_joint, normalize
from lcapy.engine.information import information
from lcapy.engine.space import affine, restricted_simplex
from lcapy.engine.space.base import Step
from lcapy.engine.starts import Pilot
from lcapy.syntax.formula import parse
from tests.engine.models import MODELS, frame, problem


@pytest.fixture(autouse=True)
def numerics():
    with threads.numerics():
        yield


def bound(formula, data, **settings):
    return bind(parse(formula), data, Settings(**settings)).problem


def starts(own):
    return own.space.project(Pilot(own, 1_000).random(np.random.default_rng(1), 3))


def stepped(own, theta, prior_count=0.0):
    found = Workspace(own.model).expect(theta)
    step = own.space.maximize(theta, found.sums, Step(1e-13, prior_count))
    return np.column_stack([found.llf, step])


def with_factor():
    data, rng = frame(3_000), np.random.default_rng(2)
    return data.assign(
        f=rng.integers(40, size=1_000).repeat(3),
        year=rng.integers(1990, 2020, size=len(data)),
        fine=pd.qcut(data["u"], 22, labels=False),
        floored=data["u"].clip(0),
    )


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("a..d ~ 1 | C(3); C ~ x + C(f)", {}),
        ("a..d ~ 1 | C(2); C ~ C(f)", {"id": "person"}),
        ("a..d ~ 1 | C(2); C ~ C(f)", {"group": "g"}),
        ("k_ ~ year + I(year**2) + C(f) | C(2), family=poisson", {}),
        ("u ~ 0 + C(f) + x:C(f) | C(2)", {}),
        ("k ~ C(f) | C(2), family=nbreg", {}),
        ("r ~ x + C(f) | C(2), family=mlogit", {}),
        ("r ~ x + C(f) | C(2), family=oprobit", {}),
        ("fine ~ x + C(f) | C(2), family=ologit", {}),
        ("fine ~ x | C(2), family=ologit", {}),
        ("floored ~ C(f) | C(2), family=gaussian, lcensor=0", {}),
    ],
)
def test_sparse_designs_give_the_same_step(formula, settings, monkeypatch):
    own = bound(formula, with_factor(), **settings)
    assert any(getattr(term.block, "sparse", None) for term in own.model.terms)
    theta = starts(own)
    quick = stepped(own, theta, 0.1)
    for module in (assemble, sparse_design):
        monkeypatch.setattr(module, "LEAST_TERMS", 10_000)
    plain = stepped(bound(formula, with_factor(), **settings), theta, 0.1)
    np.testing.assert_allclose(quick, plain, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("name", MODELS)
def test_a_sparse_basis_gives_the_same_step(name, monkeypatch):
    def undamped():  # damping scales the diagonal, which depends on the basis
        own = problem(name)
        for part in own.space.parts:
            part.damping = 0.0
        return own

    theta = starts(problem(name))
    plain = stepped(undamped(), theta, 0.1)
    monkeypatch.setattr(affine, "_LARGE_BASIS", 0)
    np.testing.assert_allclose(stepped(undamped(), theta, 0.1), plain, rtol=1e-9, atol=1e-9)


def test_separate_systems_of_constraints_give_the_step_of_one(monkeypatch):
    def made():
        constraints = [f"P(a=1)[{k}] = P(b=0)[{k}]" for k in (1, 2, 3)]
        constraints += ["P(r=0)[1] = 2 * P(r=3)[2]", "P(r=1)[3] = 0.3", "P(c=1)[1] = 0"]
        return bound("a + b + c + r ~ 1 | C(3)", frame(), constraints=tuple(constraints))

    own = made()
    assert [len(alike.rows) for alike in own.space.parts[0].restricted.systems] == [3, 1, 1]
    theta, apart = starts(own), restricted_simplex.by_system
    quick = stepped(own, theta)
    monkeypatch.setattr(
        restricted_simplex, "by_system", lambda stated, basis: apart(np.ones_like(stated), basis)
    )
    np.testing.assert_allclose(quick, stepped(made(), theta), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("prior_count", [0.0, 5.0])
@pytest.mark.parametrize("responses", ["u + v + w", "u_ + v_ + w_"])
def test_a_free_covariance_matrix_takes_newtons_step(responses, prior_count, monkeypatch):
    own = bound(f"{responses} ~ x | C(2), covariance=unstructured, equal=none", frame())
    theta = starts(own)
    theta[2] = np.nan  # a start that has failed must not spoil the others
    plain = stepped(own, theta, prior_count)
    monkeypatch.setattr(multivariate_normal, "_MANY_RESPONSES", 0)
    np.testing.assert_allclose(stepped(own, theta, prior_count), plain, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("common", [0, 10_000])
def test_many_missing_patterns_have_their_marginal_densities(common, monkeypatch):
    monkeypatch.setattr(missing_patterns, "_COMMON", common)
    monkeypatch.setattr(multivariate_normal, "_ELEMENTS", 3_000)
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 7)) + rng.normal(size=(300, 1))).add_prefix("y")
    data = data.mask(rng.random(data.shape) < 0.35).dropna(how="all")
    own = bound("y0..y6 ~ 1, covariance=unstructured", data)
    term, theta = own.model.terms[-1], own.initial
    for _ in range(2):
        theta = stepped(own, theta[None])[0, 1:]
    block, values = term.block, theta[term.positions]
    covariance = np.linalg.inv(block.moments(values).precision[0])
    expected = [
        stats.multivariate_normal.logpdf(row[seen], values[0, :7][seen], covariance[seen][:, seen])
        - (block.constants[seen] - np.log(2 * np.pi)).sum() / 2
        for row, seen in zip(block.values.T, ~np.isnan(block.values.T), strict=True)
    ]
    np.testing.assert_allclose(normalize(log_joint(own.model, theta))[0], expected, rtol=1e-11)

    def gradient(at):
        return block.scores(at)[0].sum(axis=-1)

    sums = Workspace(own.model).expect(theta[None]).sums[-1]
    found = block.ascent(values[:, None], sums)[0][0, 0]
    np.testing.assert_allclose(found, gradient(values), atol=1e-9)
    steps = 1e-6 * np.eye(block.size)
    numerical = [(gradient(values + h) - gradient(values - h)) / 2e-6 for h in steps]
    hessian = block.hessian(values, np.ones((1, len(data))))
    np.testing.assert_allclose(hessian[0], np.ravel(numerical), atol=1e-5)


@pytest.mark.parametrize("tabulate", [False, True])
def test_leaving_out_other_groups_items_changes_nothing(tabulate, monkeypatch):
    data = frame(6_000).assign(g=lambda own: own.index % 12)
    own = bound("a_ + b + c + d + r_ ~ 1 | C(2)", data, group="g", invariant=("none",))
    theta = starts(own)
    basis = own.space.tangent(theta[0]).basis

    def results():
        return stepped(own, theta), information(own.model, theta[0], basis).observed

    monkeypatch.setattr(matrices, "_FEW_ROWS", 10_000)
    monkeypatch.setattr(missing_information, "_worth_tabulating", lambda *_: (None, None))
    plain = results()
    monkeypatch.setattr(matrices, "_FEW_ROWS", 0)
    monkeypatch.setattr(expectation, "CHUNK_ELEMENTS", 1)
    monkeypatch.setattr(threads, "slices", lambda n, _, cut=threads.slices: cut(n, 200))
    if tabulate:
        tables = len(own.model.terms) - 1, crosstabs.Crosstabs(own.model.terms[-1].block)
        monkeypatch.setattr(missing_information, "_worth_tabulating", lambda *_: tables)
    for quick, expected in zip(results(), plain, strict=True):
        np.testing.assert_allclose(quick, expected, rtol=1e-10, atol=1e-8)
