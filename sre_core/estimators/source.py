"""What an estimator was fitted on. A saved one carries it, so that any later release can fit it again."""

from dataclasses import dataclass

from sre_core.arrays import Array, Mapper
from sre_core.estimators.runs import Runs
from sre_core.estimators.training import Hidden, Options, Training
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Region
from sre_core.priors.prior import Prior, unlike_prior
from sre_core.series.layout import Layout
from sre_core.series.values.noise import Noise


@stored("source")
@dataclass(frozen=True)
class Source:
    """Any measurement has been drawn already, so it holds no code."""

    runs: Runs
    """Those of the region, failed ones too, in random order. A run has a row for each draw of its measurement."""
    first: Array
    """Which rows are their run's first."""
    groups: Array
    beyond: Runs
    """As `Training` has them."""
    columns: Array
    """Where the simulator's own parameters are in the prior."""
    noise: tuple[Noise, ...]
    """For each channel, if it is declared; else empty."""
    observed: Array | None
    seed: int
    negatives: int
    deterministic: bool = False
    """Whether the simulator is known to draw nothing at random."""
    cheap: Runs | None = None

    def training(
        self, prior: Prior, layout: Layout, region: Region | None, options: Options, mapper: Mapper
    ) -> Training:
        valid = layout.valid(self.runs.series)
        good = self.runs.take(valid)
        return Training(
            prior,
            good.theta,
            good.z,
            layout.fill(good.series),
            self.groups[valid],
            layout,
            None if self.observed is None else layout.fill(self.observed),
            region is None and bool(valid.all()) and not unlike_prior(self.runs.z[self.first]).any(),
            self.seed,
            options,
            mapper,
            self.beyond,
            None
            if good.latent is None
            else Hidden(good.latent, self.first[valid], self.columns, self.noise, self.deterministic),
            self.cheap,
        )
