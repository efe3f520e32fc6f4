"""What a model leaves unexplained in each pair of responses, from arrays and parameters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from lcapy.arrays import Array
from lcapy.design import assemble, patterns
from lcapy.design.assemble import Units
from lcapy.design.components.dependent import Associated
from lcapy.design.plan import SHIFTS
from lcapy.design.records import Records
from lcapy.design.responses import WITH_LEVELS, Response
from lcapy.design.spec import Spec
from lcapy.engine.expectation import log_joint, normalize
from lcapy.engine.information import unit_scores
from lcapy.engine.space.space import Space
from lcapy.inference.identification import has_predictors
from lcapy.results import labels
from lcapy.results.averages import Rows
from lcapy.results.saturated import saturate

Pair = tuple[str, str]
_MOST_CELLS = 5_000  # of a saturated table whose margins stand in for incomplete ones
_ROWS = 4_096  # in a chunk


class Residual(NamedTuple):
    """A pair's statistics; a table also has its counts (groups, levels, levels)."""

    chi2: float
    df: float
    G2: float = np.nan
    observed: Array | None = None
    expected: Array | None = None


def has_residual(response: Response) -> bool:
    """Whether the response less its class mean averages zero, as a censored one does not."""
    plain = all(set(rule.columns) <= {*SHIFTS, "trials"} for rule in response.rules)
    coded = all(family.name in WITH_LEVELS for family in response.families)
    return plain and (response.levels is None or coded)


def pair_residuals(spec: Spec, theta: Array, units: Units, squares: Array) -> dict[Pair, Residual]:
    """Two-way tables for categorical pairs, and score statistics for the rest."""
    responses = spec.schema.responses
    names = [name for name, own in responses.items() if has_residual(own)]
    # In a path model the predictors tell of the class, so the prior gives no expected table.
    paths = any(set(terms.variables) & set(responses) for terms in spec.schema.terms.values())
    items = [] if paths else [name for name in names if responses[name].levels]
    found = _tables(spec, theta, units, items) if len(items) > 1 else {}
    joined = {frozenset(pair) for pair in spec.plan.pairs}
    for own in spec.measurements:
        if isinstance(own, Associated):
            joined |= set(map(frozenset, itertools.combinations(_names(own), 2)))
    rest = [
        pair
        for pair in itertools.combinations(names, 2)
        if pair not in found and frozenset(pair) not in joined
    ]
    return found | (_scores(spec, theta, units, squares, rest) if rest else {})


def _names(own: Associated) -> list[str]:
    return [response.name for response in own.responses]


def outcomes(response: Response, records: Records) -> Array:
    """The response, or an indicator of each level, with zero where it is missing."""
    values = records.values[response.name]
    found = values == np.arange(len(response.levels))[:, None] if response.levels else values[None]
    return np.where(records.observed(response.name), found, 0.0)


def _class_means(spec: Spec, theta: Array, records: Records) -> dict[str, Array]:
    """The expectations of `outcomes`, (classes, outcomes, rows), and zero where it is missing."""
    found: dict[str, Array] = {}
    for own in spec.measurements:
        means = own.means(theta[own.positions], records)
        for response in filter(has_residual, own.responses):
            mine = means[:, [output.response == response.name for output in own.outputs]]
            if response.levels and mine.shape[1] == 1:
                mine = np.concatenate([1 - mine, mine], axis=1)
            shape = spec.latents[own.latent], mine.shape[1], records.rows
            seen = records.observed(response.name) & records.in_group(own.group)
            found.setdefault(response.name, np.zeros(shape))[list(own.classes)] += np.where(
                seen, mine, 0
            )
    return found


def _tables(spec: Spec, theta: Array, units: Units, items: list[str]) -> dict[Pair, Residual]:
    sizes = [len(spec.schema.responses[name].labels) for name in items]
    edges = itertools.pairwise(np.cumsum([0, *sizes]))
    spans = {name: slice(*ends) for name, ends in zip(items, edges, strict=True)}
    observed, expected = np.zeros((2, len(labels.groups(spec)), sum(sizes), sum(sizes)))
    for at, (group, _) in enumerate(labels.groups(spec)):
        for rows, shares in _chunks(spec, theta, units, items, sizes, group):
            own = np.vstack([outcomes(spec.schema.responses[n], rows.records) for n in items])
            observed[at] += (own * rows.weights) @ own.T
            expected[at] += _expected(spec, theta, rows, shares, spans, group)
    found = {}
    for a, b in itertools.combinations(items, 2):
        seen, fitted = observed[:, spans[a], spans[b]], expected[:, spans[a], spans[b]]
        df = (seen.shape[1] - 1) * (seen.shape[2] - 1) * np.count_nonzero(seen.sum(axis=(1, 2)))
        if df:
            least = np.maximum(fitted, 1e-12)
            ratio = max(2 * float(special.rel_entr(seen, least).sum()), 0.0)
            found[a, b] = Residual(((seen - fitted) ** 2 / least).sum(), df, ratio, seen, fitted)
        else:
            found[a, b] = Residual(np.nan, np.nan)
    return found


def _chunks(
    spec: Spec, theta: Array, units: Units, items: list[str], sizes: list[int], group: int | None
) -> Iterator[tuple[Rows, Array]]:
    """A group's rows to tabulate, with their class probabilities (cells, rows)."""
    records, weights, owner = units
    if owner is None:
        inside = Rows(records, weights).in_group(group)
        for rows in _completed(spec, theta, inside, items, sizes, group).chunks():
            model = assemble.model(spec, Units(*rows), spec.memberships)
            yield rows, normalize(log_joint(model, theta))[1]
        return
    # The prior gives each class's share of persons, which need not be its share of rows.
    posterior = normalize(log_joint(assemble.model(spec, units), theta))[1]
    chosen = np.flatnonzero(records.in_group(group))
    for run in np.array_split(chosen, len(chosen) // _ROWS + 1):
        yield Rows(records.take(run), weights[owner[run]]), posterior[:, owner[run]]


def _completed(
    spec: Spec, theta: Array, rows: Rows, items: list[str], sizes: list[int], group: int | None
) -> Rows:
    """Incomplete rows as the cells of their saturated table, as in Mplus, where possible."""
    codes = np.array([rows.records.values[name] for name in items])
    if codes.min(initial=0) >= 0 or has_predictors(spec) or math.prod(sizes) > _MOST_CELLS:
        return rows
    if any(rule.columns for own in spec.schema.responses.values() for rule in own.rules):
        return rows
    answered = (codes >= 0).astype(float)
    if not (answered @ answered.T).all():  # the table would invent a pair that nobody answered
        return rows

    def records(cells: Array) -> Records:
        count = cells.shape[1]
        values = {name: np.full(count, np.nan) for name in spec.schema.responses}
        values |= dict(zip(items, cells, strict=True))
        return Records(count, values, group=None if group is None else np.full(count, group))

    def fitted(cells: Array) -> Array:
        """What the data leave open follows the model, so that it adds nothing to a residual."""
        owners = [o for o in spec.measurements if any(r.name in items for r in o.responses)]
        units = Units(records(cells), np.ones(cells.shape[1]))
        model = assemble.model(spec, units, [*spec.memberships, *owners])
        return normalize(log_joint(model, theta))[0]

    first, pattern = patterns.collapse(codes, codes.shape[1])
    table = saturate(codes[:, first], np.bincount(pattern, rows.weights), tuple(sizes), fitted)
    return rows if table is None else Rows(records(table.cells), table.counts)


def _expected(
    spec: Spec, theta: Array, rows: Rows, shares: Array, spans: dict[str, slice], group: int | None
) -> Array:
    """The counts of each two levels, among the rows that answer both items."""
    records, weights = rows
    means, latents = _class_means(spec, theta, records), list(spec.latents)
    axes = [latents.index(spec.schema.responses[name].latent) for name in spans]
    axis_of = np.repeat(axes, [span.stop - span.start for span in spans.values()])
    by_axis = {
        axis: np.hstack([means[name] for name, at in zip(spans, axes, strict=True) if at == axis])
        for axis in dict.fromkeys(axes)
    }
    cells = (shares * weights).reshape(*spec.shape, records.rows)
    expected = np.zeros((len(axis_of), len(axis_of)))
    # Two items depend on two latent variables at most, so the others are summed out first.
    for one, other in itertools.combinations_with_replacement(sorted(by_axis), 2):
        mass = cells.sum(axis=tuple(set(range(len(latents))) - {one, other}))
        rule = "kn,kan->kan" if one == other else "kjn,jan->kan"
        weighted = np.einsum(rule, mass, by_axis[other])
        table = sum(own @ theirs.T for own, theirs in zip(by_axis[one], weighted, strict=True))
        expected[np.ix_(axis_of == one, axis_of == other)] = table
        expected[np.ix_(axis_of == other, axis_of == one)] = np.transpose(table)
    for joint in spec.measurements:  # these are not independent within a class
        if isinstance(joint, Associated) and joint.group in (None, group):
            for a, b in itertools.combinations([n for n in spans if n in _names(joint)], 2):
                block = expected[spans[a], spans[b]]
                both = weights * (records.observed(a) & records.observed(b))
                for levels in np.ndindex(block.shape):
                    stated = dict.fromkeys(_names(joint), -1) | {a: levels[0], b: levels[1]}
                    values = {n: np.full(records.rows, code, np.int8) for n, code in stated.items()}
                    asked = Units(replace(records, values=values, seen={}), weights)
                    by_class = np.exp(log_joint(assemble.model(spec, asked, [joint]), theta))
                    block[levels] = (shares * by_class).sum(axis=0) @ both
    return expected


def _scores(
    spec: Spec, theta: Array, units: Units, squares: Array, pairs: list[Pair]
) -> dict[Pair, Residual]:
    """Tests that the posterior mean of each product of standardised residuals is zero.

    Its variance is net of what the model's own scores explain (Newey 1985), so it is chi-squared.
    """
    records, weights, owner = units
    model, responses = assemble.model(spec, units), spec.schema.responses
    posterior = normalize(log_joint(model, theta))[1]
    basis = Space(model.terms, spec.constraints).tangent(theta, 1e-7)
    free = basis.basis[:, np.flatnonzero(~basis.boundary)]
    scores = np.hstack([own for _, own in unit_scores(model, theta, free)])
    scores /= np.sqrt(scores**2 @ weights)[:, None] + 1e-150
    projection = np.linalg.pinv((scores * weights) @ scores.T, 1e-10, hermitian=True)
    unit = np.arange(records.rows) if owner is None else owner
    firsts = np.flatnonzero(np.diff(unit, prepend=-1))
    axis = {name: list(spec.latents).index(own.latent) for name, own in responses.items()}
    errors = {}
    for name, means in _class_means(spec, theta, records).items():
        own = (outcomes(responses[name], records) - means)[:, bool(responses[name].levels) :]
        mass = (model.marginal(posterior, (axis[name],)) * weights)[:, None, unit]
        variance = np.average(own**2, axis=-1, weights=np.broadcast_to(mass, own.shape) + 1e-300)
        errors[name] = own / np.sqrt(variance + 1e-8 * variance.max() + 1e-300)[..., None]
    found = {}
    for a, b in pairs:
        axes = list(range(len(spec.shape)))
        joint = np.einsum(
            posterior.reshape(*spec.shape, -1),
            [*axes, ...],
            [*dict.fromkeys((axis[a], axis[b])), ...],
        )[..., unit]
        rule = "kn,kan,kbn->abn" if axis[a] == axis[b] else "kjn,kan,jbn->abn"
        products = np.einsum(rule, joint, errors[a], errors[b]).reshape(-1, records.rows)
        moments = np.add.reduceat(products, firsts, axis=1)
        left = moments - (moments * weights) @ scores.T @ projection @ scores
        values, vectors = np.linalg.eigh(np.nan_to_num((left * squares) @ left.T))
        kept = values > 1e-8 * (moments**2 @ squares).max()
        chi2 = ((left @ weights @ vectors[:, kept]) ** 2 / values[kept]).sum()
        found[a, b] = Residual(chi2, kept.sum()) if kept.any() else Residual(np.nan, np.nan)
    return found
