"""The built-in models, as the comparison needs them."""

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.fitting import Problem
from sre_core.estimators.runs import Runs
from sre_core.estimators.training import Options
from sre_core.models import Model, get
from sre_core.series.layout import Layout
from sre_core.simulators.inline import simulate


def problem(model: Model, observed: Array) -> Problem:
    layout = Layout(model.times, np.isfinite(observed))
    return Problem(model.prior, layout, observed[None], "signature", 0, Options(summary=model.summary))


def default_observation(model: Model) -> Array:
    """A series at the paper's true value: of 25, the one nearest their median, so not an epidemic that died out."""
    series = simulate(model.simulate, model.prior, np.tile(model.true_value, (25, 1)), 0)
    return series[np.abs(series - np.median(series, axis=0)).sum(axis=(1, 2)).argmin()]


def runs(name: str, budget: int, seed: int) -> Runs:
    """Draws from the prior. A smaller budget gets the first runs of a larger one."""
    model = get(name)
    z = np.random.default_rng([seed, 0]).standard_normal((budget, len(model.prior)))
    theta = model.prior.from_normal(z)
    return Runs(theta, z, simulate(model.simulate, model.prior, theta, np.random.default_rng([seed, 1])))


def distances(name: str, observed: Array, theta: Array, seed: list[int]) -> Array:
    """The Euclidean distance from the observation to one new series per row of θ."""
    model, rng = get(name), np.random.default_rng(seed)
    series = np.array([model.simulate(model.prior.as_dict(values), rng) for values in theta])
    return np.sqrt(((series - observed) ** 2).sum(axis=(1, 2)))
