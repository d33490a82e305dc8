"""A run folder: its manifest, plans and simulations."""

from collections.abc import Iterable, Mapping, Set
from datetime import UTC, datetime
from typing import Any

import numpy as np

from sre_core.errors import InputError
from sre_core.files import atomic, formats
from sre_core.files.places import Place, find, locate
from sre_core.rounds.plan import BUDGETED, CHEAP, Plan
from sre_core.store.simulations import Record, Simulations

_MANIFEST = {
    "created": str,
    "study": dict,
    "parameters": list,
    "identity": dict,
    "priors": list,
    "accepted": list,
    "labels": dict,
    "schedule": list,
    "reads": dict,
    "overrides": dict,
    "rivals": list,
}


class RunFolder:
    """What is stored. Anyone may read it at any time; only the holder of its lock may change it."""

    def __init__(self, path: str | Place) -> None:
        self.path = locate(path)
        self.manifest = read_manifest(self.path)
        # Runs before plans: each plan is written first, so a reader never finds a run without one.
        self.simulations = Simulations(self.path / "simulations", self.manifest["parameters"])
        self.plans = _without_repeats(_read_plans(self.path, self.manifest), self.simulations.records)
        self._require_plans()

    @staticmethod
    def exists(path: Place) -> bool:
        return (path / "manifest.json").exists()

    def add(self, plan: Plan) -> None:
        if plan.round < self.next_round() or plan.indices.min() < self.next_index():
            raise ValueError(f"Round {plan.round} would reuse a round's number or a run's index.")
        formats.write(_plan_path(self.path, plan.round), plan.to_json())
        self.plans.append(plan)

    def next_round(self) -> int:
        return max((plan.round for plan in self.plans), default=0) + 1

    def next_index(self) -> int:
        return max((int(plan.indices.max(initial=-1)) + 1 for plan in self.plans), default=0)

    def missing_rounds(self) -> list[int]:
        """Those whose plan and runs have both been deleted."""
        return sorted(set(range(1, self.next_round())) - {plan.round for plan in self.plans})

    def spent(self, under_way: Set[int] = frozenset()) -> int:
        """How many runs count against the budget: those stored, and those with these indices. Cheap ones too."""
        stored = {record.index for record in self.simulations.records.values() if record.purpose in BUDGETED}
        planned = (index for plan in self.plans if plan.purpose in BUDGETED for index in plan.indices.tolist())
        return len(stored | (under_way and under_way & set(planned))) + sum(plan.cheap for plan in self.plans)

    def groups(self) -> set[str]:
        """Those that runs were made for; "" stands for none."""
        return {record.group for record in self.simulations.records.values()}

    def has_success(self) -> bool:
        return any(record.status == "ok" and record.purpose != CHEAP for record in self.simulations.records.values())

    def unplanned(self, records: Iterable[Record]) -> list[Record]:
        """A run paired with any parameters but its own would corrupt the fit without a trace."""
        planned = {
            (plan.round, index): tuple(theta)
            for plan in self.plans
            for index, theta in zip(plan.indices.tolist(), plan.theta.tolist(), strict=True)
        }
        return [record for record in records if planned.get((record.round, record.index)) != record.theta]

    def _require_plans(self) -> None:
        if strays := self.unplanned(self.simulations.records.values()):
            path = _plan_path(self.path, strays[0].round)
            problem = (
                f"does not match the stored run {strays[0].index}"
                if path.exists()
                else "is missing, but its runs are stored"
            )
            raise InputError(f"{path} {problem}. Restore it from a backup.")


def planned_indices(folder: Place) -> list[int]:
    """Without reading the runs, which are most of a folder."""
    plans = _read_plans(folder, read_manifest(folder)) if RunFolder.exists(folder) else []
    return [index for plan in plans for index in plan.indices.tolist()]


def _plan_path(folder: Place, number: int) -> Place:
    return folder / "plans" / f"round-{number:05}.json"


def _read_plans(folder: Place, manifest: Mapping[str, Any]) -> list[Plan]:
    plans = []
    for path in find(folder, "plans/round-*.json"):
        with formats.parsing(path):
            plans.append(plan := Plan.from_json(formats.read("plan", path), len(manifest["parameters"])))
        if path != _plan_path(folder, plan.round):
            raise InputError(f"{path} holds round {plan.round}, so it is a stray copy. Move it out of the folder.")
    return plans


def _without_repeats(plans: list[Plan], records: Mapping[int, Record]) -> list[Plan]:
    """Format 1 could plan an index twice. It belongs to the round that made the run, or else to the first."""
    owners = {index: plan.round for plan in reversed(plans) for index in plan.indices.tolist()}
    owners |= {index: record.round for index, record in records.items()}
    return [plan.take(np.array([owners[i] == plan.round for i in plan.indices.tolist()], dtype=bool)) for plan in plans]


def read_manifest(folder: Place) -> dict[str, Any]:
    path = folder / "manifest.json"
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no manifest.json. Give the --out folder of `sre run`.")
    stored = atomic.read_json(path)
    if not isinstance(stored, dict) or "format" not in stored:
        raise InputError(f"{path} is not the manifest of a run folder. Restore it, or choose another folder.")
    with formats.parsing(path):
        manifest = formats.upgrade("manifest", stored, stored["format"], path)
        if wrong := [key for key, kind in _MANIFEST.items() if not isinstance(manifest[key], kind)]:
            raise TypeError(f"`{wrong[0]}` holds the wrong kind of value")
    return manifest


def set_aside(paths: Iterable[Place], target: Place) -> None:
    """Move files or folders into `target`, overwriting nothing."""
    for path in paths:
        if path.exists():
            atomic.move(path, target / f"{path.name}{'-' * (target / path.name).exists()}")


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
