"""The exact posterior, and how far other draws are from it."""

import numpy as np
from scipy import stats
from scipy.special import softmax

from sre_core.arrays import Array, effective_size
from sre_core.priors.prior import log_normal
from suite.models import Model


def exact_draws(model: Model, panel: Array, batches: int = 100, draws: int = 4000) -> Array:
    """θ by adaptive importance sampling from a Student-t that starts at the truth.

    It shares no code with the product's sampler. It goes on until its points are worth `draws` / 2 independent ones.
    """
    rng, d = np.random.default_rng(0), len(model.prior)

    def weighed(mean: Array, shape: Array, n: int) -> tuple[Array, Array]:
        proposal = stats.multivariate_t(mean, shape, df=3 + d, seed=rng)
        z = proposal.rvs(n)
        return z, model.log_likelihood(panel, model.prior.from_normal(z)) + log_normal(z) - proposal.logpdf(z)

    mean, shape, settled = model.prior.to_normal(model.truth[None], rng)[0], 0.1 * np.eye(d), 0
    for _ in range(60):
        z, logs = weighed(mean, shape, 200 * d)
        # Flattened weights, while the proposal is still too far off for the real ones to be of use.
        power = next(p for p in 0.7 ** np.arange(99) if effective_size(softmax(p * logs)) > 20 * d)
        weights, settled = softmax(power * logs), settled + (power == 1)
        mean, shape = weights @ z, 1.1 * np.cov(z.T, aweights=weights)
        if settled == 2:
            break
    z, logs = weighed(mean, shape, draws)
    while effective_size(softmax(logs)) < draws / 2:
        if len(z) > batches * draws:
            raise RuntimeError("The reference posterior has not converged.")
        z, logs = map(np.concatenate, zip((z, logs), weighed(mean, shape, draws), strict=True))
    picks = np.searchsorted(softmax(logs).cumsum(), (np.arange(draws) + 0.5) / draws)
    return model.prior.from_normal(z[picks])


def scores(draws: Array, exact: Array) -> dict[str, float]:
    """KL(exact ‖ draws) between fitted Gaussians; the worst mean's error in exact sds and in ours; the width ratio."""
    ours, theirs, shift = np.cov(draws.T), np.cov(exact.T), draws.mean(axis=0) - exact.mean(axis=0)
    ratio = np.linalg.solve(ours, theirs)
    return {
        "nats": float(np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(shift) + shift @ np.linalg.solve(ours, shift))
        / 2,
        "worst": float(np.abs(shift / exact.std(axis=0)).max()),
        "own": float(np.abs(shift / draws.std(axis=0)).max()),
        "width": float(np.exp(np.log(draws.std(axis=0) / exact.std(axis=0)).mean())),
    }
