"""Finding the files that a study's simulator consists of."""

import ast
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from sre_core import limits
from sre_core.errors import InputError
from sre_core.simulators.program import PLACEHOLDER, Program
from sre_core.study.schema import SimulatorSection

_SCRIPTS = (".R", ".py", ".jl", ".sh", ".nlogo")


def gather(section: SimulatorSection, study: Path, parameters: Collection[str], observed: Path) -> Program:
    """What `python` or `command` names, the modules beside it that Python files import, and `files`."""
    home = study.parent
    python = command = None
    if section.python:
        python, paths = _python(section.python, study)
    else:
        command, paths = _command(section, study, parameters)
    files = {_name(path, home): path for path in paths}
    for path in paths:
        root = home if path.is_relative_to(home) else path.parent
        files |= {found.relative_to(root).as_posix(): found for found in _imported(path, [path.parent, root])}
    for entry in section.files or ():
        top = _existing(study, "files", entry)
        root = home if top.is_relative_to(home) else top.parent
        files |= {path.relative_to(root).as_posix(): path for path in _walk(top, {study, observed})}
    try:
        if sum(path.stat().st_size for path in files.values()) > limits.SIMULATOR_BYTES:
            raise InputError(
                f"{study}: [simulator] files pass the limit of {limits.SIMULATOR_BYTES >> 20} MB. "
                "Put large inputs where the workers can see them, and use absolute paths."
            )
        contents = {name: path.read_bytes() for name, path in files.items()}
    except OSError as error:
        raise InputError(f"{study}: [simulator] cannot read {error.filename}: {error.strerror}.") from None
    executables = frozenset(name for name, path in files.items() if os.access(path, os.X_OK))
    return Program(python, command, contents, executables, str(home))


def _python(reference: str, study: Path) -> tuple[str, list[Path]]:
    """The reference as a worker will use it, and the files that it names."""
    target, _, function = reference.rpartition(":")
    if not target.endswith(".py"):
        return reference, _module_files(study.parent, target)
    path = _existing(study, "python", target)
    return f"{_name(path, study.parent)}:{function}", [path]


def _command(section: SimulatorSection, study: Path, parameters: Collection[str]) -> tuple[tuple[str, ...], list[Path]]:
    """The command as a worker will use it, and the files that it names."""
    assert section.command
    _check_placeholders(section.command, study, parameters)
    home, listed = study.parent, {Path(entry).name for entry in section.files or ()}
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
            _existing(study, "command", value)
        command.append(argument)
    return tuple(command), paths


def _existing(study: Path, key: str, name: str) -> Path:
    path = Path(os.path.normpath(study.parent / name))
    if not path.exists():
        raise InputError(
            f"{study}: [simulator] {key} names {name}, but {path} does not exist. Paths are relative to the study file."
        )
    return path


def _name(path: Path, home: Path) -> str:
    """Where a file goes in a run's folder. One from outside the study's folder goes to the top."""
    return path.relative_to(home).as_posix() if path.is_relative_to(home) else path.name


def _check_placeholders(command: list[str], study: Path, parameters: Collection[str]) -> None:
    known = [*parameters, "seed", "output"]
    for match in PLACEHOLDER.finditer(" ".join(command)):
        if match[1] and match[1].isidentifier() and match[1] not in known:
            raise InputError(
                f"{study}: [simulator] command has {match[0]}, which is none of {', '.join(known)}. "
                "For a literal brace, double it."
            )


def _walk(top: Path, skipped: set[Path]) -> Iterator[Path]:
    """Files, but not those that change while the simulator stays the same: caches and run folders."""
    if top.is_file():
        yield top
    for folder, folders, names in os.walk(top, followlinks=True):
        folders[:] = [
            f for f in folders if not f.startswith((".", "__pycache__")) and not Path(folder, f, ".lock").exists()
        ]
        yield from (path for name in names if (path := Path(folder, name)) not in skipped and name != ".DS_Store")


def _module_files(root: Path, dotted: str) -> list[Path]:
    """The files under `root` that importing a module would run."""
    parts = [part for part in dotted.split(".") if part]
    stems = [root.joinpath(*parts[: i + 1]) for i in range(len(parts))]
    return [
        path for stem in stems for path in (stem / "__init__.py", stem.with_name(stem.name + ".py")) if path.is_file()
    ]


def _imported(start: Path, roots: list[Path]) -> set[Path]:
    """The Python files under `roots` that `start` imports, directly or not."""
    found: set[Path] = set()
    waiting = [start] if start.suffix == ".py" else []
    while waiting:
        path = waiting.pop()
        found.add(path)
        try:
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (SyntaxError, ValueError, OSError):
            continue  # Loading the simulator reports this, with the line.
        wanted = [(roots, alias.name) for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        for node in nodes:
            if isinstance(node, ast.ImportFrom):
                bases = list(path.parents)[node.level - 1 : node.level] if node.level else roots
                wanted += [(bases, f"{node.module or ''}.{alias.name}") for alias in node.names]
        files = {file for bases, name in wanted for base in bases for file in _module_files(base, name)}
        waiting += [file for file in files - found if file.is_relative_to(roots[-1])]
    return found
