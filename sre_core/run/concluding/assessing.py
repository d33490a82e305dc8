"""Running all the checks, on the runs that a folder holds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array
from sre_core.checks import model_error, own_error, warnings
from sre_core.checks.assessment import Assessment
from sre_core.checks.calibration import calibration
from sre_core.checks.learning import halves, learning_curve
from sre_core.checks.observation import between_series
from sre_core.estimators.allowing.inference import Inference
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fewest_valid, fit_runs
from sre_core.estimators.pool.pooled import Pooled
from sre_core.estimators.training import Scorer
from sre_core.files.places import find
from sre_core.priors.prior import as_numbers
from sre_core.rounds.design import probes
from sre_core.run.concluding.bands import predictive
from sre_core.run.concluding.oddity import about_the_model, as_fitted, oddity
from sre_core.run.experiment import Experiment
from sre_core.run.planning.focus import Fit
from sre_core.sampling.posterior import Posterior
from sre_core.sampling.target import Target, Term
from sre_core.series.observation import Observation
from sre_core.store.simulations import MISSING
from sre_core.store.summary import Caution, ModelError

_EXACT = 0.02
"""An emulator's squared error for each parameter, in units of the noise's variance: a seventh of an sd."""


def assess(experiment: Experiment, estimator: Estimator, inference: Inference, fit: Fit) -> Assessment:
    """Uses only stored runs."""
    observation, rng = experiment.study.observation, np.random.default_rng(experiment.study.inference.seed)
    posterior, data = inference.posterior, observation.values
    cut_off = warnings.truncated(inference.declared.z, estimator.supports, estimator.bind(data))
    runs, columns = as_fitted(experiment, estimator), experiment.problem.columns
    valid = observation.layout.valid(runs.series)
    good, fit_part = runs.take(valid), lambda part: fit(part, estimator.region)
    calibrated = calibration(estimator.held_out, rng, len(observation.values), estimator.temperature)
    odd = oddity(experiment, estimator, inference, runs)
    error = model_error.summarised(inference, observation, bool(cut_off))
    missing = np.reshape([z for record, z in experiment.stored_runs() if record.status in MISSING], (-1, len(columns)))
    drawn, simulated = np.r_[runs.z[:, columns], missing], posterior.of(columns)
    is_missing = np.arange(len(runs) + len(missing)) >= len(runs)
    found = [
        *experiment.advice(),
        *about_the_model(experiment, odd, error),
        *disagreeing(estimator, observation, inference),
        *(() if _is_vouched_for(estimator, error) else warnings.overconfident(calibrated)),
        *warnings.sampler_trouble(posterior),
        *(
            (_truncated(estimator, inference, data) if inference.error else cut_off)
            or warnings.unsettled(inference.unsettled)
        ),
        *unexplored(experiment, posterior),
        *_prior_edge(experiment, posterior, error),
        *warnings.failures(simulated, drawn, np.r_[~valid, np.zeros(len(missing), bool)], is_missing),
        *warnings.timeouts(simulated, drawn, is_missing),
        *warnings.uninformed(posterior, estimator.is_exact),
        *_about_the_runs(experiment, estimator),
    ]
    parts = [(part, fit_part(part)) for part in halves(estimator, good, rng)]
    return Assessment(
        estimator.prior.names,
        calibrated,
        odd,
        predictive(experiment, posterior, experiment.predictive_rounds(), inference.error),
        learning_curve(estimator, len(good), parts[0] if parts else None, fit_part),
        _own_errors(estimator, [one for _, one in parts], inference, data, len(good.within(estimator.region))),
        found,
        error,
    )


def _own_errors(
    whole: Estimator, parts: Sequence[Estimator], inference: Inference, data: Array, runs: int
) -> dict[str, float]:
    """Under the likeliest account of the data, if the likelihood is exact; and else of the posterior as declared."""
    error = inference.error if all(one.likelihood for one in (whole, *parts)) else None
    error = error if error and error.probability > model_error.LIKELY else None
    drawn = (inference.posterior if error else inference.declared).first(own_error.DRAWS)

    def pooled(one: Estimator) -> Term:
        return replace(one, filter=None).target(data).terms[0]

    def logs(one: Estimator) -> Array:
        if error and one.likelihood:
            own = one.likelihood.discrepancy(data, one.prior, whole.frame.mean)
            return replace(error, discrepancy=own).typical_log_likelihood(drawn.z).sum(axis=0)
        return Target([pooled(one)]).log_likelihood(drawn.z)

    with threadpool_limits(1):
        moves = [own_error.shifts(as_numbers(drawn.draws), logs(one) - base) for base in [logs(whole)] for one in parts]
    d, worth = len(whole.prior), inference.posterior.effective_size
    # All of a panel's series share what the fit misses, so it counts as many times as they do.
    series = max(1, len(data) * pooled(whole).power) if len(data) > 1 else 1
    found = own_error.errors(moves, d, runs / d / series, whole.temperature.known, worth)
    return dict(zip(whole.prior.names, found.tolist(), strict=True))


def _is_vouched_for(estimator: Estimator, error: ModelError | None) -> bool:
    """Whether poor coverage of held-out runs says nothing of this posterior.

    Under a likelihood whose measured error is next to none it can only be chance, and a drift's is far wider.
    """
    return bool(estimator.likelihood and (_drifts(error) or (estimator.temperature.known or 0) < _EXACT))


def _drifts(error: ModelError | None) -> bool:
    return bool(error and error.drift_probability > model_error.LIKELY)


def _prior_edge(experiment: Experiment, posterior: Posterior, error: ModelError | None) -> list[Caution]:
    study, drifts = experiment.study, _drifts(error)
    spare = {str(one.setting) for one in study.measurement.noise if drifts and one.family != "binomial"}
    return warnings.prior_edge(
        posterior, study.prior.bounded, set(study.prior.names) - set(study.simulated.names), spare
    )


def _truncated(estimator: Estimator, inference: Inference, data: Array) -> list[Caution]:
    """Of a posterior that allows for model error."""
    fit, error = inference.refit or estimator, inference.error
    if error and estimator.likelihood:
        return warnings.truncated(inference.posterior.z, fit.supports, lambda z: error.typical_log_likelihood(z).sum(0))
    return warnings.truncated(inference.posterior.z, fit.supports, fit.bind(fit.layout.blanked(data)))


def refitted(experiment: Experiment, estimator: Estimator) -> Estimator:
    """In the same region, on the folder's runs. One of format 1 or 2 needs that before it can check an observation."""
    return fit_runs(experiment.problem_after(estimator), experiment.runs(), estimator.region, near=estimator.near)


def _about_the_runs(experiment: Experiment, estimator: Estimator) -> list[Caution]:
    study, found = experiment.study, []
    if any(plan.purpose == "import" for plan in experiment.folder.plans):
        found += warnings.poor_coverage(np.array([z for _, z in experiment.stored_runs()]), study.simulated.names)
    if isinstance(estimator.ratio, Pooled) and estimator.ratio.embedding and estimator.ratio.embedding.rejected:
        message = (
            "These series are too rough for the increment lift, whose Gram matrix came out non-finite or indefinite. "
            "The other views were used, so nothing needs doing."
        )
        found.append(Caution("kernel", message))
    return found + about_the_folder(experiment)


def about_the_folder(experiment: Experiment) -> list[Caution]:
    found = experiment.refusals.cautions()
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


def disagreeing(estimator: Estimator, observation: Observation, inference: Inference) -> list[Caution]:
    """Beyond any model error, by which each series may differ from the others."""
    if len(observation.groups) == 1:
        return []
    fit, z, error = inference.refit or estimator, inference.posterior.z, inference.error
    score: Scorer
    if error and (head := estimator.likelihood) and error.probability > model_error.LIKELY:
        score, rivals = error.typical_log_likelihood, np.tile(np.median(z, axis=0), (len(fit.held_out.z), 1))
        rivals[:, head.columns] = fit.held_out.z[:, head.columns]
    else:
        score, rivals = fit.ratio.bind(fit.layout.fill(observation.values), fit.prior), fit.held_out.z
    found = between_series(fit.held_out, score, rivals, z, np.random.default_rng(0))
    return warnings.heterogeneous(found, observation.groups)


def unexplored(experiment: Experiment, posterior: Posterior) -> list[Caution]:
    """For runs that were drawn under another prior: where they are thinner than the fewest that can be fitted on."""
    if not experiment.prior_changed:
        return []
    d, drawn = len(experiment.study.simulated), posterior.z[:, experiment.problem.columns]
    of_prior, of_posterior = ((experiment.intensity(z) < fewest_valid(d)).mean() for z in (probes(d), drawn))
    return warnings.unexplored(of_prior, of_posterior)
