"""Each likelihood head's arithmetic against a plain computation, and the pool against exact posteriors."""

from itertools import product

import numpy as np
import pytest
import scipy.linalg
from scipy import special, stats

from sre_core import Prior, fit, models
from sre_core.estimators.heads import arma, switching
from sre_core.estimators.heads.history import History, partners
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.regression import splines, student
from sre_core.regression.coefficients import Coefficients
from sre_core.rounds.proposal import Proposal
from sre_core.series.layout import Layout
from sre_core.series.values.stabilising import stabilising


def test_students_density_slopes_and_information():
    rng, outputs = np.random.default_rng(0), np.array([[0.3], [-0.5], [-0.7]])
    kappa = 0.6 * special.expit(-0.7)
    exact = stats.t(1 / kappa, 0.3, np.exp(-0.5) / (1 + kappa))
    y = exact.rvs(200_000, rng)
    np.testing.assert_allclose(student.log_density(y, outputs) - np.log(2 * np.pi) / 2, exact.logpdf(y), atol=1e-4)
    slopes, information = zip(*(student.slope_and_information(y, outputs, k) for k in range(3)), strict=True)
    for slope, step in zip(slopes, 1e-6 * np.eye(3)[:, :, None], strict=True):
        numeric = (student.log_density(y, outputs + step) - student.log_density(y, outputs - step)) / 2e-6
        np.testing.assert_allclose(slope, numeric, atol=1e-5)
    np.testing.assert_allclose(np.var(slopes, axis=1), [part.mean() for part in information], rtol=0.06)
    np.testing.assert_allclose(np.corrcoef(slopes), np.eye(3), atol=0.02)


@pytest.mark.parametrize("b", [(0.6, 0.2), (-1.5, 1.2)])
def test_armas_recursion_equals_the_dense_gaussian(b):
    x = np.random.default_rng(0).normal(size=30)
    errors, variances = arma.innovations(x[None], np.array([[np.log(0.7), 0.1, 0.5, -0.2, *b]]))
    left = x[1:] - 0.1 - 0.5 * x[:-1] + 0.2 * np.r_[x[0], x[:-2]]
    mixing = 0.7 * sum(weight * np.eye(29, 31, k) for k, weight in enumerate((b[1], b[0], 1)))
    expected = stats.multivariate_normal(cov=mixing @ mixing.T).logpdf(left)
    assert stats.norm(0, np.sqrt(variances)).logpdf(errors).sum() == pytest.approx(expected)


def test_the_switching_filter_equals_a_sum_over_paths():
    logs, leaving = np.random.default_rng(0).normal(size=(2, 1, 6)), np.array([[0.1], [0.3]])
    moves, paths = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array(list(product((0, 1), repeat=6)))
    chances = np.where(paths[:, 0], 0.25, 0.75) * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    chances *= np.exp(logs[paths, 0, np.arange(6)].sum(axis=1))
    evidence, filtered = switching._filter(logs, leaving)
    assert evidence[0] == pytest.approx(np.log(chances.sum()))
    states, left = switching.smooth(filtered, *leaving)
    np.testing.assert_allclose(states[1, 0], chances @ paths / chances.sum())
    np.testing.assert_allclose(
        left[:, 0], [chances @ (np.diff(paths) == k).sum(axis=1) / chances.sum() for k in (1, -1)]
    )


def test_a_terms_gain_and_its_pruning_equal_the_change_in_evidence():
    rng = np.random.default_rng(0)
    values, psi, ones = rng.normal(size=(12, 3, 5)), np.c_[np.ones(12), rng.normal(size=12)], np.ones((12, 5))
    y = values[:, 2] * (0.5 + psi[:, 1:]) + rng.normal(size=(12, 5))
    design = (values[:, :, None] * psi[:, None, :, None]).transpose(0, 3, 1, 2).reshape(60, 6)

    def evidence(variances):
        return stats.multivariate_normal(cov=np.eye(60) + design * variances @ design.T).logpdf(y.ravel())

    part = Coefficients(psi, values[:, :2], 0)
    part.linearise(y, ones)
    (gain,), (variance,) = splines.gains(part, [values[:, 2:]], y, ones, np.ones(12), 2)
    assert gain == pytest.approx(evidence([1] * 4 + [variance] * 2) - evidence([1] * 4 + [0] * 2), rel=1e-3)

    part = Coefficients(psi, values, 0)
    part.linearise(y, ones)
    part.weights = part.solve(np.ones(12))
    assert part.prune(part.weights, 1).tolist() == [0, 2]
    kept = design[:, [0, 1, 4, 5]]
    np.testing.assert_allclose(
        part.weights.ravel(), np.linalg.solve(kept.T @ kept + np.eye(4), kept.T @ y.ravel()), 1e-6
    )


def test_a_steps_features_never_see_it_or_a_filled_gap():
    rng = np.random.default_rng(0)
    series, mask = rng.normal(size=(30, 20, 2)), rng.uniform(size=(20, 2)) < 0.7
    mask[10] = True
    layout, scaling = Layout(np.arange(20.0), mask), stabilising(series, mask)
    changed = np.where(mask & (np.arange(20) < 10)[:, None], series, rng.normal(size=series.shape))
    history, upto = History.of(series, layout, partners(series)[0], scaling, scaling), mask[:11, 0].sum()
    np.testing.assert_array_equal(history(series)[0][:, :, :upto], history(changed)[0][:, :, :upto])
    assert (history(series)[0][:, :, upto] != history(changed)[0][:, :, upto]).any()


def test_noise_that_grows_with_the_level_is_logged_and_other_noise_is_not():
    level, noise = np.linspace(20, 200, 40)[:, None], np.random.default_rng(0).normal(size=(50, 40, 1))
    series = np.concatenate([level * np.exp(0.3 * noise), level + 3 * noise, noise**3], axis=2)
    knees = stabilising(series, np.ones((40, 3), bool)).knee
    assert 0 < knees[0] < 30
    assert knees[1:].tolist() == [0, 0]


def test_a_moving_average_near_the_edge_of_its_prior():
    model, rng = models.get("ma2"), np.random.default_rng(0)
    theta = model.prior.sample(200, rng)
    estimator = fit(model.prior, theta, [model.simulate(model.prior.as_dict(row), rng) for row in theta])
    x = model.simulate({"theta1": 1.2, "theta2": 0.6}, rng)
    draws, exact = estimator.posterior(x).draws.to_numpy(), model.exact_posterior(x)
    assert (np.abs(draws.mean(axis=0) - exact.mean(axis=0)) < 0.7 * exact.std(axis=0)).all()
    np.testing.assert_allclose(draws.std(axis=0), exact.std(axis=0), rtol=0.35)


def test_runs_outside_the_region_still_teach():
    prior, rng = Prior({name: stats.norm() for name in "abcdefgh"}), np.random.default_rng(0)
    shapes, observed = rng.normal(size=(8, 20)), rng.normal(0, 0.5, 20)
    covariance = np.linalg.inv(np.eye(8) + 4 * shapes @ shapes.T)
    exact = Gaussian(4 * covariance @ shapes @ observed, scipy.linalg.sqrtm(covariance))
    region = Mixture(np.ones(1), (Gaussian(exact.mean, 1.4 * exact.root),))
    proposal = Proposal(prior, region, observed[None, :, None])
    theta = np.r_[prior.sample(100, rng), proposal.sample(40, rng)]
    series, lost = theta @ shapes + rng.normal(0, 0.5, (140, 20)), []
    for first in (0, 100):
        found = Gaussian.of(fit(prior, theta[first:], series[first:], proposal=proposal).posterior(observed).z)
        z = exact.draw(2000, rng)
        lost.append(np.mean(exact.log_density(z) - found.log_density(z)))
    assert lost[0] < min(0.8, lost[1] / 2)
