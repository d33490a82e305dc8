"""A study: its file, checked, and the things that it names."""

import difflib
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors.families import distribution
from sre_core.priors.prior import Prior
from sre_core.rounds.schedule import default_rounds
from sre_core.series.observation import Observation, read_observation
from sre_core.simulators.gather import gather
from sre_core.simulators.loading import load_quietly, one_line
from sre_core.simulators.program import Program
from sre_core.store.simulations import COLUMNS
from sre_core.study import schema


@dataclass(frozen=True)
class Study:
    """Files are read on first use, so a stored study works with only some of them at hand."""

    path: Path
    spec: schema.StudyFile

    @classmethod
    def load(cls, path: str | Path, **overrides: Any) -> "Study":
        """Overrides are keys of [inference], or `workers` or `scheduler`; None leaves the file's value."""
        path = Path(path).expanduser().resolve()
        try:
            content = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the study {path}: {error.strerror}. `sre init DIR` writes one.") from None
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        given = {key: value for key, value in overrides.items() if value is not None}
        if cluster := {key: given.pop(key) for key in ("workers", "scheduler") if key in given}:
            content["cluster"] = cluster
        if isinstance(content.setdefault("inference", {}), dict):
            content["inference"] |= given
        try:
            return cls(path, schema.StudyFile.model_validate(content))
        except ValidationError as error:
            raise InputError(f"{path}: {_explain(error)}") from None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Study":
        return cls(Path(stored["path"]), schema.StudyFile.model_validate_json(json.dumps(stored["settings"])))

    def to_json(self) -> dict[str, Any]:
        """Every setting that bears on the results. The cluster does not, and its arguments may hold secrets."""
        settings = self.spec.model_dump(mode="json", exclude={"cluster"}, exclude_none=True)
        settings["inference"]["rounds"] = self.rounds
        return {"path": str(self.path), "settings": settings}

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def inference(self) -> schema.InferenceSection:
        return self.spec.inference

    @property
    def rounds(self) -> int:
        if self.spec.simulator is None:  # Each round then costs the user a trip to wherever the runs are made.
            return self.inference.rounds or 1
        return self.inference.rounds or default_rounds(self.inference.budget, len(self.prior))

    @property
    def observed_path(self) -> Path:
        return self.path.parent / self.spec.observed.file

    @property
    def timeout(self) -> float | None:
        return self.spec.simulator.timeout if self.spec.simulator else None

    @cached_property
    def prior(self) -> Prior:
        entries = self.spec.prior
        if isinstance(entries.get("python"), str):
            if len(entries) > 1:
                raise InputError(f"{self.path}: [prior] has `python`, so it can list no parameters of its own.")
            found = self.code("[prior] python", entries["python"], call=True)
            if not isinstance(found, Prior | Mapping):
                raise InputError(
                    f"{self.path}: [prior] python must name an sre_core.Prior, not a {type(found).__name__}."
                )
            distributions = found.distributions if isinstance(found, Prior) else found
        else:
            distributions = {}
            for name, entry in entries.items():
                try:
                    distributions[name] = distribution(entry)
                except (ValueError, OverflowError) as error:
                    raise InputError(f"{self.path}: [prior] {name}: {error}.") from None
        if taken := [name for name in distributions if name in (*COLUMNS, "output", "")]:
            raise InputError(
                f"{self.path}: [prior] {taken[0]!r} is the name of a stored column or a placeholder. "
                "Rename the parameter."
            )
        try:
            return Prior(distributions)
        except InputError as error:
            raise InputError(f"{self.path}: [prior]: {error}") from None

    @cached_property
    def observation(self) -> Observation:
        return read_observation(self.observed_path, self.spec.observed)

    @cached_property
    def program(self) -> Program | None:
        section = self.spec.simulator
        return gather(section, self.path, self.prior.names, self.observed_path) if section else None

    @cached_property
    def summary(self) -> Any:
        """The user's summary function, if the study names one."""
        return self.inference.summary and self.code("[inference] summary", self.inference.summary)

    def labels(self, times: Array, channels: tuple[str, ...]) -> tuple[Array, tuple[str, ...]]:
        """The labels of a bare array: the study's own, else those given."""
        section = self.spec.simulator
        if section is None:
            return times, channels
        return section.times.values() if section.times else np.asarray(times), tuple(section.channels or channels)

    def code(self, key: str, reference: str, call: bool = False) -> Any:
        try:
            found = load_quietly(reference, self.path.parent)
            return found() if call and callable(found) else found
        except Exception as error:
            raise InputError(f"{self.path}: {key}: cannot load {reference}: {one_line(error)}") from None

    def check_budget(self) -> None:
        budget, least = self.inference.budget, limits.fewest_runs(len(self.prior))
        if budget < least * self.rounds:
            remedy = f"Raise it to {least * self.rounds}" + (", or use fewer rounds" if budget >= least else "")
            raise InputError(
                f"{self.path}: [inference] budget = {budget} is too small: each round needs {least} runs. {remedy}."
            )


def name_of(path: Path) -> str:
    """A study is named after its file, or after its folder if the file is just `study.toml`."""
    return path.parent.name if path.stem == "study" else path.stem


def _explain(error: ValidationError) -> str:
    """One of pydantic's findings, in the study file's terms."""
    # A misspelt key explains a missing one, so it goes first.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    section, *keys = (str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        *parents, key = section, *keys
        known = _keys(parents)
        close = difflib.get_close_matches(key.lower(), known, 1)
        remedy = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(known)}."
        return f"unknown key `{key}`{f' under [{section}]' if parents else ''}. {remedy}"
    place = f"[{section}] {'.'.join(keys[:2] if keys[:1] == ['times'] else keys[:1])}".strip()
    if problem["type"] == "missing":
        return f"{place} is missing; add it."
    if problem["type"] == "value_error":
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}."
    expected = {"string_pattern_mismatch": 'it should look like "model.py:name"', "model_type": "it should be a table"}
    advice = "write a date without quotes, such as 2024-01-31, or a number" if keys[:1] == ["origin"] else None
    advice = advice or expected.get(problem["type"], problem["msg"].replace("Input", "it"))
    return f"{place} = {problem['input']!r:.80}: {advice}."


def _keys(parents: list[str]) -> list[str]:
    model: type[BaseModel] = schema.StudyFile
    for name in parents:
        annotation: Any = model.model_fields[name].annotation
        model = getattr(annotation, "__args__", [annotation])[0]
    return [field.alias or name for name, field in model.model_fields.items()]
