"""A finished run folder, read back without its study's files."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from sre_core.errors import InputError
from sre_core.estimators import saving
from sre_core.estimators.estimator import Estimator
from sre_core.files import formats
from sre_core.files.places import Place, as_typed
from sre_core.predictions.evidence import observations
from sre_core.predictions.evidence.lost_prior import LostPrior
from sre_core.priors.prior import Prior, Value
from sre_core.report.verdict import SERIOUS
from sre_core.series.observation import Observation
from sre_core.series.timing.dates import naive
from sre_core.store.folder import RunFolder
from sre_core.store.results import require_summary
from sre_core.store.summary import KeptValues
from sre_core.study.study import Study

_DOUBTS = {*SERIOUS, "prior_coverage"}
"""The warnings that put an evidence in doubt. Unlike a posterior, it needs runs all over the prior."""


class StoredResult:
    """A folder's latest result, with the study as it was then."""

    def __init__(self, path: str | Place) -> None:
        self.name, self.folder = str(as_typed(path)), RunFolder(path)
        self.summary = require_summary(self.folder.path)
        self.data, study = self.summary.observation, self.summary.study.to_json()
        self.doubts = tuple(code for code in self.summary.codes if code in _DOUBTS)
        with formats.parsing(self.folder.path / "summary.json"):
            study["settings"]["inference"]["method"] = "signature"  # Another might ask for the user's summaries.
            self.study = Study.from_json(study)
        self.study.home = self._home()
        if not self.summary.groups:  # Such a result has no estimator.
            self.study.prior, parts = self._prior_and_estimator()
            self.estimator = Estimator(self.study.prior, **parts)

    @property
    def is_of_many(self) -> bool:
        return bool(self.summary.groups) or self.data.series > 1

    def homes(self) -> list[Path]:
        """Where the study's files may be: where they were, or above the folder if they have moved with it."""
        path = self.folder.path
        return [self.study.home, path, *path.parents[:2]] if isinstance(path, Path) else [self.study.home]

    def _home(self) -> Path:
        file = self.study.path
        return next((home for home in self.homes() if file and (home / file.name).is_file()), self.study.home)

    def _prior_and_estimator(self) -> tuple[Prior, dict[str, Any]]:
        try:
            return saving.load(self.folder.path, self.study.prior)
        except InputError as error:
            if any(isinstance(entry, dict) for entry in self.study.spec.prior.values()):  # It is no code.
                raise
            manifest, plans = self.folder.manifest, self.folder.plans
            changed = any(entry["change"].startswith("the prior") for entry in manifest["accepted"])
            measured = list(self.summary.parameters) != manifest["parameters"]
            if changed or measured or any(plan.purpose == "import" for plan in plans):
                raise InputError(f"{self.name} cannot be compared without its prior, which was code. {error}") from None
        fixed = {name: value for name, value in self.study.spec.prior.items() if isinstance(value, Value)}
        fixed = manifest["identity"].get("fixed", {}) | {name: v for name, v in fixed.items() if name != "python"}
        lost = LostPrior(manifest["identity"]["prior"], fixed, plans)
        self.folder.plans = [replace(plan, theta=plan.z) for plan in plans]
        return saving.load(self.folder.path, lost)

    def observation(self) -> Observation | None:
        """The one that was fitted, if it can still be had."""
        return next((one for one in self._observations() if one.digest == self.data.digest), None)

    def _observations(self) -> Iterator[Observation]:
        """Each way of getting it back, the surest first."""
        section, layout, channels = self.study.spec.observed, self.estimator.layout, self.data.channels
        if kept := self.data.kept:
            yield observations.restored(kept, channels, layout, self.name)
        for home in self.homes() if "observed" not in self.study.objects else ():
            for path in dict.fromkeys([home / section.file, home / Path(section.file).name]):
                with suppress(InputError):
                    yield self.study.read(path)
        # An estimator with rounds holds the values, but not whether there was a time column, nor what dates it had.
        if (values := self.estimator.aimed_at) is not None and len(values) == 1 and self._rows_are_times():
            origin = naive(section.origin).isoformat() if isinstance(section.origin, date) else section.origin
            kept = KeptValues(
                values=values[0].tolist(), time_name="time", origin=origin, unit=section.unit, periods=False
            )
            yield observations.restored(kept, channels, layout, self.name)

    def _rows_are_times(self) -> bool:
        """Whether the runs are read alike with and without a time column, if there can be any doubt that it had one."""
        times, records = self.estimator.layout.times, self.folder.simulations.records.values()
        made = (record.series.times[: len(times)] for record in records if record.series and record.status == "ok")
        return not np.array_equal(times, np.arange(len(times))) or all((t == times[: len(t)]).all() for t in made)

    def require_measurement(self) -> None:
        """The runs must be made into data just as they were for the posterior."""
        stored = self.summary.measurement
        try:
            digest, described = self.study.measurement_digest, self.study.measurement.describe()
        except InputError as error:
            raise InputError(f"{self.name} cannot be compared without its measurement. {error}") from None
        if digest != stored.digest or stored.channels not in (None, described):
            raise InputError(
                f"The measurement of {self.name} is not the one that it was fitted with, or its observation's file is "
                "gone. Restore them, or run the study again, which needs no new runs."
            )
