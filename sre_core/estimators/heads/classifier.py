"""SignatuRE's classifier, with every other run's z as a negative for every series.

The product kernel factorises, f(x, z) = φ(x)ᵀ W ψ(z), so all logits are one matrix product:

    loss = mean_i [ log Σ_j e^f(x_i, z_j) − f(x_i, z_i) ] + λ‖W‖² / 2

Negatives from the training set keep the ratio valid whatever distribution the runs were drawn from.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.base import CrossValidation, Fitted, Scores, Seen, TrainingSet
from sre_core.estimators.held_out import information
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Basis
from sre_core.regression.guards import decay
from sre_core.regression.lbfgs import descend
from sre_core.regression.ridge import Affine

_COMPONENTS = 80
"""Of the series kernel. A few hundred runs cannot learn a weight for more."""
_NEGATIVES = 512
"""The cost is this times the runs, and the loss can show log 512 ≈ 6 nats."""
_PENALTIES = np.logspace(-2, -7, 8)
"""From strong to as good as none, each a fifth of the last."""
_FUNCTIONS = 30
"""Of z, for each parameter."""
_STEPS = 25
"""Of L-BFGS at each penalty, which starts from the last one's weights."""


@stored("classifier head")
@dataclass(frozen=True)
class Classifier:
    coefficients: Affine
    """From a row of K to φ(x)ᵀW."""
    basis: Basis

    def bind(self, seen: Seen) -> Scores:
        coefficients = self.coefficients(seen.kernel)
        return lambda z, rows=slice(None): (coefficients[rows] @ self.basis(z).T)[None]


def learn(cv: CrossValidation) -> list[Fitted]:
    """Walk every fold down the penalties until the held-out loss rises, then fit all runs at the best one."""
    walked, best = [], -np.inf
    for heads in zip(*map(_path, cv.sets[1:]), strict=True):
        if (gain := information(cv.held_out(heads)[0]).mean()) < best:
            break
        walked.append(heads)
        best = gain
    return [Fitted(next(islice(_path(cv.sets[0]), len(walked) - 1, None)), walked[-1])]


def _path(runs: TrainingSet) -> Iterator[Classifier]:
    """The classifier at each penalty, each started from the last."""
    components = runs.spectrum.components.first(_COMPONENTS)
    basis = Basis.of(runs.z, _FUNCTIONS * runs.z.shape[1])
    phi = np.c_[components(runs.kernel[:, runs.columns]), np.ones(len(runs.z))].astype(np.float32)
    psi = basis(runs.z).astype(np.float32)
    # The Hessian's diagonal is this at zero weights, and about a twentieth of it once they have learnt.
    curvature = 0.05 * np.outer((phi**2).mean(axis=0), psi.var(axis=0))
    weights = np.zeros_like(curvature)
    for penalty in _PENALTIES.tolist():
        weights = descend(lambda w, p=penalty: loss(w, phi, psi, p), weights, curvature + penalty, _STEPS)  # type: ignore[misc]
        yield Classifier(components.then(weights[:-1], weights[-1]), basis)


def loss(weights: Array, phi: Array, psi: Array, penalty: float) -> tuple[float, Array]:
    """The loss above and its gradient. The first `_NEGATIVES` runs serve as negatives."""
    n, negatives = len(phi), psi[:_NEGATIVES]
    own = np.arange(n), np.arange(n) % len(negatives)  # A later run's own z takes one negative's place.
    coefficients = phi @ weights
    logits = coefficients @ negatives.T
    logits[own] = (coefficients * psi).sum(axis=1)
    logits -= logits.max(axis=1, keepdims=True)
    matched = logits[own]
    odds = decay(logits)
    totals = odds.sum(axis=1, keepdims=True)
    own_odds = odds[own][:, None]
    odds[own] = 0
    gradient = phi.T @ ((odds @ negatives + own_odds * psi) / totals - psi) / n
    value = np.mean(np.log(totals[:, 0]) - matched, dtype=float) + penalty * np.vdot(weights, weights) / 2
    return float(value), gradient + penalty * weights
