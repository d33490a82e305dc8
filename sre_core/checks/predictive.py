"""Posterior predictive bands."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from sre_core.arrays import Array, effective_size
from sre_core.estimators.estimator import Estimator
from sre_core.priors.prior import log_normal

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
FEWEST = 20


@dataclass(frozen=True)
class Predictive:
    bands: Array | None
    """(quantiles, T, C); withheld if fewer than `FEWEST` runs carry the weight."""
    effective_runs: float
    fresh: bool


def reweighted(estimator: Estimator, observed: Array, z: Array, series: Array, log_design: Array) -> Predictive:
    """From valid stored runs, weighted by prior × r over the density that they were drawn from."""
    near = estimator.supports(z)
    z, series = z[near], series[near]
    log_weights = log_normal(z) + estimator.bind(observed)(z) - log_design[near]
    if estimator.validity:  # Keeping only valid runs has applied this factor once already.
        log_weights -= estimator.validity.log(z)
    return bands(estimator.layout.fill(series), softmax(log_weights), fresh=False)


def bands(series: Array, weights: Array, fresh: bool) -> Predictive:
    effective = effective_size(weights)
    found = np.quantile(series, QUANTILES, axis=0, weights=weights, method="inverted_cdf")
    return Predictive(found if fresh or effective >= FEWEST else None, effective, fresh)
