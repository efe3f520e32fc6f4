"""A fit as the content of a file of the present version, and back."""

from __future__ import annotations

import numpy as np

from lcapy.engine.search import Maximum
from lcapy.inference.covariance import Covariance
from lcapy.inference.identification import Geometry
from lcapy.results.fit import Fit
from lcapy.results.run import Effort, Run
from lcapy.saving import model, sums
from lcapy.saving.values import Json, floats, read_sparse, require, write_sparse


def write(fit: Fit) -> Json:
    """The content, with its arrays as they are."""
    estimates = fit.estimates
    return {
        "estimates": {
            "log_likelihood": fit.llf,
            "cases": fit.nobs,
            "converged": fit.converged,
            "names": fit.spec.parameters.names,
            "values": estimates.values,
            "std_err": estimates.std_err,
        },
        "labels": {
            "classes": dict(fit.class_labels),
            "terms": dict(fit.term_labels),
            "notes": fit.notes,
            "level": fit.level,
        },
        **model.write(fit.spec, sums.model_columns(fit)),
        "parameters": fit.theta,
        "covariance": _covariance(fit.covariance),
        "search": _search(fit.run),
        "sample": sums.write(fit),
    }


def read(content: Json) -> Fit:
    spec, estimates, labels = model.read(content), content["estimates"], content["labels"]
    theta = floats(content["parameters"], spec.size)
    for name, own in labels["classes"].items():
        require(len(own) == spec.latents[name], f"{name} has the wrong number of labels")
    fit = Fit(
        spec=spec,
        theta=theta,
        covariance=_read_covariance(content["covariance"], spec.size),
        llf=float(estimates["log_likelihood"]),
        nobs=estimates["cases"],
        converged=estimates["converged"],
        run=_read_search(content["search"], theta),
        bound=None,
        class_labels={name: tuple(own) for name, own in labels["classes"].items()},
        term_labels=dict(labels["terms"]),
        notes=tuple(labels["notes"]),
        level=float(labels["level"]),
        stored=sums.read(content["sample"], spec, content["model"]["columns"]),
    )
    require(fit.nobs > 0, "it has no cases")
    # If a block ever came to be read in another way, the estimates would show it.
    ours, theirs = fit.estimates.values, floats(estimates["values"], len(fit.estimates.values))
    slack = 1e-6 * np.nan_to_num(fit.estimates.std_err) + 1e-12
    # One at a time, because NumPy 1 cannot take an array as atol beside infinite values.
    agree = np.vectorize(np.isclose, otypes=[bool])(ours, theirs, 1e-6, slack, True)
    require(agree.all(), "its estimates do not follow from its parameters")
    return fit


def _covariance(covariance: Covariance) -> Json:
    geometry = covariance.geometry
    same = np.array_equal(covariance.matrix, geometry.inverse)
    return {
        "vce": covariance.kind,
        "design_df": covariance.df,
        "note": covariance.note,
        "free_parameters": geometry.count,
        "rank": geometry.rank,
        "directions": write_sparse(geometry.free),
        "lengths": geometry.scale,
        "boundary": write_sparse(geometry.boundary),
        "unidentified": geometry.flat.T,
        "matrix": covariance.matrix,
        "inverse_information": None if same else geometry.inverse,
    }


def _read_covariance(found: Json, size: int) -> Covariance:
    directions = read_sparse(found["directions"], size)
    count, flat = directions.shape[1], found["unidentified"]
    matrix, inverse = floats(found["matrix"], count, count), found["inverse_information"]
    geometry = Geometry(
        free=directions,
        scale=floats(found["lengths"], count),
        boundary=read_sparse(found["boundary"], size),
        inverse=matrix if inverse is None else floats(inverse, count, count),
        flat=floats(flat, len(flat), count).T,
        count=int(found["free_parameters"]),
        rank=int(found["rank"]),
    )
    return Covariance(geometry, matrix, found["vce"], found["design_df"], found["note"])


def _search(run: Run) -> Json:
    return {
        "start": run.start,
        "seed": run.effort.seed,
        "starts_requested": run.effort.starts,
        "starts": run.starts,
        "best": run.maxima[0].llf,
        "hits": run.hits,
        "stopped": run.stopped,
        "collapsed": run.collapsed,
        "degenerate": run.degenerate,
        "maximum": run.chosen,
        "findings": sums.write_findings(run.findings),
    }


def _read_search(found: Json, theta: np.ndarray) -> Run:
    return Run(
        effort=Effort(found["starts_requested"], found["seed"]),
        start=found["start"],
        starts=int(found["starts"]),
        maxima=(Maximum(theta, float(found["best"]), int(found["hits"])),),
        stopped=int(found["stopped"]),
        collapsed=int(found["collapsed"]),
        degenerate=found["degenerate"],
        chosen=int(found["maximum"]),
        findings=sums.read_findings(found["findings"]),
    )
