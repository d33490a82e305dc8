"""Storing a result with its report, and writing that report again."""

import time
from collections.abc import Mapping

import pandas as pd

from sre_core.files.places import Place
from sre_core.report import page
from sre_core.report.charts import Figure
from sre_core.run.concluding import rivals
from sre_core.run.concluding.redrawing import store_figures, write_report
from sre_core.run.concluding.summary import Concluded, summarise
from sre_core.run.experiment import Experiment
from sre_core.run.opening.up_to_date import basis
from sre_core.store.folder import RunFolder
from sre_core.store.lock import locked
from sre_core.store.results import LINEAGE, read_summary, require_summary, write_results
from sre_core.store.summary import Summary


def store(experiment: Experiment, result: Concluded, seconds: Mapping[str, float]) -> tuple[Summary, list[Figure]]:
    folder, start, figures = experiment.folder, time.perf_counter(), result.figures()
    summary = summarise(experiment, result, {**seconds, "report": time.perf_counter() - start})
    html = page.render(folder, summary, figures)
    store_figures(folder, summary, figures)
    tables = {"posterior.csv": result.draws, LINEAGE: pd.DataFrame({"row": result.posterior.lineage})}
    others = {"posterior_as_declared.csv": result.declared, "drivers.csv": result.sensitivity}
    tables |= result.answers.files | {name: table for name, table in others.items() if table is not None}
    previous = read_summary(folder.path)
    stored = write_results(folder.path, result.estimator, tables, summary, html, basis(experiment))
    rivals.withdraw(folder, previous)
    return stored, figures


def rewrite(path: str | Place) -> tuple[RunFolder, list[str]]:
    """Write `report.html` from the folder alone, and change nothing else. Also says what could not be drawn."""
    require_summary((folder := RunFolder(path)).path)  # Before the lock, which would make a folder of a mistyped name.
    with locked(folder.path):
        folder = RunFolder(path)
        return folder, write_report(folder, rivals.current(folder.path, require_summary(folder.path)))
