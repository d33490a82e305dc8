import numpy as np
import pytest
from scipy import linalg, stats

from sre_core import models, simulate


def test_ma2_likelihood_equals_the_dense_gaussian():
    model = models.get("ma2")
    theta = model.prior.sample(4, 0)
    x = simulate(model.simulate, model.prior, theta[:1], 0)[0]
    mixing = [linalg.toeplitz(np.r_[1, t, np.zeros(48)], np.zeros(51))[1:] for t in theta]
    dense = [stats.multivariate_normal(cov=m @ m.T).logpdf(x[1:, 0]) for m in mixing]
    np.testing.assert_allclose(np.diff(model.log_likelihood(x, theta)), np.diff(dense), rtol=1e-7)


def test_epidemic_likelihood_equals_simulated_frequencies():
    model, theta = models.get("epidemic"), np.array([[0.02, 0.7]])
    steps = simulate(model.simulate, model.prior, theta.repeat(20_000, axis=0), 0)[:, 1]
    for state in ([1, 0], [0, 1], [3, 0], [2, 1]):
        chance = np.exp(model.log_likelihood(np.array([[1, 0], state]), theta))[0]
        assert np.mean((steps == state).all(axis=1)) == pytest.approx(chance, abs=4 * np.sqrt(chance / 20_000))


@pytest.mark.parametrize("name", ["ou", "ma2"])
def test_the_truth_has_a_uniform_rank_in_the_exact_posterior(name):
    model = models.get(name)
    theta = model.prior.sample(30, 0)
    series = simulate(model.simulate, model.prior, theta, 0)
    ranks = np.array([(model.exact_posterior(x, 300) < t).mean(axis=0) for x, t in zip(series, theta, strict=True)])
    assert (stats.kstest(ranks, "uniform", axis=0).pvalue > 0.01).all()
