"""Runs whose output the measurement cannot take, such as a negative mean for a count.

A few are failures of the model, like an ODE solver's in a corner of the prior. Many mean that the measurement is wrong.
Either way their stored status stays `ok`, since another measurement may take them.
"""

from dataclasses import dataclass, field

import numpy as np

from sre_core.errors import InputError
from sre_core.measurement.model import Unmeasurable
from sre_core.rounds.plan import ALTERED
from sre_core.series.labelled import Misfit
from sre_core.store.simulations import Record
from sre_core.store.summary import Caution
from sre_core.study.study import Study

_FEW, _SHARE = 3, 0.2
"""So many runs, and this share besides, are put up with."""


@dataclass
class Refusals:
    study: Study
    found: dict[int, str] = field(default_factory=dict)
    """Why, by the run's index."""
    seen: set[int] = field(default_factory=set)

    def add(self, record: Record) -> None:
        """The measurement's own parameters are taken at the centre of their prior."""
        study, measurement = self.study, self.study.member(record.group).measurement
        if record.status != "ok" or record.purpose in ALTERED or record.index in self.seen or not measurement.is_random:
            return
        self.seen.add(record.index)
        values = study.centre | study.simulated.as_dict(np.array(record.theta))
        try:
            measurement.require_measurable(measurement.latent(record.series, study.inference.ended_early), values)
        except Unmeasurable as error:
            self.found[record.index] = str(error)
        except Misfit:
            return  # It ended early, which `Experiment.latent` reports.

    def require_few(self) -> None:
        if len(self.found) > _FEW + _SHARE * len(self.seen):
            raise InputError(
                f"{self.study.source}: {self._finding()} The runs are kept: correct [measurement], and run again."
            )

    def cautions(self) -> list[Caution]:
        if not self.found:
            return []
        return [Caution("unmeasurable", f"{self._finding()} They are kept, but count as failures of the model.")]

    def _finding(self) -> str:
        index = min(self.found)
        return f"{len(self.found)} of {len(self.seen)} runs give no data: run {index} {self.found[index]}."
