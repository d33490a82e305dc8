"""Opening a run folder for a study: starting it, bringing it up to date, or refusing it."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from sre_core.errors import InputError
from sre_core.files import formats
from sre_core.files.places import Place, locate
from sre_core.run.experiment import Experiment
from sre_core.run.opening import identity, reads, redating
from sre_core.store.folder import RunFolder, now, read_manifest, set_aside
from sre_core.store.lock import locked
from sre_core.store.outbox import recover, uploading
from sre_core.store.results import read_summary
from sre_core.study.study import Study

_PACKAGES = ("signature-sre", "numpy", "scipy", "numba", "scikit-learn", "pyarrow", "prefect", "distributed")


@contextmanager
def opened(study: Study, out: str | Place, accept_changes: bool = False) -> Iterator[Experiment]:
    """Holds the folder's lock. Refuses runs of another simulator, unless the change is accepted."""
    path, current = locate(out), identity.for_folder(study)
    with locked(path):
        old, changes, conflicts = _existing(path), [], []
        if old:
            recover(old)
            with formats.parsing(path / "manifest.json"):
                conflicts = identity.conflicts(old.manifest["identity"], current, old.groups())
                conflicts += reads.changes(study, old.manifest["reads"]).certain if study.program else []
                changes = conflicts + identity.prior_changes(old.manifest["identity"], current)
            if changes and not old.has_success() and not old.simulations.damaged:
                set_aside([path / "simulations", path / "plans"], path / "archive" / f"failed-{now().replace(':', '')}")
                old, changes = None, []
            elif conflicts:
                _require_acceptance(study, old, conflicts, accept_changes)
            if old and accept_changes and old.manifest["differs"]:
                changes.append("the simulator's output changed")
        manifest = _manifest(study, old, current, changes, bool(conflicts))
        manifest |= _provenance(study, old if old and old.has_success() else None, accept_changes)
        if not old or manifest | {"format": formats.current()} != old.manifest:
            formats.write(path / "manifest.json", manifest)
        folder = old or RunFolder(path)
        folder.manifest = manifest
        set_aside(folder.simulations.damaged, path / "damaged" / now().replace(":", ""))
        with uploading(folder):
            yield Experiment(study, folder)


def as_last_run(study: Study, out: str | Place) -> Study:
    """With the overrides of the folder's latest run, where neither a new one nor an edit of the study replaces them."""
    if not RunFolder.exists(path := locate(out)):
        return study
    written, earlier = study.inference.model_dump(exclude_unset=True), read_manifest(path)["overrides"].items()
    kept = {
        key: one["given"] for key, one in earlier if key not in study.overrides and written.get(key) == one["written"]
    }
    return Study.given(study, **kept) if kept else study


def _existing(path: Place) -> RunFolder | None:
    if RunFolder.exists(path):
        read_summary(path)  # Refuses a newer version's result now, before any run is made.
        return RunFolder(path)
    if taken := [name for name in ("simulations", "plans", "posterior.csv", "report.html") if (path / name).exists()]:
        raise InputError(
            f"{path} has {taken[0]} but no manifest.json. Restore the manifest, or choose another --out folder."
        )
    return None


def _require_acceptance(study: Study, old: RunFolder, conflicts: list[str], accepted: bool) -> None:
    if list(study.simulated.names) != old.manifest["parameters"]:
        raise InputError(
            f"{old.path} holds runs of the parameters {old.manifest['parameters']}, but {study.source} has "
            f"{list(study.simulated.names)} for its simulator. Undo that, or choose a new --out folder. "
            "Only those that [measurement] names can come and go; if it no longer names one, delete it from [prior]."
        )
    if not accepted:
        raise InputError(f"{old.path} holds runs made before {'; '.join(conflicts)}. {identity.REMEDY}")


def _manifest(
    study: Study, old: RunFolder | None, current: dict[str, Any], changes: list[str], new_simulator: bool
) -> dict[str, Any]:
    before: dict[str, Any] = old.manifest if old else {"created": now(), "accepted": [], "priors": [], "identity": {}}
    prior = study.simulated.describe()
    same_rounds = old and study.inference.rounds in (None, before["study"]["settings"]["inference"]["rounds"])
    fit = study.inference.model_dump(mode="json", exclude={"budget", "rounds", "predictive", "precision"})
    probed = {key: before[key] for key in ("ignores_seed", "seeded") if key in before and not new_simulator}
    kept = {"overturned": True} if before.get("overturned") else {}
    if study.names_groups:  # A group that has gone may come back.
        gone = {group: one for group, one in before["identity"].get("inputs", {}).items() if group}
        current = current | {"inputs": gone | current["inputs"]}
    return (
        {
            "created": before["created"],
            "study": study.to_json(),
            "parameters": list(study.simulated.names),
            "identity": {**current, "simulator": current["simulator"] or before["identity"].get("simulator")},
            "priors": before["priors"] + ([prior] if prior and prior not in before["priors"] else []),
            "fits": [*(one for one in before.get("fits", []) if one != fit), fit],
            "accepted": before["accepted"] + [{"at": now(), "change": change} for change in changes],
            "labels": before["labels"] if old and old.has_success() else study.default_labels(),
            "schedule": before["schedule"] if same_rounds else [],
            "overrides": study.overrides,
            "rivals": before.get("rivals", []),
            "versions": {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
        }
        | probed
        | kept
    )


def _provenance(study: Study, old: RunFolder | None, accepted: bool) -> dict[str, Any]:
    """What tells later whether the simulator is still the one that made the runs. Accepting changes starts afresh."""
    fresh = {"reads": {}, "comparable_from": 0, "reproducible": True, "differs": False, "undated": None}
    if old is None:
        return fresh
    found = {key: old.manifest[key] for key in fresh}
    if found["undated"] == "unknown":
        found["undated"] = redating.survey(study, old)
    if found["comparable_from"] is None:
        mixed = any(not entry["change"].startswith("the prior") for entry in old.manifest["accepted"])
        found["comparable_from"] = old.next_index() if mixed else 0
    if accepted or not old.manifest["identity"]["simulator"]:
        since = max(old.simulations.records) + 1
        found |= fresh | {
            "reads": reads.current(study, found["reads"]),
            "comparable_from": since,
            "undated": found["undated"],
        }
    return found
