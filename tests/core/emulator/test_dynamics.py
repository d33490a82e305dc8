"""The learnt dynamics and their particle filter, against Kalman's; and the relations that every draw must keep."""

import numpy as np
import pytest
from scipy import signal, stats

from sre_core import Prior
from sre_core.emulator.dynamics.model import Dynamics
from sre_core.emulator.dynamics.opening import Opening
from sre_core.emulator.dynamics.particles import Reading, filtered
from sre_core.emulator.identities import conserved, relation
from sre_core.estimators.space import curves
from sre_core.regression.coefficients import Dictionary
from sre_core.regression.functions import Functions
from sre_core.series.values.noise import FAMILIES

STEPS = 25


def learnt(paths, c):
    times, everything = np.arange(paths.shape[1], dtype=float), np.ones((1, len(c)), bool)
    return Dynamics.of(paths, times, c, curves(Prior({"c": stats.norm()})), everything)[0]


def reading(weights, y, family, k, filters):
    data, ones = np.tile(y, (filters, 1)), np.ones((filters, 1))
    return Reading(0, weights, family and FAMILIES[family], data, data, data, ones, k * ones)


@pytest.fixture(scope="module")
def walk():
    """x′ = (0.7 + 0.1·c)·x + e, from 0."""
    rng = np.random.default_rng(0)
    c = rng.normal(size=(300, 1))
    paths = [signal.lfilter([1], [1, -0.7 - 0.1 * one], np.r_[0, rng.normal(size=STEPS - 1)]) for (one,) in c]
    return learnt(np.array(paths)[:, :, None], c)


@pytest.mark.parametrize(
    ("weights", "sd"),
    [(np.eye(STEPS)[1:20], 0.3), (np.kron(np.eye(9), np.ones(3))[:6, :STEPS], 1.0), (np.eye(STEPS)[2:20:2], 0)],
    ids=["points", "totals", "every other step, with no noise"],
)
def test_the_filter_agrees_with_the_dense_gaussian(walk, weights, sd):
    rng, mixing = np.random.default_rng(1), np.tril(0.7 ** np.subtract.outer(range(STEPS), range(STEPS)).clip(0))[:, 1:]
    prior = mixing @ mixing.T
    marginal = stats.multivariate_normal(cov=weights @ prior @ weights.T + sd**2 * np.eye(len(weights)))
    y, gain = marginal.rvs(random_state=rng), prior @ weights.T @ np.linalg.inv(marginal.cov)
    found = filtered(walk, np.zeros((400, 1)), [reading(weights, y, "normal" if sd else None, sd, 400)], 200, 2, rng)
    assert np.log(np.exp(found.log_likelihood).mean()) == pytest.approx(marginal.logpdf(y), abs=0.4)
    paths, sds = found.paths.reshape(-1, STEPS), np.sqrt(np.diag(prior - gain @ weights @ prior).clip(0))
    assert (np.abs(paths.mean(axis=0) - gain @ y) <= 0.2 * sds + 1e-9).all()
    np.testing.assert_allclose(paths.std(axis=0), sds, rtol=0.15, atol=1e-6)


def outbreak(c, rng):
    """New cases, and the 100 people who are susceptible, ill and recovered."""
    rows = [(0, 97, 3, 0)]
    for _ in range(STEPS - 1):
        _, s, i, r = rows[-1]
        new, gone = rng.binomial(s, -np.expm1(-0.006 * np.exp(c / 4) * i)), rng.binomial(i, 0.3)
        rows.append((new, s - new, i + new - gone, r + gone))
    return rows


def test_drawn_epidemics_keep_their_people_and_end_as_real_ones_do():
    rng = np.random.default_rng(0)
    c, real = rng.normal(size=(200, 1)), np.array([outbreak(0, rng) for _ in range(1000)])
    dynamics = learnt(np.array([outbreak(one, rng) for (one,) in c], float), c)
    start = reading(np.eye(STEPS)[:1], [0.0], None, 0, 10)
    drawn = filtered(dynamics, np.zeros((10, 1)), [start], 100, 100, rng).paths.reshape(real.shape)
    assert drawn.min() == 0 == (drawn % 1).max()
    assert (drawn[:, :, 1:].sum(axis=2) == 100).all()
    np.testing.assert_array_equal(drawn[:, 1:, 0], -np.diff(drawn[:, :, 1]))
    assert stats.ks_2samp(drawn[:, -1, 3], real[:, -1, 3]).statistic < 0.12


def test_a_fixed_sum_is_restored_and_nothing_else_is_touched():
    rng = np.random.default_rng(0)
    runs = np.dstack([rng.multinomial(50, [0.1, 0.2, 0.7], (40, 5)), rng.normal(size=(40, 5))])
    draws = np.dstack([rng.poisson([5, 10, 35], (300, 5, 3)), rng.normal(size=(300, 5))])
    found = conserved(draws, runs)
    assert (found[:, :, :3].sum(axis=2) == 50).all()
    np.testing.assert_array_equal(found[:, :, [0, 1, 3]], draws[:, :, [0, 1, 3]])
    assert relation(runs[:, 0, :2], runs[:, 0, 3]) is None


def test_first_values_that_follow_from_a_parameter_are_drawn_exactly():
    prior, rng = Prior({"ill": stats.lognorm(0.8, scale=20)}), np.random.default_rng(0)
    functions = Functions.of(c := rng.normal(size=(80, 1)), np.ones(80, bool), curves(prior))
    ill, dictionary = prior.from_normal(c).round(), Dictionary(functions(c), functions.owners, functions.costs)
    opening = Opening.of(np.c_[500 - ill, ill], dictionary)
    well, drawn = opening.draw(functions(np.array([[-1.0], [1.5]])), 50, np.array([0, np.inf]), rng)
    assert np.abs(drawn - 20 * np.exp([[-0.8], [1.2]])).max() < 1.5
    assert (well + drawn == 500).all()
