"""A simulator as something that can be sent to a worker: how to call it, and its files."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sre_core.arrays import Array


@dataclass(frozen=True)
class Program:
    python: str | None
    command: tuple[str, ...] | None
    files: Mapping[str, bytes]
    executables: frozenset[str]
    home: str
    """The study's folder, which a worker may or may not be able to see."""
    pickled: bytes | None = None
    """The simulator, if it was given as an object; `python` is then only its label."""
    search_path: tuple[str, ...] = ()
    """Where the caller's process finds the user's own modules."""
    captured: Mapping[str, str] = field(default_factory=dict)
    """Digests of the code and values in `pickled`."""
    templates: tuple[str, ...] = ()
    """Those of the files that are filled in for each run."""
    used: frozenset[str] = frozenset()
    """The names that the command and the templates ask for."""
    inputs: tuple[str, ...] = ()

    def unused(self, names: Collection[str]) -> list[str]:
        """Those that an executable never gets. A Python simulator gets them all."""
        gets = {*self.used, *(self.inputs if "inputs" in self.used else ())}
        return [name for name in names if name not in gets] if self.command else []

    def digests(self) -> dict[str, str]:
        return {name: hashlib.sha256(data).hexdigest() for name, data in sorted(self.files.items())}

    def stage(self, folder: Path) -> None:
        """Write copies, so that a run can spoil nothing for the next."""
        for name, data in self.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            if name in self.executables:
                path.chmod(0o755)

    def is_at_home(self) -> bool:
        """Whether this machine sees the study's folder, with these very files in it."""
        roots = self.home, *self.search_path
        return all(any(_holds(Path(root, name), data) for root in roots) for name, data in self.files.items())


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False


class Call(NamedTuple):
    """One run to make."""

    number: int
    params: dict[str, Any]
    seed: int
    timeout: float | None
    fresh: bool = False
    """Whether it needs a process that no other run has used."""


@dataclass(frozen=True)
class Outcome:
    """What one call gave: columns by name, a bare array, or an executable's text; else why not."""

    status: str
    """As in a stored run, or "machine" for a trouble that is not the run's, which is never stored."""
    output: dict[str, Array] | Array | bytes | None = None
    message: str = ""
    seconds: float = 0.0
    log: str = ""
    """The end of what a run that succeeded printed, in case its output turns out to be short."""
    seeded: bool = True
    """False if the seed cannot have reached the output: no generator of ours was used, or no {seed} was passed."""
    raised: bool = False
    """Whether an exception left a Python simulator half-way, and so perhaps in a state that spoils later runs."""
    reads: frozenset[str] = frozenset()
    """The `dependencies` of this run and of the earlier ones in its process."""
