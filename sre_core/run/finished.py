"""A finished run folder, read back as a model to compare."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.estimators import saving
from sre_core.estimators.declared import Declared
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.training import FOLDS, HELD_OUT
from sre_core.files import formats
from sre_core.files.places import Place, as_typed
from sre_core.predictions.evidence import observations
from sre_core.predictions.evidence.candidate import Candidate, recounted
from sre_core.predictions.evidence.lost_prior import LostPrior
from sre_core.priors.prior import Prior, Value, log_normal
from sre_core.report.verdict import SERIOUS
from sre_core.run.assessing import as_fitted
from sre_core.run.experiment import Experiment
from sre_core.series.dates import naive
from sre_core.series.observation import Observation, read_observation
from sre_core.store.folder import RunFolder
from sre_core.store.results import read_draws, require_summary
from sre_core.store.simulations import MISSING
from sre_core.study.study import Study

_DRAWS = 1000
"""Of each posterior. They serve one mean of a smooth function."""
_DOUBTS = {*SERIOUS, "prior_coverage"}
"""The warnings that put an evidence in doubt. Unlike a posterior, it needs runs all over the prior."""
_CUT_OFF = 1.0
"""Nats of doubt about the evidence of a posterior that runs into a part of the prior with no runs."""


class Finished:
    """A folder's latest result, with the study as it was then."""

    def __init__(self, path: str | Place) -> None:
        self.name, self.folder = str(as_typed(path)), RunFolder(path)
        self.summary = require_summary(self.folder.path)
        with formats.parsing(self.folder.path / "summary.json"):
            self.data, study = self.summary["observation"], self.summary["study"]
            self.doubts = tuple(one["code"] for one in self.summary["warnings"] if one["code"] in _DOUBTS)
            study["settings"]["inference"]["method"] = "signature"  # Another might ask for the user's summaries.
            self.study = Study.from_json(study)
        self.study.home = self._home()
        self.study.prior, parts = self._prior_and_estimator()
        self.estimator = Estimator(self.study.prior, **parts)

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
            measured = list(self.summary["parameters"]) != manifest["parameters"]
            if changed or measured or any(plan.purpose == "import" for plan in plans):
                raise InputError(f"{self.name} cannot be compared without its prior, which was code. {error}") from None
        fixed = {name: value for name, value in self.study.spec.prior.items() if isinstance(value, Value)}
        fixed = manifest["identity"].get("fixed", {}) | {name: v for name, v in fixed.items() if name != "python"}
        lost = LostPrior(manifest["identity"]["prior"], fixed, plans)
        self.folder.plans = [replace(plan, theta=plan.z) for plan in plans]
        return saving.load(self.folder.path, lost)

    def observations(self) -> Iterator[Observation]:
        """Each way of getting the observation back, the surest first. The digest tells which are right."""
        section, layout, channels = self.study.spec.observed, self.estimator.layout, self.data["channels"]
        if kept := self.data.get("kept"):
            yield observations.restored(kept, channels, layout, self.name)
        for home in self.homes() if "observed" not in self.study.objects else ():
            for path in dict.fromkeys([home / section.file, home / Path(section.file).name]):
                with suppress(InputError):
                    yield read_observation(path, section)
        # An estimator with rounds holds the values, but not whether there was a time column, nor what dates it had.
        if (values := self.estimator.aimed_at) is not None and len(values) == 1 and self._rows_are_times():
            origin = naive(section.origin) if isinstance(section.origin, date) else section.origin
            kept = {"values": values[0], "time_name": "time", "origin": origin, "unit": section.unit}
            yield observations.restored(kept | {"periods": False}, channels, layout, self.name)

    def _rows_are_times(self) -> bool:
        """Whether the runs are read alike with and without a time column, if there can be any doubt that it had one."""
        times, records = self.estimator.layout.times, self.folder.simulations.records.values()
        made = (record.series.times[: len(times)] for record in records if record.series and record.status == "ok")
        return not np.array_equal(times, np.arange(len(times))) or all((t == times[: len(t)]).all() for t in made)

    def require_measurement(self) -> None:
        """The runs must be made into data just as they were for the posterior."""
        stored = self.summary.get("measurement", {"digest": ""})
        try:
            digest, described = self.study.measurement_digest, self.study.measurement.describe()
        except InputError as error:
            raise InputError(f"{self.name} cannot be compared without its measurement. {error}") from None
        if digest != stored["digest"] or described != stored.get("channels", described):
            raise InputError(
                f"The measurement of {self.name} is not the one that it was fitted with, or its observation's file is "
                "gone. Restore them, or run the study again, which needs no new runs."
            )

    def candidate(self, order: Sequence[int]) -> Candidate:
        """With its channels in the given order."""
        experiment, estimator = Experiment(self.study, self.folder), self.estimator
        layout, region, rng = estimator.layout, estimator.region, np.random.default_rng(0)
        runs, finished = as_fitted(experiment, estimator), experiment.finished()
        indices = np.array([record.index for record, _ in finished if record.status not in MISSING])
        near = region.contains(runs.z) if region else np.ones(len(runs), dtype=bool)
        rows = rng.permutation(np.flatnonzero(layout.valid(runs.series)))
        judged = near[rows] & (near[rows].cumsum() <= HELD_OUT)
        log_share = np.log(judged.sum() / near[rows].sum())
        draws = read_draws(self.folder.path, estimator.prior.names).to_numpy()
        candidate = Candidate(
            estimator.prior,
            runs.z[rows],
            layout.fill(runs.series[rows])[:, :, order],
            near[rows],
            # By index, since two studies with one seed make twins of their runs, and a twin must not be learnt from.
            np.where(judged, indices[rows] % FOLDS, -1),
            _log_design(experiment, estimator, log_share),
            estimator.prior.to_normal(draws[:: max(1, len(draws) // _DRAWS)], rng),
            misfit="misspecified" in self.doubts,
            design_error=_CUT_OFF * ("truncated" in self.doubts),
            doubted=bool(self.doubts) or estimator.method != "signature",
            exact=(estimator, self.study.observation.values) if self._is_exact() else None,
        )
        if len(runs) < len(finished) or any(one.origin is None for one in experiment.rounds):
            return recounted(candidate, runs.z[near], log_share)
        return candidate

    def _is_exact(self) -> bool:
        return isinstance(self.estimator.ratio, Declared) and not isinstance(self.estimator.prior, LostPrior)


def _log_design(experiment: Experiment, estimator: Estimator, log_share: float) -> Callable[[Array], Array]:
    """log C of the runs in the estimator's region, with a measurement's parameters drawn as they were for it."""
    design, columns = experiment.design, experiment.problem.columns
    measuring, region, near = experiment.problem.measuring, estimator.region, estimator.near
    shares = [len(experiment.finished([one])) / max(len(one.z), 1) for one in experiment.rounds]
    if measuring and near:
        # The constant that `log_density` leaves out: the volume of φ given θ.
        log_share -= (
            np.linalg.slogdet(near.root)[1] - np.linalg.slogdet((near.root @ near.root)[columns][:, columns])[1] / 2
        )

    def log_design(z: Array) -> Array:
        with np.errstate(divide="ignore"):
            found = np.log(design.intensity(z[:, columns], shares)) + log_share
        if measuring and near and len(measuring.own):
            found += measuring.log_density(z, near) - log_normal(z[:, measuring.own])
        return np.where(region.contains(z), found, -np.inf) if region else found

    return log_design
