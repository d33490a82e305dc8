"""Each closed form and shortcut, against the plain computation."""

from itertools import starmap

import numpy as np
import pytest
from scipy import optimize, special, stats

from sre_core.arrays import squared_distances
from sre_core.estimators.heads import classifier, features
from sre_core.estimators.pool import views
from sre_core.estimators.pool.weighing import Contest, pool_weights, without_freaks
from sre_core.regression import ridge
from sre_core.regression.gaussian_process import length_scales
from sre_core.regression.lbfgs import descend

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
GRAM = np.exp(-squared_distances(X, X) / 8)
Y = np.sin(X[:, :1]) + 0.1 * RNG.normal(size=(60, 1))


def test_leave_one_out_residuals_equal_refitting(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.1]))
    _, residuals = ridge.ridge(ridge.spectrum(GRAM), Y)
    for i in range(5):
        rest = np.arange(60) != i
        system = np.block([[GRAM[rest][:, rest] + 0.1 * np.eye(59), np.ones((59, 1))], [np.ones((1, 59)), 0]])
        assert residuals[i, 0] == pytest.approx(
            Y[i, 0] - np.r_[GRAM[i, rest], 1] @ np.linalg.solve(system, np.r_[Y[rest, 0], 0]), abs=1e-7
        )


def test_landmarks_approach_the_full_gram_matrix():
    (full, _), (sparse, _) = (ridge.ridge(ridge.spectrum(gram), Y) for gram in (GRAM, GRAM[:, :45]))
    np.testing.assert_allclose(sparse(GRAM[:, :45]), full(GRAM), atol=0.01)


def test_length_scales_find_the_parameter_that_matters():
    relevant, idle = length_scales(X, Y)
    assert idle > 5 * relevant


@pytest.mark.parametrize("negatives", [512, 7])
def test_the_classifiers_gradient_is_that_of_its_loss(negatives, monkeypatch):
    monkeypatch.setattr(classifier, "_NEGATIVES", negatives)
    rng = np.random.default_rng(1)
    phi, psi, weights = rng.normal(size=(20, 3)), rng.normal(size=(20, 4)), rng.normal(size=(3, 4))
    value, gradient = classifier.loss(weights, phi, psi, 0.1)
    numeric = optimize.approx_fprime(weights.ravel(), lambda w: classifier.loss(w.reshape(3, 4), phi, psi, 0.1)[0])
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-5)
    if negatives > 20:
        assert value == pytest.approx(
            -np.diag(special.log_softmax(phi @ weights @ psi.T, axis=1)).mean() + 0.05 * (weights**2).sum()
        )


def test_lbfgs_solves_a_quadratic():
    matrix = GRAM + 0.1 * np.eye(60)
    found = descend(
        lambda x: (x @ matrix @ x / 2 - x @ Y[:, 0], matrix @ x - Y[:, 0]), np.zeros(60), np.diagonal(matrix), 300
    )
    np.testing.assert_allclose(found, np.linalg.solve(matrix, Y[:, 0]), atol=0.02)


def test_nested_student_densities_equal_scipys():
    rng = np.random.default_rng(2)
    covariance, errors = stats.wishart(6, np.eye(3)).rvs(4, rng), rng.normal(size=(4, 1, 3))
    found = features._nested_densities(errors, covariance, 5)[:, 0]
    for k in (1, 2, 3):
        expected = [
            stats.multivariate_t(shape=0.6 * c[:k, :k], df=5).logpdf(e[0, :k])
            for c, e in zip(covariance, errors, strict=True)
        ]
        np.testing.assert_allclose(np.diff(found[:, k - 1]), np.diff(expected), atol=1e-10)


def test_the_pool_cools_an_overconfident_head_and_ignores_noise():
    rng = np.random.default_rng(3)
    z = rng.normal(size=400)
    exact = -(((z + 0.3 * rng.normal(size=400))[:, None] - z) ** 2) / (2 * 0.3**2)
    scores = np.stack([4 * exact, rng.normal(size=(400, 400))])
    scores -= np.diagonal(scores, axis1=1, axis2=2)[:, :, None]
    weights = pool_weights([Contest(scores[:, :, None], np.zeros((400, 1, 400)))])
    np.testing.assert_allclose(weights, [0.25, 0], atol=0.06)


@pytest.mark.parametrize(("wrong", "weight"), [(1, 1), (10, 0)])
def test_a_head_keeps_its_weight_after_one_freak_miss_but_not_after_many(wrong, weight):
    rng = np.random.default_rng(3)
    z = rng.normal(size=100)
    scores = -(((z + 0.3 * rng.normal(size=100))[:, None] - z) ** 2) / (2 * 0.3**2)
    scores[:wrong] = 1e4 * rng.normal(size=(wrong, 100))
    contests = [Contest((scores - np.diagonal(scores)[:, None])[None, :, None], np.zeros((100, 1, 100)))]
    assert pool_weights(contests)[0] < 0.01
    assert pool_weights(without_freaks(contests))[0] == pytest.approx(weight, abs=0.35)


def test_a_view_that_is_no_kernel_is_rejected():
    series = np.random.default_rng(4).normal(size=(60, 60, 1)) * np.exp(X[:, :1, None])
    too_coarse = views.View("level", 1, 30)
    embedding, kernel = views.embed(series, X, np.linspace(0, 1, 60), starmap, [too_coarse, *views.VIEWS[2:]])
    assert embedding.rejected == (too_coarse,)
    assert np.linalg.eigvalsh(kernel).min() > -1e-6 * np.trace(kernel)
    np.testing.assert_allclose(embedding(series[:3]), kernel[:3], rtol=1e-9)


@pytest.mark.parametrize(("noise", "single"), [(1, True), (1e-3, False)])
def test_views_use_single_precision_only_where_it_tells_the_series_apart(monkeypatch, noise, single):
    series = np.sin(np.arange(60) / 5)[:, None] + noise * np.random.default_rng(0).normal(size=(40, 60, 1))
    arguments = views.VIEWS[2:], series, np.linspace(0, 1, 60), starmap, "numba"
    exact = views._grams(*arguments)[0]
    monkeypatch.setattr(views, "_CELLS", 0)
    found = views._grams(*arguments)[0]
    assert np.array_equal(found, exact) != single
    assert (np.abs(found - exact).max(axis=(1, 2)) < 2e-4 * (1 - exact.mean(axis=(1, 2)))).all()
