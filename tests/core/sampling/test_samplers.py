import numpy as np
import pytest
from scipy import stats

from sre_core import Prior
from sre_core.checks.warnings import sampler_trouble
from sre_core.errors import RunError
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.sampling.abc import smc_abc
from sre_core.sampling.newton import around_mode
from sre_core.sampling.posterior import sample
from sre_core.sampling.target import Target, Term

PRIOR = Prior({"a": stats.norm(), "b": stats.norm()})
START = Gaussian(np.zeros(2), np.eye(2))


@pytest.mark.parametrize("mcmc", [False, True])
def test_separate_modes_get_their_weights_and_widths(mcmc):
    target = Mixture(np.array([0.8, 0.2]), tuple(Gaussian(np.array([m, 0.0]), 0.1 * np.eye(2)) for m in (1, -1)))
    posterior = sample(target.log_density, START, PRIOR, np.random.default_rng(0), mcmc=mcmc)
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


def sampled(target, d):
    """A posterior, and how many points it scored."""
    counts = []
    prior, start = Prior({f"p{i}": stats.norm() for i in range(d)}), Gaussian(np.zeros(d), np.eye(d))
    return sample(lambda z: counts.append(len(z)) or target(z), start, prior, np.random.default_rng(0)), sum(counts)


@pytest.mark.parametrize(("d", "most"), [(20, 120_000), (50, 350_000)])
def test_many_correlated_parameters_converge_on_few_evaluations(d, most):
    axes = stats.ortho_group.rvs(d, random_state=0)
    target = Gaussian(np.linspace(-1, 1, d), axes * np.geomspace(0.03, 0.5, d) @ axes.T)
    posterior, evaluations = sampled(target.log_density, d)
    white = target.whiten(posterior.z)
    assert posterior.converged
    assert posterior.effective_size > 1500
    assert np.abs(white.mean(axis=0)).max() < 0.1
    assert white.std() == pytest.approx(1, abs=0.015)
    assert evaluations < most


def test_heavy_tails_in_many_parameters_keep_their_width():
    target = stats.multivariate_t(np.zeros(20), 0.04 * np.eye(20), df=6)
    squares = (sampled(target.logpdf, 20)[0].z ** 2).mean(axis=1) / 0.04
    assert np.quantile(squares, [0.1, 0.5, 0.9]) == pytest.approx(stats.f(20, 6).ppf([0.1, 0.5, 0.9]), rel=0.2)


def ridge(width):
    return lambda z: -((z[:, 0] / 0.5) ** 2 + ((z[:, 1] - np.sin(5 * z[:, 0])) / width) ** 2) / 2


def test_particles_that_cannot_move_apart_count_once(monkeypatch):
    monkeypatch.setattr("sre_core.sampling.posterior._RIDGE_PARAMETERS", 0)
    assert [caution.code for caution in sampler_trouble(sampled(ridge(1e-3), 2)[0])] == ["sampler"]


def test_emcee_rescues_them_on_a_thin_curved_ridge():
    posterior = sampled(ridge(1e-3), 2)[0]
    a, b = posterior.z.T
    assert not sampler_trouble(posterior)
    assert stats.kstest(a, stats.norm(0, 0.5).cdf).statistic < 0.05
    assert np.std(b - np.sin(5 * a)) == pytest.approx(1e-3, rel=0.08)


def test_emcees_draws_follow_their_seed_and_leave_numpys_own_generator_alone():
    state = np.random.get_state()[1].tolist()  # noqa: NPY002
    one, again, other = (
        sample(START.log_density, START, PRIOR, np.random.default_rng(s), mcmc=True) for s in (0, 0, 1)
    )
    assert one.z.tolist() == again.z.tolist() != other.z.tolist()
    assert np.random.get_state()[1].tolist() == state  # noqa: NPY002


def test_each_term_sees_its_own_parameters_and_counts_by_its_power():
    def around(*means):
        return lambda z: -((z[:, 0] - np.array(means)[:, None]) ** 2) / 2

    first, second = Term(np.array([1]), around(1, 2, 3)), Term(np.array([0]), around(-3), 0.5, lambda z: z[:, 0] < 0)
    z = sample(Target([first, second]), START, PRIOR, np.random.default_rng(0)).z
    cut_off = stats.truncnorm(-np.inf, 1.5**0.5, -1, 1.5**-0.5)
    assert z.mean(axis=0) == pytest.approx([cut_off.mean(), 1.5], abs=0.04)
    assert z.std(axis=0) == pytest.approx([cut_off.std(), 0.5], rel=0.05)


def test_with_very_many_parameters_tempering_starts_at_the_mode():
    rng = np.random.default_rng(0)
    design, mean = rng.standard_normal((100, 80)), rng.standard_normal(80)
    found = around_mode(lambda z: -(((z - mean) @ design.T) ** 2).sum(axis=1) / 2, Gaussian(np.zeros(80), np.eye(80)))
    assert found.mean == pytest.approx(mean, abs=1e-6)
    assert found.root @ found.root == pytest.approx(np.linalg.inv(design.T @ design), abs=1e-6)
