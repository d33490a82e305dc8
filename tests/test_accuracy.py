"""The gate on accuracy: the default method against exact posteriors, on models that each need another part of it.

A figure is KL(exact ‖ ours) in nats, as the mean over 20 observations and a few fits to 100 runs. Each limit lies
above what other seeds give, since another machine's rounding changes a fit as another seed does.
"""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from exact_models import MODELS
from sre_core import Estimator, Prior, Study, fit, run_study
from sre_core.estimators.pool.pooling import HEADS
from support import other_constants

PRIOR = Prior({"a": stats.norm(), "b": stats.norm()})
GATE = {
    "chaos": (0.2, ["steps"]),
    "volatility": (0.6, ["steps"]),
    "moving_average": (0.65, ["steps"]),
    "regimes": (0.35, ["steps"]),
    "pulses": (0.55, ["curve"]),
    "mirrored": (0.32, ["classifier", "features"]),
    "showers": (0.3, ["steps", "classifier", "features"]),
}
"""Each model's limit, and the heads that it cannot do without."""


def seeds(name):
    """On `chaos`, a rare observation loses as much as forty others, which a mean of two fits cannot absorb."""
    return range(4 if name == "chaos" else 2)


def lost(name, seed):
    (run, likelihood), rng = MODELS[name], np.random.default_rng(seed)
    theta, grid = PRIOR.sample(100, rng), PRIOR.sample(2000, rng)
    estimator, found = fit(PRIOR, theta, [run(*row, rng) for row in theta]), []
    for row in 0.7 * PRIOR.sample(20, rng):
        x = run(*row, rng)
        exact, ours = special.log_softmax([likelihood(x, *grid.T), estimator.log_ratio(x, grid)], axis=1)
        found.append(np.exp(exact) @ (exact - ours))
    return np.mean(found), estimator, partial(Estimator.log_ratio, observed=x, theta=grid[:50])


@pytest.mark.parametrize("name", GATE)
def test_a_hundred_runs_come_near_the_exact_posterior(name, tmp_path):
    losses, (estimator, *_), (log_ratio, *_) = zip(*(lost(name, seed) for seed in seeds(name)), strict=True)
    assert np.mean(losses) < GATE[name][0]
    estimator.save(tmp_path)
    expected = log_ratio(estimator)
    with other_constants():  # Another size of chunk rounds single precision differently.
        np.testing.assert_allclose(log_ratio(Estimator.load(tmp_path)), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "pulses")) for name in GATE])
def test_the_gate_trips_without_a_head(name, monkeypatch):
    limit, needed = GATE[name]
    monkeypatch.setattr("sre_core.estimators.pool.pooling.HEADS", {k: v for k, v in HEADS.items() if k not in needed})
    assert np.mean([lost(name, seed)[0] for seed in seeds(name)]) > limit


def outbreak(params, rng):
    return 200 * np.exp(params["a"] / 2 - (np.arange(20) - 10 - 2 * params["b"]) ** 2 / 18)


@pytest.mark.parametrize("declared", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_rounds_with_declared_noise_reach_the_exact_posterior_but_not_without_its_head(declared, monkeypatch, tmp_path):
    heads = {name: learn for name, learn in HEADS.items() if declared or name != "noise"}
    monkeypatch.setattr("sre_core.estimators.pool.pooling.HEADS", heads)
    y = np.random.default_rng(0).poisson(outbreak({"a": 0.5, "b": -0.5}, None))
    study = Study(outbreak, PRIOR, pd.DataFrame({"x": y}), measurement={"x": {"noise": "poisson"}}, budget=60, rounds=2)
    run_study(study, tmp_path, workers=1)
    grid = np.random.default_rng(1).uniform([0.2, -0.8], [0.8, -0.2], (4000, 2))
    likelihood = stats.poisson.logpmf(y, outbreak({"a": grid[:, :1], "b": grid[:, 1:]}, None)).sum(axis=1)
    exact, ours = special.log_softmax([likelihood, Estimator.load(tmp_path).log_ratio(y, grid)], axis=1)
    assert (np.exp(exact) @ (exact - ours) < 0.005) == declared
