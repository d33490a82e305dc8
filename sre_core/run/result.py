"""A finished study, as Python sees it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from sre_core.files.places import Place
from sre_core.report import tables
from sre_core.report.verdict import verdict
from sre_core.run.concluding import rivals
from sre_core.sampling.export import as_arviz
from sre_core.store.folder import RunFolder
from sre_core.store.predictions import read_table
from sre_core.store.results import LINEAGE, read_draws, require_summary


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What a run folder held when it was loaded. Running the study again does not change this object."""

    folder: Place
    summary: dict[str, Any]
    """The content of `summary.json`."""
    draws: pd.DataFrame
    """Equally weighted posterior draws, a column per parameter."""
    runs: pd.DataFrame
    """A row per stored run, failed ones included, in order of index."""
    forecast: pd.DataFrame | None
    quantities: pd.DataFrame | None
    """The folder's `forecast.csv` and `quantities.csv`, if it has them."""
    _report: str
    _lineage: pd.DataFrame | None

    @classmethod
    def load(cls, folder: str | Place) -> "Result":
        stored = RunFolder(folder)
        path, summary = stored.path, rivals.current(stored.path, require_summary(stored.path))
        forecast, quantities = read_table(path / "forecast.csv"), read_table(path / "quantities.csv")
        report = (path / "report.html").read_text("utf-8") if (path / "report.html").exists() else ""
        draws = read_draws(path, list(summary["parameters"]))
        return cls(
            path,
            summary,
            draws,
            stored.simulations.to_frame(),
            forecast,
            quantities,
            report,
            read_table(path / LINEAGE),
        )

    @property
    def warnings(self) -> list[dict[str, str]]:
        """Each has a `code` and a `message`."""
        return self.summary["warnings"]

    @property
    def verdict(self) -> str:
        """In one line, whether the posterior can be trusted."""
        return verdict(self.summary)[1]

    def to_arviz(self) -> Any:
        """The draws as ArviZ's chains."""
        return as_arviz(self.draws, None if self._lineage is None else self._lineage["row"].to_numpy())

    def __repr__(self) -> str:
        posterior = tables.posterior(self.summary)
        table = pd.DataFrame(posterior.rows, columns=posterior.header).to_string(index=False)
        warnings = [f"Warning ({warning['code']}): {warning['message']}" for warning in self.warnings]
        return "\n".join([table, f"{self.verdict}.", *warnings, f"Folder: {self.folder}"])

    def _repr_html_(self) -> str:
        from sre_core.report.page import fragment  # Only here, since it brings in matplotlib.

        return fragment(self.summary, self._report)
