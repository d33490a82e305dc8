"""A comparison in a folder's summary and report, which lasts only as long as every result that it compares."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sre_core.errors import InputError, RunError
from sre_core.files import formats
from sre_core.files.places import Place, locate
from sre_core.run.concluding.redrawing import write_report
from sre_core.store.folder import RunFolder, read_manifest
from sre_core.store.lock import locked
from sre_core.store.results import read_summary, write_summary
from sre_core.store.summary import ComparedModels, Summary


def note(comparison: ComparedModels, results: Sequence[tuple[Place, str]]) -> None:
    """Put it into each compared folder, given with its result's key.

    One that is read-only or in use is left alone, and so is one of format 1, which stores no figures for a new report.
    """
    for path, own in results:
        rivals = {_name(other, path): key for other, key in results if other != path}
        with suppress(InputError, RunError, OSError):
            if not (path / "figures.json").exists():
                continue
            with locked(path):
                if (summary := read_summary(path)) and summary.result == own:
                    _write(
                        path,
                        summary.model_copy(update={"comparison": comparison.model_copy(update={"rivals": rivals})}),
                    )
                    manifest = read_manifest(path)
                    formats.write(path / "manifest.json", manifest | {"rivals": sorted({*manifest["rivals"], *rivals})})


def current(path: Place, summary: Summary) -> Summary:
    """The summary without a comparison that is outdated."""
    return summary.without("comparison") if _is_outdated(path, summary) else summary


def withdraw(folder: RunFolder, previous: Summary | None) -> None:
    """Once the folder has a new result: take the old one's comparisons out of its rivals' files."""
    for name in {*folder.manifest["rivals"], *_rivals(previous)}:
        with suppress(InputError, RunError, OSError):
            if (path := _place(name, folder.path)) != folder.path and _is_outdated(path, read_summary(path)):
                with locked(path):
                    if (summary := read_summary(path)) and _is_outdated(path, summary):
                        _write(path, summary.without("comparison"))


def _is_outdated(path: Place, summary: Summary | None) -> bool:
    """Whether a rival has another result now. One that cannot be found says nothing."""
    for name, key in _rivals(summary).items():
        with suppress(InputError, RunError, OSError):
            theirs = read_summary(_place(name, path))
            if theirs and (theirs.result != key if key else not theirs.comparison):
                return True
    return False


def _rivals(summary: Summary | None) -> Mapping[str, str | None]:
    return summary.comparison.rivals if summary and summary.comparison else {}


def _write(path: Place, summary: Summary) -> None:
    write_report(RunFolder(path), summary)
    write_summary(path, summary)


def _name(other: Place, path: Place) -> str:
    """Relative where it can be, so that folders can be moved together."""
    on_disk = isinstance(other, Path) and isinstance(path, Path) and not other.is_relative_to(path)
    return os.path.relpath(str(other), str(path)) if on_disk else str(other)


def _place(name: str, path: Place) -> Place:
    return locate(path / name if isinstance(path, Path) and name.startswith("..") else name)
