"""`sre run`. Each way of running imports only what it uses, since Prefect and Dask take seconds to load."""

from pathlib import Path
from typing import Any

from sre_core.files.places import Place
from sre_core.report.tables import tables
from sre_core.report.verdict import verdict
from sre_flows.commands import display
from sre_flows.commands.display import line


def run(study: Path, out: Place, prefect: bool, **options: Any) -> None:
    with display.interruptible():
        summary = (_under_prefect if prefect else _without_prefect)(study, out, **options)
    display.posterior(summary["parameters"])
    for table in tables(summary):
        display.answer(table)
    grade, headline = verdict(summary)
    runs = summary["simulations"]
    line(
        f"{headline} ({runs['ok']} runs ok, {runs['failed']} failed).",
        {"good": "green", "caution": "yellow", "bad": "bold red"}[grade],
    )
    if outside := summary["runs_outside_prior"]:
        line(f"{outside} of the runs lie outside the current prior. They stay stored, but were not fitted on.")
    for warning in summary["warnings"]:
        display.warning(**warning)
    line(f"Draws:  {out / 'posterior.csv'}")
    for name in ("forecast", "quantities"):
        if (out / f"{name}.csv").exists():
            line(f"{name.capitalize()}: {out / f'{name}.csv'}")
    line(f"Report: {out / 'report.html'}")


def _under_prefect(path: Path, out: Place, **options: Any) -> dict[str, Any]:
    from sre_flows.calibration import calibrate

    return calibrate(path, str(out), **options)


def _without_prefect(
    path: Path, out: Place, retry_failed: bool, accept_changes: bool, **overrides: Any
) -> dict[str, Any]:
    from sre_core.run import loop
    from sre_core.run.preflight import validate
    from sre_core.run.terminal import Terminal
    from sre_core.study.study import Study
    from sre_flows.commands.executors import executor_for

    validate(study := Study.load(path, **overrides))
    with executor_for(study) as executor:
        return loop.calibrate(study, out, executor, Terminal(), retry_failed, accept_changes)
