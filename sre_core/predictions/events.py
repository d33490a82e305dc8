"""The chance of a yes, given the parameters and the data so far, x: P(yes | x) = E σ(f(x)), with f a Gaussian process.

A share of the nearest runs would be exactly 0 wherever a few dozen of them agree, which is too sure. The
process errs the other way: where the runs all agree, it never gets far below 0.1. So its held-out logits are rescaled.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from sre_core.arrays import Array, spread, squared_distances
from sre_core.predictions.past import Known
from sre_core.predictions.scoring import coverage
from sre_core.regression.ridge import Affine
from sre_core.regression.sparse import linear
from sre_core.store.summary import Coverage

_FOLDS, _TESTS = 5, 60
_SIZES = (0.01, 100)


def is_event(values: Array) -> bool:
    """Whether the runs give two values, and each so often that every fit without a fold sees both."""
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) == 2 and bool(counts.min() >= 2)


@dataclass(frozen=True)
class _Fit:
    inputs: Affine
    process: Any

    @classmethod
    def of(cls, known: Known, yes: Array, like: "_Fit | None" = None) -> "_Fit":
        """With `like`, its kernel is kept. A yes or a no says too little to learn a length scale for each feature."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessClassifier as Classifier
        from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern

        smooth = ConstantKernel(1, _SIZES) * Matern(4, (0.5, 100), nu=2.5)
        kernel, x = smooth + ConstantKernel(3, _SIZES) * DotProduct(1, "fixed"), known.features
        trend = linear(x, yes[:, None].astype(float), np.ones(len(x))).weights[:, 0]
        chosen = np.c_[np.eye(x.shape[1], known.main.shape[1]), trend]
        chosen /= spread(x @ chosen)
        inputs = Affine(chosen, -(x @ chosen).mean(axis=0))
        process = Classifier(like.process.kernel_, optimizer=None) if like else Classifier(kernel)
        # The kernel ends at its bounds where x decides the outcome, or says nothing of it.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return cls(inputs, process.fit(inputs(x), yes))

    def __call__(self, known: Known) -> Array:
        return self.process.predict_proba(self.inputs(known.features))[:, 1]


def _sharpening(logits: Array, yes: Array) -> Array:
    """By Platt's (1999) method, in which no outcome counts as quite certain. It is pulled towards no change."""
    targets = np.where(yes, 1 - 0.5 / (yes.sum() + 1), 0.5 / ((~yes).sum() + 1))

    def loss(line: Array) -> float:
        x = np.polyval(line, logits)
        return float((np.logaddexp(0, x) - targets * x).sum() + (line - [1, 0]) ** 2 @ [0.2, 0.5])

    return minimize(loss, np.array([1.0, 0.0]), bounds=[(0.5, 6), (-6, 6)]).x


@dataclass(frozen=True)
class Event:
    fit: _Fit
    known: Known
    values: Array
    chances: Array
    """Of the higher value in each run, by a fit that had not seen it."""
    sharpening: Array
    """The slope and the intercept that turn the fit's logit into that of those chances."""

    @classmethod
    def of(cls, known: Known, values: Array) -> "Event":
        """From runs in random order, and their values (n,)."""
        yes, chances = values == values.max(), np.empty(len(values))
        fit, folds = _Fit.of(known, yes), yes.argsort(kind="stable").argsort() % _FOLDS
        for used in (folds != k for k in range(_FOLDS)):
            chances[~used] = _Fit.of(known.take(used), yes[used], fit)(known.take(~used))
        sharpening = _sharpening(logit(chances), yes)
        return cls(fit, known, values, expit(np.polyval(sharpening, logit(chances))), sharpening)

    def ranks(self, rng: np.random.Generator) -> Array:
        """For each run, one of the uniform numbers from which `draw` would give its own value."""
        edge, yes = 1 - self.chances, self.values == self.values.max()
        return (rng.uniform(yes * edge, np.where(yes, 1, edge)).argsort().argsort() + 0.5) / len(yes)

    def draw(self, asked: Known, uniform: Array) -> Array:
        return self._outcomes(uniform > 1 - expit(np.polyval(self.sharpening, logit(self.fit(asked)))))

    def record(self, asked: Known) -> Coverage:
        """On the runs most like the case at hand. A 90% interval holds both values unless one has under 5%."""
        runs, case = (self.fit.inputs(one.features) for one in (self.known, asked))
        rows = squared_distances(case, runs).min(axis=0).argsort()[: min(_TESTS, len(runs) // 2), None]
        low, high = (self._outcomes(self.chances[rows] > edge) for edge in (0.95, 0.05))
        return coverage(low, high, self.values[rows])

    def _outcomes(self, yes: Array) -> Array:
        return np.where(yes, self.values.max(), self.values.min())
