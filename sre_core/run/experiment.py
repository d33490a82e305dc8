"""A study together with its folder: what has been simulated, and what there is to fit on. It decides nothing."""

import copy
import hashlib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sre_core.arrays import Array, stacked
from sre_core.errors import InputError
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import Problem
from sre_core.estimators.methods import METHODS
from sre_core.estimators.runs import Measuring, Runs
from sre_core.estimators.training import Options
from sre_core.files import formats
from sre_core.priors.prior import Prior
from sre_core.rounds.design import Design, Round
from sre_core.rounds.plan import ALTERED, CHEAP, UNFITTED, Plan
from sre_core.run.preflight import advice
from sre_core.run.simulating.records import Job, Recorder
from sre_core.run.simulating.unmeasurable import Refusals
from sre_core.series.labelled import EndedEarly, Misfit
from sre_core.series.values.absurd import are_absurd, bounds, extremes
from sre_core.series.values.rescaling import Rescaling
from sre_core.simulators.program import Call
from sre_core.store.folder import RunFolder
from sre_core.store.simulations import MISSING, Record
from sre_core.store.summary import Caution
from sre_core.study.study import Study

_ALWAYS_IN_KEY = {"seed", "method", "ended_early", "negatives", "summary", "backend"}
"""Any later [inference] key counts only where it is set, so that adding one outdates no stored result."""


def problem_of(study: Study, methods: Sequence[str] = ()) -> Problem:
    """For the study's own method, or for those given."""
    settings, observation = study.inference, study.observation
    with_summary = any("summary" in METHODS[name].reads for name in methods or [settings.method])
    options = Options(settings.negatives, study.summary if with_summary else None, settings.backend)
    parts = study.prior, observation.layout, observation.values, settings.method, settings.seed, options
    drawn = study.measurement.is_random or len(study.simulated) < len(study.prior)
    return Problem(*parts, measuring_of(study) if drawn else None, model_error=settings.model_error)


def measuring_of(study: Study) -> Measuring:
    columns = np.array([study.prior.names.index(name) for name in study.simulated.names])
    return Measuring(study.prior, columns, study.measurement.draw, study.measurement.noise)


@dataclass
class Experiment:
    study: Study
    folder: RunFolder
    end: float = math.inf
    """Runs from this index on count as not made yet."""
    _seen: dict[int, Round] = field(default_factory=dict)
    _extremes: dict[int, tuple[Record, Array]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.is_dated:
            self.folder.simulations.put_on(self.study.observation.clock)

    @property
    def is_dated(self) -> bool:
        return any(record.series and record.series.labels for record in self.records.values())

    @property
    def target(self) -> str:
        """What rounds are aimed at: these data, as measured in this way, and on these dates if the runs have any."""
        study = self.study
        dates = hashlib.sha256(study.observation.clock.key().encode()).hexdigest()[:8] if self.is_dated else ""
        dates += hashlib.sha256(repr(list(study.members)).encode()).hexdigest()[:8] * study.is_grouped
        return f"{study.observation.digest}{dates}-{study.measurement_digest}".removesuffix("-")

    @property
    def records(self) -> dict[int, Record]:
        return self.folder.simulations.records

    def before(self, index: int) -> "Experiment":
        """As it would be had the runs been made one by one, up to this."""
        earlier = copy.copy(self)
        earlier.end = index
        return earlier

    @cached_property
    def problem(self) -> Problem:
        return problem_of(self.study)

    @property
    def is_deterministic(self) -> bool:
        """Whether runs were made here, and none drew a random number or was handed a seed."""
        return self.folder.manifest.get("seeded") is False

    @property
    def is_emulated(self) -> bool:
        """Whether the emulator and the declared noise are the whole likelihood."""
        return self.is_deterministic and self.study.is_declared

    def problem_with(self, draws: int) -> Problem:
        """For a fit with at most so many draws of the measurement from each run."""
        return replace(self.problem, draws=draws, deterministic=self.is_deterministic, cheap=self._cheap_runs())

    def problem_after(self, estimator: Estimator) -> Problem:
        """For another fit. An exact likelihood learns nothing from more draws of the noise."""
        return self.problem_with(1 if estimator.is_exact else self.problem.draws)

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.study, self.study.labels(**self.folder.manifest["labels"]))

    def call(self, job: Job) -> Call:
        return Call(job.index, self.study.params(job.theta, job.group, job.changes), job.seed, job.timeout)

    def job_of(self, record: Record) -> Job:
        """The one that makes it again."""
        changes = next(plan.changes for plan in self.folder.plans if plan.round == record.round)
        about = record.index, record.round, record.purpose, record.seed, record.theta
        return Job(*about, self.study.timeout, changes, record.group)

    def successes(self) -> list[Record]:
        """Of the model as it stands, and so neither a scenario's nor cheap."""
        known = (record for record in self.records.values() if self.study.knows(record.group))
        return [record for record in known if record.status == "ok" and record.purpose not in ALTERED]

    @cached_property
    def refusals(self) -> Refusals:
        refusals = Refusals(self.study)
        for record in self.successes():
            refusals.add(record)
        return refusals

    def advice(self, record: Record | None = None) -> list[Caution]:
        """From one run that succeeded: by default, the first that is stored."""
        record = record or self.successes()[0]
        assert record.series
        ignored = self.folder.manifest.get("ignores_seed")
        found = [*advice.about_command(self.study), *advice.about_times(self.study.member(record.group), record.series)]
        return found + (advice.no_noise(self.study) if ignored else [])

    @cached_property
    def _priors(self) -> list[Prior]:
        with formats.parsing(self.folder.path / "manifest.json"):
            return [Prior.from_description(described) for described in self.folder.manifest["priors"]]

    def round_of(self, plan: Plan) -> Round:
        if plan.round not in self._seen:
            one, known = Round.of(plan, self.study.simulated, self._priors), np.ones(len(plan.z), dtype=bool)
            known[:] = [self.study.knows(plan.group(row)) for row in range(len(known))]
            self._seen[plan.round] = replace(one, inside=one.inside & known, z=one.z[known[one.inside]])
        return self._seen[plan.round]

    @property
    def rounds(self) -> list[Round]:
        """Those whose runs are fitted on: all but those at posterior draws."""
        return [self.round_of(plan) for plan in self.folder.plans if plan.purpose not in UNFITTED]

    @property
    def design(self) -> Design:
        return Design(self.study.simulated, self.rounds)

    @property
    def prior_changed(self) -> bool:
        """Whether any of the runs were drawn under another prior."""
        return any(one.outdated for one in self.rounds)

    @property
    def is_lopsided(self) -> bool:
        """Whether runs may crowd into a corner of this posterior, having been aimed under another prior or noise."""
        aimed_under = {one.plan.target.partition("-")[2] for one in self.rounds if one.plan.target}
        return self.prior_changed or bool(aimed_under - {self.study.measurement_digest})

    @property
    def cheap_rounds(self) -> list[Round]:
        """Those with the study's present cheap values."""
        values = self.study.cheap and self.study.cheap.values
        return [self.round_of(plan) for plan in self.folder.plans if plan.purpose == CHEAP and plan.changes == values]

    def _cheap_runs(self) -> Runs | None:
        """On the full runs' scale. Those with a full run's seed only show that scale: they would leak its noise."""
        study, stored = self.study, [pair for pair in self._stored(self.cheap_rounds) if pair[0].status == "ok"]
        if not (stored and study.cheap):
            return None
        twins = {(record.seed, record.theta): record.series for record, _ in self._stored(None) if record.series}
        pairs = [(twins[r.seed, r.theta], r.series) for r, _ in stored if (r.seed, r.theta) in twins and r.series]
        scale, rows = Rescaling.of(pairs, study.simulated.fixed, study.cheap.values), []
        for record, z in stored:
            with suppress(Misfit):
                if (record.seed, record.theta) not in twins and record.series:
                    rows.append(
                        (record.theta, z, study.measurement.latent(scale(record.series), study.inference.ended_early))
                    )
        if not rows:
            return None
        theta, z, latents = zip(*rows, strict=True)
        rng = np.random.default_rng([study.inference.seed, 15])
        runs = measuring_of(study).runs(np.array(theta), np.array(z), stacked(lambda one: one, latents), rng)
        ends = extremes(runs.series, study.observation.layout.mask)
        return runs.take(~are_absurd(ends, bounds(ends, study.observation.values)))

    def predictive_rounds(self) -> list[Round]:
        """Those made for the current result."""
        key = self.result_key()
        return [self.round_of(p) for p in self.folder.plans if p.purpose == "predictive" and p.target == key]

    def review(self) -> None:
        """Refuse an observation that the stored runs do not cover, and rescue runs that a corrected study can use."""
        any_succeeded = self.folder.has_success()
        if not self.study.is_grouped:  # A group's runs need not cover the others' times.
            self.runs()
        stale = [r for r in self.records.values() if r.status in ("shape", "nonfinite") and self.study.knows(r.group)]
        reviewed = [self.recorder.review(record, any_succeeded) for record in stale]
        self.folder.simulations.put(new for new, old in zip(reviewed, stale, strict=True) if new.status != old.status)
        if not self.folder.has_success():
            for record in reviewed:
                if record.series:  # With no series there is nothing to judge again; see `jobs`.
                    self.recorder.require_shape(record)

    def stored_runs(self, rounds: Sequence[Round] | None = None) -> list[tuple[Record, Array]]:
        """The stored runs of these rounds (by default, of `rounds`) that lie in the prior, each with its z.

        Those that are absurd beside the others appear as failures.
        """
        found = self._stored(rounds)
        absurd = self.absurd([record for record, _ in found])
        return [(replace(r, status="nonfinite", series=None) if r.index in absurd else r, z) for r, z in found]

    def absurd(self, records: Sequence[Record] | None = None) -> set[int]:
        """The indices of such runs among these; by default, among those that are fitted on."""
        fitted = [record for record, _ in self._stored(None) if record.status == "ok"]
        tested = fitted if records is None else [record for record in records if record.status == "ok"]
        if not (fitted and tested):
            return set()
        limits = bounds(np.array([self._extremes_of(record) for record in fitted]), self.study.observation.values)
        far = are_absurd(np.array([self._extremes_of(record) for record in tested]), limits)
        return {record.index for record, is_far in zip(tested, far, strict=True) if is_far}

    def _extremes_of(self, record: Record) -> Array:
        """Before any noise; but a user's function is tried once, with its parameters at the centre of their prior."""
        if self._extremes.get(record.index, (None,))[0] is not record:
            study, names = self.study.member(record.group), self.study.observation.channels
            mask, found = study.observation.layout.mask, np.zeros((2, len(names)))
            try:
                if not isinstance(data := self.latent(record), np.ndarray):
                    values = study.centre | study.simulated.as_dict(np.array(record.theta))
                    data = study.measurement.draw(np.array([data]), values, np.random.default_rng(0))[0]
            except InputError:  # Whoever needs the run says what is wrong with it.
                data = np.full(mask.shape, np.nan)
            found[:, [names.index(name) for name in study.observation.channels]] = extremes(data, mask)
            self._extremes[record.index] = record, found
        return self._extremes[record.index][1]

    def _stored(self, rounds: Sequence[Round] | None) -> list[tuple[Record, Array]]:
        pairs = (
            pair
            for one in (self.rounds if rounds is None else rounds)
            for pair in zip(one.indices.tolist(), one.z, strict=True)
        )
        return [(self.records[index], z) for index, z in pairs if index < self.end and index in self.records]

    def outside(self, rounds: Sequence[Round] | None = None) -> int:
        """How many of their stored runs lie outside the prior."""
        indices = (
            i for one in (self.rounds if rounds is None else rounds) for i in one.plan.indices[~one.inside].tolist()
        )
        return sum(index in self.records for index in indices)

    def runs(self, rounds: Sequence[Round] | None = None) -> Runs:
        """Those runs as data, with one draw of the measurement each. Failures are NaN; missing runs are left out."""
        rows = [(record, z) for record, z in self.stored_runs(rounds) if record.status not in MISSING]
        d, latents = len(self.study.simulated), stacked(self.latent, [record for record, _ in rows])
        theta, z = np.reshape([r.theta for r, _ in rows], (-1, d)), np.reshape([z for _, z in rows], (-1, d))
        runs = measuring_of(self.study).runs(theta, z, latents, np.random.default_rng([self.study.inference.seed, 3]))
        return runs if self.problem.measuring else replace(runs, latent=None)

    def latent(self, record: Record) -> Any:
        """What the measurement makes of a run, before it draws anything."""
        measurement, policy = self.study.member(record.group).measurement, self.study.inference.ended_early
        try:
            return measurement.latent(None if record.status == "shape" else record.series, policy)
        except Misfit as misfit:
            if record.status != "ok":  # A failed run that does not even fit the observation is simply a failed run.
                return measurement.latent(None, policy)
            advice = " Stored runs cannot be changed; another simulator needs a new folder."
            raise InputError(
                f"{self.folder.path}: stored run {record.index} {misfit}{advice * (not isinstance(misfit, EndedEarly))}"
            ) from None

    def intensity(self, z: Array) -> Array:
        """`Design.intensity` of the runs that have been made."""
        return self.design.intensity(z, [len(self._stored([one])) / max(len(one.z), 1) for one in self.rounds])

    def result_key(self) -> str:
        """Changes whenever the posterior could."""
        inference = self.study.inference
        keys = {*_ALWAYS_IN_KEY, *inference.model_dump(exclude_defaults=True)} - {
            "budget",
            "predictive",
            "rounds",
            "precision",
        }
        content: tuple[Any, ...] = (
            self.target,
            inference.model_dump(include=keys),
            self.study.rounds == 1,
            len(self.folder.manifest["accepted"]),
            [(record.index, record.status) for record, _ in self.stored_runs()],
        )
        if self.study.is_grouped:  # No run need change with the population's prior.
            content += ([f"{q:.5g}" for own in self.study.prior.quantiles().values() for q in own],)
        if cheap := [(record.index, record.status) for record, _ in self._stored(self.cheap_rounds)]:
            content += (cheap,)
        # Formats 1 and 2 took the model as exact. A result that is no longer the same needs runs of its own.
        overturned = "overturned" * self.folder.manifest.get("overturned", False)
        return hashlib.sha256((repr(content) + overturned).encode()).hexdigest()[:16]
