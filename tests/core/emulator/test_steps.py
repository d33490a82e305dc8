"""The step model's arithmetic against plain computations, and its search on series whose form is known."""

from itertools import product

import numpy as np
import pytest
from scipy import integrate, signal, special, stats

from sre_core import Prior
from sre_core.emulator.steps import lanes
from sre_core.emulator.steps.form import SHARED, Form
from sre_core.emulator.steps.history import History, partners
from sre_core.emulator.steps.part import Kind
from sre_core.emulator.steps.scale import Scale
from sre_core.emulator.steps.taps import choose_taps, tapped
from sre_core.emulator.steps.terms import plain
from sre_core.estimators.heads import step
from sre_core.estimators.heads.base import EveryRun, Seen
from sre_core.estimators.space import Space, curves
from sre_core.regression.coefficients import Coefficients, Dictionary, Local, fitted
from sre_core.regression.functions import Functions
from sre_core.series.layout import Layout

NORMAL = [(Kind.MEAN, 0), (Kind.SIZE, 0), (Kind.TAIL, -6), (Kind.SHIFT, 0), (Kind.SPREAD, 0)]


def model(*channels, shared=((Kind.ODDS, 0),)):
    """From each channel's (kind, value), with constant terms."""
    rows = [(c, *row) for c, own in enumerate(channels) for row in own] + [(SHARED, *row) for row in shared]
    channel, kind, value = np.array(sorted(rows, key=lambda row: row[:2])).T
    return Form(channel.astype(int), kind.astype(int), plain(*[0] * len(rows))), value[None, :, None]


def given(form, x, scale=None):
    """For series (n, steps, channels), in which NaN is a gap."""
    cells = [(scale or Scale()).cells(np.nan_to_num(own)) for own in np.moveaxis(x, 2, 0)]
    cells = [one._replace(counted=1.0 * np.isfinite(own)) for one, own in zip(cells, np.moveaxis(x, 2, 0), strict=True)]
    return cells, [part.values(np.ones((*x.shape[:2], 1), np.float32)) for part in form.parts]


def log_likelihood(form, beta, x, scale=None):
    return form.log_likelihoods(*given(form, x, scale), beta)[:, 0]


def test_the_vectorised_exponential_is_the_librarys():
    sizes = np.linspace(-10, 8, 999)[None, :, None]
    np.testing.assert_allclose(lanes.precisions(sizes, np.zeros((1, 1))), np.exp(-sizes), rtol=1e-11)


def test_with_no_skew_the_law_is_all_but_students():
    x, tail = np.linspace(-6, 6, 25), special.logit(0.2 / 0.6)
    form, beta = model([(Kind.TAIL, tail) if kind == Kind.TAIL else (kind, 0) for kind, _ in NORMAL])
    np.testing.assert_allclose(log_likelihood(form, beta, x[:, None, None]), stats.t(5).logpdf(x), rtol=0.015)


def test_a_skewed_law_with_jumps_has_a_mass_of_one_and_its_bins_hold_their_share():
    more = [(Kind.SKEW, 0.4), (Kind.JUMP, -3), (Kind.WILDNESS, 0.3), (Kind.RARITY, 1.5)]
    (form, beta), x = model([*NORMAL, *more]), np.linspace(-20.5, 20.5, 4101)
    below = integrate.cumulative_trapezoid(np.exp(log_likelihood(form, beta, x[:, None, None])), x, initial=0)
    assert below[-1] == pytest.approx(1, abs=1e-3)
    counts = np.arange(-2.0, 4)[:, None, None]
    chances = np.exp(log_likelihood(form, beta, counts, Scale(grid=1, floor=-2, ceiling=3)))
    np.testing.assert_allclose(chances, np.diff([0, *np.interp(np.arange(-1.5, 3), x, below), 1]), atol=1e-3)


def test_an_atom_takes_its_chance_from_the_rest():
    (form, beta), scale = model([*NORMAL, (Kind.ATOM, special.logit(0.3))]), Scale(grid=1, floor=0, atom=0)
    chances = np.exp(log_likelihood(form, beta, np.arange(9.0)[:, None, None], scale))
    np.testing.assert_allclose([chances[0], chances.sum()], [0.3 + 0.7 * stats.norm.cdf(0.5), 1], atol=1e-3)


def test_the_memory_is_an_arma_filter():
    x = np.random.default_rng(0).normal(size=30)
    form, beta = model([*NORMAL, (Kind.ECHO, 0.6), (Kind.FIRST, 0.3), (Kind.SECOND, -0.2)])
    first, second = np.tanh([0.3, -0.2])
    expected = signal.lfilter([1, -0.6], [1, first * (1 + second), second], x)
    np.testing.assert_allclose(form.shocks(*given(form, x[None, :, None]), beta)[0][0].ravel(), expected)


def test_a_shared_level_with_gaps_equals_the_dense_gaussian():
    x, loadings = np.random.default_rng(0).normal(size=(12, 2)), np.array([0.9, -0.6])
    x[3, 0] = x[7] = np.nan
    shared = [(Kind.ODDS, 0), (Kind.INERTIA, special.logit(0.8)), (Kind.DOUBT, 30)]
    form, beta = model(*([*NORMAL, (Kind.LOADING, one)] for one in loadings), shared=shared)
    covariance = np.kron(0.8 ** np.abs(np.subtract.outer(range(12), range(12))), np.outer(loadings, loadings))
    seen = np.isfinite(x.ravel())
    exact = stats.multivariate_normal(cov=(covariance + np.eye(24))[np.ix_(seen, seen)]).logpdf(x.ravel()[seen])
    assert log_likelihood(form, beta, x[None])[0] == pytest.approx(exact, abs=0.05)


def test_a_shared_chain_equals_a_sum_over_paths():
    x, shifts = np.random.default_rng(0).normal(size=(6, 2)), np.array([[-1, 1], [0.5, 0]])
    channels = [[*NORMAL[:3], *((Kind.SHIFT, s) for s in own), (Kind.SPREAD, 0), (Kind.SPREAD, 0)] for own in shifts]
    form, beta = model(*channels, shared=[(Kind.ODDS, np.log(3)), (Kind.ODDS, 0), (Kind.LEAVING, special.logit(0.4))])
    moves, paths = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array(list(product((0, 1), repeat=6)))
    chances = np.where(paths[:, 0], 0.25, 0.75) * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    exact = np.log(chances @ stats.norm.pdf(x, shifts.T[paths]).prod(axis=(1, 2)))
    assert log_likelihood(form, beta, x[None])[0] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("coupling", [[], [(Kind.SWAY, 0.3)]])
def test_the_scores_add_up_to_the_likelihoods_slope(coupling):
    x = np.random.default_rng(0).normal(size=(3, 20, 2))
    own = [*NORMAL, (Kind.ECHO, 0.4), (Kind.POWER, 0.3), (Kind.CALM, 0), (Kind.RATE, -1), (Kind.SLOPE, 0.1), *coupling]
    form, beta = model(own, own[:6], shared=[(Kind.ODDS, 0), *[(Kind.PACE, 0)] * len(coupling)])
    steps = 1e-4 * np.eye(len(form.kinds))
    ahead, behind = (form.log_likelihoods(*given(form, x), beta + side * steps) for side in (1, -1))
    scores = form.scores(*given(form, x), np.repeat(beta, 3, axis=0))
    np.testing.assert_allclose(scores.sum(axis=1), (ahead - behind) / 2e-4, atol=0.02)


def test_a_coefficient_keeps_only_the_functions_that_it_depends_on():
    rng = np.random.default_rng(0)
    c = rng.normal(size=(300, 4))
    functions = Functions.of(c, np.ones(300, bool), curves(Prior({name: stats.norm() for name in "abcd"})))
    dictionary, truth = (
        Dictionary(functions(c), functions.owners, functions.costs),
        np.c_[1 + c[:, 2], 0.5 + 0 * c[:, 0]],
    )
    local = Local(100 * (truth + rng.normal(0, 0.1, truth.shape)), np.tile(100 * np.eye(2), (300, 1, 1)))
    weights = fitted(Coefficients.none(dictionary).added(np.zeros(2), 2), local).weights
    assert np.abs(dictionary.psi @ weights.T - truth).mean() < 0.015
    assert (weights != 0).sum() <= 4


def test_a_long_lag_is_found_though_its_sign_differs_between_runs():
    rng = np.random.default_rng(0)
    y = np.array([signal.lfilter([1], [1, *[0] * 16, a], rng.normal(size=90)) for a in rng.uniform(-0.6, 0.6, 60)])
    past = np.c_[np.zeros(60), y[:, :-1]][:, :, None]
    assert choose_taps(y, past)[2].tolist() == [0, 17, 17]
    lag, total = tapped(past, np.array([[0, 17, 17], [0, 1, 3]]))
    np.testing.assert_allclose([lag[:, 40], total[:, 40]], [y[:, 23], y[:, 37:40].mean(axis=1)])


def test_a_steps_features_never_see_it_or_a_filled_gap():
    rng = np.random.default_rng(0)
    series, mask = rng.normal(size=(30, 20, 2)), rng.uniform(size=(20, 2)) < 0.7
    mask[10] = True
    changed = np.where(mask & (np.arange(20) < 10)[:, None], series, rng.normal(size=series.shape))
    history = History.of(series, Layout(np.arange(20.0), mask), partners(series)[0], [Scale(), Scale()])
    upto = mask[:11, 0].sum()
    np.testing.assert_array_equal(history(series)[:, :upto], history(changed)[:, :upto])
    assert (history(series)[:, upto] != history(changed)[:, upto]).any()


def test_the_scale_suits_the_support():
    e = np.random.default_rng(0).normal(size=(50, 60))
    assert Scale.of(special.expit(2 * e)).share
    assert 0 < Scale.of(np.exp(e)).knee < np.exp(e).min()
    assert Scale.of((4 * e).round() / 4).grid == 0.25
    zeros, capped = Scale.of(e.clip(0)), Scale.of(e.clip(max=0.8))
    assert (zeros.floor, zeros.atom, zeros.ceiling, capped.ceiling, capped.knee) == (0, 0, None, 0.8, 0)
    assert zeros.knee == 0 < Scale.of(np.exp(e) * (e > -0.5)).knee


FORCING = np.random.default_rng(1).gamma(0.5, 1, 80)


def forced(a, b, rng):
    return signal.lfilter([1], [1, *[0] * 10, -0.4 - 0.2 * a], np.exp(b / 3) * FORCING + rng.normal(0, 0.5, 80))[
        :, None
    ]


def forced_likelihood(x, a, b):
    errors = x - (0.4 + 0.2 * a) * np.r_[np.zeros((11, 1)), x[:-11]] - np.exp(b / 3) * FORCING[:, None]
    return -2 * (errors**2).sum(axis=0)


def switching(a, b, rng):
    state = (rng.random(80) < 0.1).cumsum() % 2 != rng.integers(2)
    return rng.normal(np.outer(state, [1, -1]) * (1.5 + 0.3 * a), 0.6 * np.exp(b / 4))


def switching_likelihood(x, a, b):
    chance, total = 0.5, 0
    for row in x:
        off, on = (
            stats.norm.pdf(row[:, None], np.outer([k, -k], 1.5 + 0.3 * a), 0.6 * np.exp(b / 4)).prod(0) for k in (0, 1)
        )
        total, chance = total + np.log(either := chance * on + (1 - chance) * off), 0.1 + 0.8 * chance * on / either
    return total


def spells(a, b, rng):
    wild = (rng.random(80) < special.expit(a / 2 - 2.5)).cumsum() % 2 != rng.integers(2)
    return rng.normal(0, np.where(wild, 4, 1) * np.exp(b / 3))[:, None]


def spells_likelihood(x, a, b):
    chance, total, leaving = 0.5, 0, special.expit(a / 2 - 2.5)
    for (value,) in x:
        calm, wild = (stats.norm.pdf(value, 0, size * np.exp(b / 3)) for size in (1, 4))
        total += np.log(either := chance * wild + (1 - chance) * calm)
        chance = leaving + (1 - 2 * leaving) * chance * wild / either
    return total


@pytest.mark.parametrize(
    ("run", "likelihood"), [(forced, forced_likelihood), (switching, switching_likelihood), (spells, spells_likelihood)]
)
def test_the_search_comes_near_the_exact_likelihood(run, likelihood):
    prior, rng = Prior({"a": stats.norm(), "b": stats.norm()}), np.random.default_rng(0)
    z, grid = rng.normal(size=(100, 2)), rng.normal(size=(2000, 2))
    series, space = np.array([run(*row, rng) for row in z]), Space.of(z, prior)
    layout, near = Layout(np.arange(80.0), np.ones(series.shape[1:], bool)), np.ones(100, bool)
    ((head, *_),) = step.learn(EveryRun(series, space.white(z), near, near[None], None, layout, space))
    fresh = np.array([run(*row, rng) for row in 0.7 * rng.normal(size=(10, 2))])
    exact = special.log_softmax([likelihood(x, *grid.T) for x in fresh], axis=1)
    ours = special.log_softmax(head.bind(Seen(fresh, space))(space.white(grid))[0], axis=1)
    assert (np.exp(exact) * (exact - ours)).sum(axis=1).mean() < 0.15
