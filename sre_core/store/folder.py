"""A run folder: its manifest, plans and simulations, and the lock that lets one process write it."""

import fcntl
import os
import platform
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sre_core.errors import InputError
from sre_core.rounds.plan import BUDGETED, Plan
from sre_core.rounds.schedule import extend
from sre_core.store import atomic, identity
from sre_core.store.simulations import Simulations
from sre_core.study.study import Study

FORMAT = 1
_PACKAGES = ("signature-sre", "numpy", "scipy", "numba", "scikit-learn", "emcee", "pyarrow", "prefect", "distributed")


class Busy(InputError):
    """Another process is writing the folder."""


class RunFolder:
    """What is stored. Anyone may read it at any time; `writing` gives one that may be changed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.manifest = read_manifest(self.path)
        self.plans = [Plan.from_json(atomic.read_json(file)) for file in sorted(self.path.glob("plans/round-*.json"))]
        self.simulations = Simulations(self.path / "simulations", self.manifest["parameters"])
        planned = {index for plan in self.plans for index in plan.indices.tolist()}
        if stray := [record for record in self.simulations.records.values() if record.index not in planned]:
            raise InputError(
                f"{self.plan_path(stray[0].round)} is missing, but its runs are stored. Restore it from a backup."
            )

    def plan_path(self, number: int) -> Path:
        return self.path / "plans" / f"round-{number:05}.json"

    def add(self, plan: Plan) -> None:
        atomic.write_json(self.plan_path(plan.round), plan.to_json())
        self.plans.append(plan)

    def next_index(self) -> int:
        return max((int(plan.indices.max(initial=-1)) + 1 for plan in self.plans), default=0)

    def budgeted(self) -> list[Plan]:
        return [plan for plan in self.plans if plan.purpose in BUDGETED]

    def has_success(self) -> bool:
        return any(record.status == "ok" for record in self.simulations.records.values())


def read_manifest(path: Path) -> dict[str, Any]:
    if not (path / "manifest.json").is_file():
        raise InputError(f"{path} is not a run folder: it has no manifest.json. Give the --out folder of `sre run`.")
    manifest = atomic.read_json(path / "manifest.json")
    if not isinstance(manifest, dict) or not {"format", "study", "identity"} <= set(manifest):
        raise InputError(f"{path / 'manifest.json'} is not the manifest of a run folder. Choose another folder.")
    if manifest["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer version (format {manifest['format']}). Upgrade to read it.")
    return manifest


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system releases this lock when the process ends, however it ends."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        file = (path / ".lock").open("ab+", buffering=0)
    except OSError as error:
        raise InputError(f"Cannot write in {path}: {error.strerror}. Choose another --out folder.") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = (path / ".lock").read_text() or "another process"
            raise Busy(
                f"{path} is being written by {holder}. Wait for it to end, or choose another --out folder."
            ) from None
        file.truncate(0)
        with atomic.named_errors(path / ".lock"):
            file.write(f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield


@contextmanager
def writing(study: Study, out: str | Path, accept_changes: bool = False) -> Iterator[RunFolder]:
    """Lock the folder, and start it or bring it up to date with the study. Refuses runs of another simulator."""
    path = Path(out).expanduser().resolve()
    current = identity.of(study)
    with locked(path):
        old = RunFolder(path) if (path / "manifest.json").exists() else None
        if old is None and (
            taken := [
                name for name in ("simulations", "plans", "posterior.csv", "report.html") if (path / name).exists()
            ]
        ):
            raise InputError(
                f"{path} has {taken[0]} but no manifest.json. Restore the manifest, or choose another --out folder."
            )
        changes = identity.differences(old.manifest["identity"], current) if old else []
        if old and changes and not old.has_success() and not old.simulations.damaged:
            _set_aside([path / "simulations", path / "plans"], path / "archive" / f"failed-{now().replace(':', '')}")
            old = None
        elif old and changes:
            _require_acceptance(path, study, old, changes, accept_changes)
        manifest = _manifest(study, old, current, changes)
        atomic.write_json(path / "manifest.json", manifest)
        folder = old or RunFolder(path)
        folder.manifest, folder.plans = manifest, [plan.under(study.prior) for plan in folder.plans]
        _set_aside(folder.simulations.damaged, path / "damaged" / now().replace(":", ""))
        yield folder


def _require_acceptance(path: Path, study: Study, old: RunFolder, changes: list[str], accepted: bool) -> None:
    if list(study.prior.names) != old.manifest["parameters"]:
        raise InputError(
            f"{path} holds runs of the parameters {old.manifest['parameters']}, but {study.path} has "
            f"{list(study.prior.names)}. Undo that, or choose a new --out folder."
        )
    if not accepted:
        raise InputError(
            f"{path} holds runs made before {'; '.join(changes)}. Undo that, choose a new --out folder, "
            "or pass --accept-changes if the stored runs are still valid."
        )


def _manifest(study: Study, old: RunFolder | None, current: dict[str, Any], changes: list[str]) -> dict[str, Any]:
    before: dict[str, Any] = old.manifest if old else {"created": now(), "accepted": [], "schedule": []}
    started = old is not None and old.has_success()
    # Rounds that are planned keep their size. Those laid out but not yet planned stay too, so that an
    # interruption changes nothing; they are laid out anew only if the number of rounds was changed.
    sizes = [len(plan.indices) for plan in old.budgeted()] if old else []
    if old and study.inference.rounds in (None, before["study"]["settings"]["inference"]["rounds"]):
        sizes += before["schedule"][len(sizes) :]
    observation = study.observation
    return {
        "format": FORMAT,
        "created": before["created"],
        "study": study.to_json(),
        "parameters": list(study.prior.names),
        "identity": {**current, "simulator": current["simulator"] or before.get("identity", {}).get("simulator")},
        "accepted": before["accepted"] + [{"at": now(), "change": change} for change in changes if old],
        "labels": before["labels"]
        if started
        else {"times": observation.times.tolist(), "channels": observation.channels},
        "schedule": extend(sizes, study.inference.budget, study.rounds, len(study.prior)),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
    }


def _set_aside(paths: list[Path], target: Path) -> None:
    for path in paths:
        if path.exists():
            with atomic.named_errors(target):
                target.mkdir(parents=True, exist_ok=True)
                path.rename(target / f"{path.name}{'-' * (target / path.name).exists()}")
