import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sre_core import Posterior, Study
from sre_core.checks.predictive import QUANTILES, Band
from sre_core.measurement.dense import Dense
from sre_core.predictions.outputs import emulated
from sre_core.run.concluding.bands import predictive
from sre_core.run.experiment import Experiment
from sre_core.series.labelled import Series
from sre_core.store.folder import RunFolder

T = np.arange(30.0)


def curve(z, rng):
    return np.exp(3 + z[:, :1] - ((T - 15 - 3 * z[:, 1:]) / 6) ** 2)


def counts(z, rng):
    return rng.poisson(curve(z, rng)).astype(float)


def volatility(z, rng):
    return np.exp(z[:, :1]) * rng.standard_normal((len(z), len(T)))


@pytest.mark.parametrize("model", [curve, counts, volatility])
def test_an_emulator_of_the_priors_runs_gives_a_narrow_posteriors_bands(model):
    rng = np.random.default_rng(0)
    z, draws = rng.normal(size=(100, 2)), [0.8, -0.5] + 0.15 * rng.normal(size=(2000, 2))
    z = z[np.linalg.norm(z - [0.8, -0.5], axis=1).argsort()]
    (found,), fresh = emulated(z, [model(z, rng)], draws, rng), model(draws, rng)
    (low, high), exact = (np.quantile(x, [0.05, 0.95], axis=0) for x in (found, fresh))
    held, due = (np.mean((a <= fresh) & (fresh <= b)) for a, b in ((low, high), exact))  # Counts tie, so over 90%.
    assert held == pytest.approx(due, abs=0.04)
    assert np.sum(high - low) / np.ptp(exact, axis=0).sum() == pytest.approx(1, abs=0.2)


def test_bands_match_a_known_answer_and_say_when_they_are_only_the_nearest_runs(bench, run):
    run(method="k2")
    experiment, (mean, sd) = Experiment(Study.load(bench.study), RunFolder(bench.out)), bench.exact()
    z = mean + sd * np.random.default_rng(0).normal(size=(2000, 2))
    found = predictive(experiment, Posterior(pd.DataFrame(z), z, 2000, True), [])
    assert (found.basis, found.runs) == ("emulator", 40)
    exact = stats.norm(mean[0] - 0.2 * mean[1], 0.55).ppf(QUANTILES)
    assert found.bands[0].quantiles.mean(axis=1) == pytest.approx(exact, abs=0.2)
    assert predictive(experiment, Posterior(pd.DataFrame(z + 4), z + 4, 2000, True), []).basis == "nearest"


def doubled(series, params, rng):
    return series.assign(x=2 * series.x)


@pytest.mark.parametrize(
    ("measurement", "times", "values"),
    [
        (None, range(7, 29), range(7, 29)),
        ({"x": {"over": "sum"}}, [7, 14, 21, 28], [28, 77, 126, 175]),
        ({"python": doubled}, range(7, 29), range(14, 58, 2)),
    ],
)
def test_a_measurement_is_taken_in_the_gaps_too(measurement, times, values):
    observed, prior = pd.DataFrame({"time": [7, 14, 28], "x": 1}), {"a": stats.norm()}
    study, output = Study(None, prior, observed, measurement=measurement), Series(T, ("x",), T[:, None])
    dense = Dense.of(study.measurement, [output], {"a": 0}, None)
    assert dense.times[0].tolist() == list(times)
    assert dense.draw(np.array([dense.latent(output)]), {}, np.random.default_rng(0))[0].tolist() == list(values)


def test_a_long_series_band_pools_its_stretches_and_keeps_its_gaps():
    times = np.r_[0:2000, 3000:5000].astype(float)
    band = Band.of(times, times / 1000 + np.random.default_rng(0).normal(size=(200, len(times))))
    assert len(band.times) <= 400
    assert not ((band.times > 2000) & (band.times < 3000)).any()
    assert np.abs(band.quantiles - band.times / 1000 - stats.norm.ppf(QUANTILES)[:, None]).mean() < 0.04
