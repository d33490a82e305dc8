import numpy as np
import pytest
from scipy import stats

from sre_core import Prior
from sre_core.errors import RunError
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.sampling.abc import smc_abc
from sre_core.sampling.posterior import sample

PRIOR = Prior({"a": stats.norm(), "b": stats.norm()})
START = Gaussian(np.zeros(2), np.eye(2))


def test_separate_modes_get_their_weights_and_widths():
    target = Mixture(np.array([0.8, 0.2]), tuple(Gaussian(np.array([m, 0.0]), 0.1 * np.eye(2)) for m in (1, -1)))
    posterior = sample(target.log_density, START, PRIOR, np.random.default_rng(0))
    assert posterior.converged
    assert (posterior.draws.a < 0).mean() == pytest.approx(0.2, abs=0.06)
    assert posterior.draws.b.std() == pytest.approx(0.1, rel=0.08)


def test_the_effective_size_matches_the_scatter_of_means():
    target = Gaussian(np.array([2.0, 0.0]), 0.01 * np.eye(2))
    posteriors = [sample(target.log_density, START, PRIOR, np.random.default_rng(seed)) for seed in range(12)]
    scatter = np.sqrt(np.mean([(p.z.mean(axis=0) - target.mean) ** 2 for p in posteriors]))
    assert scatter == pytest.approx(0.01 / np.sqrt(np.mean([p.effective_size for p in posteriors])), rel=0.45)


def test_a_target_with_no_mass_is_an_error():
    with pytest.raises(RunError, match="no mass"):
        sample(lambda z: np.full(len(z), -np.inf), START, PRIOR, np.random.default_rng(0))


def test_smc_abc_recovers_a_conjugate_posterior_within_its_budget():
    spent = []

    def distances(theta, seed):
        spent.append(len(theta))
        return np.linalg.norm(theta + np.random.default_rng(seed).normal(size=theta.shape) - [2, 0], axis=1)

    draws = smc_abc(PRIOR, distances, 500_000).draws(20_000, np.random.default_rng(0))
    assert sum(spent) <= 500_000
    np.testing.assert_allclose(draws.mean(axis=0), [1, 0], atol=0.08)
    np.testing.assert_allclose(draws.std(axis=0), 0.5**0.5, rtol=0.08)
