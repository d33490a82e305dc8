"""`sre report`."""

from sre_core.files.places import Place
from sre_core.run.concluding.reporting import rewrite
from sre_flows.commands.display import line


def report(path: Place) -> None:
    folder, notes = rewrite(path)
    for note in notes:
        line(note, "yellow")
    line(f"Report: {folder.path / 'report.html'}")
