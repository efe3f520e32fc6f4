"""Terms that a request for margins holds at one value, folded into an equation's constant."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from lcapy.arrays import Array
from lcapy.design.components.base import Component
from lcapy.design.components.membership import Membership
from lcapy.design.components.regressed import Predicted, raw_design
from lcapy.design.records import Records
from lcapy.design.scaling import Scaling
from lcapy.design.terms import Terms
from lcapy.results.averages import Rows

Own = TypeVar("Own", bound=Component)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Folded(Scaling):
    """A scaling for designs of the varying terms alone. One constant stands for all the rest."""

    varying: Array

    def centred(self, design: Array) -> Array:
        return np.vstack([np.ones(design.shape[1]), design[self.varying] - self.centre[:, None]])


@dataclass(frozen=True, eq=False)
class Held:
    """The terms that are `still` over the rows, and designs of one row that have their values.

    They are left out of the rows and put into the components, so that a prediction costs the same
    however many levels a factor has.
    """

    still: Mapping[str, Array]
    designs: dict[str, Array]

    def narrowed(self, rows: Rows) -> Rows:
        designs = rows.records.designs
        designs = designs | {text: designs[text][~own] for text, own in self.still.items()}
        return rows._replace(records=replace(rows.records, designs=designs))

    def folded(self, own: Own) -> Own:
        """The component that predicts from `narrowed` rows."""
        changes: dict[str, Any] = {}
        if isinstance(own, Membership) and own.scaling and own.terms.text in self.still:
            changes["scaling"] = self._scaling(own.scaling, own.terms, False)
        elif isinstance(own, Predicted):
            new = {
                side.scaling: self._scaling(side.scaling, side.terms, side.cutpoints)
                for side in own.distinct_sides
                if side.terms.text in self.still
            }
            changes["sides"] = tuple(
                replace(side, scaling=new.get(side.scaling, side.scaling)) for side in own.sides
            )
        return replace(own, **changes)

    def _scaling(self, old: Scaling, terms: Terms, cutpoints: bool) -> Scaling:
        design = raw_design(terms, Records(1, designs=self.designs), cutpoints)
        added = len(design) - len(terms.names)  # the constant of cutpoints, which the rows have too
        in_rows = np.append(np.ones(added, bool), ~self.still[terms.text])
        varies, place = in_rows[old.kept], in_rows.cumsum()[old.kept] - 1
        constant = old.transform @ np.where(varies, 0, old.centred(design)[:, 0])
        transform = np.column_stack([constant, old.transform[:, varies]])
        return _Folded(
            old.kept, old.centre[varies], transform, old.intercept, varying=place[varies]
        )


NOTHING_HELD = Held({}, {})
