from dataclasses import replace

import numpy as np
import pytest

from sre_core.predictions.conditional import Conditional
from sre_core.predictions.past import Known
from sre_core.predictions.predictor import Predictor, is_beyond
from sre_core.predictions.scoring import coverage_of_draws


def known(x):
    return Known(x, np.zeros((len(x), 1)), np.zeros((len(x), 1)))


def predicted(x, values, at):
    asked, rng = [known(np.tile(at, (2000, 1)))] * len(values), np.random.default_rng(0)
    predictor = Predictor(tuple(Conditional.of(known(x), own[:, None]) for own in values)).tuned(asked)
    trial = predictor.trial(asked, rng)
    record = coverage_of_draws(trial.draws[0], values[0][trial.rows, None])
    return np.hstack(predictor.draw(asked, rng.uniform(size=2000), rng)), record, is_beyond(known(x), asked[0])


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("at", [-1.0, 1.0])
def test_the_spread_follows_a_feature_and_two_parts_keep_their_correlation(rng, at):
    x = rng.normal(size=(200, 2))
    shock = np.exp(x[:, 1]) * rng.normal(size=200)
    draws, record, beyond = predicted(x, [5 * x[:, 0] + shock, -shock], [0.5, at])
    assert draws[:, 0].mean() == pytest.approx(2.5, abs=0.4 * np.exp(at))
    assert draws[:, 0].std() == pytest.approx(np.exp(at), rel=0.3)
    assert np.corrcoef(draws.T)[0, 1] < -0.8
    assert not record.too_narrow
    assert not beyond


def test_an_outcome_with_two_modes_has_nothing_between(rng):
    x = rng.normal(size=(200, 2))
    size = np.where(rng.uniform(size=200) < 1 / (1 + np.exp(-2 * x[:, 0])), rng.normal(500, 10, 200), 0).round()
    draws = predicted(x, [size], [0.0, 0.0])[0]
    assert ((draws > 50) & (draws < 400)).mean() < 0.05
    assert (draws > 250).mean() == pytest.approx(0.5, abs=0.2)


def test_the_trial_fails_if_the_runs_like_the_case_scatter_more_than_those_that_lend_to_them(rng):
    x = np.c_[np.linspace(-2, 2, 400), rng.normal(size=400)][rng.permutation(400)]
    part, asked = Conditional.of(known(x), 50 * x[:, :1] + rng.normal(size=(400, 1))), [known(np.array([[0.7, 0.0]]))]
    wild = replace(part, values=part.values + 3 * (np.abs(x[:, :1] - 0.7) < 0.4) * rng.normal(size=(400, 1)))
    for one in (part, wild):
        trial = Predictor((one,)).trial(asked, rng)
        assert coverage_of_draws(trial.draws[0], one.values[trial.rows]).too_narrow == (one is wild)


def test_a_constant_stays_one_and_a_case_far_from_the_runs_is_noticed(rng):
    draws, _, beyond = predicted(rng.normal(size=(40, 2)), [np.full(40, 3.5)], [9.0, 0.0])
    assert set(draws.ravel()) == {3.5}
    assert beyond


def test_runs_that_all_lie_to_one_side_do_not_lend_their_values(rng, monkeypatch):
    monkeypatch.setattr(Predictor, "_scores", lambda self, trial: np.array([0.5 if self.borrows else 1.0]))
    x = rng.normal(size=(200, 2))
    predictor = Predictor((Conditional.of(known(x), 2 * x[:, :1] + rng.normal(size=(200, 1))),))
    assert [predictor.tuned([known(np.array([[at, 0.0]]))]).borrows for at in (0.0, 2.8)] == [True, False]
