import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sre_core import InputError, Prior, fit, simulate
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.rounds.plan import prior_draws
from sre_core.rounds.proposal import cover
from sre_core.rounds.schedule import default_rounds, extend
from sre_core.rounds.sobol import spread_over


def test_four_rounds_keep_both_modes():
    prior, rng = Prior({"a": stats.norm(np.log(4) / 2)}), np.random.default_rng(0)
    observed, theta, series, proposal = 1 + 0.2 * (-1) ** np.arange(10), [], [], None
    for _ in range(4):
        theta.append((proposal or prior).sample(60, rng))
        series.append(simulate(lambda p, rng: p["a"] ** 2 + 0.2 * rng.normal(size=10), prior, theta[-1], rng))
        estimator = fit(prior, np.concatenate(theta), np.concatenate(series), proposal=proposal)
        proposal = estimator.propose(observed)
    draws = estimator.posterior(observed).draws.a
    assert (draws < 0).mean() == pytest.approx(0.2, abs=0.1)
    assert draws.abs().std() == pytest.approx(0.2 / 10**0.5 / 2, rel=0.5)
    with pytest.raises(InputError, match="aimed at another observation"):
        estimator.posterior(observed + 1)
    with pytest.raises(InputError, match="made under another prior"):
        fit(Prior({"a": stats.norm()}), np.concatenate(theta), np.concatenate(series), proposal=proposal)


def test_a_proposal_splits_only_where_there_are_modes():
    rng = np.random.default_rng(0)
    assert len(cover(rng.gamma(3, size=(2000, 2))).components) == 1
    two = cover(rng.normal(size=(2000, 2)) + 12 * (np.arange(2000) < 400)[:, None])
    assert sorted(two.weights) == pytest.approx([0.325 / 1.25, 0.925 / 1.25])
    assert two.contains(np.array([[0, 0], [6, 6], [12, 12]])).tolist() == [True, False, True]


@given(st.integers(20, 5000), st.integers(0, 5000), st.integers(1, 4), st.booleans())
def test_a_larger_budget_only_appends_rounds(budget, extra, d, declared):
    first = extend([], budget, default_rounds(budget, d, declared), d)
    second = extend(first, budget + extra, default_rounds(budget + extra, d, declared), d)
    assert (sum(first), sum(second)) == (budget, budget + extra)
    assert len(first) == default_rounds(budget, d, declared)
    assert first[0] >= 20
    assert min(first) >= (12 if declared else 20)
    assert second[: len(first)] == first
    assert extend(second, budget, 1, d) == first


def test_draws_fill_the_space_and_each_depends_on_its_index_alone():
    z = prior_draws(3, np.arange(64), 4)
    assert (np.sort((stats.norm.cdf(z) * 64).astype(int), axis=0) == np.arange(64)[:, None]).all()
    np.testing.assert_array_equal(prior_draws(3, np.array([40, 7]), 4), z[[40, 7]])
    assert stats.kstest([prior_draws(seed, np.array([0]), 2)[0, 1] for seed in range(200)], "norm").pvalue > 0.01
    two = Mixture(np.array([0.25, 0.75]), tuple(Gaussian(np.array([at, 0.0]), np.eye(2)) for at in (-9, 9)))
    assert (spread_over(two, 64, np.random.default_rng(0))[:, 0] < 0).sum() == 16
