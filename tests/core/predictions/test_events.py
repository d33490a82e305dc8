from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sre_core.predictions.events import Event, is_event
from sre_core.predictions.past import Known

GRID = (np.arange(1000) + 0.5) / 1000


def known(x):
    return Known(x, np.zeros((len(x), 1)), np.zeros((len(x), 1)))


def fitted(seed, runs=200):
    """The value is 7 with chance Φ(2x₀), and else 3."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(runs, 4))
    return Event.of(known(x), np.where(2 * x[:, 0] > rng.normal(size=runs), 7, 3))


def case(first):
    return known(np.tile([first, 0, 0, 0], (len(GRID), 1)))


def test_the_chance_is_near_the_true_one_and_an_unlikely_outcome_is_not_ruled_out():
    at = np.array([-0.8, -0.4, 0, 0.4, 0.8])
    found = np.array([[(event.draw(case(x), GRID) == 7).mean() for x in at] for event in map(fitted, range(5))])
    assert found.mean(axis=0) == pytest.approx(stats.norm.cdf(2 * at), abs=0.06)
    assert 0.01 < found.min() < found.max() < 0.99


def test_a_run_that_beat_the_odds_leads_the_draws_that_do():
    event = fitted(0)
    ranks, yes = event.ranks(np.random.default_rng(0)), event.values == 7
    assert ranks[yes & (event.chances < 0.3)].min() > 0.6
    assert ranks[~yes & (event.chances > 0.7)].max() < 0.4


def test_the_record_fails_a_fit_that_is_sure_and_wrong_near_the_case():
    event = fitted(0)
    assert not event.record(case(0)).too_narrow
    assert replace(event, parts=[replace(one, chances=np.zeros(200)) for one in event.parts]).record(case(0)).too_narrow


def test_an_outcome_must_come_twice_to_be_learnt():
    assert [is_event(np.array(one)) for one in ([0, 0, 0, 1], [0, 0, 1, 1], [0, 0], [0, 0, 1, 1, 2, 2])] == [0, 1, 0, 0]
    event = Event.of(known(np.random.default_rng(0).normal(size=(30, 4))), (np.arange(30) % 25 == 0).astype(float))
    assert 0 < event.draw(case(0), GRID).mean() < 0.25


def test_an_outcome_that_no_run_like_the_case_has_gets_a_chance_near_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 3))
    known, case = (Known(own, own[:, :0], 0 * own[:, :1]) for own in (x, np.tile([-1.0, 0.3, 0], (1000, 1))))
    event = Event.of(known, 1.0 * (x[:, 0] > 0.5))
    assert event.draw(case, (np.arange(1000) + 0.5) / 1000).mean() < 0.01


def test_the_linear_fit_has_a_say_only_where_it_fits():
    x = np.random.default_rng(0).normal(size=(200, 4))
    assert fitted(0).shares[1] > 0.3
    assert Event.of(known(x), 1.0 * (np.abs(x[:, 0]) < 0.7)).shares[1] < 0.05
