"""The order and names of classes. Neither changes an estimate."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from lcapy.arrays import Array
from lcapy.design.binding import Design
from lcapy.design.components.base import Component
from lcapy.design.components.item import Item
from lcapy.design.components.membership import Membership
from lcapy.design.spec import Spec
from lcapy.errors import ModelError, listing
from lcapy.results import averages, labels
from lcapy.results.digest import set_classes

if TYPE_CHECKING:
    from lcapy.results.fit import Fit


def by_share(design: Design, theta: Array) -> Spec:
    """Number interchangeable classes by falling share, after matching them across groups."""
    spec, done = design.spec, set()
    everyone = averages.fitted_rows(design.sample, by_person=True)
    for latent, count in spec.latents.items():
        if latent in done or count == 1:
            continue
        done.update(spec.linked(latent))
        spec = _aligned_groups(spec, theta, everyone, latent)
        sizes = np.zeros(count)
        for group, _ in labels.groups(spec):
            rows = everyone.in_group(group)
            over = rows if averages.shares_vary(spec) else averages.ONE_ROW
            sizes += rows.weights.sum() * averages.share_values(spec, theta, over, group, [latent])
        order = np.arange(count)
        for alike in map(np.array, spec.interchangeable[latent]):
            order[alike] = alike[np.argsort(-sizes[alike], kind="stable")]
        spec = spec.renumbered(latent, order.tolist())
    return spec


def class_profiles(
    spec: Spec, theta: Array, rows: averages.Rows, latent: str, group: int | None
) -> Array:
    """Each class's means (classes, outputs) over `rows`, by which classes can be recognised."""
    found: dict[Any, Array] = {}
    for own in averages.measurements(spec, group):
        if own.latent == latent:
            values, over = theta[own.positions], rows if own.varies else averages.ONE_ROW
            means = averages.average(lambda records: own.means(values, records), over)  # noqa: B023
            for output, column in zip(own.outputs, means.T, strict=True):
                found.setdefault(output, np.zeros(spec.latents[latent]))[list(own.classes)] = column
    profiles = np.nan_to_num(np.array(list(found.values())).T, posinf=0)
    return profiles / np.where(
        [o.is_probability for o in found], 0.25, profiles.std(axis=0) + 1e-12
    )


def matching(cost: Array, interchangeable: Sequence[Sequence[int]]) -> list[int]:
    """For each row's class, the column's that matches it best, within interchangeable sets."""
    from scipy.optimize import linear_sum_assignment

    order = np.arange(len(cost))
    for alike in map(np.array, interchangeable):
        order[alike] = alike[linear_sum_assignment(cost[np.ix_(alike, alike)])[1]]
    return [int(at) for at in order]


def groups_are_separate(spec: Spec) -> bool:
    """Whether there are groups, and neither a parameter nor a constraint belongs to two."""
    if any(own.group is None for own in spec.components):
        return False
    group_of = np.concatenate([np.full(own.positions.size, own.group) for own in spec.components])
    left, right = group_of[spec.constraints.ties]
    crossing = (len(set(group_of[row.positions])) > 1 for row in spec.constraints.restrictions)
    return not (left != right).any() and not any(crossing)


def group_orders(spec: Spec, theta: Array, rows: averages.Rows, latent: str) -> list[list[int]]:
    """For each group, its classes in the order in which their profiles match the others'."""
    codes = [group for group, _ in labels.groups(spec)]
    profiles = [class_profiles(spec, theta, rows, latent, group) for group in codes]
    sizes = np.array([rows.weights @ rows.records.in_group(group) for group in codes])
    typical, alike = profiles[sizes.argmax()], spec.interchangeable[latent]
    for _ in range(5):
        # Inner products ignore a shift or a stretch of one group's responses.
        orders = [matching(-typical @ own.T, alike) for own in profiles]
        matched = [own[order] for own, order in zip(profiles, orders, strict=True)]
        typical = np.average(matched, axis=0, weights=sizes)
    return orders


def _aligned_groups(spec: Spec, theta: Array, rows: averages.Rows, latent: str) -> Spec:
    """When groups share no parameter, nothing but their profiles says which class is which."""
    if groups_are_separate(spec):
        for group, order in enumerate(group_orders(spec, theta, rows, latent)):
            spec = spec.renumbered(latent, order, group)
    return spec


def stated_orders(spec: Spec) -> dict[str, list[int]]:
    """The orders that put back the classes that constraints or equations tell apart, if moved."""
    orders = {}
    for latent in dict.fromkeys(spec.linked(name)[0] for name in spec.latents):
        present = set_classes(spec, latent, None)
        order = np.arange(len(present))
        for alike in spec.interchangeable[latent]:
            order[np.isin(present, alike)] = sorted(alike)
        if (np.diff(order) < 0).any():
            orders[latent] = order.tolist()
    return orders


def as_stated(spec: Spec) -> Spec:
    """The same model, numbered as its formula and constraints have it."""
    for latent, order in stated_orders(spec).items():
        spec = spec.renumbered(latent, order)
    return spec


def transferred(source: Spec, theta: Array, target: Spec, group: int = 0) -> Array:
    """Parameters of `target` under which each class is what `theta` makes it in `source`.

    The models differ at most in their numbering and in what groups share. What only `target`
    shares is taken from `group`.
    """

    def subject(own: Component) -> tuple[str, ...]:
        return (own.latent, *(response.name for response in getattr(own, "responses", ())))

    found: dict[tuple[Any, ...], Component] = {}
    for own in source.components:
        found |= {(subject(own), own.group, number): own for number in own.classes}
    new = np.zeros(target.size)
    for own in target.components:
        groups = None, group if own.group is None else own.group
        keys = ((subject(own), which, own.classes[0]) for which in groups)
        old = next(found[key] for key in keys if key in found)
        new[own.positions] = _converted(old, theta[old.positions], own)
    return new


def _converted(old: Component, values: Array, new: Component) -> Array:
    if isinstance(old, Membership) and isinstance(new, Membership):
        if old.scaling is None:
            table = old.probabilities(values, averages.ONE_ROW.records)
            return table[np.ix_(*new.parent_classes, new.classes)].reshape(new.sets, -1)
        old = replace(old, base=new.base)
    rows = [old.reported_classes.index(number) for number in new.reported_classes]
    if isinstance(old, Item):
        return values[rows]
    # A term that a group cannot estimate is absent there, which is a coefficient of zero.
    reported = dict(zip(old.labels, old.report(values)[rows].T, strict=True))
    columns = [reported.get(label, np.zeros(len(rows))) for label in new.labels]
    return new.internal(np.array(columns).reshape(len(columns), len(rows)).T)


def reorder(
    fit: Fit, order: Sequence[Any] | None = None, *, base: Any = None, latent: str | None = None
) -> Fit:
    """The same fit with its classes in another order, or another base class.

    Parameters
    ----------
    order : sequence, optional
        The present classes, by number or label, in their new order.
    base : int or str, optional
        The base class of the membership model, in the new numbering. The default is class 1.
    latent : str, optional
        Which latent variable, if there are several. Waves with equal measurement move together.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.reorder([2, 1]).lcprob().frame["estimate"].round(3).tolist()
    [0.279, 0.721]
    >>> fit.reorder(base=2).params.round(3).head(1).to_dict()
    {'C~1[1]': 0.948}
    """
    spec = fit.spec
    name = _meant(spec, latent)
    count = spec.latents[name]
    if order is not None:
        listed = list(order) if _is_list(order) else [order]
        numbers = [labels.class_number(fit, name, given) for given in listed]
        if sorted(numbers) != list(range(count)):
            raise ModelError(
                f"reorder needs each of the {count} classes once, not {listing(listed, 12)}."
            )
        renamed = {
            own: tuple(names[at] for at in numbers) if own in spec.linked(name) else names
            for own, names in fit.class_labels.items()
        }
        notes = fit.notes
        specific = any(equation.classes for equation in spec.graph.equations)
        if (specific or spec.schema.settings.constraints) and numbers != sorted(numbers):
            moved = listing((at + 1 for at in numbers), count)
            notes += (
                f"Since the model was stated, classes {moved} of {name} became 1 to {count}.",
            )
        fit = replace(fit, spec=spec.renumbered(name, numbers), class_labels=renamed, notes=notes)
    number = 0 if base is None else labels.class_number(fit, name, base)
    spec = fit.spec
    for own in spec.linked(name) if latent is None else [name]:
        spec = spec.with_base(own, number)
    return _rearranged(fit, spec=spec)


def relabel(
    fit: Fit, names: Sequence[str] | Mapping[Any, str], *, latent: str | None = None
) -> Fit:
    """The same fit with names for its classes, in tables, predictions and plots.

    Parameter names keep the class numbers.

    Parameters
    ----------
    names : sequence or dict
        A name for each class in order, or a dict from some classes to their names.
    latent : str, optional
        Which latent variable, if there are several. Waves with equal measurement share names.

    Examples
    --------
    >>> import lcapy as lc
    >>> fit = lc.fit("A + B + C + D ~ 1 | C(2)", lc.datasets.load("values"))
    >>> fit.relabel(["particular", "universal"]).lcprob().frame.index.tolist()
    ['particular', 'universal']
    """
    name = _meant(fit.spec, latent)
    new = [str(own) for own in labels.classes(fit, name)]
    if isinstance(names, Mapping):
        for given, text in names.items():
            new[labels.class_number(fit, name, given)] = str(text)
    else:
        new = [str(own) for own in names] if _is_list(names) else []
    count = fit.spec.latents[name]
    if len(new) != count or len(set(new) - {""}) != count:
        raise ModelError(
            f"relabel needs {count} different names, one for each class, not {names!r}."
        )
    renamed = dict.fromkeys(fit.spec.linked(name), tuple(new))
    return _rearranged(fit, class_labels={**fit.class_labels, **renamed})


def _rearranged(fit: Fit, **changes: Any) -> Fit:
    """Saved findings name the classes as they were, so they have to be made again."""
    stored = None if fit.stored is None else replace(fit.stored, findings=None)
    return replace(fit, stored=stored, **changes)


def _is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str | Set | Mapping)


def _meant(spec: Spec, latent: str | None) -> str:
    first = next(iter(spec.latents))
    if not first:
        raise ModelError("This model has no latent variable, so it has no classes to arrange.")
    together = latent is None and len(spec.linked(first)) == len(spec.latents)
    return first if together else labels.one_latent(spec, latent)
