"""A stored result's report, drawn again: from its figures, or else from its estimator, its draws and its runs."""

from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from sre_core.checks.calibration import calibration
from sre_core.errors import InputError
from sre_core.estimators.allowing.inference import Inference
from sre_core.files import atomic, formats
from sre_core.predictions.evidence.lost_prior import LostPrior
from sre_core.priors.prior import as_numbers
from sre_core.report import diagnostics, page, parameters
from sre_core.report.charts import Figure
from sre_core.run.concluding.assessing import refitted
from sre_core.run.concluding.bands import predictive
from sre_core.run.concluding.oddity import as_fitted, oddity
from sre_core.run.experiment import Experiment
from sre_core.run.reusing.stored_result import StoredResult
from sre_core.sampling.posterior import Posterior
from sre_core.store.folder import RunFolder
from sre_core.store.results import read_draws
from sre_core.store.summary import Summary
from sre_core.store.tables import optional_table

_REMEDY = "Running the study again draws everything, and needs no new runs."


def write_report(folder: RunFolder, summary: Summary) -> list[str]:
    """Gives what could not be drawn."""
    figures = stored_figures(folder, summary)
    figures, notes = redrawn(folder, summary) if figures is None else (figures, [])
    with formats.parsing(folder.path / "summary.json"):
        html = page.render(folder, summary, figures, notes)
    atomic.write_bytes(folder.path / "report.html", html.encode())
    return notes


def store_figures(folder: RunFolder, summary: Summary, figures: list[Figure]) -> None:
    formats.write(folder.path / "figures.json", {"of": _subject(summary), "figures": figures})


def stored_figures(folder: RunFolder, summary: Summary) -> list[Figure] | None:
    """None if they are missing, damaged or another result's."""
    path = folder.path / "figures.json"
    with suppress(InputError), formats.parsing(path):
        if (stored := formats.read("figures", path))["of"] == _subject(summary):
            return TypeAdapter(list[Figure]).validate_python(stored["figures"])
    return None


def _subject(summary: Summary) -> list[Any]:
    """All that a result's figures depend on. A write that was cut off leaves them beside another result's summary."""
    return [summary.result, summary.questions, summary.checks.predictive_runs]


def redrawn(folder: RunFolder, summary: Summary) -> tuple[list[Figure], list[str]]:
    """As many as the folder allows, and a sentence on each thing that it does not."""
    draws, checks = read_draws(folder.path, summary.parameters)[list(summary.shared)], summary.checks
    curve, rng = checks.learning_curve, np.random.default_rng(summary.study.settings["inference"]["seed"])
    if summary.groups:
        lacking = "The stored figures are gone, so only the posterior's pairs are drawn."
        return [parameters.pairs(draws)], [lacking, _REMEDY]
    try:
        stored = StoredResult(folder.path)
    except InputError:
        lacking = "The estimator or its prior is not at hand, so only the posterior's pairs are drawn."
        return [parameters.pairs(draws)], [lacking, _REMEDY]
    estimator, prior = stored.estimator, stored.estimator.prior
    found = calibration(estimator.held_out, rng, summary.observation.series, estimator.temperature)
    posterior = Posterior(draws, prior.to_normal(as_numbers(draws), rng), checks.effective_draws, True)
    figures = page.of_parameters(None if isinstance(prior, LostPrior) else prior, posterior, found)
    figures.append(diagnostics.learning(np.array(curve.runs), np.array(curve.scores), 0))
    over_time, notes = _over_time(stored, posterior)
    notes += ["The prior was code that is not at hand, so it is not drawn."] * isinstance(prior, LostPrior)
    notes += ["The scenarios' runs are not drawn."] * bool(
        summary.scenarios and summary.forecast and summary.format < 3
    )
    return [*over_time, *figures], notes and [*notes, _REMEDY]


def _over_time(stored: StoredResult, posterior: Posterior) -> tuple[list[Figure], list[str]]:
    if (observation := stored.observation()) is None:
        return [], ["The folder does not hold the data, and their file has changed or gone, so they are not drawn."]
    stored.study.observation = observation
    ahead = page.of_answers(observation, lambda name: optional_table(stored.folder.path / name))
    # Earlier formats' scenarios were not conditioned on the data, and must not be drawn beside a forecast that was.
    ahead = [figure for figure in ahead if figure.key != "scenarios" or stored.summary.format > 2]
    try:
        stored.require_measurement()
    except InputError:
        return ahead, ["The measurement's code has changed or gone, so the model is not drawn against the data."]
    experiment, estimator = Experiment(stored.study, stored.folder), stored.estimator
    fresh = [p for p in stored.folder.plans if (p.purpose, p.target) == ("predictive", stored.summary.result)]
    error, odd, inference = stored.summary.model_error, None, Inference(posterior, posterior)
    if "misspecified" in stored.doubts:
        estimator = estimator if estimator.source else refitted(experiment, estimator)
    if error and (error.drift or error.outliers):
        inference = estimator.infer(observation.values, stored.study.inference.seed)
    if "misspecified" in stored.doubts:
        odd = oddity(experiment, estimator, inference, as_fitted(experiment, estimator))
    bands = predictive(experiment, inference.posterior, [experiment.round_of(plan) for plan in fresh], inference.error)
    return [*page.of_fit(observation, bands, odd, inference), *ahead], []
