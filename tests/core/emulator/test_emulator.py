"""The emulator against outputs whose distribution is known."""

import numpy as np
import pytest
from scipy import stats

from sre_core.emulator.channels import Channels
from sre_core.emulator.drawing import Loan, draw, nearest
from sre_core.emulator.factors import factorise
from sre_core.emulator.fitting import Output, Recipe
from sre_core.emulator.link import Chooser, links, straight

T = np.linspace(0, 3, 30)


def mean(z):
    return np.sin(T + z[:, :1] / 2)


def output(z, rng):
    """z₀ shifts a wave, z₁ sets its own noise, and one error is shared by all times."""
    return mean(z) + 0.1 * np.exp(z[:, 1:] / 2) * rng.normal(size=(len(z), 30)) + 0.2 * rng.normal(size=(len(z), 1))


def covariance(at):
    return 0.01 * np.exp(at[1]) * np.eye(30) + 0.04


@pytest.fixture(scope="module")
def fitted():
    z = (rng := np.random.default_rng(0)).normal(size=(200, 2))
    return z, Recipe.of(z, [Output(output(z, rng), straight())]).fit()


@pytest.mark.parametrize("at", [[0.5, -1.0], [-1.0, 1.0]])
def test_its_density_and_its_draws_are_both_the_simulators(fitted, at):
    (z, fit), rng, asked = fitted, np.random.default_rng(1), np.tile(at, (3000, 1))
    x, exact = output(asked, rng), stats.multivariate_normal(mean(asked)[0], covariance(at))
    found = fit.emulator.bind(x)(asked[:1], slice(None))[:, 0] - 30 * np.log(straight().knee)
    assert 0 < np.mean(exact.logpdf(x) - found) < 1.2  # Of 30 values.
    drawn = draw(fit, asked, Loan.of(nearest(asked, z, 80), rng.uniform(size=3000), rng))
    assert drawn.mean(axis=0) == pytest.approx(exact.mean, abs=0.1)
    assert drawn.mean(axis=1).std() == pytest.approx(x.mean(axis=1).std(), rel=0.4)
    assert np.diff(drawn - exact.mean).std() == pytest.approx(np.diff(x - exact.mean).std(), rel=0.15)


def test_woodbury_equals_the_dense_student_t(fitted):
    emulator, z = fitted[1].emulator, np.array([[0.3, 0.2], [-1, 1]])
    x = output(z[[0, 1, 1]], np.random.default_rng(2))
    for found, mu, size, h in zip(emulator.bind(x)(z, slice(None)).T, *emulator(z), strict=True):
        shape = (h * emulator.factors @ emulator.factors.T + np.eye(30)) * np.outer(size, size)
        assert found == pytest.approx(stats.multivariate_t(mu, shape, emulator.degrees).logpdf(emulator.link(x)))


@pytest.mark.parametrize("values", [40, 600])
def test_factor_analysis_finds_one_shared_error_in_noise(values):
    rng, shared = np.random.default_rng(0), np.sin(np.arange(values))
    errors = rng.normal(size=(300, 1)) * shared + rng.normal(0, 0.5, (300, values))
    units, factors = factorise(errors, Channels(np.array([values])))
    assert factors.shape == (values, 1)
    np.testing.assert_allclose(units, 0.5, rtol=0.12)
    np.testing.assert_allclose(np.abs(units * factors[:, 0]), np.abs(shared), atol=0.15)


@pytest.mark.parametrize(("power", "logged"), [(0, False), (1, True)])
def test_the_link_is_a_logarithm_only_if_the_noise_grows_with_the_level(power, logged):
    z = (rng := np.random.default_rng(0)).uniform(-1.7, 1.7, (100, 1))
    level = 100 * (2 + z) * (1 + T)
    x = level + 10 * (level / 100) ** power * rng.normal(size=level.shape)
    low, middle, high = Chooser(z).best(x, links(x))[1](np.array([100.0, 300, 900]))
    assert (high - middle) / (middle - low) == pytest.approx(1 if logged else 3, rel=0.2)


def test_an_output_that_never_varies_stays_as_it_is():
    z = (rng := np.random.default_rng(0)).normal(size=(20, 2))
    constants = np.zeros((20, 4)), np.full((20, 1), 7.0)
    fit = Recipe.of(z, [Output(x, Chooser(z).best(x, links(x))[1]) for x in constants]).fit()
    drawn = draw(fit, z, Loan.of(nearest(z, z, 5), rng.uniform(size=20), rng))
    np.testing.assert_allclose(drawn, np.hstack(constants), atol=1e-9)


def test_before_declared_noise_a_known_start_stays_sharp_however_wild_the_rest():
    def waves(z):
        return z[:, :1] * np.cos(T * 4 * np.exp(z[:, 1:2])) + np.sin(T * 4 * np.exp(z[:, 2:]))

    runs, fresh = np.random.default_rng(0).normal(size=(2, 60, 3))
    emulator = Recipe.of(runs, [Output(waves(runs), straight(), lambda x: np.full(x.shape, 0.01))]).fit().emulator
    errors = np.median(np.abs(emulator.link.back(emulator(fresh).mean) - waves(fresh)), axis=0)
    assert errors[0] < 0.25 * errors[-10:].mean()
