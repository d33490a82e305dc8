"""The content of `summary.json`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from sre_core.checks import warnings
from sre_core.checks.assessment import Assessment
from sre_core.estimators.estimator import Estimator
from sre_core.files import formats
from sre_core.predictions.evidence import observations
from sre_core.rounds.plan import UNFITTED
from sre_core.run.experiment import Experiment
from sre_core.sampling.posterior import Posterior
from sre_core.series.horizon import date_of
from sre_core.store.folder import now
from sre_core.store.results import parameter_summary


def summarise(
    experiment: Experiment, estimator: Estimator, posterior: Posterior, found: Assessment, seconds: Mapping[str, float]
) -> dict[str, Any]:
    study, observation = experiment.study, experiment.study.observation
    records = [record for record in experiment.records.values() if record.purpose not in UNFITTED]
    statuses, parameters = Counter(record.status for record in records), parameter_summary(posterior.draws)
    contraction, explained = warnings.contraction(posterior), found.calibration.explained()
    panels = found.calibration.panels
    return {
        "format": formats.current(),
        "parameters": parameters,
        "simulations": {
            "ok": statuses["ok"],
            "failed": len(records) - statuses["ok"],
            "by_status": dict(statuses),
            "predictive": 0,
            **Counter(record.purpose for record in experiment.records.values() if record.purpose in UNFITTED),
        },
        "runs_outside_prior": experiment.outside(),
        "absurd_runs": len(experiment.absurd()),
        "warnings": [asdict(warning) for warning in found.warnings],
        "checks": {
            "calibration": found.calibration.verdict,
            "coverage_90": found.calibration.coverage(0.9),
            "held_out_runs": len(found.calibration.credibility),
            "panels": panels
            and {"size": panels.size, "tests": len(panels.errors), "coverage_90": panels.coverage(0.9)},
            "misspecification_p": found.misspecification.p_value,
            "contraction": dict(zip(parameters, contraction.tolist(), strict=True)),
            "recovery_r2": dict(zip(parameters, explained.tolist(), strict=True)),
            "effective_draws": posterior.effective_size,
            "predictive_runs": found.predictive.runs,
            "predictive_basis": found.predictive.basis,
            "learning_curve": {"runs": found.learning.runs.tolist(), "scores": found.learning.scores.tolist()},
            "more_runs_would_help": found.learning.rising,
            "nats_from_doubling": found.learning.next_gain,
        },
        "timings": {**seconds, "simulator_total": sum(record.seconds for record in experiment.records.values())},
        "method": estimator.method,
        "serves_any_observation": estimator.region is None,
        "observation": {
            "digest": observation.digest,
            "channels": list(observation.channels),
            "series": len(observation.values),
            "points": len(observation.times),
            "last_time": float(observation.times[-1]),
            "origin": date_of(0, observation.clock),
            "clock": observation.clock.key(),
            "kept": observations.kept(observation),
        },
        "measurement": {"digest": study.measurement_digest, "channels": study.measurement.describe()},
        "questions": study.questions_digest,
        "study": study.to_json(),
        "result": experiment.result_key(),
        "finished": now(),
    }
