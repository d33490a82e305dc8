"""Whole outputs given the data, past and future, by filtering the step model of the stored runs.

Every answer is then a function of the same draws: a state is read off them, a forecast measures them, and a quantity is
the user's function of them. They are used only if they do as well as the regression of `conditional` on held-out runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.dynamics.model import Dynamics
from sre_core.emulator.dynamics.particles import Reading, filtered
from sre_core.estimators.space import coordinates, curves
from sre_core.predictions.conditional import Conditional
from sre_core.predictions.predictor import Predictor
from sre_core.predictions.scoring import coverage_of_draws, crps
from sre_core.predictions.situation import Situation
from sre_core.series.labelled import Series
from sre_core.series.values.noise import Noise

_CHANNELS, _STEPS, _CELLS, _SERIES = 12, 1500, 6000, 20
"""The most channels, steps and values of an output, and series of a panel."""
_FEWEST_RUNS, _FEWEST_STEPS, _LEARNT = 40, 6, 150_000
"""And the most values to learn from."""
_PARTICLES, _EACH, _WORK = 200, 5, 1500
"""Of a filter, and the paths that are drawn from it. An output with more values than `_WORK` gets fewer filters."""
_TESTS, _TEST_FILTERS, _TEST_PATHS = 30, 4, 10
_TIMES, _JUDGED = 6, 5
"""Of the output's times and channels, on which the two forms are compared."""
_AS_GOOD, _COVERED = 1.12, 0.75
"""The filter keeps its answers in step with each other, and the trial is rough, so it may score so much worse."""


class Seen(NamedTuple):
    """How an observed channel is formed: its cells are `weights` times this channel of the output, and then noise."""

    source: int
    weights: Array
    noise: Noise


@dataclass(frozen=True)
class Paths:
    situation: Situation
    """With the posterior draws that the paths are at."""
    like: Series
    values: Array
    """(rows of `situation.asked`, times, channels)."""
    tested: Array
    """Runs like the data, which the trial's step model had not seen."""
    trial: Array
    """(draws, tested, times, channels), given each one's own parameters and data."""

    def series(self, values: Array) -> list[Series]:
        """From (…, times, channels)."""
        return [replace(self.like, values=one) for one in values.reshape(-1, *self.like.values.shape)]


def applies(situation: Situation) -> bool:
    """Whether the runs share their times and channels, and are few enough values."""
    outputs, like = situation.outputs, situation.outputs[0] if situation.outputs else None
    if like is None or len(outputs) < _FEWEST_RUNS or len(situation.observation.values) > _SERIES:
        return False
    if len(like.channels) > _CHANNELS or like.values.size > _CELLS or not _FEWEST_STEPS <= len(like.times) <= _STEPS:
        return False
    is_alike = all(one.channels == like.channels and np.array_equal(one.times, like.times) for one in outputs)
    return is_alike and bool(np.diff(like.times).min() > 0) and all(np.isfinite(one.values).all() for one in outputs)


def paths(situation: Situation, seen: Sequence[Seen], columns: Array, rng: np.random.Generator) -> Paths | None:
    """`columns` are the simulator's parameters in z."""
    like, prior, runs = situation.outputs[0], situation.prior, situation.runs
    # The observed channels are drawn first, so that the data can guide them.
    order = np.array(list(dict.fromkeys([*(one.source for one in seen), *range(len(like.channels))])))
    outputs, nearest = np.array([one.values for one in situation.outputs]), situation.nearest()
    tested, learnt = nearest[: min(_TESTS, len(runs) // 4)], nearest[: max(100, _LEARNT // like.values.size)]
    used, c = np.array([learnt >= 0, ~np.isin(learnt, tested)]), coordinates(runs.z, prior)[learnt][:, columns]
    whole, without = Dynamics.of(outputs[learnt][:, :, order], like.times, c, curves(prior).only(columns), used)

    def drawn(dynamics: Dynamics, z: Array, data: Array, each: int) -> Array:
        values, layout = prior.named(prior.from_normal(z)), situation.observation.layout
        readings = [
            Reading.of(order.tolist().index(one.source), one.weights, one.noise, values, layout.fill(data), layout, k)
            for k, one in enumerate(seen)
        ]
        found = filtered(dynamics, coordinates(z, prior)[:, columns], readings, _PARTICLES, each, rng).paths
        return found[..., order.argsort()]

    again = np.tile(tested, _TEST_FILTERS)
    trial = drawn(without, runs.z[again], runs.series[again], _TEST_PATHS).reshape(
        _TEST_FILTERS, len(tested), -1, *like.values.shape
    )
    trial = trial.swapaxes(1, 2).reshape(-1, len(tested), *like.values.shape)
    today = max(int(np.flatnonzero(one.weights.any(axis=0))[-1]) for one in seen)
    if not _is_better(situation, outputs, order[:_JUDGED], today, tested, trial):
        return None
    each = _EACH * (1 + like.values.size // _WORK)
    situation, count = situation.repeating(each), len(situation.z)
    members, draws = np.divmod(np.arange(len(situation.observation.values) * count), count)
    leaders = np.flatnonzero(draws % each == 0)
    found = drawn(whole, situation.z[draws[leaders]], situation.data(leaders), each)
    values = found[members * -(-count // each) + draws // each, draws % each]
    return Paths(situation, like, values, tested, trial) if np.isfinite(values).all() else None


def _is_better(situation: Situation, outputs: Array, channels: Array, today: int, tested: Array, trial: Array) -> bool:
    """By CRPS at a few times from today on, or else up to it; and its intervals must hold at all times."""
    end = outputs.shape[1] - 1
    times = np.unique(today + np.geomspace(1, end - today + 1, _TIMES).round().astype(int) - 1)
    times, ratios = times if end > today else np.linspace(end, end // 2, _TIMES).astype(int), []
    for c in channels[np.ptp(outputs[:, times][:, :, channels], axis=0).any(axis=0)]:
        truth, part = outputs[tested, :, c], Conditional.of(situation.known(None), outputs[:, times, c])
        theirs = Predictor((part,)).trial_on(tested, np.random.default_rng(0)).draws[0]
        scores = [crps(draws, truth[:, times]).mean(axis=0) for draws in (trial[:, :, times, c], theirs)]
        floor = 0.01 * outputs[:, times, c].std(axis=0) + 1e-300
        ratios += [np.log((scores[0] + floor) / (scores[1] + floor)).mean()]
        if coverage_of_draws(trial[..., c], truth).coverage_90 < _COVERED and np.any(scores[0] > 5 * floor):
            return False
    return bool(ratios) and bool(np.mean(ratios) < np.log(_AS_GOOD))
