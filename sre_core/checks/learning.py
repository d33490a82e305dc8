"""Whether more runs would help: the held-out score of fits on fewer."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.held_out import HeldOut, information
from sre_core.estimators.runs import Runs

_SURE = 1.3
"""Standard errors: a flat curve passes for rising one time in ten."""


@dataclass(frozen=True)
class LearningCurve:
    runs: Array
    scores: Array
    """Nats that a held-out series gives about its parameters."""
    errors: Array
    step_error: float
    """Of the rise between the last two scores. They share runs, so it is less than `errors` suggest."""

    @property
    def rising(self) -> bool | None:
        """Whether the last doubling raised the score by more than its noise; None if there are too few runs."""
        if len(self.runs) < 2:
            return None
        return bool(self.scores[-1] - self.scores[-2] > max(0.05, _SURE * self.step_error))

    @property
    def next_gain(self) -> float | None:
        """The nats that doubling the runs would add: half the last rise, if what is lost falls as 1 / runs."""
        return None if len(self.runs) < 2 else max(float(self.scores[-1] - self.scores[-2]), 0.0) / 2


def halves(estimator: Estimator, runs: Runs, rng: np.random.Generator) -> list[Runs]:
    """Of the valid runs, inside the estimator's region and outside it alike; none if they are too few to fit on."""
    order, region = rng.permutation(len(runs)), estimator.region
    inside = region.contains(runs.z[order]) if region else np.ones(len(runs), dtype=bool)
    first = np.where(inside, 2 * inside.cumsum() <= inside.sum(), 2 * (~inside).cumsum() <= (~inside).sum())
    found = [runs.take(order[first]), runs.take(order[~first])]
    return found if all(_enough(one.within(region), 2) for one in found) else []


def learning_curve(
    estimator: Estimator, count: int, half: tuple[Runs, Estimator] | None, fit: Callable[[Runs], Estimator]
) -> LearningCurve:
    """From the fit to all `count` runs, that to half of them, and one to a quarter."""
    points = [(count, estimator)]
    if half and _enough(half[0].within(estimator.region)):
        points.insert(0, (len(half[0]), half[1]))
        if _enough((quarter := half[0].first(count // 4)).within(estimator.region)):
            points.insert(0, (len(quarter), fit(quarter)))
    return curve_of([one.held_out for _, one in points], np.array([size for size, _ in points]))


def curve_of(fits: Sequence[HeldOut], sizes: Array) -> LearningCurve:
    """From fits on so many runs each, the most last."""
    gains = [_gains(one, min(len(other.z) for other in fits)) for one in fits]
    errors = np.array([gain.std() / np.sqrt(len(gain)) for gain in gains])
    step_error = _paired_error(*zip(fits[-2:], gains[-2:], strict=True)) if fits[1:] else np.inf
    return LearningCurve(sizes, np.array([gain.mean() for gain in gains]), errors, step_error)


def _enough(runs: Runs, times: int = 1) -> bool:
    return times * len(runs) >= limits.fewest_runs(runs.z.shape[1]) and bool(np.ptp(runs.z, axis=0).all())


def _gains(held_out: HeldOut, rivals: int) -> Array:
    """The nats of the first held-out runs, each bounded below so that one bad miss does not drown the rest."""
    if held_out.lines:
        return np.maximum(held_out.lines.gains(), -3).mean(axis=1, dtype=float) * held_out.z.shape[1]
    # This score grows with the number of rivals, so every fit is scored on blocks of one size.
    blocks = (slice(start, start + rivals) for start in range(0, len(held_out.z) - rivals + 1, rivals))
    return np.maximum(np.concatenate([information(held_out.logits[b, b].astype(float)) for b in blocks]), -3)


def _paired_error(*two: tuple[HeldOut, Array]) -> float:
    """The standard error of the difference between two mean gains, allowing for the runs that both hold out."""
    pulls: dict[bytes, float] = defaultdict(float)
    for sign, (held_out, gains) in zip((-1, 1), two, strict=True):
        for z, pull in zip(held_out.z, (gains - gains.mean()) / len(gains), strict=False):
            pulls[z.tobytes()] += sign * pull
    return float(np.linalg.norm(list(pulls.values())))
