"""How far to trust the ratio for one observation: the power that it is raised to.

A fit is better in some parts of the prior than in others, so the power is the one that does best on held-out runs like
the observation. For g series it is divided by about 1 + (g − 1)·λ. Summing their log ratios averages out their
noise, but not the fit's own error, which they all share. λ is that error's variance, over one series' noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from sre_core.arrays import Array, effective_size
from sre_core.estimators.held_out import HeldOut, Lines, information
from sre_core.files.codec import stored
from sre_core.regression.guards import decay


@stored("temperature")
@dataclass(frozen=True)
class Temperature:
    fewest: int = 15
    share: float = 0.35
    """The runs that count as like an observation: at least `fewest`, and this share of them all."""
    doubt: float = 1.5
    """Nats against a power e times larger or smaller than 1."""
    leverage: float = 0.3
    spread: float = 0.8
    """λ's prior is log-normal with this σ, around min(1, leverage·√(n/m)) / m; a posterior holds m of n runs."""
    optimism: float = 2.5
    """Held-out runs miss some of the error, since they had a say in which terms were fitted."""
    known: float | None = None
    """λ, if the ratio is an exact likelihood but for that. Its power is then 1, which no estimate could improve on."""
    most: float = 8.0
    """The highest power."""
    further: float = 1.0
    """How many λ each further series adds."""
    aimed: float | None = None
    """All n runs of a region speak for its middle, so there λ's prior is around at most this over n."""

    @classmethod
    def of(cls, is_aimed: bool) -> "Temperature":
        """In a region the coefficients are nearly linear in z, so there are few terms to choose among.

        Over a whole prior a fit is far worse in a few places, which a panel's regions must cover.
        """
        return cls(optimism=0, aimed=2.0, spread=0.5) if is_aimed else cls(further=2.0)

    def __call__(self, held_out: HeldOut, log_ratios: Array) -> tuple[float, float]:
        """For g series with these log ratios (g, runs): the power that suits the held-out runs, and its divisor."""
        if self.known is not None:
            return 1.0, 1 + (len(log_ratios) - 1 + self.optimism) * self.known
        if (lines := held_out.lines) is None:
            return 1.0, 1.0
        weights = self.nearness(held_out, log_ratios.mean(axis=0, keepdims=True))
        power = float(self.powers(held_out, lines, weights)[0])
        return power, self.divisor(held_out, lines, weights[0], len(log_ratios))

    def divisor(self, held_out: HeldOut, lines: Lines, weights: Array, series: int) -> float:
        shared = self.shared_error(held_out, lines, weights) if self.known is None else self.known
        return 1 + ((series - 1) * self.further + self.optimism) * shared

    def nearness(self, held_out: HeldOut, log_ratios: Array) -> Array:
        """Weights (k, runs) on the held-out runs, for k observations given by their log ratios at those runs' z.

        A run counts by how well its own posterior overlaps the observation's. That depends on its series rather than
        on its true z, so the weighted runs are still a fair test.
        """
        centred = (log_ratios - log_ratios.max(axis=1, keepdims=True)).clip(-1e12)
        wanted, logs, step = max(self.fewest, self.share * len(held_out.z)), np.full((len(centred), 1), -16.0), 8.0
        for _ in range(9):  # Bisection for the log of the power that flattens each posterior enough.
            logs, step = logs + np.where(_sizes(np.exp(logs) * centred)[:, None] > wanted, step, -step), step / 2
        own = _chances(held_out.logits)
        # A z that no series picks lends little.
        weights = _chances(np.exp(logs) * centred) @ (own / own.sum(axis=0).clip(1e-3)).T
        return weights / weights.sum(axis=1, keepdims=True)

    def powers(self, held_out: HeldOut, lines: Lines, weights: Array) -> Array:
        """For each row of weights, the geometric posterior mean of the power, given the weighted runs' gains."""
        if self.known is not None:
            return np.ones(len(weights))
        logs = np.log(2) * np.linspace(-3, 3, 25)  # From ⅛ to 8.
        gains = np.array([information(p * held_out.logits) + lines.gains(p).sum(axis=1) for p in np.exp(logs).tolist()])
        counts = weights * effective_size(weights)[:, None]
        # Halved, since the two contests judge the same runs.
        return np.exp(softmax(counts @ gains.T / 2 - self.doubt * logs**2, axis=1) @ logs).clip(max=self.most)

    def shared_error(self, held_out: HeldOut, lines: Lines, weights: Array) -> float:
        """The posterior mean of λ.

        A few hundred runs measure it only to about ±0.02, which is much for a large panel. So the measurement only
        adjusts what the density of the runs suggests: a mean of m runs is uncertain by 1/m, and less where the fit can
        lean on the runs around them, as it can in a small region.
        """
        # In the prior's sds, with more room above. Under ten runs, their count says little.
        grid, alike = np.linspace(-3, 4, 29), max(np.average(_sizes(held_out.logits), weights=weights), 10)
        usual = min(1, self.leverage * np.sqrt(len(weights) / alike)) / alike
        candidates = min(usual, (self.aimed or np.inf) / len(weights)) * np.exp(self.spread * grid)
        found, error = _correlation(lines, weights)
        # The measure is also off by a share of λ itself, since λ differs between the axes.
        return float(softmax(-(((found - candidates) / (error + 0.3 * candidates)) ** 2 + grid**2) / 2) @ candidates)


def _chances(logits: Array) -> Array:
    odds = decay((logits - logits.max(axis=1, keepdims=True)).astype(float))
    return odds / odds.sum(axis=1, keepdims=True)


def _sizes(logits: Array) -> Array:
    """How many runs each row's posterior is spread over."""
    return effective_size(_chances(logits))


def _correlation(lines: Lines, weights: Array) -> tuple[float, float]:
    """Of the ratio's slope at the truth, between runs that one fit scored; and its standard error."""
    slopes, weights = lines.derivatives()[0].ravel(), np.repeat(weights, lines.axes.shape[1])
    axes, groups = lines.axes.ravel(), (lines.axes * (1 + lines.folds.max()) + lines.folds[:, None]).ravel()
    variances = np.bincount(axes, weights * slopes**2) / np.bincount(axes, weights).clip(1e-300)

    def pairs(values: Array) -> float:
        return float((np.bincount(groups, values) ** 2).sum() - values @ values)

    count = max(pairs(weights), 1e-12)
    found = pairs(weights * slopes / np.sqrt(variances[axes] + 1e-300)) / count
    return found, float(np.sqrt(2 * max(pairs(weights**2), 1e-24))) / count
