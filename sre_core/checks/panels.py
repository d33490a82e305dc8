"""Checks for an observation of several series that share one θ."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from sre_core.arrays import Array, effective_size
from sre_core.estimators.held_out import HeldOut, Lines
from sre_core.estimators.temperature import Temperature

_LEVEL = 0.005
_MATTERS = 1.5
"""The least ratio of variances that is worth a warning, however sure it is."""
_RESAMPLES = 4000


@dataclass(frozen=True)
class Panels:
    size: int
    """That of the observation, unless there are too few runs."""
    errors: Array
    """Each test's error, in posterior sds."""

    def coverage(self, level: float) -> float:
        return float(np.mean(np.abs(self.errors) < stats.norm.isf((1 - level) / 2)))

    @property
    def too_narrow(self) -> bool:
        """By the errors' sizes, since large panels are too few for their coverage to say much."""
        squares = np.minimum(self.errors**2, 25)
        return bool(squares.mean() > _MATTERS and stats.chi2.sf(squares.sum(), len(squares)) < _LEVEL)


def pseudo_panels(held_out: HeldOut, lines: Lines, series: int, temperature: Temperature) -> Panels:
    """Calibration at a panel's own size, with no run at a shared θ.

    Σ_i log r(x_i, z_i + δ) is a log likelihood for a shift δ that all of them share, and whose true value is 0.
    Runs are grouped with their neighbours in one fold, which have the same error in common as a panel's series do.
    """
    z, (axes, counts) = held_out.z, np.unique(lines.axes, return_counts=True)
    size, (slopes, curvatures) = int(min(series, counts.min())), lines.derivatives()
    power, errors = 1 / temperature.divisor(held_out, lines, np.ones(len(z)), size), []
    for axis in axes:
        rows, which = np.nonzero(lines.axes == axis)
        order = np.lexsort((z[rows, axis], lines.folds[rows]))[: len(rows) // size * size].reshape(-1, size)
        slope, curvature = (part[rows, which][order].sum(axis=1) for part in (slopes, curvatures))
        # Where the data say nothing, the prior's own precision keeps the error finite.
        errors.append(power * slope / np.sqrt(power * np.maximum(curvature, 0) + z[:, axis].var()))
    return Panels(size, np.concatenate(errors))


@dataclass(frozen=True)
class Disagreement:
    p_value: float
    flagged: bool
    worst: int
    """The series that the others' θ suits least."""


def disagreement(held_out: HeldOut, at_runs: Array, at_best: Array, rng: np.random.Generator) -> Disagreement:
    """Would the series rather each have a θ of their own?

    Given their log ratios at the held-out runs' z (g, runs) and at the panel's best z (g,). A series' regret is how
    much it prefers its favourite z to the shared one. Held-out series, against their true z, show how much is usual.
    """
    regrets = np.maximum(at_runs.max(axis=1) - at_best, 0)
    usual = held_out.logits.max(axis=1) - np.diagonal(held_out.logits)
    # So that no one held-out run that the fit got badly wrong excuses anything.
    usual = np.minimum(usual, 5 + 5 * np.quantile(usual, 0.8))
    weights = Temperature().nearness(held_out, at_runs.mean(axis=0, keepdims=True))[0]
    typical, sample = weights @ usual, round(effective_size(weights))
    panels, references = (rng.multinomial(n, weights, _RESAMPLES) @ usual / n for n in (len(regrets), sample))
    p_value = (1 + np.sum(panels - references + typical >= regrets.mean())) / (1 + _RESAMPLES)
    # Runs at the design's edge have fewer rivals to prefer, so a sound panel at its centre has about a third more.
    flagged = p_value < _LEVEL and regrets.mean() > 2 * typical + 0.25
    # The shared z may be the odd series' own, if its ratio is the steepest. So each is held against the others' choice.
    theirs = (at_runs.sum(axis=0) - at_runs).argmax(axis=1)
    worst = (at_runs.max(axis=1) - at_runs[np.arange(len(at_runs)), theirs]).argmax()
    return Disagreement(float(p_value), bool(flagged), int(worst))
