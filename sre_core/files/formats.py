"""The one chain of upgrades, from every released format to today's.

Each file carries the format that it was written in, and is upgraded in memory as it is read. So a folder
may mix formats, reading changes nothing, and no upgrade can be cut off halfway.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from sre_core.errors import InputError
from sre_core.files import atomic, from_format_1, from_format_2
from sre_core.files.places import Place

Kind = Literal["manifest", "plan", "runs", "estimator", "summary", "figures"]
"""`runs` is an Arrow table; the others are JSON objects."""

STEPS: list[Mapping[str, Callable[[Any], Any]]] = [from_format_1.STEP, from_format_2.STEP]
"""STEPS[n − 1] takes each kind of file that changed from format n to n + 1."""


class NewerFormat(InputError):
    """A file that is not damaged, and that this version must leave alone."""


def current() -> int:
    return len(STEPS) + 1


def upgrade(kind: Kind, content: Any, version: int, path: Place) -> Any:
    if version > current():
        raise NewerFormat(
            f"{path} was written by a newer version (format {version}; this one reads up to {current()}). "
            "Upgrade signature-sre to read it."
        )
    if version < 1:
        raise ValueError(f"there is no format {version}")
    for step in STEPS[version - 1 :]:
        content = step[kind](content) if kind in step else content
    return content


def read(kind: Kind, path: Place) -> dict[str, Any]:
    """A JSON file in today's format. Format 1 did not mark every kind of file."""
    stored = atomic.read_json(path)
    with parsing(path):
        return upgrade(kind, stored, stored.get("format", 1), path)


def write(path: Place, content: Mapping[str, Any]) -> None:
    atomic.write_json(path, {**content, "format": current()})


@contextmanager
def parsing(path: Place) -> Iterator[None]:
    """Name the file, if its content turns out not to be what its format says."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged ({problem}). Restore it from a backup.") from None
