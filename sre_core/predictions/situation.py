"""All that a prediction rests on: the stored runs, the data, and the posterior."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.runs import Runs
from sre_core.estimators.space import coordinates
from sre_core.predictions.drifting import Drifting
from sre_core.predictions.past import Known, Past
from sre_core.priors.prior import Prior
from sre_core.series.labelled import Series
from sre_core.series.observation import Observation
from sre_core.series.values.scaling import Scaling

FEWEST = 15
"""Runs that a prediction needs: three for each fold."""


@dataclass(frozen=True)
class Situation:
    """p(g | y) = ∫ p(g | θ, y)·p(θ | y) dθ. Any run teaches the first factor, wherever its θ was drawn."""

    prior: Prior
    observation: Observation
    runs: Runs
    """In random order, each with one draw of its data."""
    outputs: list[Series]
    """The same runs, whole."""
    z: Array
    """Posterior draws. Each is used once for each series of the observation."""
    drifting: Drifting | None = None
    """At those draws, if model error is allowed for."""

    def take(self, rows: Array) -> "Situation":
        outputs = [self.outputs[i] for i in np.arange(len(self.outputs))[rows]]
        return replace(self, runs=self.runs.take(rows), outputs=outputs)

    def first(self, count: int) -> "Situation":
        """With no more than so many draws."""
        return self._drawing(np.arange(min(count, len(self.z))))

    def repeating(self, times: int) -> "Situation":
        """With each of its first draws so many times over."""
        return self._drawing(np.arange(len(self.z)) // times)

    def _drawing(self, draws: Array) -> "Situation":
        rows = (len(self.z) * np.arange(len(self.observation.values))[:, None] + draws).ravel()
        drifting = self.drifting and replace(self.drifting, rows=self.drifting.rows[rows])
        return replace(self, z=self.z[draws], drifting=drifting)

    def nearest(self) -> Array:
        """The runs, from the one whose data are most like the observation."""
        series, data = (self.observation.layout.fill(x) for x in (self.runs.series, self.observation.values))
        scaling = Scaling.of(series)
        return np.argsort(((scaling(series) - scaling(data).mean(axis=0)) ** 2).sum(axis=(1, 2)))

    def data(self, rows: Array) -> Array:
        """For these rows of `asked`, cleared of any model error."""
        if self.drifting:
            return self.drifting.cleared[self.drifting.rows[rows]]
        return self.observation.values[rows // len(self.z)]

    @cached_property
    def _past(self) -> Past:
        return Past.of(self.runs.series, self.observation.layout)

    def known(self, channel: int | None) -> Known:
        """Of the runs."""
        return self._with(self.runs.z, self._past.known(self.runs.series, channel))

    def asked(self, channel: int | None) -> Known:
        """Of the data, with a row for each series and posterior draw, in that order."""
        members, draws = np.divmod(np.arange(len(self.observation.values) * len(self.z)), len(self.z))
        data, rows = (
            (self.drifting.cleared, self.drifting.rows) if self.drifting else (self.observation.values, members)
        )
        return self._with(self.z[draws], self._past.known(data, channel).take(rows))

    def values(self) -> dict[str, Any]:
        """The parameters of those rows."""
        return self.prior.named(np.tile(self.prior.from_normal(self.z), (len(self.observation.values), 1)))

    def _with(self, z: Array, known: Known) -> Known:
        return known._replace(main=np.c_[coordinates(z, self.prior), known.main])
