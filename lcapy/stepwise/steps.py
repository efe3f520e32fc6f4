"""The record of one method's steps."""

from __future__ import annotations

from dataclasses import dataclass

from lcapy.arrays import Array
from lcapy.engine.expectation import log_joint, normalize
from lcapy.engine.newton import Solution
from lcapy.engine.problem import Problem
from lcapy.engine.space.space import Constraints
from lcapy.stepwise.first_step import FirstStep
from lcapy.stepwise.links import Given, Link
from lcapy.stepwise.structure import Structure, totals


@dataclass(frozen=True, eq=False)
class Steps:
    """A first step, perhaps estimated again with a structure, and a last step.

    Attributes
    ----------
    outer
        The structure that is bound to `first`: the one in the refit, if there is a refit.
    link, given
        What leads to the last step; None if the refit is itself the last step.
    problem, solution, structure, constraints
        The last step's.
    """

    first: FirstStep
    outer: Structure
    refitted: FirstStep | None
    link: Link | None
    given: Given | None
    problem: Problem
    solution: Solution
    structure: Structure
    constraints: Constraints | None = None

    def members(self) -> Array:
        """The last step's class weights, (classes, units of the structure's own design)."""
        model, structure = self.problem.model, self.structure
        weights = model.assigned
        if weights is None:
            weights = normalize(log_joint(model, self.solution.theta))[1]
        own = structure.own_unit[structure.present if self.given is None else self.given.unit]
        count = structure.design.problem.model.units
        return totals(weights * model.weights, own, count) / totals(model.weights, own, count)
