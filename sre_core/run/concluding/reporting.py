"""Storing a result with its report, and writing that report again."""

import time
from collections.abc import Mapping

import pandas as pd

from sre_core.checks.assessment import Assessment
from sre_core.estimators.allowing.inference import Inference
from sre_core.estimators.estimator import Estimator
from sre_core.files.places import Place
from sre_core.predictions.answers import Answers
from sre_core.report import page
from sre_core.report.charts import Figure
from sre_core.run.concluding import rivals
from sre_core.run.concluding.redrawing import store_figures, write_report
from sre_core.run.concluding.summary import summarise
from sre_core.run.experiment import Experiment
from sre_core.run.opening.up_to_date import basis
from sre_core.store.folder import RunFolder
from sre_core.store.lock import locked
from sre_core.store.results import LINEAGE, read_summary, require_summary, write_results
from sre_core.store.summary import Summary


def store(
    experiment: Experiment,
    estimator: Estimator,
    inference: Inference,
    found: Assessment,
    answers: Answers,
    seconds: Mapping[str, float],
) -> tuple[Summary, list[Figure]]:
    study, folder, start = experiment.study, experiment.folder, time.perf_counter()
    posterior, figures = inference.posterior, list(page.figures(study, inference, found, answers))
    seconds = {**seconds, "report": time.perf_counter() - start}
    summary = summarise(experiment, estimator, posterior, found, answers, seconds)
    html = page.render(folder, summary, figures)
    store_figures(folder, summary, figures)
    tables = {"posterior.csv": posterior.draws, LINEAGE: pd.DataFrame({"row": posterior.lineage}), **answers.files()}
    if inference.allowance:
        tables["posterior_as_declared.csv"] = inference.declared.draws
    previous = read_summary(folder.path)
    stored = write_results(folder.path, estimator, tables, summary, html, basis(experiment))
    rivals.withdraw(folder, previous)
    return stored, figures


def rewrite(path: str | Place) -> tuple[RunFolder, list[str]]:
    """Write `report.html` from the folder alone, and change nothing else. Also says what could not be drawn."""
    require_summary((folder := RunFolder(path)).path)  # Before the lock, which would make a folder of a mistyped name.
    with locked(folder.path):
        folder = RunFolder(path)
        return folder, write_report(folder, rivals.current(folder.path, require_summary(folder.path)))
