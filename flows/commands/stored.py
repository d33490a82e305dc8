"""The commands that need only a run folder: `sre infer`, `compare`, `sensitivity`, `status`, `report` and `replay`."""

from collections import Counter
from pathlib import Path

import pandas as pd

from sre_core.checks.failures import causes
from sre_core.errors import InputError, RunError
from sre_core.files.places import Place
from sre_core.report import tables
from sre_core.rounds.plan import UNFITTED
from sre_core.run.concluding.reporting import rewrite
from sre_core.run.progress.terminal import busy
from sre_core.run.reusing import comparing, reuse
from sre_core.run.reusing.sensitivity import sensitivity as sensitivity_of
from sre_core.store.folder import RunFolder
from sre_core.store.results import is_result, parameter_summary, read_summary
from sre_core.store.tables import write_table
from sre_flows.commands import display
from sre_flows.commands.display import duration, line, table

_DRIVERS, _ROUGH = 5, 0.15


def infer(folder: Place, observed: Path, out: Place, seed: int | None) -> None:
    if out.resolve() == observed.resolve() or out.is_dir():
        raise InputError(f"--out {out} is {'a folder' if out.is_dir() else 'the observation itself'}. Name a new file.")
    posterior, warnings = reuse.infer(folder, observed, seed)
    write_table(out, posterior.draws)
    for shown in (tables.posterior(found := parameter_summary(posterior.draws)), *tables.choices(found)):
        table(shown.header, shown.rows)
    for warning in warnings:
        display.warning(warning.code, warning.message)
    line(f"Draws: {out}")


def compare(folders: list[Place], out: Place | None) -> None:
    with display.interruptible(), busy("Comparing the models"):
        found = comparing.compare(folders, out).record
    shown = tables.models(found)
    table(shown.header, shown.rows, shown.title)
    line(f"{found.verdict}.", "bold red" if found.none_fits else "bold")
    for warning in found.warnings:
        display.warning(warning.code, warning.message)
    if out:
        line(f"Table: {out}")


def sensitivity(folder: Place, out: Place, over: str) -> None:
    if out.is_dir() or (out.resolve().parent == folder.resolve() and out.exists() and is_result(out.name)):
        raise InputError(f"--out {out} is {'a folder' if out.is_dir() else 'a part of the result'}. Name a new file.")
    with display.interruptible(), busy("Working out the sensitivities"):
        found = sensitivity_of(folder, over)
    write_table(out, found)
    shown = found.loc[found["total"].sort_values(ascending=False).groupby(found["quantity"]).head(_DRIVERS).index]
    rows = (row for name in found["quantity"].unique() for row in shown[shown["quantity"] == name].to_numpy())
    table(list(found), ([*row[:2], *(f"{x:.2f}" for x in row[2:])] for row in rows))
    line(f"Shares of the variance over the {over}: by itself (first), and with the others (total).")
    if found.empty or found["error"].max() > _ROUGH:
        cause = "Runs that were aimed at the data show little of the prior: rounds = 1 spreads them. " * (
            over == "prior"
        )
        display.warning("sensitivity", f"Too few runs show how the quantities vary, so this is rough. {cause}")
    line(f"Table: {out}")


def status(path: Place) -> None:
    folder = RunFolder(path)
    records = sorted(folder.simulations.records.values(), key=lambda record: record.index)
    counts = Counter((record.round, record.status == "ok") for record in records)
    rows = [[p.round, p.purpose, len(p.indices), counts[p.round, True], counts[p.round, False]] for p in folder.plans]
    table(["round", "purpose", "planned", "ok", "failed"], rows)
    spent = sum(record.seconds for record in records)
    done = folder.spent()
    summary, settings = read_summary(folder.path), folder.manifest["study"]["settings"]["inference"]
    is_over = summary and summary.stopped == "precision" and summary.study.settings["inference"] == settings
    left = 0 if is_over else max(0, settings["budget"] - done)
    outlook = f"; about {duration(spent / len(records) * left)} to go" if left and spent else ""
    line(f"{done} of {done + left} runs done, in {duration(spent)} of simulator time{outlook}.")
    for unfitted, among in ((False, ""), (True, " among the predictive, scenario and cheap runs")):
        for cause in causes(record for record in records if (record.purpose in UNFITTED) == unfitted)[:10]:
            line(f"{len(cause.records)} × {cause.status}{among}, such as run {cause.records[0].index}: {cause.reason}")
    for damaged in folder.simulations.damaged:
        display.warning("damaged", f"{damaged} cannot be read. `sre run` sets it aside and makes its runs again.")
    line(f"Latest result: {summary.finished}, {folder.path / 'report.html'}" if summary else "No result yet.")


def report(path: Place) -> None:
    folder, notes = rewrite(path)
    for note in notes:
        line(note, "yellow")
    line(f"Report: {folder.path / 'report.html'}")


def replay(folder: Place, index: int) -> None:
    result = reuse.replay(folder, index)
    again = result.again
    line(f"Run {index}: seed {again.seed}, parameters {', '.join(f'{value:g}' for value in again.theta)}")
    for change in result.changes:
        display.warning("changed", f"Since the folder was written, {change}.")
    if again.series and again.series.channels and len(again.series.times):
        frame = pd.DataFrame(
            again.series.values, pd.Index(again.series.times, name="time"), list(again.series.channels)
        )
        line(frame.to_string(max_rows=20))
    if again.status != "ok":
        raise RunError(f"Run {index} failed ({again.status}): {again.message}")
    stored = result.stored.status if result.stored else "not yet made"
    line(
        f"ok in {duration(again.seconds)}; "
        + ("the same as the stored run." if result.same else f"not the same as the stored run ({stored}).")
    )
