"""Loading a user's code: by a name such as "file.py:name" or "package.module:name", or from a pickle."""

import importlib
import importlib.util
import pickle
import sys
import traceback
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from sre_core.simulators.modules import is_installed


def load(reference: str, home: Path) -> Any:
    """Import it, leaving its folder on `sys.path` and its module in `sys.modules`, as multiprocessing needs."""
    target, _, name = reference.rpartition(":")
    sys.path.insert(0, str(home))
    if not target.endswith(".py"):
        return attrgetter(name)(importlib.import_module(target))
    path = home / target
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    # From the source, since cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return attrgetter(name)(module)


def load_quietly(reference: str, home: Path) -> Any:
    """`load`, leaving no trace: the next study may have a `model.py` too, and Dask then ships functions by value."""
    path, modules = list(sys.path), dict(sys.modules)
    try:
        return load(reference, home)
    finally:
        added = {Path(entry) for entry in sys.path[: len(sys.path) - len(path)]} & {home, (home / reference).parent}
        sys.path[:] = path
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__file__", None) if module is not modules.get(name) else None
            if file and any(
                Path(file).is_relative_to(folder / name.partition(".")[0]) or Path(file).parent == folder
                for folder in added
            ):
                del sys.modules[name]
                sys.modules.update({name: modules[name]} if name in modules else {})


def unpickle(data: bytes, search_path: Sequence[str]) -> Any:
    """The inverse of `pickling.pack`, for a process that runs nothing else."""
    sys.path[:0] = search_path
    function, assigned = pickle.loads(data)
    for reference, value in assigned.items():
        module, _, name = reference.partition(":")
        setattr(importlib.import_module(module), name, value)
    # multiprocessing sends a script's functions by name, so they must be found where they were defined.
    if getattr(function, "__module__", None) == "__main__":
        sys.modules["__main__"] = main = ModuleType("__main__")
        vars(main).update(getattr(function, "__globals__", {}))
    return function


def one_line(error: BaseException) -> str:
    """An exception's name and first line, with the place in the user's code that raised it."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if not (frame.filename.startswith("<") or is_installed(frame.filename))]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    # A file's name can bring in characters that Parquet refuses.
    first = str(error).strip().partition("\n")[0][:1000].encode(errors="replace").decode()
    return f"{type(error).__name__}{': ' * bool(first)}{first}{place}"
