"""A likelihood for the whole series: the emulator's own density, on a scale that suits the noise.

It is the natural model of a differential equation seen through noise, and it learns each channel's noise level.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.fitting import RUNS, Output, Recipe, guide_of
from sre_core.emulator.link import straight
from sre_core.emulator.model import Emulator
from sre_core.estimators.heads.base import EveryRun, Fitted, Scores, Seen, fitted
from sre_core.files.codec import stored
from sre_core.series.values.scaling import Scaling, coarsen

_POINTS, _VALUES = 128, 384
"""A series is averaged down to so many points per channel, and values in all. The step head sees the finer detail."""


@stored("emulated curve")
@dataclass(frozen=True)
class Curve:
    scaling: Scaling
    mask: Array
    points: int
    emulator: Emulator

    def bind(self, seen: Seen) -> Scores:
        log_density = self.emulator.bind(np.hstack(averaged(seen.series, self.scaling, self.mask, self.points)))
        return lambda z, rows=slice(None): log_density(z, rows)[None]


def averaged(series: Array, scaling: Scaling, mask: Array, points: int) -> list[Array]:
    """Each channel's observed cells (n, at most `points`), scaled, and cut off where their squares stay finite."""
    channels = (scaling.take(np.array([c]))(series[:, seen, c, None]) for c, seen in enumerate(mask.T))
    return [coarsen(scaled.clip(-1e6, 1e6), points)[:, :, 0] for scaled in channels]


def learn(runs: EveryRun) -> list[Fitted]:
    """Without the cheap runs as its guide, and with them if there are any."""
    mask, points = runs.layout.mask, min(_POINTS, _VALUES // runs.layout.mask.shape[1])
    outputs = [Output(x, straight()) for x in averaged(runs.series[:RUNS], runs.scaling, mask, points)]
    guides = [guide_of(one.z, averaged(one.series, runs.scaling, mask, points), outputs) for one in [runs.cheap] if one]
    found = []
    for guide in (None, *guides):
        recipe = Recipe.of(runs.z[:RUNS], outputs, runs.near[:RUNS], guide=guide)
        heads = [Curve(runs.scaling, mask, points, recipe.fit(used[:RUNS]).emulator) for used in runs.used]
        found.append(fitted(heads, bool(guide)))
    return found
