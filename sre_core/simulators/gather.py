"""Finding the files that a study's simulator consists of."""

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from sre_core import limits
from sre_core.errors import InputError
from sre_core.series.inputs import Inputs
from sre_core.simulators.modules import imported, module_files
from sre_core.simulators.pickling import Packed
from sre_core.simulators.placeholders import check_placeholders, placeholders
from sre_core.simulators.program import Program
from sre_core.simulators.settings import SimulatorSection
from sre_core.simulators.templates import names_in

_SCRIPTS = (".R", ".py", ".jl", ".sh", ".nlogo")


def gather(
    section: SimulatorSection,
    home: Path,
    parameters: Collection[str],
    skipped: set[Path],
    packed: Packed | None = None,
    inputs: Inputs | None = None,
) -> Program:
    """What `python` or `command` names, the modules beside it that Python files import, `files` and `templates`.

    `packed` is the simulator, if it was given as an object. `skipped` are the study's own files.
    """
    python, command, paths = None, None, list[Path]()
    known = [*parameters, *([*inputs.names, "inputs"] if inputs else []), "seed", "output"]
    if packed:
        python = packed.label
    elif section.python:
        python, paths = _python(section.python, home)
    else:
        check_placeholders(section.command or (), known, inputs.varying if inputs else ())
        command, paths = _command(section, home)
    templates = {_name(path := _existing(home, "templates", name), home): path for name in section.templates or ()}
    files = {_name(path, home): path for path in paths} | templates | (packed.files if packed else {})
    for path in paths:
        root = _root(path, home)
        files |= {_name(found, root): found for found in imported(path, [path.parent, root])}
    for top in (_existing(home, "files", entry) for entry in section.files or ()):
        files |= {_name(found, _root(top, home)): found for found in _walk(top, skipped)}
    try:
        size = sum(path.stat().st_size for path in files.values()) + len(packed.data if packed else b"")
        if size > limits.SIMULATOR_BYTES:
            raise InputError(
                f"[simulator] files pass the limit of {limits.SIMULATOR_BYTES >> 20} MB. "
                "Put large inputs where the workers can see them, and use absolute paths."
            )
        contents = {name: path.read_bytes() for name, path in files.items()}
    except OSError as error:
        raise InputError(f"[simulator] cannot read {error.filename}: {error.strerror}.") from None
    executables = frozenset(name for name, path in files.items() if os.access(path, os.X_OK))
    used = placeholders(command or ()).union(*(names_in(name, contents[name], known) for name in templates))
    program = Program(python, command, contents, executables, str(home), templates=tuple(templates))
    program = replace(program, used=frozenset(used), inputs=inputs.names if inputs else ())
    if packed:
        return replace(program, pickled=packed.data, search_path=packed.search_path, captured=packed.digests)
    return program


def _python(reference: str, home: Path) -> tuple[str, list[Path]]:
    """The reference as a worker will use it, and the files that it names."""
    target, _, function = reference.rpartition(":")
    if not target.endswith(".py"):
        return reference, module_files(home, target)
    path = _existing(home, "python", target)
    return f"{_name(path, home)}:{function}", [path]


def _command(section: SimulatorSection, home: Path) -> tuple[tuple[str, ...], list[Path]]:
    """The command as a worker will use it, and the files that it names."""
    assert section.command
    listed = {Path(entry).name for entry in section.files or ()}
    command, paths = [], []
    for position, argument in enumerate(section.command):
        option, equals, value = argument.rpartition("=") if argument.startswith("-") else ("", "", argument)
        path, absolute = Path(os.path.normpath(home / value)), Path(value).is_absolute()
        # An absolute path elsewhere, or in a virtual environment, is an installed program and stays where it is.
        installed = absolute and (not path.is_relative_to(home) or path.is_symlink())
        if os.path.isfile(path) and not installed:  # noqa: PTH113  Unlike Path.is_file, it takes any text.
            paths.append(path)
            argument = option + equals + _name(path, home) if absolute or ".." in value else argument
        elif position and value.endswith(_SCRIPTS) and not (absolute or " " in value or value in listed):
            _existing(home, "command", value)
        command.append(argument)
    return tuple(command), paths


def _existing(home: Path, key: str, name: str) -> Path:
    path = Path(os.path.normpath(home / name))
    if not path.exists():
        raise InputError(f"[simulator] {key} names {name}, but {path} does not exist. Paths are relative to {home}.")
    return path


def _root(path: Path, home: Path) -> Path:
    """The folder that becomes the top of a run's: the study's, or for what lies outside it, its own."""
    return home if path.is_relative_to(home) else path.parent


def _name(path: Path, home: Path) -> str:
    """Where a file goes in a run's folder."""
    return path.relative_to(_root(path, home)).as_posix()


def _walk(top: Path, skipped: set[Path]) -> Iterator[Path]:
    """Files, but not those that change while the simulator stays the same: caches and run folders."""
    if top.is_file():
        yield top
    for folder, folders, names in os.walk(top, followlinks=True):
        folders[:] = [
            f for f in folders if not f.startswith((".", "__pycache__")) and not Path(folder, f, ".lock").exists()
        ]
        yield from (path for name in names if (path := Path(folder, name)) not in skipped and name != ".DS_Store")
