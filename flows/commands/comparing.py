"""`sre compare`."""

from pathlib import Path

from sre_core.run import comparing
from sre_core.run.terminal import busy
from sre_flows.commands import display
from sre_flows.commands.display import line


def compare(folders: list[Path], out: Path | None) -> None:
    with display.interruptible(), busy("Comparing the models"):
        found = comparing.compare(folders, out)
    rows = (
        [study, f"{chance:.3f}", f"{'' if bound == 'no' else bound} {factor:.2f}".strip(), f"{error:.2f}"]
        for study, chance, factor, error, bound in found.table.itertuples(index=False)
    )
    display.table(["study", "probability", "log Bayes factor", "error"], rows)
    misfit = any(warning["code"] == "no_model_fits" for warning in found.warnings)
    line(f"{found.verdict}.", "bold red" if misfit else "bold")
    for warning in found.warnings:
        display.warning(**warning)
    if out:
        line(f"Table: {out}")
