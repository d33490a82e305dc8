"""The filter, against a dense Gaussian, a grid, and the families themselves."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from sre_core.model_error.densities import KINDS
from sre_core.model_error.filtering import Cells, Curves, Errors, log_likelihood
from sre_core.model_error.paths import departures, onward
from sre_core.model_error.scales import Scale
from sre_core.series.values.noise import FAMILIES, log_chance

SETTINGS = {"normal": 0.3, "lognormal": 0.3, "poisson": 1.0, "negative-binomial": 0.05, "binomial": 60.0}
TIMES = np.r_[0:20, 25:45:2].astype(float)


def single(family, y, centre, high=None):
    n = len(y)
    kinds, high = np.array([KINDS.index(family)]), y if high is None else high
    cells = Cells(y[None], high[None], TIMES[:n], np.zeros(n, dtype=int), kinds, np.ones(1))
    k = np.array([[SETTINGS[family]]])
    return cells, Curves(centre[None], np.ones((1, n)), *np.zeros((2, 1, n)), np.ones(1), np.zeros((n, 0)), k)


def errors(size, memory=8.0, share=0.0, count=1, lasting=0.0):
    return Errors(np.tile(size, (count, 1)), np.full(count, memory), np.full(count, share), np.full(count, lasting))


def law(family, eta):
    m = eta if family == "normal" else expit(eta) if family == "binomial" else np.exp(eta)
    found, arguments = FAMILIES[family].law(m, np.full(np.shape(m), SETTINGS[family]))
    return found(*arguments), m


def drifting(family, seed):
    rng, centre = np.random.default_rng(seed), np.linspace(-1, 1 if family == "binomial" else 4, len(TIMES))
    return law(family, centre + onward(errors(0.4), 0, TIMES, rng)[0])[0].rvs(random_state=rng).astype(float), centre


def by_grid(family, y, centre, size, memory, share):
    d = np.linspace(-4, 4, 801) * size
    belief, total = stats.norm.pdf(d, 0, size), 0.0
    belief /= belief.sum()
    for value, middle, gap in zip(y, centre, np.diff(TIMES, append=99), strict=True):
        density, _ = law(family, middle + d)
        if FAMILIES[family].counts:
            edges = np.clip([value - 0.5, value + 0.5], 1e-300, 60 - 1e-12 if family == "binomial" else None)
            edges = np.log(edges / (60 - edges) if family == "binomial" else edges)
            sound, wild = density.pmf(value), np.diff(stats.cauchy.cdf(edges[:, None], middle + d), axis=0)[0]
        elif family == "lognormal":
            sound, wild = density.pdf(value), stats.cauchy.pdf(np.log(value), middle + d) / value
        else:
            sound, wild = density.pdf(value), stats.cauchy.pdf(value, middle + d)
        parts = (1 - share) * sound * belief, share * wild * belief
        total, belief = total + np.log(np.sum(parts)), 0
        for part, kept in zip(parts, np.exp(-gap / memory) * np.array([1, 0]), strict=True):
            steps = stats.norm.pdf(d, kept * d[:, None], size * np.sqrt(1 - kept**2))
            belief = belief + part @ (steps / steps.sum(axis=1, keepdims=True)) / np.sum(parts)
    return total


@pytest.mark.parametrize("family", KINDS)
def test_without_error_it_is_the_family_itself(family):
    y, centre = drifting(family, 0)
    exact = FAMILIES[family].log_density(y, law(family, centre)[1], np.full(len(y), SETTINGS[family])).sum()
    assert log_likelihood(*single(family, y, centre), errors(0.0)).item() == pytest.approx(exact, abs=1e-8)


@pytest.mark.parametrize("family", KINDS)
def test_it_agrees_with_a_grid(family):
    y, centre = drifting(family, 1)
    y[12] = 60 if family == "binomial" else 10 * y[12] + 8
    found = log_likelihood(*single(family, y, centre), errors(0.4, 8, 0.02)).item()
    assert found == pytest.approx(by_grid(family, y, centre, 0.4, 8, 0.02), abs=0.5)


@pytest.mark.parametrize(("family", "tolerance"), [("normal", 1e-8), ("lognormal", 1e-8), ("poisson", 0.15)])
def test_a_bound_counts_by_its_chance(family, tolerance):
    low, high, centre = np.array([-np.inf, 22]), np.array([19.0, np.inf]), np.log([20.0, 20.0])
    centre = np.exp(centre) + 0.5 if family == "normal" else centre
    exact = log_chance(FAMILIES[family], low, high, law(family, centre)[1], np.full(2, SETTINGS[family])).sum()
    found = log_likelihood(*single(family, low, centre, high), errors(0.0)).item()
    assert found == pytest.approx(exact, abs=tolerance)


@pytest.mark.parametrize("family", KINDS)
def test_noise_that_lasts_is_a_gaussian_with_that_correlation(family):
    """For counts that are large enough to be near Gaussian."""
    rng, centre = np.random.default_rng(0), np.linspace(-0.3, 0.3, 30) + 6 * (family != "binomial")
    (density, m), k = law(family, centre), SETTINGS[family]
    slope = {"normal": 1, "binomial": k * m * (1 - m)}.get(family, m)
    variance = np.full(30, k**2) if "normal" in family else density.var() / slope**2
    load = np.sqrt(0.01**2 + 0.8 * variance)
    whole = load * np.exp(-np.abs(TIMES - TIMES[:, None]) / 8) * load[:, None] + np.diag(0.2 * variance)
    eta = rng.multivariate_normal(centre, whole)
    y = law(family, eta)[1] * (k if family == "binomial" else 1)
    slopes = {"normal": 1 + 0 * y, "binomial": y * (1 - y / k)}.get(family, y)
    cells, curves = single(family, y, centre)
    found = log_likelihood(cells, curves._replace(noise=variance[None]), errors(0.01, lasting=0.8)).item()
    exact = stats.multivariate_normal(centre, whole).logpdf(eta) - np.log(slopes).sum()
    assert found == pytest.approx(exact, abs=0.5 if FAMILIES[family].counts else 1e-8)


def test_two_channels_with_shared_factors_are_one_gaussian():
    rng, times, channel = np.random.default_rng(0), np.r_[TIMES[:12], TIMES[15:]], np.repeat([0, 1], [12, 15])
    centre, load, own = rng.normal(size=27), rng.uniform(0.5, 2, 27), rng.uniform(0.1, 0.3, 27)
    factors, sizes, sds, y = rng.normal(size=(27, 3)), np.array([0.5, 0.2]), np.array([0.3, 0.1]), rng.normal(size=27)
    drift = np.exp(-np.abs(times - times[:, None]) / 8) * (channel == channel[:, None]) * sizes[channel] ** 2
    shared = own[:, None] * factors
    whole = load * drift * load[:, None] + 2 * shared @ shared.T + np.diag(own**2 + sds[channel] ** 2)
    cells = Cells(y[None], y[None], times, channel, np.zeros(2, dtype=int), np.ones(2))
    curves = Curves(centre[None], load[None], own[None], 0 * own[None], np.array([2.0]), factors, sds[None])
    exact = stats.multivariate_normal(centre, whole).logpdf(y)
    assert log_likelihood(cells, curves, errors(sizes)).item() == pytest.approx(exact, abs=1e-8)

    draws = departures(cells, 0, curves.take(np.zeros(20_000, dtype=int)), errors(sizes, count=20_000), rng).drift
    gain = np.linalg.solve(whole, load[:, None] * drift).T
    np.testing.assert_allclose(draws.mean(axis=0), gain @ (y - centre), atol=0.01)
    np.testing.assert_allclose(np.cov(draws.T), drift - gain @ (load[:, None] * drift), atol=0.005)


@pytest.mark.parametrize("row", [0, 12, 29])
def test_an_outlier_is_found_wherever_it_lies(row):
    y, centre = drifting("lognormal", 2)
    y[row] *= 30
    cells, curves = single("lognormal", y, centre)
    found = departures(cells, 0, curves, errors(0.4, 8, 0.02), np.random.default_rng(0))
    assert np.flatnonzero(found.outlying[0] > 0.5).tolist() == [row]


def test_a_jump_of_the_drift_is_not_a_string_of_outliers():
    y = 0.01 * np.random.default_rng(0).standard_normal(30) + (np.arange(30) >= 10)
    cells, curves = single("normal", y, np.zeros(30))
    curves = curves._replace(k=np.array([[0.01]]))
    many = curves.take(np.zeros(200, dtype=int))
    found = departures(cells, 0, many, errors(1.0, 3000, 0.02, 200), np.random.default_rng(0))
    np.testing.assert_allclose(found.drift.mean(axis=0)[11:], 1, atol=0.03)
    assert set(np.flatnonzero(found.outlying[0] > 0.5)) <= {9, 10}


def test_a_drift_goes_on_from_where_it_was():
    paths = onward(
        errors(0.5, count=40_000), 0, np.array([2.0, 50.0]), np.random.default_rng(0), (0.0, np.ones(40_000))
    )
    np.testing.assert_allclose(paths.mean(axis=0), np.exp(-np.array([2, 50]) / 8), atol=0.01)
    np.testing.assert_allclose(paths.var(axis=0), 0.25 * (1 - np.exp(-np.array([4, 100]) / 8)), atol=0.01)


@pytest.mark.parametrize("y", [np.sin(np.arange(50.0)), np.array([3.0])])
def test_a_plain_scale_follows_the_unit(y):
    small, large = (Scale.of("plain", factor * y[None]) for factor in (1, 1000))
    assert (large.least, large.unit) == pytest.approx((1000 * small.least, 1000 * small.unit))
