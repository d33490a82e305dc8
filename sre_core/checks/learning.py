"""Whether more runs would help: the held-out score of fits on fewer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import Runs
from sre_core.estimators.training import information


@dataclass(frozen=True)
class LearningCurve:
    runs: Array
    scores: Array
    """Nats that a held-out series gives about its parameters."""
    errors: Array

    @property
    def rising(self) -> bool | None:
        """Whether the score has risen by more than its noise; None if there were too few runs to tell."""
        if len(self.runs) < 2:
            return None
        return bool(self.scores[-1] - self.scores[0] > max(0.05, np.hypot(self.errors[-1], self.errors[0])))


def learning_curve(
    estimator: Estimator, runs: Runs, fit: Callable[[Runs], Estimator], rng: np.random.Generator
) -> LearningCurve:
    """Refit on a quarter and a half of the valid runs that `estimator` used."""
    order = rng.permutation(len(runs))
    sizes = [size for size in (len(runs) // 4, len(runs) // 2) if size >= limits.fewest_runs(len(estimator.prior))]
    matrices = [fit(runs.take(order[:size])).held_out.logits for size in sizes] + [estimator.held_out.logits]
    # The score grows with the number of candidates, so every fit is scored on blocks of one size.
    m = min(map(len, matrices))
    gains = [
        np.concatenate(
            [information(logits[i : i + m, i : i + m].astype(float)) for i in range(0, len(logits) - m + 1, m)]
        )
        for logits in matrices
    ]
    errors = [gain.std() / np.sqrt(len(gain)) for gain in gains]
    return LearningCurve(np.array([*sizes, len(runs)]), np.array([gain.mean() for gain in gains]), np.array(errors))
