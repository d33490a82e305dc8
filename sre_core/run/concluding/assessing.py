"""Running all the checks, on the runs that a folder holds."""

import numpy as np

from sre_core.checks import warnings
from sre_core.checks.assessment import Assessment
from sre_core.checks.calibration import calibration
from sre_core.checks.learning import learning_curve
from sre_core.checks.observation import against_runs, between_series
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fewest_valid, fit_runs
from sre_core.estimators.pool.pooled import Pooled
from sre_core.estimators.runs import Runs
from sre_core.files.places import find
from sre_core.rounds.design import probes
from sre_core.run.concluding.bands import predictive
from sre_core.run.experiment import Experiment
from sre_core.run.planning.focus import Fit
from sre_core.sampling.posterior import Posterior
from sre_core.series.observation import Observation
from sre_core.store.simulations import MISSING
from sre_core.store.summary import Caution


def assess(experiment: Experiment, estimator: Estimator, posterior: Posterior, fit: Fit) -> Assessment:
    """Uses only stored runs."""
    observation, rng = experiment.study.observation, np.random.default_rng(experiment.study.inference.seed)
    runs, columns = as_fitted(experiment, estimator), experiment.problem.columns
    valid = observation.layout.valid(runs.series)
    good, fit_part = runs.take(valid), lambda part: fit(part, estimator.region)
    calibrated = calibration(estimator.held_out, rng, len(observation.values), estimator.temperature)
    odd = against_runs(estimator, runs, observation.values, posterior.z)
    missing = np.reshape([z for record, z in experiment.stored_runs() if record.status in MISSING], (-1, len(columns)))
    drawn, simulated = np.r_[runs.z[:, columns], missing], posterior.of(columns)
    is_missing = np.arange(len(runs) + len(missing)) >= len(runs)
    found = [
        *experiment.advice(),
        *warnings.misspecified(odd, observation),
        *disagreeing(estimator, observation, posterior),
        *warnings.overconfident(calibrated),
        *warnings.sampler_trouble(posterior),
        *warnings.truncated(posterior, estimator, observation.values),
        *unexplored(experiment, posterior),
        *warnings.prior_edge(posterior, estimator.prior.bounded),
        *warnings.failures(simulated, drawn, np.r_[~valid, np.zeros(len(missing), bool)], is_missing),
        *warnings.timeouts(simulated, drawn, is_missing),
        *warnings.uninformed(posterior),
        *_about_the_runs(experiment, estimator),
    ]
    return Assessment(
        calibrated,
        odd,
        predictive(experiment, posterior, experiment.predictive_rounds()),
        learning_curve(estimator, good, fit_part, rng),
        found,
    )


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
