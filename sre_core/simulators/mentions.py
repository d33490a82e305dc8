"""What a command or a script names: programs, other scripts, files, variables and libraries.

No portable means shows what another program opens. Its words are the next best thing.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sre_core.simulators.dependencies import FILE, LIBRARY, NAMED, PROGRAM, VARIABLE, is_setting, is_system
from sre_core.simulators.modules import installed_version, module_files, own_root

_SCRIPTS = (".sh", ".bash", ".r", ".py", ".jl", ".m", ".pl", ".rb", ".js", ".awk", ".nlogo", ".nls", ".stan")
_OUTPUTS = (".log", ".png", ".pdf", ".svg", ".html", ".md")
_LARGEST = 2**20
"""Bytes. A larger file is no script."""
_COMMENT = re.compile(r"(?m)^\s*#.*$")
_REDIRECTED = re.compile(r""">>?\s*("[^"\n]*"|'[^'\n]*'|\S+)""")
_WORD = re.compile(r"""[\w~$/.{}+-]+""")
_QUOTED = re.compile(r"""(?="([^"\n]{1,500})"|'([^'\n]{1,500})')""")
_SOURCED = re.compile(r"""(?m)(?:^|[;&|]\s*)\s*(?:source|\.)\s+(.+)""")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z0-9_]*)\b")
_ASKED_VARIABLE = re.compile(r"""(?i)(?:getenv|environ(?:\.get)?|\bENV)\s*[\[({,]\s*["'](\w+)["']""")
_IMPORT = re.compile(r"(?m)^\s*(?:from\s+([\w.]+)\s+import\s+\(?([\w, ]*)|import\s+([\w., ]+))")


def of_command(words: Sequence[str], folder: Path) -> Iterator[str]:
    """Relative names start at `folder`. A word may be a whole script, as after `sh -c`."""
    seen: set[Path] = set()
    for position, word in enumerate(words):
        value = word.partition("=")[2] if word.startswith("-") and "=" in word else word
        if position == 0 and "/" not in word and not os.path.isfile(folder / word):  # noqa: PTH113
            yield from _program(word, seen)
        elif os.path.isfile(path := expanded(value, folder)):  # noqa: PTH113  Unlike Path.is_file, it takes any text.
            yield f"{FILE}{path}"
            yield from of_file(path, seen=seen)
        elif value.startswith("/") and os.path.isdir(path):  # noqa: PTH112
            yield f"{NAMED}{path}"
        elif position and words[position - 1] == "-m":
            yield from _imports(f"import {word}", [folder], seen)
        elif " " in word:
            yield from _of_text(word, folder, True, False, seen)


def of_file(path: Path, traced: bool = False, seen: set[Path] | None = None) -> Iterator[str]:
    """Nothing, unless it is a script. Of one that is `traced`, only what a library might read for it unseen."""
    seen = set() if seen is None else seen
    if path in seen or is_system(str(path)):
        return
    seen.add(path)
    with suppress(OSError), path.open("rb") as file:
        data = file.read(_LARGEST + 1)
        if len(data) <= _LARGEST and (data.startswith(b"#!") or path.suffix.lower() in ("", *_SCRIPTS)):
            is_shell = path.suffix in (".sh", ".bash") or (not path.suffix and not re.match(rb"#!.*(?<!sh)\n", data))
            text = "" if b"\0" in data else data.decode(errors="replace")
            yield from _of_text(text, path.parent, is_shell, traced, seen)


def _of_text(text: str, folder: Path, is_shell: bool, traced: bool, seen: set[Path]) -> Iterator[str]:
    text = _COMMENT.sub("", _REDIRECTED.sub("", text) if is_shell else text)
    words = sorted({*_WORD.findall(text), *("".join(pair) for pair in _QUOTED.findall(text))})
    absolute = (expanded(word, folder) for word in words if word.startswith(("/", "~/", "$")) and len(word) > 1)
    folders = [folder, *(path for path in absolute if os.path.isdir(path))][:20]  # noqa: PTH112
    sourced = " ".join(_SOURCED.findall(text)) if is_shell else ""
    if not traced:
        names = [*_ASKED_VARIABLE.findall(text), *(_SHELL_VARIABLE.findall(text) if is_shell else ())]
        yield from (f"{VARIABLE}{name}" for name in names if is_setting(name))
    yield from _imports(text, [] if traced else folders, seen)
    for word in words:
        if "." in word or "/" in word or word in sourced.split():
            for path in _places(word, folders):
                is_code = not traced and (
                    word in sourced or path.suffix.lower() in _SCRIPTS or os.access(path, os.X_OK)
                )
                yield f"{FILE if is_code else NAMED}{path}"
                yield from of_file(path, seen=seen) if is_code else ()
        elif is_shell and (found := shutil.which(word)) and not is_system(found):
            yield from _program(word, seen)


def _places(word: str, folders: list[Path]) -> list[Path]:
    """The files that a word may mean. In "$(dirname "$0")/lib.sh", only its end can be made out."""
    tail = re.sub(r"^\$\{?\w+\}?/|^/", "", word)
    paths = dict.fromkeys(expanded(one, folder) for folder in folders for one in (word, tail))
    return [path for path in paths if os.path.isfile(path) and path.suffix.lower() not in _OUTPUTS]  # noqa: PTH113


def _program(name: str, seen: set[Path]) -> Iterator[str]:
    if found := shutil.which(name):
        yield f"{PROGRAM}{name}"
        yield from of_file(Path(found).resolve(), seen=seen)


def _imports(text: str, folders: list[Path], seen: set[Path]) -> Iterator[str]:
    """Python's. With no folders to look in, only the libraries."""
    for package, members, modules in _IMPORT.findall(text):
        listed = [part.split()[0] for part in (members or modules).split(",") if part.strip()]
        for name in [f"{package}.{member}" for member in listed or [""]] if package else listed:
            top = name.partition(".")[0]
            roots = [*folders, *filter(None, [own_root(top) if top else None])] if folders else []
            for path in (files := next(filter(None, (module_files(root, name) for root in roots)), [])):
                yield f"{FILE}{path}"
                yield from of_file(path, seen=seen)
            if top and not files and installed_version(top):
                yield f"{LIBRARY}{top}"


def expanded(word: str, folder: Path) -> Path:
    with suppress(ValueError):
        word = os.path.expanduser(os.path.expandvars(word))  # noqa: PTH111
    return Path(os.path.normpath(folder / word))
