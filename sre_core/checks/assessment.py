"""All the checks of one fit, and the summary that records them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from sre_core.checks import predictive, warnings
from sre_core.checks.calibration import Calibration, calibration
from sre_core.checks.learning import LearningCurve, learning_curve
from sre_core.checks.misspecification import Misspecification, misspecification
from sre_core.checks.predictive import Predictive
from sre_core.checks.warnings import Caution
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import Runs
from sre_core.estimators.pooled import Pooled
from sre_core.sampling.posterior import Posterior
from sre_core.series.labelled import is_interpolated
from sre_core.store.folder import now
from sre_core.store.results import parameter_summary
from sre_core.store.simulations import MISSING
from sre_core.study.session import Session


@dataclass(frozen=True)
class Assessment:
    calibration: Calibration
    misspecification: Misspecification
    predictive: Predictive
    learning: LearningCurve
    warnings: list[Caution]


def assess(
    session: Session, estimator: Estimator, posterior: Posterior, fit: Callable[[Runs], Estimator]
) -> Assessment:
    """Uses only stored runs."""
    observation, rng = session.study.observation, np.random.default_rng(session.study.inference.seed)
    runs = session.runs()
    valid = observation.layout.valid(runs.series)
    good = runs.take(valid)
    used = good.within(estimator.region)
    calibrated = calibration(estimator.held_out, rng)
    odd = misspecification(used.series, observation.values, observation.layout)
    missing = np.reshape([z for record, z in session.finished() if record.status in MISSING], (-1, runs.z.shape[1]))
    is_missing = np.arange(len(runs) + len(missing)) >= len(runs)
    found = [
        *warnings.misspecified(odd, observation),
        *warnings.overconfident(calibrated),
        *warnings.sampler_trouble(posterior),
        *warnings.truncated(posterior, estimator),
        *warnings.prior_edge(posterior),
        *warnings.failures(posterior, np.r_[runs.z, missing], np.r_[~valid, np.zeros(len(missing), bool)], is_missing),
        *warnings.uninformed(posterior),
        *_about_the_runs(session, estimator),
    ]
    return Assessment(
        calibrated, odd, _predictive(session, estimator, good), learning_curve(estimator, used, fit, rng), found
    )


def _predictive(session: Session, estimator: Estimator, good: Runs) -> Predictive:
    layout, fresh = estimator.layout, session.runs(session.predictive_plans()).series
    if len(fresh := fresh[layout.valid(fresh)]):
        return predictive.bands(layout.fill(fresh), np.ones(len(fresh)), fresh=True)
    return predictive.reweighted(
        estimator, session.study.observation.values, good.z, good.series, session.log_design(good.z)
    )


def _about_the_runs(session: Session, estimator: Estimator) -> list[Caution]:
    study, found = session.study, []
    if any(plan.purpose == "import" for plan in session.folder.plans):
        found += warnings.poor_coverage(np.array([z for _, z in session.finished()]), study.prior.names)
    series = next(record.series for record, _ in session.finished() if record.status == "ok" and record.series)
    if is_interpolated(series, study.observation):
        message = (
            "Some observed times fall between the simulator's, so its output was interpolated, "
            "which smooths its noise. "
            "If that matters, make it report at the observed times."
        )
        found.append(Caution("interpolated", message))
    if isinstance(estimator.ratio, Pooled) and estimator.ratio.embedding.rejected:
        message = (
            "These series are too rough for the increment lift, whose Gram matrix came out non-finite or indefinite. "
            "The other views were used, so nothing needs doing."
        )
        found.append(Caution("kernel", message))
    if damaged := sorted(session.folder.path.glob("damaged/*/*")):
        message = (
            f"{', '.join(path.name for path in damaged)} could not be read, "
            f"and went to {session.folder.path / 'damaged'}. "
            "Its runs were simulated again, or must be imported again. Check the disk, then delete that folder."
        )
        found.append(Caution("damaged", message))
    return found


def summarise(session: Session, estimator: Estimator, posterior: Posterior, found: Assessment) -> dict[str, Any]:
    """The content of `summary.json`."""
    study, observation = session.study, session.study.observation
    records = [record for record in session.records.values() if record.purpose != "predictive"]
    statuses, parameters = Counter(record.status for record in records), parameter_summary(posterior.draws)
    contraction, explained = warnings.contraction(posterior), found.calibration.explained()
    return {
        "parameters": parameters,
        "simulations": {
            "ok": statuses["ok"],
            "failed": len(records) - statuses["ok"],
            "by_status": dict(statuses),
            "predictive": len(session.records) - len(records),
        },
        "warnings": [asdict(warning) for warning in found.warnings],
        "checks": {
            "calibration": found.calibration.verdict,
            "coverage_90": found.calibration.coverage(0.9),
            "held_out_runs": len(found.calibration.credibility),
            "misspecification_p": found.misspecification.p_value,
            "contraction": dict(zip(parameters, contraction.tolist(), strict=True)),
            "recovery_r2": dict(zip(parameters, explained.tolist(), strict=True)),
            "effective_draws": posterior.effective_size,
            "predictive_runs": found.predictive.effective_runs,
            "learning_curve": {"runs": found.learning.runs.tolist(), "scores": found.learning.scores.tolist()},
            "more_runs_would_help": found.learning.rising,
        },
        "timings": {**session.seconds, "simulator_total": sum(record.seconds for record in session.records.values())},
        "method": estimator.method,
        "serves_any_observation": estimator.region is None,
        "observation": {
            "digest": observation.digest,
            "channels": list(observation.channels),
            "series": len(observation.values),
            "points": len(observation.times),
            "last_time": float(observation.times[-1]),
        },
        "study": study.to_json(),
        "result": session.result_key(),
        "finished": now(),
    }
