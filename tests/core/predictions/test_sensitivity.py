import numpy as np
import pytest
from scipy import stats

from sre_core import Prior
from sre_core.predictions.sensitivity import Sample, over_posterior, over_prior
from sre_core.rounds.plan import prior_draws

Z = prior_draws(0, np.arange(200), 3)


def indices(prior, y, is_random):
    return over_prior(Sample(Prior(dict.fromkeys("abc", prior)), Z, np.ones(200), is_random, np.empty(0)), y[:, None])


def test_ishigamis_function():
    a, b, c = (prior := stats.uniform(-np.pi, 2 * np.pi)).ppf(stats.norm.cdf(Z)).T
    found = indices(prior, np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2, False)
    assert found.first[:, 0] == pytest.approx([0.314, 0.442, 0, 0], abs=0.07)
    assert found.total[:, 0] == pytest.approx([0.558, 0.442, 0.244, 0], abs=0.07)
    assert 0.005 < found.error.max() < 0.1


def test_the_simulators_randomness_is_a_factor():
    found = indices(
        stats.norm(), 2 * Z[:, 0] + Z[:, 1] + np.sqrt(3) * np.random.default_rng(0).standard_normal(200), True
    )
    assert pytest.approx(np.tile([4, 1, 0, 3], (2, 1)) / 8, abs=0.08) == np.c_[found.first, found.total].T


def test_over_a_posterior_a_parameter_explains_what_its_partner_does():
    rng = np.random.default_rng(0)
    theta = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 2000)
    found = over_posterior(theta, rng.normal(theta[:, 0]))
    assert found.first[:, 0] == pytest.approx([0.5, 0.32, 0.5], abs=0.04)
    assert found.total[:, 0] == pytest.approx([0.18, 0, 0.5], abs=0.04)
