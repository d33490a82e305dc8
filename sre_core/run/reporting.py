"""Storing a result, with its report."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sre_core.checks import predictions
from sre_core.checks.assessment import Assessment
from sre_core.checks.warnings import Caution
from sre_core.estimators.estimator import Estimator
from sre_core.predictions.answers import Answers
from sre_core.report import page
from sre_core.report.pictures import Picture
from sre_core.run.experiment import Experiment
from sre_core.run.summary import summarise
from sre_core.sampling.posterior import Posterior
from sre_core.store.results import write_results


def store(
    experiment: Experiment,
    estimator: Estimator,
    posterior: Posterior,
    found: Assessment,
    answers: Answers,
    cautions: list[Caution],
    seconds: Mapping[str, float],
) -> tuple[dict[str, Any], list[Picture]]:
    """Gives the summary, and the figures that are worth showing outside the report."""
    study, folder, answered, start = experiment.study, experiment.folder, answers.to_json(), time.perf_counter()
    found = replace(found, warnings=[*found.warnings, *cautions, *predictions.cautions(answered)])
    images = page.figures(study, posterior, found, answers)
    seconds = {**seconds, "report": time.perf_counter() - start}
    summary = summarise(experiment, estimator, posterior, found, seconds) | answered
    html = page.render(study, folder, posterior, found, summary, images)
    write_results(folder.path, estimator, {"posterior.csv": posterior.draws, **answers.files()}, summary, html)
    return summary, [Picture(key, key.capitalize(), "", uri) for key, uri in images.items()]
