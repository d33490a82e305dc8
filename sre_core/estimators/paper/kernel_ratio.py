"""The published estimators: kernel logistic regression with the kernel k(x, x′)·l(θ, θ′).

Dyer, Cannon and Schmon, "Amortised Likelihood-free Inference for Expensive Time-series Simulators with
Signatured Ratio Estimation", AISTATS 2022. k is the signature kernel (`signature-paper`), or
exp(−MMD² / ε) (`k2`; Park et al., 2016). l is a Gaussian kernel on the raw parameters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.estimators.paper import logistic
from sre_core.estimators.training import Scorer, Trained, Training
from sre_core.files.codec import stored
from sre_core.kernels.blocks import landmark_gram
from sre_core.kernels.mmd import SquaredMMD
from sre_core.kernels.signature import SignatureKernel, require_finite
from sre_core.priors.prior import Prior
from sre_core.regression.ridge import is_definite

_LANDMARKS = 100
"""Series in the Nyström basis, as in the paper."""
_DYADIC_ORDER = 1
"""Each cell is halved once, which keeps the Gram matrix of scaled series definite."""
_TYPICAL, _POINTS = 20, 500
"""Series, and points of each, that give a median distance."""


@stored("paper")
@dataclass(frozen=True)
class PaperRatio:
    kind: str
    scale: float
    progress: Array
    bandwidth: float
    landmarks: Array
    model: logistic.KernelLogistic
    dyadic_order: int

    def bind(self, series: Array, prior: Prior) -> Scorer:
        paths = _paths(self.kind, series / self.scale, self.progress)
        kernel = _kernel(self.kind, self.bandwidth, self.dyadic_order, "numba")
        rows = require_finite(kernel(paths, self.landmarks)[0])
        return lambda z: self.model.logits(rows, prior.from_normal(z))


def train_signature(training: Training) -> Trained:
    return _train("signature", training)


def train_k2(training: Training) -> Trained:
    return _train("k2", training)


def _train(kind: str, training: Training) -> Trained:
    scale, progress = float(np.ptp(training.series)) or 1.0, training.layout.progress()
    paths = _paths(kind, training.series / scale, progress)
    typical = (
        paths[:_TYPICAL] if training.observed is None else _paths(kind, training.observed[:_TYPICAL] / scale, progress)
    )
    bandwidth = _median_distance(typical) or _median_distance(paths[:_TYPICAL]) or 1.0
    bandwidth = bandwidth if kind == "signature" else 2 * bandwidth**2
    count = min(len(paths), _LANDMARKS)
    kernel = _kernel(kind, bandwidth, _DYADIC_ORDER, training.options.backend)
    gram = require_finite(landmark_gram(kernel, paths, count, training.mapper)[0])
    if kind == "signature":
        _require_definite(gram[:count])
    model, held_out = logistic.train(training, gram, distances=kind == "k2")
    return Trained(PaperRatio(kind, scale, progress, bandwidth, paths[:count], model, _DYADIC_ORDER), held_out)


def _paths(kind: str, series: Array, progress: Array) -> Array:
    time = np.broadcast_to(progress[:, None], (*series.shape[:2], 1))
    return np.concatenate([series, time], axis=2) if kind == "signature" else series


def _kernel(kind: str, bandwidth: float, order: int, backend: str) -> SignatureKernel | SquaredMMD:
    if kind == "signature":
        return SignatureKernel("increment", [(bandwidth, 1)], order, backend)
    return SquaredMMD(bandwidth, "numba" if backend == "sigkernel" else backend)  # sigkernel has no mean lift.


def _median_distance(paths: Array) -> float:
    """The median distance between distinct points of one path."""
    distances = np.concatenate([pdist(path[:: 1 + len(path) // _POINTS]) for path in paths])
    return float(np.median(distances[distances > 0])) if distances.any() else 0.0


def _require_definite(gram: Array) -> None:
    if not is_definite(gram):
        raise InputError(
            "The signature kernel's grid is too coarse for series this rough: the Gram matrix is indefinite. "
            'Use method = "signature", or thin the series.'
        )
