"""The section "sample": sums over the fitted rows, which stand in for them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from lcapy.design.spec import Spec
from lcapy.errors import Diagnostic
from lcapy.inference.covariance import Local
from lcapy.results import averages, classification, evidence, goodness, labels, marginals
from lcapy.results.digest import Digest, set_classes
from lcapy.results.fit import Fit
from lcapy.saving.values import Json, floats, read_local, write_local


def model_columns(fit: Fit) -> tuple[str, ...]:
    """The responses and predictors in the frame's order, which a run of columns depends on."""
    if fit.stored is not None:
        return fit.stored.columns
    spec = fit.spec
    used = {*spec.plan.rules, *(n for own in spec.schema.terms.values() for n in own.variables)}
    return tuple(name for name in fit.design.sample.frame.columns if name in used)


def write(fit: Fit) -> Json:
    spec, tests = fit.spec, goodness.chi_squared(fit)
    groups = [group for group, _ in labels.groups(spec)]
    return {
        "cases": [marginals.cases(fit, group) for group in groups],
        "shares": [write_local(_joint(fit, g)) for g in groups if averages.shares_vary(spec)],
        "means": [
            {
                "block": spec.components.index(own),
                "group": group,
                "sets": [*map(write_local, marginals.mean_outputs(fit, own, group))],
            }
            for group in groups
            for own in averages.measurements(spec, group)
            if own.varies
        ],
        "assignments": [
            _assignments(fit, latent, group)
            for latent in spec.latents
            for group, _ in classification.tallied_groups(spec)
        ],
        "entropy": goodness.total_entropy(fit),
        "fingerprint": evidence.fingerprint(fit),
        "intervals": evidence.intervals(fit),
        "tests": {
            "G2": tests.G2,
            "X2": tests.X2,
            "df": tests.df,
            "p": tests.p,
            "withheld": tests.reason,
        },
        "maxima": [{"column": name, "values": own.to_numpy()} for name, own in fit.maxima.items()],
        "findings": write_findings(fit.diagnostics),
    }


def _joint(fit: Fit, group: int | None) -> Local:
    spec = fit.spec
    values, slopes, positions = marginals.mean_shares(fit, group, list(spec.latents))
    cells = np.arange(len(values)).reshape(spec.shape)
    order = cells[np.ix_(*(set_classes(spec, name, group) for name in spec.latents))].ravel()
    return Local(values[order], slopes[order], positions)


def _assignments(fit: Fit, latent: str, group: int | None) -> Json:
    counts, entropy = classification.tally(fit, latent, group)
    order = set_classes(fit.spec, latent, group)
    counts = counts[np.ix_(order, order)]
    return {"latent": latent, "group": group, "counts": counts, "entropy": entropy}


def read(found: Json, spec: Spec, columns: Sequence[str]) -> Digest:
    groups, tests = [group for group, _ in labels.groups(spec)], found["tests"]
    shares = [read_local(own, math.prod(spec.shape), spec.size) for own in found["shares"]]
    blocks = {spec.components.index(own): own for own in spec.measurements}
    means: dict[int, dict[int | None, list[Local]]] = {}
    for entry in found["means"]:
        block = blocks[entry["block"]]
        means.setdefault(entry["block"], {})[entry["group"]] = [
            read_local(own, len(block.outputs), spec.size) for own in entry["sets"]
        ]
    tallies = {}
    for entry in found["assignments"]:
        count = spec.latents[entry["latent"]]
        counts = floats(entry["counts"], count, count)
        tallies[entry["latent"], entry["group"]] = counts, float(entry["entropy"])
    intervals = found.get("intervals")
    return Digest(
        columns=tuple(columns),
        cases=dict(zip(groups, map(float, found["cases"]), strict=True)),
        joint_shares=dict(zip(groups, shares, strict=averages.shares_vary(spec))),
        means=means,
        tallies=tallies,
        total_entropy=float(found["entropy"]),
        fingerprint=floats(found["fingerprint"], 3, 4),
        intervals=intervals and {name: floats(own, 4) for name, own in intervals.items()},
        tests=goodness.ChiSquared(
            tests["G2"], tests["X2"], tests["df"], tests["p"], tests["withheld"]
        ),
        maxima=pd.DataFrame({own["column"]: own["values"] for own in found["maxima"]}).rename_axis(
            "maximum"
        ),
        findings=read_findings(found["findings"]),
    )


def write_findings(findings: Sequence[Diagnostic]) -> list[Json]:
    return [{"code": own.code, "message": own.message, "warns": own.warns} for own in findings]


def read_findings(found: list[Json]) -> tuple[Diagnostic, ...]:
    return tuple(Diagnostic(own["code"], own["message"], own["warns"]) for own in found)
