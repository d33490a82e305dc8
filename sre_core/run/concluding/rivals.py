"""A comparison in a folder's summary and report, which lasts only as long as every result that it compares."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sre_core.errors import InputError, RunError
from sre_core.files import atomic, formats
from sre_core.files.places import Place, locate
from sre_core.store.folder import RunFolder, read_manifest
from sre_core.store.lock import locked
from sre_core.store.results import read_summary


def note(comparison: dict[str, Any], results: Sequence[tuple[Place, str]]) -> None:
    """Put it into each compared folder, given with its result's key. One that is read-only or in use is left alone."""
    for path, own in results:
        rivals = {_name(other, path): key for other, key in results if other != path}
        with suppress(InputError, RunError, OSError):
            if _with(path, comparison) is None:
                continue
            with locked(path):
                if (summary := read_summary(path)) and summary["result"] == own:
                    _write(path, summary, comparison | {"rivals": rivals})
                    manifest = read_manifest(path)
                    formats.write(path / "manifest.json", manifest | {"rivals": sorted({*manifest["rivals"], *rivals})})


def current(path: Place, summary: Mapping[str, Any]) -> dict[str, Any]:
    """The summary without a comparison whose rival has another result now. One that cannot be found says nothing."""
    comparison = summary.get("comparison")
    for name, key in _rivals(comparison).items():
        with suppress(InputError, RunError, OSError):
            theirs = read_summary(_place(name, path))
            if theirs and (theirs["result"] != key if key else "comparison" not in theirs):
                return {name: value for name, value in summary.items() if name != "comparison"}
    return dict(summary)


def withdraw(folder: RunFolder, previous: Mapping[str, Any] | None) -> None:
    """Once the folder has a new result: take the old one's comparisons out of its rivals' files."""
    for name in {*folder.manifest["rivals"], *_rivals((previous or {}).get("comparison"))}:
        with suppress(InputError, RunError, OSError):
            if (path := _place(name, folder.path)) != folder.path and _is_outdated(path):
                with locked(path):
                    if summary := _is_outdated(path):
                        _write(path, summary, None)


def _is_outdated(path: Place) -> dict[str, Any] | None:
    """Its summary, if so."""
    summary = read_summary(path)
    return summary if summary and current(path, summary).keys() != summary.keys() else None


def _rivals(comparison: Mapping[str, Any] | None) -> dict[str, str | None]:
    """Format 2 kept only the folders' names, as they were typed."""
    if not comparison or "rivals" in comparison:
        return comparison["rivals"] if comparison else {}
    return {name: None for row in comparison["table"] for name in (row["study"], f"../{Path(row['study']).name}")}


def _with(path: Place, comparison: dict[str, Any] | None) -> str | None:
    """The folder's report with it. None for one of format 1, which has no place for it."""
    from sre_core.report import page  # Only here, since it brings in matplotlib.

    return page.with_comparison((path / "report.html").read_text("utf-8"), comparison)


def _write(path: Place, summary: Mapping[str, Any], comparison: dict[str, Any] | None) -> None:
    with suppress(FileNotFoundError):
        atomic.write_bytes(path / "report.html", str(_with(path, comparison)).encode())
    rest = {key: value for key, value in summary.items() if key != "comparison"}
    formats.write(path / "summary.json", rest | ({"comparison": comparison} if comparison else {}))


def _name(other: Place, path: Place) -> str:
    """Relative where it can be, so that folders can be moved together."""
    on_disk = isinstance(other, Path) and isinstance(path, Path) and not other.is_relative_to(path)
    return os.path.relpath(str(other), str(path)) if on_disk else str(other)


def _place(name: str, path: Place) -> Place:
    return locate(path / name if isinstance(path, Path) and name.startswith("..") else name)
