"""The chance of a yes, given the parameters and the data so far, x: P(yes | x) = E σ(f(x)), with f a Gaussian process.

A share of the nearest runs would be exactly 0 wherever a few dozen of them agree, which is too sure. The
process errs the other way: where the runs all agree, it never gets far below 0.1. So its held-out logits are rescaled.
A few like runs that agree by chance would then make it too sure there. So it is mixed with a linear f, which they
hardly bend, as far as held-out runs allow.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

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
    def of(cls, known: Known, yes: Array, kernel: Any, is_free: bool = True) -> "_Fit":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.gaussian_process import GaussianProcessClassifier as Classifier

        x = known.features
        trend = linear(x, yes[:, None].astype(float), np.ones(len(x))).weights[:, 0]
        chosen = np.c_[np.eye(x.shape[1], known.main.shape[1]), trend]
        chosen /= spread(x @ chosen)
        inputs = Affine(chosen, -(x @ chosen).mean(axis=0))
        process = Classifier(kernel) if is_free else Classifier(kernel, optimizer=None)
        # The kernel ends at its bounds where x decides the outcome, or says nothing of it.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return cls(inputs, process.fit(inputs(x), yes))

    def __call__(self, known: Known) -> Array:
        return self.process.predict_proba(self.inputs(known.features))[:, 1]


def _kernels() -> list[Any]:
    """Smooth, and linear. A yes or a no says too little to learn a length scale for each feature."""
    from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern

    straight = ConstantKernel(3, _SIZES) * DotProduct(1, "fixed")
    return [ConstantKernel(1, _SIZES) * Matern(4, (0.5, 100), nu=2.5) + straight, straight]


def _shares(chances: Array, yes: Array) -> Array:
    """Of the two fits, from their held-out chances (2, runs): the posterior mean, under a uniform prior."""
    first = np.linspace(0, 1, 101)
    shares = np.c_[first, 1 - first]
    return softmax(np.log(shares @ np.where(yes, chances, 1 - chances) + 1e-300).sum(axis=1)) @ shares


def _sharpening(logits: Array, yes: Array) -> Array:
    """By Platt's (1999) method, in which no outcome counts as quite certain. It is pulled towards no change."""
    targets = np.where(yes, 1 - 0.5 / (yes.sum() + 1), 0.5 / ((~yes).sum() + 1))

    def loss(line: Array) -> float:
        x = np.polyval(line, logits)
        return float((np.logaddexp(0, x) - targets * x).sum() + (line - [1, 0]) ** 2 @ [0.2, 0.5])

    return minimize(loss, np.array([1.0, 0.0]), bounds=[(0.5, 6), (-6, 6)]).x


@dataclass(frozen=True)
class _Sharpened:
    fit: _Fit
    line: Array
    """The slope and the intercept that turn the fit's logit into that of a chance."""
    chances: Array
    """In each run, by a fit that had not seen it."""

    @classmethod
    def of(cls, known: Known, yes: Array, kernel: Any) -> "_Sharpened":
        fit, folds, logits = (
            _Fit.of(known, yes, kernel),
            yes.argsort(kind="stable").argsort() % _FOLDS,
            np.empty(len(yes)),
        )
        for used in (folds != k for k in range(_FOLDS)):
            logits[~used] = logit(_Fit.of(known.take(used), yes[used], fit.process.kernel_, False)(known.take(~used)))
        return cls(fit, line := _sharpening(logits, yes), expit(np.polyval(line, logits)))

    def __call__(self, known: Known) -> Array:
        return expit(np.polyval(self.line, logit(self.fit(known))))


@dataclass(frozen=True)
class Event:
    parts: list[_Sharpened]
    shares: Array
    known: Known
    values: Array

    @classmethod
    def of(cls, known: Known, values: Array) -> "Event":
        """From runs in random order, and their values (n,)."""
        yes = values == values.max()
        parts = [_Sharpened.of(known, yes, kernel) for kernel in _kernels()]
        return cls(parts, _shares(np.array([one.chances for one in parts]), yes), known, values)

    @property
    def chances(self) -> Array:
        """Of the higher value in each run, by fits that had not seen it."""
        return self.shares @ [one.chances for one in self.parts]

    def ranks(self, rng: np.random.Generator) -> Array:
        """For each run, one of the uniform numbers from which `draw` would give its own value."""
        edge, yes = 1 - self.chances, self.values == self.values.max()
        return (rng.uniform(yes * edge, np.where(yes, 1, edge)).argsort().argsort() + 0.5) / len(yes)

    def draw(self, asked: Known, uniform: Array) -> Array:
        return self._outcomes(uniform > 1 - self.shares @ [one(asked) for one in self.parts])

    def record(self, asked: Known) -> Coverage:
        """On the runs most like the case at hand. A 90% interval holds both values unless one has under 5%."""
        runs, case = (self.parts[0].fit.inputs(one.features) for one in (self.known, asked))
        rows = squared_distances(case, runs).min(axis=0).argsort()[: min(_TESTS, len(runs) // 2), None]
        low, high = (self._outcomes(self.chances[rows] > edge) for edge in (0.95, 0.05))
        return coverage(low, high, self.values[rows])

    def _outcomes(self, yes: Array) -> Array:
        return np.where(yes, self.values.max(), self.values.min())
