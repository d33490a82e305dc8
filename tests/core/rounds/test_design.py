import numpy as np
import pytest
from scipy import stats

from sre_core import Prior
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.rounds.design import Design, Round
from sre_core.rounds.plan import Plan


def plan(prior, z, number=1, purpose="fit", **drawn):
    return Plan(number, purpose, np.arange(len(z)), np.arange(len(z)), prior.from_normal(z), z, **drawn)


def design(prior, plans, earlier):
    return Design(prior, [Round.of(one, prior, earlier) for one in plans])


def normal(n, d=1):
    return np.random.default_rng(n).standard_normal((n, d))


def test_a_widened_prior_gets_its_new_runs_outside_the_old_one():
    old, new = (Prior({"a": stats.uniform(0, width), "b": stats.norm()}) for width in (1, 3))
    plans = [plan(old, normal(100, 2))]
    before = design(new, plans, [old])
    assert before.intensity(np.array([[-1.0, 0], [1, 0]])) == pytest.approx([300, 0])
    assert before.shortfall(60) == pytest.approx(40, abs=1)
    z, level = before.fill(40, np.random.default_rng(0))
    assert level == pytest.approx(60, abs=1)
    assert stats.kstest(new.from_normal(z)[:, 0], stats.uniform(1, 2).cdf).pvalue > 0.01
    after = design(new, [*plans, plan(new, z, 2, level=level)], [old])
    assert after.shortfall(level) == 0
    assert after.intensity(np.array([[-1.0, 0], [1, 0]]), [0.5, 0.5]) == pytest.approx([150, level / 2])


@pytest.mark.parametrize(
    "chain",
    [
        [stats.norm(0, 1), stats.norm(1, 2), stats.uniform(-2, 6)],
        [stats.uniform(0, 1), stats.beta(0.5, 0.5), stats.gamma(2, scale=0.5)],
        [stats.randint(0, 10), stats.randint(5, 30), stats.poisson(12)],
    ],
    ids=["normal", "bounded", "whole"],
)
def test_the_intensity_predicts_where_the_runs_of_three_priors_lie(chain):
    priors, rng = [Prior({"a": one}) for one in chain], np.random.default_rng(0)
    region = Mixture(np.ones(1), (Gaussian(np.array([0.8]), np.array([[0.4]])),))
    plans = [plan(priors[0], normal(3000)), plan(priors[0], region.draw(3000, rng), 2, proposal=region)]
    for prior in priors[1:]:
        z, level = design(prior, plans, priors).fill(3000, rng)
        plans.append(plan(prior, z, len(plans) + 1, level=level))
    last, grid = design(priors[-1], plans, priors), (np.arange(20_000) + 0.5) / 20_000
    edges = np.unique(chain[-1].cdf(chain[-1].ppf(np.linspace(0, 1, 9)[1:-1])))
    intensity = last.intensity(stats.norm.ppf(grid)[:, None])
    expected = np.bincount(np.digitize(grid, edges), intensity) / len(grid)
    found = np.bincount(np.digitize(stats.norm.cdf(np.concatenate([one.z[:, 0] for one in last.rounds])), edges))
    assert (np.abs(found - expected) < 4 * np.sqrt(expected)).all()
    assert intensity.min() == pytest.approx(level)


def test_runs_far_in_the_tail_of_a_sharper_prior_are_left_out_not_moved():
    old, new = Prior({"a": stats.norm()}), Prior({"a": stats.norm(0, 0.02)})
    (seen,) = design(new, [plan(old, normal(200))], [old]).rounds
    assert seen.inside.tolist() == (np.abs(seen.plan.theta[:, 0]) < 0.16).tolist()
    np.testing.assert_allclose(new.from_normal(seen.z), seen.plan.theta[seen.inside])
    assert new.to_normal(np.array([[-1.0], [1.0]]), np.random.default_rng(0)).ravel().tolist() == [-8, 8]


def test_runs_of_an_unknown_design_still_show_their_gaps():
    old, new = Prior({"a": stats.uniform(1, 1)}), Prior({"a": stats.uniform(0, 3)})
    for purpose in ("fit", "import"):
        z, _ = design(new, [plan(old, normal(100), purpose=purpose)], []).fill(40, np.random.default_rng(0))
        assert (np.abs(new.from_normal(z) - 1.5) > 0.4).all()
    assert design(new, [plan(new, normal(100), purpose="import")], []).shortfall(100) == 0
