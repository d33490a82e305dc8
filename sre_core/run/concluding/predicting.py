"""Answering a study's questions from the runs that its folder holds. Nothing here calls the simulator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.allowing.inference import Inference
from sre_core.measurement.channels import PerChannel
from sre_core.measurement.model import Measurement
from sre_core.predictions.answers import Answers, Scenario
from sre_core.predictions.drifting import Drifting, repeated
from sre_core.predictions.effects import usual_quantities
from sre_core.predictions.forecast import Forecast, forecast
from sre_core.predictions.hindsight import scored
from sre_core.predictions.quantities import Quantity, quantities, table
from sre_core.predictions.situation import FEWEST, Situation
from sre_core.predictions.validation import Validation
from sre_core.priors.gaussian import Gaussian
from sre_core.run.experiment import Experiment, measuring_of
from sre_core.run.planning import scenarios
from sre_core.run.preflight import run_length
from sre_core.series.horizon import Horizon
from sre_core.series.labelled import Misfit, Series
from sre_core.series.values.noise import Noise
from sre_core.store.results import earlier_forecasts
from sre_core.store.summary import Caution

_RUNS = 500
"""Those nearest the posterior. The cost of a fit is the cube of their number."""
_DRAWS, _LEAST_DRAWS = 2000, 100
"""In all, and for each series of a panel."""
_WIDER = 1.5
"""The measurement's parameters are drawn for the runs from the posterior, widened so that it lies well inside them."""
_LACKING = 0.1


def answer(experiment: Experiment, inference: Inference) -> tuple[Answers, list[Caution]]:
    """With the warnings that only the folder can give; `Answers` shows the rest."""
    study, seed = experiment.study, experiment.study.inference.seed
    horizon, cautions = run_length.usable(study, [record.series for record in experiment.successes() if record.series])
    ahead = None
    if horizon:
        ahead, lacking = forecast_from(experiment, inference, horizon, np.random.default_rng([seed, 6]))
        cautions += _about_lacking(lacking, ahead)
    validation = None
    if held := Horizon.held_out(study.observation):
        tested = ahead
        if not (horizon and held.matches(horizon)):
            tested, lacking = forecast_from(experiment, inference, held, np.random.default_rng([seed, 6]))
            cautions += [Caution("validation", one.message) for one in _about_lacking(lacking, tested)]
        validation = Validation.of(held, tested.paths) if tested else None
    derived = _quantities(experiment, inference, np.random.default_rng([seed, 7]))
    horizon = horizon if ahead else None
    runs = {
        name: _scenario(experiment, inference, changes, horizon)
        for name, changes in scenarios.asked(experiment).items()
    }
    scores = scored(earlier_forecasts(experiment.folder.path, study.observation.digest), study.observation)
    return Answers(study.observation, horizon, ahead, derived, runs, scores, validation), cautions


def forecast_from(
    experiment: Experiment, inference: Inference, horizon: Horizon, rng: np.random.Generator
) -> tuple[Forecast | None, float]:
    """And the share of the runs with valid data that have no future."""
    extended = horizon.extended()
    measurement, before = experiment.study.measurement_of(extended), _situation(experiment, inference, rng)
    latents = np.array([_latent(experiment, measurement, output) for output in before.outputs])
    # Drawn again as a whole, since a user's function may tie the future's noise to the past's.
    data = measurement.draw(latents, before.prior.named(before.runs.theta), rng)
    valid = extended.layout.valid(data)
    if valid.sum() < FEWEST:
        return None, 1 - valid.mean()
    situation = replace(before, runs=replace(before.runs, series=data[:, horizon.past])).take(valid)
    futures, noise = (latents, measurement.noise) if measurement.noise else (data, (Noise(),) * data.shape[2])
    return forecast(situation, horizon, futures[valid], noise, rng), 1 - valid.mean()


def _situation(experiment: Experiment, inference: Inference, rng: np.random.Generator) -> Situation:
    posterior = inference.posterior
    study, found = experiment.study, [pair for pair in experiment.stored_runs() if pair[0].status == "ok"]
    z, near = np.array([own for _, own in found]), Gaussian.of(posterior.z)
    rows = rng.permutation(np.argsort(Gaussian.of(posterior.z[:, experiment.problem.columns]).radius(z))[:_RUNS])
    records = [found[i][0] for i in rows]
    theta, latents = np.array([r.theta for r in records]), np.array([experiment.latent(r) for r in records])
    runs = measuring_of(study).runs(theta, z[rows], latents, rng, Gaussian(near.mean, _WIDER * near.root))
    draws, drifting = posterior.rows(np.arange(max(_LEAST_DRAWS, _DRAWS // len(study.observation.values)))), None
    if inference.error:
        drifting = Drifting.of(inference.error, study.observation, draws := repeated(draws, study.observation), rng)
    outputs = [record.series for record in records if record.series]
    situation = Situation(study.prior, study.observation, runs, outputs, posterior.z[draws], drifting)
    return situation.take(study.observation.layout.valid(runs.series))


def _latent(experiment: Experiment, measurement: Measurement, output: Series | None) -> Any:
    try:
        return measurement.latent(output, experiment.study.inference.ended_early)
    except Misfit:
        return measurement.latent(None, None)


def _about_lacking(share: float, ahead: Forecast | None) -> list[Caution]:
    if share < _LACKING and ahead:
        return []
    outcome = (
        "The forecast rests on the others alone, and may be biased" if ahead else "Too few are left for a forecast"
    )
    message = (
        f"{share:.0%} of the runs end, or give no finite value, before the forecast does. {outcome}. "
        'If runs stop by themselves, set ended_early = "hold" or "zero" under [inference].'
        if share
        else f"A forecast needs {FEWEST} valid runs. Raise the budget."
    )
    return [Caution("forecast", message)]


def _quantities(experiment: Experiment, inference: Inference, rng: np.random.Generator) -> dict[str, Quantity]:
    study = experiment.study
    if study.quantities is None:
        return {}
    channels = study.measurement.channels if isinstance(study.measurement, PerChannel) else ()
    exact = {c: one.observed.channels[0] for c, one in enumerate(channels) if set(one.section.changes()) <= {"source"}}
    return quantities(_situation(experiment, inference, rng), study.quantities, exact, rng)


def _scenario(
    experiment: Experiment, inference: Inference, changes: dict[str, Any], horizon: Horizon | None
) -> Scenario:
    outputs, params = scenarios.outcomes(experiment, changes, inference.posterior)
    derived = table(experiment.study.quantities or usual_quantities, outputs, params)
    paths = _measured(experiment, inference, horizon, outputs, params) if horizon else None
    return Scenario(changes, len(outputs), sum(output is None for output in outputs), derived, paths)


def _measured(
    experiment: Experiment,
    inference: Inference,
    horizon: Horizon,
    outputs: Sequence[Series | None],
    params: Sequence[dict[str, Any]],
) -> Array:
    """Each draw has a generator of its own, so that its noise is much the same in every scenario. So is its drift."""
    study, measurement = experiment.study, experiment.study.measurement_of(horizon.extended())
    paths, error, noise = [], inference.error, measurement.noise or (Noise(),) * horizon.future.shape[1]
    drifts = _drifts(experiment, inference, horizon, len(outputs))
    for k, (output, own) in enumerate(zip(outputs, params, strict=True)):
        rng = np.random.default_rng([study.inference.seed, 8, k])
        x = np.array([_latent(experiment, measurement, output)])
        x = x if error and measurement.noise else measurement.draw(x, own, rng)
        for c, scale in enumerate(error.discrepancy.prior.scales if error else ()):
            x[:, :, c] = scale.seen(noise[c], x[:, :, c], drifts[k, :, c], own, rng)
        paths.append(x)
    return np.where(horizon.future, np.concatenate(paths), np.nan)


def _drifts(experiment: Experiment, inference: Inference, horizon: Horizon, count: int) -> Array:
    """(draws, times, channels), carried on from the data. In a panel, the draws take the series in turn."""
    observation, found = horizon.observation, np.zeros((count, *horizon.future.shape))
    if inference.error:
        rng, turns = np.random.default_rng([experiment.study.inference.seed, 9]), np.arange(count)
        draws, rows = repeated(inference.posterior.rows(turns), observation), turns % len(observation.values) * count
        drifting = Drifting.of(inference.error, observation, draws, rng)
        for c, cells in enumerate(horizon.future.T):
            found[:, cells, c] = drifting.ahead(c, horizon.times[cells], rng)[rows + turns]
    return found
