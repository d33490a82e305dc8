"""What runs depend on beyond the study's own files: a name for each such thing, and its digest as it is now.

A name is a kind and a subject, as in "file:/data/rain.csv". A path inside the study's folder is relative to it.
"""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from sre_core import limits
from sre_core.simulators.modules import installed_version, module_files, own_root

FILE, NAMED, PROGRAM, MODULE, LIBRARY, VARIABLE = "file:", "named:", "program:", "module:", "library:", "variable:"
"""A FILE was read or run. One that is NAMED only stands in a script, which may never open it."""

ABSENT = "absent"
_ROUGH = "~"
"""In front of a digest that may change although the runs would not."""

_SYSTEM = re.compile(r"/(s?bin|lib(64)?|etc|System)/|/usr/(s?bin/|lib|share/)")
_INTERPRETER = re.compile(r"python[\d.]*|Rscript|R|julia|java|node|perl|ruby|octave|matlab|(ba|z|da)?sh|env|uv|conda")
_MACHINE = re.compile(
    r"_|(LD_LIBRARY_|PYTHON)?PATH|HOME|USER|LOGNAME|HOST(NAME)?|SHELL|TERM|(OLD)?PWD|TE?MP(DIR)?|LANG|DISPLAY|RANDOM|"
    r"COLUMNS|LINES|(LC|XDG|SSH|SLURM|PBS|LSB|SGE|DASK|PREFECT|PYTEST|CUDA|BASH)_.*|.*_THREADS|"
    r"(.*_)?(PROXY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS|(API|ACCESS)_KEY)(_.*)?",
    re.IGNORECASE,
)


def is_setting(variable: str) -> bool:
    """As opposed to one that describes the machine or the job, or holds a secret."""
    return not _MACHINE.fullmatch(variable)


def is_system(path: str) -> bool:
    """Whether it is a part of the operating system, or an interpreter: upgraded often, and seldom to any effect."""
    return bool(_SYSTEM.match(path) or _INTERPRETER.fullmatch(Path(path).name))


def portable(name: str, home: Path) -> str:
    """So that a study can be moved with its files."""
    return name.replace(f":{home}/", ":./", 1)


def subject(name: str) -> str:
    return name.partition(":")[2].removeprefix("./")


def in_words(name: str) -> str:
    kinds = {PROGRAM: "the program ", MODULE: "the module ", LIBRARY: "the library "}
    return (kinds | {VARIABLE: "the environment variable "}).get(name.partition(":")[0] + ":", "") + subject(name)


def path_of(name: str, home: Path) -> Path | None:
    """Where it is now, if it is a file or a folder."""
    if name.startswith(PROGRAM):
        return Path(found) if (found := shutil.which(subject(name))) else None
    if name.startswith(MODULE):
        root = home if module_files(home, subject(name)) else own_root(subject(name))
        return module_files(root, subject(name))[-1] if root else None
    return home / subject(name) if name.startswith((FILE, NAMED)) else None


def digest(name: str, home: Path) -> str:
    if name.startswith(VARIABLE):  # So short that it cannot confirm a guess at the value.
        return hashlib.sha256(ascii(os.environ.get(subject(name))).encode()).hexdigest()[:5]
    if name.startswith(LIBRARY):
        return _ROUGH + (installed_version(subject(name)) or ABSENT)
    if path := path_of(name, home):
        with suppress(OSError):
            if not path.is_file() or path.stat().st_size > limits.SIMULATOR_BYTES:
                return _ROUGH + hashlib.sha256(ascii(stamps(path)).encode()).hexdigest()[:16]
            hidden = path.is_relative_to(Path.home()) and path.relative_to(Path.home()).parts[0].startswith(".")
            rough = name.startswith(NAMED) or is_system(str(path)) or (hidden and name.startswith(FILE))
            with path.open("rb") as file:
                return _ROUGH * rough + hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return _ROUGH + ABSENT


def is_exact(found: str) -> bool:
    """Whether a change from or to this digest is a change of simulator in itself."""
    return not found.startswith(_ROUGH)


def stamps(path: Path) -> list[tuple[int, int]]:
    """The size and time of a file, or of each entry of a folder."""
    with suppress(OSError):
        entries = sorted(path.iterdir())[: limits.DEPENDENCIES] if path.is_dir() else []
        return [(found.st_size, found.st_mtime_ns) for found in map(Path.stat, [path, *entries])]
    return []
