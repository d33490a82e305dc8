"""A model, as a comparison sees it: its runs, how densely they were drawn, and its posterior.

With C(z) the number of prior draws that would lie as densely around z as the runs do, the valid runs' series fall
around y with the intensity

    Λ(y) = ∫ C(z)·p(z)·p(y | z) dz = p(y) · E[C(z) | y].

So the evidence p(y) is Λ(y) over the posterior mean of C. A failed run adds to C and not to Λ, as it should.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from sre_core.arrays import Array, effective_size
from sre_core.estimators.estimator import Estimator
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior, log_normal

_SHIFT, _STRETCH = 0.3, 0.12
"""How far off a sound posterior usually is: its mean, in sds, and the log of its width."""
_DOUBTED = 3.0
"""So many times further, for a posterior that its own checks doubt."""
_COUNTED = 25
"""The fewest runs from which to count a density: it is then known to a fifth."""


@dataclass(frozen=True)
class Candidate:
    prior: Prior
    z: Array
    series: Array
    """The valid runs in random order, with gaps filled."""
    near: Array
    """Which lie in the region that the posterior was fitted in."""
    folds: Array
    """Each run's fold, or −1 if it is only learnt from. C counts the runs that have one."""
    log_design: Callable[[Array], Array]
    """log C, which is −∞ outside the region."""
    posterior: Array
    """Draws of z."""
    misfit: bool = False
    """Whether the data are unlike its runs."""
    doubted: bool = False
    """Whether its posterior may be further off than usual."""
    design_error: float = 0.0
    """Of log C around the posterior, where C had to be estimated or the posterior is cut off."""
    exact: tuple[Estimator, Array] | None = None
    """If declared noise gave a likelihood that is as good as exact: it, and the observation in its channels' order."""
    log_evidence: float | None = None
    """Under that likelihood, with model error allowed for."""

    @cached_property
    def density(self) -> tuple[float, float]:
        """log E[C | y], and its error: how far it moves when the posterior is as far off as posteriors tend to be."""
        z, rng, size = self.posterior, np.random.default_rng(0), _DOUBTED if self.doubted else 1.0
        shape, found = Gaussian.of(z), _log_mean(self.log_design(z))
        moves = []
        for _ in range(20):
            shift, stretch = size * rng.standard_normal((2, z.shape[1])) * [[_SHIFT], [_STRETCH]]
            moved = shape.mean + (shape.whiten(z) * np.exp(stretch) + shift) @ shape.root
            moves.append(np.logaddexp(_log_mean(self.log_design(moved)) - found, -np.log(len(z))))
        return found, float(np.sqrt(np.mean(np.square(moves)) + self.design_error**2))


def recounted(candidate: Candidate, drawn: Array, log_share: float) -> Candidate:
    """With C scaled to agree with the runs around the posterior, for when their density is known only roughly.

    `drawn` is z of the region's runs, failed ones included, of which C should count the given share. For any density
    g, Σ_runs g(z) / p(z) estimates E_g[C]. g is the posterior's Gaussian, widened until enough of the runs count.
    """
    narrow, wide, rng = Gaussian.of(candidate.posterior), Gaussian.of(drawn), np.random.default_rng(0)
    for share in np.r_[0, np.geomspace(0.01, 1, 15)]:
        g = Gaussian(narrow.mean + share * (wide.mean - narrow.mean), narrow.root + share * (wide.root - narrow.root))
        terms = g.log_density(drawn) - log_normal(drawn)
        if (count := effective_size(softmax(terms))) >= _COUNTED:
            break
    shift = float(logsumexp(terms)) + log_share - _log_mean(candidate.log_design(g.draw(4000, rng)))
    # What the wider g had to correct, it may have corrected only in part.
    error = float(np.sqrt(max(1 / count - 1 / len(drawn), 0) + (shift / 2) ** 2 + candidate.design_error**2))
    return replace(candidate, log_design=lambda z: candidate.log_design(z) + shift, design_error=error)


def _log_mean(logs: Array) -> float:
    return float(logsumexp(logs) - np.log(len(logs)))
