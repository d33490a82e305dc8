"""The chance of an event, such as a valid run, as a function of z."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from sre_core.arrays import Array
from sre_core.estimators.training import FOLDS
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.regression.gaussian_process import Basis
from sre_core.regression.ridge import Affine

_FUNCTIONS = 10
"""For each parameter: enough for a curved edge, or a pocket."""
_STRENGTHS, _UNTUNED = np.logspace(-3, 3, 7), 0.1
"""1 / penalty: those to choose from, and a strong one for an event too rare to cross-validate."""


@stored("chance")
@dataclass(frozen=True)
class EventProbability:
    """Logistic regression on whitened z and smooth basis functions of it."""

    frame: Gaussian
    basis: Basis
    logit: Affine

    @classmethod
    def of(cls, z: Array, happened: Array) -> "EventProbability":
        """Fit to runs in random order, some with the event and some without."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.model_selection import GridSearchCV, StratifiedKFold

        frame = Gaussian.of(z)
        basis = Basis.of(frame.whiten(z), _FUNCTIONS * z.shape[1])
        features = _features(frame, basis, z)
        model = LogisticRegression(C=_UNTUNED, max_iter=2000)
        if (rarer := min(happened.sum(), (~happened).sum())) >= 3:
            search = GridSearchCV(
                model, {"C": _STRENGTHS}, scoring="neg_log_loss", cv=StratifiedKFold(min(FOLDS, rarer))
            )
            model = search.fit(features, happened).best_estimator_
        else:
            model.fit(features, happened)
        return cls(frame, basis, Affine(model.coef_[0], model.intercept_))

    def log(self, z: Array) -> Array:
        return log_expit(self.logit(_features(self.frame, self.basis, z)))


def _features(frame: Gaussian, basis: Basis, z: Array) -> Array:
    white = frame.whiten(z)
    return np.c_[white, basis(white)]
