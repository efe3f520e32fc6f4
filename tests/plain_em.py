"""An independent finish for published estimates that stopped short."""

import numpy as np


def converged(case, data):
    """Plain EM from poLCA's estimates of binary items, where it stopped short on a flat ridge."""
    y, shares = data.to_numpy() == 2, np.array(case["shares"])
    p = np.array(list(case["probs"].values()))[:, :, 1].T
    for _ in range(5_000):
        joint = shares * np.where(y[:, None], p, 1 - p).prod(axis=2)
        posterior = joint / joint.sum(axis=1, keepdims=True)
        shares, p = posterior.mean(axis=0), posterior.T @ y / posterior.sum(axis=0)[:, None]
    probs = {item: np.c_[1 - own, own] for item, own in zip(data, p.T, strict=True)}
    return {"shares": shares, "probs": probs}
