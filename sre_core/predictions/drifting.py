"""Model error in a prediction: the data are cleared of it, the model predicts, and the drift is carried on."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.allowing.inference import OUTLIER, Allowance
from sre_core.model_error.filtering import Errors
from sre_core.model_error.paths import onward
from sre_core.model_error.scales import Scale
from sre_core.series.layout import Layout
from sre_core.series.observation import Observation

_VALUES, _FEWEST = 4_000_000, 20
"""The drift is traced for fewer draws if they would hold more values, but for no fewer than so many."""


@dataclass(frozen=True)
class Drifting:
    """Each array has a row for each series and traced draw, in that order."""

    scales: tuple[Scale, ...]
    layout: Layout
    errors: Errors
    cleared: Array
    """(rows, T, C): the data without their drift and their outliers."""
    last: Array
    """(rows, C): the drift at each channel's last value."""
    rows: Array
    """Which of them stands for each series and draw that was asked for."""

    @classmethod
    def of(cls, error: Allowance, observation: Observation, draws: Array, rng: np.random.Generator) -> "Drifting":
        """For the posterior draws that `repeated` gives."""
        layout, scales, (traced, back) = (
            observation.layout,
            error.discrepancy.prior.scales,
            np.unique(draws, return_inverse=True),
        )
        k, cleared, last = error.discrepancy.curves(error.z[traced]).k, [], []
        for member, data in enumerate(observation.values):
            drift, sound = np.zeros((len(traced), *data.shape)), layout.mask.copy()
            drift.mT[:, layout.mask.T] = error.departures(member, traced, rng).drift
            sound.T[layout.mask.T] = error.outlying[member] < OUTLIER
            own = [_cleared(scale, data[:, c], drift[:, :, c], k[:, [c]], rng) for c, scale in enumerate(scales)]
            cleared.append(Layout(layout.times, np.where(sound.any(axis=0), sound, layout.mask)).fill(np.stack(own, 2)))
            last.append(drift[:, _ends(layout), np.arange(len(scales))])
        rows = (len(traced) * np.arange(len(cleared))[:, None] + back).ravel()
        errors = error.lasting.take(np.tile(traced, len(cleared)))
        return cls(scales, layout, errors, np.concatenate(cleared), np.concatenate(last), rows)

    def ahead(self, channel: int, times: Array, rng: np.random.Generator) -> Array:
        """(series × draws, times): the drift after the data."""
        start = self.layout.times[_ends(self.layout)[channel]], self.last[self.rows, channel]
        return onward(self.errors.take(self.rows), channel, times, rng, start)


def repeated(draws: Array, observation: Observation) -> Array:
    """As many, but with no more distinct ones than can be traced."""
    return np.resize(draws[: max(_FEWEST, _VALUES // observation.values.size)], len(draws))


def _ends(layout: Layout) -> Array:
    return len(layout.mask) - 1 - layout.mask[::-1].argmax(axis=0)


def _cleared(scale: Scale, y: Array, drift: Array, size: Array, rng: np.random.Generator) -> Array:
    return size * scale.shifted(y / size, -drift) if scale.kind == "logit" else scale.shifted_data(y, -drift, rng)
