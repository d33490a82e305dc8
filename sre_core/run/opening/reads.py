"""The manifest's record of what the runs read, held against those things as they are now."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from sre_core.errors import InputError
from sre_core.simulators import dependencies
from sre_core.simulators.dependencies import NAMED, digest, in_words, is_exact, path_of, stamps
from sre_core.store.folder import RunFolder
from sre_core.study.study import Study

Reads = Mapping[str, str | None]
"""Digests by name. What the simulator itself writes has none."""


class Changes(NamedTuple):
    """Each continues "runs made before …"."""

    certain: list[str]
    possible: list[str]
    """Those that may leave the runs as they were, such as a library's upgrade. Making a run again tells."""


def current(study: Study, stored: Reads) -> dict[str, str | None]:
    return {name: old and digest(name, study.home) for name, old in stored.items()}


def changes(study: Study, stored: Reads) -> Changes:
    found = Changes([], [])
    for name, new in current(study, {n: old for n, old in stored.items() if _is_tracked(study, n)}).items():
        if (old := stored[name]) and new and new != old:
            certain = is_exact(old) and is_exact(new) and not _is_studys(study, name)
            (found.certain if certain else found.possible).append(f"{in_words(name)} changed")
    return Changes(*(list(dict.fromkeys(one))[:8] for one in found))


class Ledger:
    """Over one spell of runs: notes what they read, and that it stays as it is."""

    def __init__(self, study: Study, folder: RunFolder) -> None:
        self._study, self._folder, self._since = study, folder, time.time_ns()
        self._seen: set[str] = set()
        self._stamps: dict[str, tuple[Path, list[tuple[int, int]]]] = {}

    def note(self, names: Iterable[str]) -> bool:
        """Gives whether the manifest has changed."""
        study, stored, new = self._study, self._folder.manifest["reads"], dict[str, str | None]()
        for name in sorted(set(names) - self._seen):
            self._seen.add(name)
            name = dependencies.portable(name, study.home)
            path = path_of(name, study.home)
            if not _is_tracked(study, name) or f"{path}/".startswith(f"{self._folder.path}/"):
                continue
            found = stamps(path) if path else []
            if name not in stored and not (name.startswith(NAMED) and _is_studys(study, name)):
                is_output = any(self._since <= modified <= time.time_ns() for _, modified in found)
                new[name] = None if is_output else digest(name, study.home)
            if path and new.get(name, stored.get(name)) and path.is_file() and not _is_studys(study, name):
                self._stamps[name] = path, found
        if new:  # A new dict, since the loop's thread may be reading the old one.
            self._folder.manifest = self._folder.manifest | {"reads": stored | new}
        return bool(new)

    def require_unchanged(self) -> None:
        for name, (path, before) in self._stamps.items():
            if (now := stamps(path)) == before or dependencies.is_system(str(path)):
                continue
            if digest(name, self._study.home) != self._folder.manifest["reads"][name]:
                raise InputError(
                    f"{in_words(name).removeprefix('the ')}, which the simulator reads, changed while the study ran, "
                    "so it has stopped. The runs from before are kept: undo the change and run again, or choose a new "
                    "--out folder. If it has no bearing on the output, list it under [simulator] untracked."
                )
            self._stamps[name] = path, now


def _is_tracked(study: Study, name: str) -> bool:
    listed = (study.spec.simulator and study.spec.simulator.untracked) or ()
    subject = dependencies.subject(name)
    return not any((study.home / subject).is_relative_to(study.home / Path(one).expanduser()) for one in listed)


def _is_studys(study: Study, name: str) -> bool:
    """The observation grows, and the study file is edited. A simulator that opens them may take only a little."""
    path = path_of(name, study.home)
    return path is not None and path in (study.path, study.home / study.spec.observed.file)
