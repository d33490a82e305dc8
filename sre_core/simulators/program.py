"""A simulator as something that can be sent to a worker: how to call it, and its files."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sre_core.arrays import Array

PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


@dataclass(frozen=True)
class Program:
    python: str | None
    command: tuple[str, ...] | None
    files: Mapping[str, bytes]
    executables: frozenset[str]
    home: str
    """The study's folder, which a worker may or may not be able to see."""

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
        try:
            return all(Path(self.home, name).read_bytes() == data for name, data in self.files.items())
        except OSError:
            return False


@dataclass(frozen=True)
class Outcome:
    """What one call gave: columns by name, a bare array, or an executable's text; else why not."""

    status: str
    output: dict[str, Array] | Array | bytes | None = None
    message: str = ""
    seconds: float = 0.0


def fill(argument: str, values: Mapping[str, object]) -> str:
    """Replace {name}; doubled braces stand for literal ones, and other braces are left alone."""
    return PLACEHOLDER.sub(lambda m: m[0][0] if m[1] is None else str(values.get(m[1], m[0])), argument)
