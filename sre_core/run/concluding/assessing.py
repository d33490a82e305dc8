"""Running all the checks, on the runs that a folder holds."""

from dataclasses import replace

import numpy as np

from sre_core.arrays import Array
from sre_core.checks import advice, model_error, size, warnings
from sre_core.checks.assessment import Assessment
from sre_core.checks.calibration import calibration
from sre_core.checks.learning import learning_curve
from sre_core.checks.misspecification import Misspecification
from sre_core.checks.observation import against_runs, between_series
from sre_core.estimators.allowing.inference import Inference
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fewest_valid, fit_runs
from sre_core.estimators.pool.pooled import Pooled
from sre_core.estimators.runs import Runs
from sre_core.files.places import find
from sre_core.priors.gaussian import Gaussian
from sre_core.rounds.design import Round, probes
from sre_core.run.concluding.bands import predictive
from sre_core.run.experiment import Experiment
from sre_core.run.planning.focus import Fit
from sre_core.sampling.posterior import Posterior
from sre_core.series.observation import Observation
from sre_core.store.simulations import MISSING
from sre_core.store.summary import Caution, ModelError

_USUAL, _NEAREST = 500, 10
"""Runs that show the size of the model's output: under the prior, and near the posterior."""


def assess(experiment: Experiment, estimator: Estimator, inference: Inference, fit: Fit) -> Assessment:
    """Uses only stored runs."""
    observation, rng = experiment.study.observation, np.random.default_rng(experiment.study.inference.seed)
    posterior, cut_off = inference.posterior, _truncated(estimator, inference, observation)
    runs, columns = as_fitted(experiment, estimator), experiment.problem.columns
    valid = observation.layout.valid(runs.series)
    good, fit_part = runs.take(valid), lambda part: fit(part, estimator.region)
    calibrated = calibration(estimator.held_out, rng, len(observation.values), estimator.temperature)
    odd = oddity(experiment, estimator, inference)
    error = model_error.summarised(inference, observation, bool(cut_off[1]))
    missing = np.reshape([z for record, z in experiment.stored_runs() if record.status in MISSING], (-1, len(columns)))
    drawn, simulated = np.r_[runs.z[:, columns], missing], posterior.of(columns)
    is_missing = np.arange(len(runs) + len(missing)) >= len(runs)
    found = [
        *experiment.advice(),
        *about_the_model(experiment, odd, error),
        *disagreeing(estimator, observation, posterior),
        *warnings.overconfident(calibrated),
        *warnings.sampler_trouble(posterior),
        *(cut_off[0] or warnings.unsettled(inference.unsettled)),
        *unexplored(experiment, posterior),
        *_prior_edge(experiment, posterior, error),
        *warnings.failures(simulated, drawn, np.r_[~valid, np.zeros(len(missing), bool)], is_missing),
        *warnings.timeouts(simulated, drawn, is_missing),
        *warnings.uninformed(posterior),
        *_about_the_runs(experiment, estimator),
    ]
    return Assessment(
        calibrated,
        odd,
        predictive(experiment, posterior, experiment.predictive_rounds(), inference.error),
        learning_curve(estimator, good, fit_part, rng),
        found,
        error,
    )


def oddity(experiment: Experiment, estimator: Estimator, inference: Inference) -> Misspecification:
    """How the data are unlike the model, beyond any error that was allowed for."""
    observation, z, error = experiment.study.observation, inference.posterior.z, inference.error
    data, layout, runs = observation.values, observation.layout, as_fitted(experiment, estimator)
    if (refit := inference.refit) and refit.source:
        found = against_runs(refit, refit.source.runs, np.where(refit.layout.mask, data, np.nan), z)
    else:
        found = against_runs(estimator, runs, data, z)
    if error and error.probability > model_error.LIKELY:
        # Those tests know nothing of a filter's drift. The filter's own account of the data is tested in their place.
        found = model_error.too_much(error) or (replace(found, flagged=False) if estimator.likelihood else found)
    good, unaimed = runs.take(layout.valid(runs.series)), experiment.runs(_unaimed(experiment))
    usual = unaimed.series[layout.valid(unaimed.series)][:_USUAL]
    usual = usual if len(usual) >= _NEAREST else good.series[:_USUAL]
    if found.fault != "fractions":
        found = size.out_of_scale(data, usual, _before_noise(experiment, good, z), z, layout) or found
    return size.with_factor(found, data, usual, layout) if found.flagged else found


def _unaimed(experiment: Experiment) -> list[Round]:
    return [one for one in experiment.rounds if one.plan.target is None]


def _before_noise(experiment: Experiment, runs: Runs, z: Array) -> Array:
    """The runs nearest these draws, scaled as at the draws."""
    study, columns = experiment.study, experiment.problem.columns
    near = runs.take(np.argsort(Gaussian.of(z[:, columns]).radius(runs.z[:, columns]))[:_NEAREST])
    if near.latent is None or not study.measurement.noise:
        return near.series
    values = study.prior.named(study.prior.from_normal(z[: len(near)]))
    return np.stack(
        [one.settings(values)[0] * near.latent[:, :, c] for c, one in enumerate(study.measurement.noise)], 2
    )


def about_the_model(experiment: Experiment, odd: Misspecification, error: ModelError | None) -> list[Caution]:
    """Error that cannot be allowed for is not described as if it had been."""
    study = experiment.study
    declared = bool(study.measurement.noise and study.measurement.noise[odd.channel].family)
    return advice.misspecified(odd, study.observation, declared, error is not None) or model_error.cautions(error)


def _prior_edge(experiment: Experiment, posterior: Posterior, error: ModelError | None) -> list[Caution]:
    study, drifts = experiment.study, error and error.drift_probability > model_error.LIKELY
    spare = {str(one.setting) for one in study.measurement.noise if drifts and one.family != "binomial"}
    return warnings.prior_edge(
        posterior, study.prior.bounded, set(study.prior.names) - set(study.simulated.names), spare
    )


def _truncated(estimator: Estimator, inference: Inference, observation: Observation) -> list[list[Caution]]:
    """The warnings for the posterior, and for that as declared."""
    declared = warnings.truncated(inference.declared.z, estimator.supports, estimator.bind(observation.values))
    if not (error := inference.error) or (not (refit := inference.refit or estimator).is_exact and refit is estimator):
        return [declared, declared]
    if refit is not estimator:
        log_likelihood = refit.bind(np.where(refit.layout.mask, observation.values, np.nan))
    else:
        log_likelihood = error.typical_log_likelihood
    return [warnings.truncated(inference.posterior.z, estimator.supports, log_likelihood), declared]


def as_fitted(experiment: Experiment, estimator: Estimator) -> Runs:
    """The stored runs, with the measurement's parameters drawn as they were for the estimator."""
    runs, measuring = experiment.runs(), experiment.problem.measuring
    rng = np.random.default_rng([experiment.study.inference.seed, 4])
    return measuring.again(runs, rng, estimator.near) if measuring and estimator.near else runs


def refitted(experiment: Experiment, estimator: Estimator) -> Estimator:
    """In the same region, on the folder's runs. One of format 1 or 2 needs that before it can check an observation."""
    return fit_runs(experiment.problem_after(estimator), experiment.runs(), estimator.region, near=estimator.near)


def _about_the_runs(experiment: Experiment, estimator: Estimator) -> list[Caution]:
    study, found = experiment.study, []
    if any(plan.purpose == "import" for plan in experiment.folder.plans):
        found += warnings.poor_coverage(np.array([z for _, z in experiment.stored_runs()]), study.simulated.names)
    found += experiment.refusals.cautions()
    if isinstance(estimator.ratio, Pooled) and estimator.ratio.embedding and estimator.ratio.embedding.rejected:
        message = (
            "These series are too rough for the increment lift, whose Gram matrix came out non-finite or indefinite. "
            "The other views were used, so nothing needs doing."
        )
        found.append(Caution("kernel", message))
    if damaged := find(experiment.folder.path, "damaged/*/*"):
        message = (
            f"{', '.join(path.name for path in damaged)} could not be read, "
            f"and went to {experiment.folder.path / 'damaged'}. "
            "Its runs were simulated again, or must be imported again. Check the disk, then delete that folder."
        )
        found.append(Caution("damaged", message))
    if missing := experiment.folder.missing_rounds():
        message = (
            f"The plan and runs of round {', '.join(map(str, missing))} have been deleted from the folder, and other "
            "runs took their share of the budget. If you have a backup, restore them, and they will be used too."
        )
        found.append(Caution("damaged", message))
    return found


def disagreeing(estimator: Estimator, observation: Observation, posterior: Posterior) -> list[Caution]:
    if len(observation.groups) == 1:
        return []
    found = between_series(estimator, observation.values, posterior.z, np.random.default_rng(0))
    return warnings.heterogeneous(found, observation.groups)


def unexplored(experiment: Experiment, posterior: Posterior) -> list[Caution]:
    """For runs that were drawn under another prior: where they are thinner than the fewest that can be fitted on."""
    if not experiment.prior_changed:
        return []
    d, drawn = len(experiment.study.simulated), posterior.z[:, experiment.problem.columns]
    of_prior, of_posterior = ((experiment.intensity(z) < fewest_valid(d)).mean() for z in (probes(d), drawn))
    return warnings.unexplored(of_prior, of_posterior)
