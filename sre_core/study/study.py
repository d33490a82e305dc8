"""A study: its settings, checked, and the things that they name."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.estimators.settings import InferenceSection
from sre_core.measurement.channels import PerChannel
from sre_core.measurement.function import Function
from sre_core.measurement.model import Measurement
from sre_core.measurement.settings import MeasurementSection
from sre_core.priors.prior import Prior, Value
from sre_core.rounds.schedule import default_rounds, least_round
from sre_core.series.horizon import Horizon
from sre_core.series.observation import Observation, read_observation
from sre_core.simulators.gather import gather
from sre_core.simulators.loading import load_quietly, one_line
from sre_core.simulators.pickling import pack
from sre_core.simulators.program import Program
from sre_core.store.simulations import COLUMNS, LABELS
from sre_core.study import keywords, measuring, questions, schema
from sre_core.study.toml_file import read_toml


class Study:
    """A simulator, a prior, an observation and a budget: what a study file holds.

    simulator: a function (params, rng) → table or array, or "model.py:simulate", or the section as a dict.
    prior: a `Prior`, or the dict to make one of.
    observed: a DataFrame or a path, or the section as a dict with either as its `file`.

    `measurement`, `validation`, `states`, `forecast`, `quantities`, `scenarios` and `cluster` are those sections as
    dicts, and other keywords are the keys of [inference]. Paths are relative to the working directory. Files are read
    on first use, so a stored study works with only some at hand.
    """

    path: Path | None
    home: Path
    spec: schema.StudyFile
    objects: Mapping[str, Any]
    """The parts that were given as Python objects. Each is None in a study that was read from a run folder."""
    overrides: Mapping[str, Mapping[str, Any]] = {}
    """The keys of [inference] that were `given` for this run, each with what the study itself has `written`."""

    def __init__(
        self,
        simulator: Any = None,
        prior: Any = None,
        observed: Any = None,
        *,
        measurement: Any = None,
        validation: Any = None,
        states: Any = None,
        forecast: Any = None,
        quantities: Any = None,
        scenarios: Mapping[str, Any] | None = None,
        cluster: Mapping[str, Any] | None = None,
        inference: Mapping[str, Any] | None = None,
        **keys: Any,
    ) -> None:
        given = {
            "simulator": simulator,
            "prior": prior,
            "observed": observed,
            "measurement": measurement,
            "validation": validation,
            "states": states,
            "forecast": forecast,
            "quantities": quantities,
            "scenarios": scenarios,
            "cluster": cluster,
        }
        content, self.objects = keywords.sections({**given, "inference": {**(inference or {}), **keys}})
        self.path, self.home, self.spec = None, Path.cwd(), schema.checked(content, "Study")

    @classmethod
    def load(cls, path: str | Path, **overrides: Any) -> "Study":
        """Read a study file. Overrides are keys of [inference], or `workers` or `scheduler`; None changes nothing."""
        path = Path(path).expanduser().resolve()
        replaced = _override(content := read_toml(path), overrides)
        study = cls._of(path, path.parent, schema.checked(content, path), {})
        study.overrides = replaced
        return study

    @classmethod
    def given(cls, study: "Study | str | Path", **overrides: Any) -> "Study":
        """The study for one run. An object is copied, so that its files and functions are read as they are now."""
        if not isinstance(study, Study):
            return cls.load(study, **overrides)
        replaced = _override(content := study.spec.model_dump(exclude_unset=True, by_alias=True), overrides)
        copy = cls._of(study.path, study.home, schema.checked(content, study.source), study.objects)
        again = {key: {**one, "given": replaced.get(key, one)["given"]} for key, one in study.overrides.items()}
        copy.overrides = replaced | again
        return copy

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Study":
        path = stored["path"] and Path(stored["path"])
        spec = schema.StudyFile.model_validate_json(json.dumps(stored["settings"]))
        return cls._of(
            path, path.parent if path else Path(stored["home"]), spec, dict.fromkeys(stored.get("objects", ()))
        )

    @classmethod
    def _of(cls, path: Path | None, home: Path, spec: schema.StudyFile, objects: Mapping[str, Any]) -> "Study":
        study = cls.__new__(cls)
        study.path, study.home, study.spec, study.objects = path, home, spec, objects
        return study

    def to_json(self) -> dict[str, Any]:
        """Every setting that bears on the results. The cluster does not, and its arguments may hold secrets."""
        settings = self.spec.model_dump(mode="json", exclude={"cluster"}, exclude_none=True, by_alias=True)
        settings["inference"]["rounds"] = self.rounds
        if self.path:
            return {"path": str(self.path), "settings": settings}
        return {"path": None, "home": str(self.home), "objects": list(self.objects), "settings": settings}

    def __repr__(self) -> str:
        return f"<Study {self.name!r}, budget {self.inference.budget}>"

    @property
    def name(self) -> str:
        return name_of(self.path) if self.path else self.home.name or "study"

    @property
    def source(self) -> str:
        """What messages call it."""
        return str(self.path or "Study")

    @property
    def inference(self) -> InferenceSection:
        return self.spec.inference

    @property
    def rounds(self) -> int:
        if self.spec.simulator is None:  # Each round then costs the user a trip to wherever the runs are made.
            return self.inference.rounds or 1
        return self.inference.rounds or default_rounds(self.inference.budget, len(self.simulated), self.is_declared)

    @property
    def is_declared(self) -> bool:
        """Whether the default method is to see the data through declared noise alone. It reads no file."""
        channels = self._measured.channels.values()
        return self.inference.method == "signature" and bool(channels) and all(one.noise for one in channels)

    @property
    def timeout(self) -> float | None:
        return self.spec.simulator.timeout if self.spec.simulator else None

    @cached_property
    def prior(self) -> Prior:
        entries, place = dict(self.spec.prior), f"{self.source}: [prior]"
        if "prior" in self.objects:
            described = any(isinstance(entry, dict) for entry in entries.values())
            prior = (
                Prior.from_description(entries) if described and not self.objects["prior"] else self._object("prior")
            )
        elif isinstance(entries.get("python"), str):
            found = self._code("[prior] python", entries.pop("python"), call=True)
            if not all(isinstance(entry, Value) for entry in entries.values()):
                raise InputError(f"{place} has `python`, so it can list only fixed values besides.")
            if not isinstance(found, Prior | Mapping):
                raise InputError(f"{place} python must name an sre_core.Prior, not a {type(found).__name__}.")
            prior = keywords.as_prior(found, place, entries)
        else:
            prior = keywords.as_prior(entries, place)
        taken = [name for name in prior.names if name in (*COLUMNS, LABELS, "output", "")]
        if taken := taken + [name for name in prior.fixed if name in ("index", "seed", "output", "")]:
            raise InputError(
                f"{place} {taken[0]!r} is the name of a stored column or a placeholder. Rename the parameter."
            )
        return prior

    @cached_property
    def centre(self) -> dict[str, Any]:
        """The prior's entries at z = 0. Not kept in the prior, which a simulator may capture and be hashed with."""
        return self.prior.as_dict(self.prior.from_normal(np.zeros((1, len(self.prior))))[0])

    @cached_property
    def observation(self) -> Observation:
        data = self._object("observed") if "observed" in self.objects else self.home / self.spec.observed.file
        return self.read(data)

    def read(self, data: Any) -> Observation:
        """A file or a table, as this study's observation."""
        return read_observation(data, self.spec.observed, self.spec.validation.after if self.spec.validation else None)

    @cached_property
    def simulated(self) -> Prior:
        """The simulator's part of the prior. Runs are planned and stored in its terms, whatever the measurement."""
        prior = self.prior
        with self._naming_itself():
            return measuring.simulators_part(prior, self._measured)

    @cached_property
    def measurement(self) -> Measurement:
        """Without the section, each channel is read at its times."""
        return self.measurement_of(self.observation)

    def measurement_of(self, observation: Observation) -> Measurement:
        if reference := self._measured.python:
            measure = measuring.reading_tables(self._measure, observation)
            return Function(observation, reference, measure, self.inference.ended_early)
        with self._naming_itself():
            return PerChannel.of(self._measured.channels, observation)

    @cached_property
    def wanted(self) -> Observation:
        """The observation under the names of the simulated channels that it needs, by which output is recognised."""
        return replace(self.observation, channels=self.measurement.sources)

    @cached_property
    def measurement_digest(self) -> str:
        """Empty if there is no measurement."""
        return measuring.digest(self.prior, self._measured, self._measure if self._measured.python else None)

    @property
    def _measured(self) -> MeasurementSection:
        return self.spec.measurement or MeasurementSection.model_validate({})

    @cached_property
    def _measure(self) -> Any:
        return self._function("measurement", str(self._measured.python), "series, params, rng")

    @cached_property
    def horizon(self) -> Horizon | None:
        """What [forecast] asks for, or else the observation's blank rows."""
        observation = self.observation
        with self._naming_itself():
            return questions.horizon_of(self.spec.forecast, observation)

    @cached_property
    def quantities(self) -> questions.Quantities | None:
        if (section := self.spec.quantities) is None:
            return None
        return questions.Quantities(self._function("quantities", section.python, "series, params"))

    @cached_property
    def scenarios(self) -> dict[str, dict[str, Value]]:
        """The values that each one changes."""
        prior, section = self.prior, self.spec.scenarios
        with self._naming_itself():
            return questions.scenarios_of(section, prior) if section else {}

    @property
    def questions_digest(self) -> str:
        """Changes with the horizon, held-out rows, states, quantities' code or scenarios; empty for none."""
        function = self.quantities and measuring.code_digest(self.quantities.function)
        asked: tuple[Any, ...] = self.horizon and self.horizon.times.tolist(), function, self.spec.scenarios
        asked += (later.digest,) if (later := self.observation.later) else ()
        asked += (self.spec.states,) if self.spec.states else ()
        return hashlib.sha256(repr(asked).encode()).hexdigest()[:16] if any(asked) else ""

    @cached_property
    def program(self) -> Program | None:
        if (section := self.spec.simulator) is None:
            return None
        names = *self.simulated.names, *self.simulated.fixed
        own = {self.home / self.spec.observed.file, *([self.path] if self.path else [])}
        with self._naming_itself():
            packed = pack(self._object("simulator")) if "simulator" in self.objects else None
            return gather(section, self.home, names, own, packed)

    @cached_property
    def summary(self) -> Any:
        """The user's summary function, if the study has one."""
        if "summary" in self.objects:
            return self._object("summary")
        return self.inference.summary and self._code("[inference] summary", self.inference.summary)

    def labels(self, times: Array, channels: tuple[str, ...]) -> tuple[Array, tuple[str, ...]]:
        """The labels of a bare array: the study's own, else those given."""
        section = self.spec.simulator
        if section is None:
            return np.asarray(times), tuple(channels)
        return section.times.values() if section.times else np.asarray(times), tuple(section.channels or channels)

    def default_labels(self) -> dict[str, Any]:
        """Those that a bare array gets if the study gives none."""
        observation = self.observation
        return {
            "times": list(observation.uncut_times) or observation.times.tolist(),
            "channels": self.measurement.sources or observation.channels,
        }

    def check_budget(self) -> None:
        budget, first = self.inference.budget, limits.fewest_runs(len(self.simulated))
        later = least_round(len(self.simulated), self.is_declared)
        if budget < (least := first + later * (self.rounds - 1)):
            remedy = f"Raise it to {least}" + (", or use fewer rounds" if budget >= first else "")
            raise InputError(
                f"{self.source}: [inference] budget = {budget} is too small: each round needs {later} runs"
                f"{f', and the first {first}' * (first != later)}. {remedy}."
            )

    @contextmanager
    def _naming_itself(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None

    def _object(self, name: str) -> Any:
        if self.objects[name] is None:
            raise InputError(
                f"This study's {name} was a Python object, which a run folder does not store. "
                "Make the Study again in Python; run_study reuses the folder's runs."
            )
        return self.objects[name]

    def _function(self, section: str, reference: str, arguments: str) -> Any:
        if section in self.objects:
            return self._object(section)
        if not callable(found := self._code(f"[{section}] python", reference)):
            raise InputError(f"{self.source}: [{section}] python must name a function ({arguments}).")
        return found

    def _code(self, key: str, reference: str, call: bool = False) -> Any:
        try:
            found = load_quietly(reference, self.home)
            return found() if call and callable(found) else found
        except Exception as error:
            raise InputError(f"{self.source}: {key}: cannot load {reference}: {one_line(error)}") from None


def name_of(path: Path) -> str:
    """A study is named after its file, or after its folder if the file is just `study.toml`."""
    return path.parent.name if path.stem == "study" else path.stem


def _override(content: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Change the content, and give the record of that for `Study.overrides`."""
    given = {k: v.item() if isinstance(v, np.generic) else v for k, v in overrides.items() if v is not None}
    if cluster := {key: given.pop(key) for key in ("workers", "scheduler") if key in given}:
        content["cluster"] = cluster
    if not isinstance(written := content.setdefault("inference", {}), dict):
        return {}
    content["inference"] = written | given
    return {key: {"given": value, "written": written.get(key)} for key, value in given.items()}
