"""Watching what a simulator reads, from inside its process. `dependencies` has the kinds of name that this gives."""

import importlib.util
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from sre_core import limits
from sre_core.simulators.dependencies import FILE, MODULE, NAMED, VARIABLE, is_setting
from sre_core.simulators.mentions import expanded, of_command, of_file
from sre_core.simulators.modules import is_installed
from sre_core.simulators.program import Program

_PASSING = ("/proc/", "/sys/", "/dev/", "/run/user/", "/run/secrets/")
_NUMBER = re.compile(r"(?<![\w./-])[-+]?[\d.]+(e[-+]?\d+)?(?![\w/])")
_HEARD = {"open": 0, "ctypes.dlopen": 0, "import": 1, "os.rename": 1}
"""Python's audit events that touch a file, and which of their arguments it is."""
_COMMANDS = {"subprocess.Popen": 1, "os.exec": 1, "os.posix_spawn": 1, "os.system": 0}
"""Those that start a program, and which of their arguments is the command."""


class Trace:
    """Python reports each file that it opens and each program that it starts. What those read is only inferred."""

    def __init__(self, program: Program, scratch: Path) -> None:
        self._home, self._scratch = Path(program.home), f"{scratch.resolve()}/"
        self._code = scratch / "code"
        # The study's own files have their digests already.
        self._listed = {
            str(Path(root, name)) for root in (program.home, *program.search_path) for name in program.files
        }
        self._names: set[str] = set()
        self._opened: set[str] = set()
        self._written: set[str] = set()
        self._commands: set[tuple[str, ...]] = set()
        self._followed: set[object] = set()
        self._package: tuple[str, ...] = ()
        self._busy = False
        if program.python and not (target := program.python.rpartition(":")[0]).endswith(".py") and not program.pickled:
            self._names.add(f"{MODULE}{target}")
            with suppress(ImportError, ValueError):  # The simulator's package is its own, even if it is installed.
                spec = importlib.util.find_spec(target.partition(".")[0])
                self._package = tuple(spec.submodule_search_locations or [str(spec.origin)]) if spec else ()
        for name in program.files if program.python else ():
            self._opened.add(str(self._home / name if (self._home / name).exists() else self._code / name))

    def start(self) -> None:
        sys.addaudithook(self._hear)
        os.environ.__class__ = _watched(type(os.environ), self._see_variable)

    def ran(self, command: Iterable[object]) -> None:
        self._commands.add(tuple(map(str, command)))

    def names(self, values: Iterable[object]) -> frozenset[str]:
        """All that the runs so far have read, or were given the name of among their `values`."""
        self._busy = True
        opened, commands, self._opened, self._commands = self._opened, self._commands, set(), set()
        for path in opened - self._followed:
            self._follow_file(path)
        for command in commands:
            # A number names no file, and is what makes each run's command differ.
            self._follow(tuple(_NUMBER.sub("", word) for word in command), of_command(command, self._code))
        for text in (value for value in values if isinstance(value, str)):
            kind, named = FILE if text.startswith(("/", "~")) else NAMED, expanded(text, self._home)
            self._follow(text, [f"{kind}{named}"] * (os.path.exists(named) and named != self._home))  # noqa: PTH110
        self._busy = False
        return frozenset(name for name in self._names if name.partition(":")[2] not in self._written)

    def _follow_file(self, path: str) -> None:
        source = path
        with suppress(ValueError):
            source = importlib.util.source_from_cache(path)
        if source in self._written or not os.path.isfile(source):  # noqa: PTH113
            return
        self._follow(path, chain([f"{FILE}{source}"], of_file(Path(source), True) if source.endswith(".py") else ()))

    def _follow(self, subject: object, names: Iterable[str]) -> None:
        if subject not in self._followed and len(self._followed) < 100 * limits.DEPENDENCIES:
            self._followed.add(subject)
            with suppress(OSError, ValueError, ImportError, RecursionError):  # An odd word must not cost the run.
                for name in names:
                    if len(self._names) < limits.DEPENDENCIES and self._counts(name.partition(":")[2]):
                        self._names.add(name)

    def _counts(self, path: str) -> bool:
        if path in self._listed or "/.cache/" in path or "/__pycache__/" in path:
            return False
        real = os.path.realpath(path) if path.startswith("/") else path
        return not f"{real}/".startswith((self._scratch, *_PASSING)) and self._is_own(path)

    def _is_own(self, path: str) -> bool:
        return not is_installed(path) or path.startswith(self._package)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (event not in _HEARD and event not in _COMMANDS) or self._busy:
            return
        with suppress(TypeError, ValueError, OSError):  # An error here would become the simulator's.
            if event in _COMMANDS:
                command = arguments[_COMMANDS[event]]
                single = isinstance(command, str | bytes | os.PathLike)
                self.ran(shlex.split(os.fsdecode(command)) if single else map(os.fsdecode, command))
            elif self._is_own(path := os.path.abspath(os.fsdecode(arguments[_HEARD[event]]))):  # noqa: PTH100
                writes = event == "os.rename" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
                (self._written if writes else self._opened).add(path)

    def _see_variable(self, name: str) -> None:
        """Only for the simulator's own code: libraries read many, none of which is a part of the model."""
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
            frame = frame.f_back
        file = frame.f_code.co_filename
        if not self._busy and is_setting(name) and not file.startswith("<frozen") and self._is_own(file):
            self._follow((VARIABLE, name), [f"{VARIABLE}{name}"])


def _watched(environment: Any, see: Any) -> Any:
    """The class of `os.environ`, which also tells of each variable that is asked for by name."""
    copying: set[str] = set()

    class Watched(environment):
        def __iter__(self) -> Iterator[str]:
            copying.update(names := list(super().__iter__()))
            return iter(names)

        def __getitem__(self, name: str) -> str:
            if name in copying:
                copying.discard(name)
            elif isinstance(name, str):
                see(name)
            return super().__getitem__(name)

    return Watched
