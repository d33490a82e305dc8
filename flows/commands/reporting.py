"""`sre report`."""

from pathlib import Path

from sre_core.run.reporting import rewrite
from sre_flows.commands.display import line


def report(path: str | Path) -> None:
    folder, notes = rewrite(path)
    for note in notes:
        line(note, "yellow")
    line(f"Report: {folder.path / 'report.html'}")
