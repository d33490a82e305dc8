"""`sre compare`."""

from sre_core.files.places import Place
from sre_core.report.tables import models
from sre_core.run.progress.terminal import busy
from sre_core.run.reusing import comparing
from sre_flows.commands import display
from sre_flows.commands.display import line


def compare(folders: list[Place], out: Place | None) -> None:
    with display.interruptible(), busy("Comparing the models"):
        found = comparing.compare(folders, out).record
    table = models(found)
    display.table(table.header, table.rows, table.title)
    line(f"{found.verdict}.", "bold red" if found.none_fits else "bold")
    for warning in found.warnings:
        display.warning(warning.code, warning.message)
    if out:
        line(f"Table: {out}")
