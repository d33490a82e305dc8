"""A simulator that is a Python object, made ready for another process.

What a new process could import goes by name, with the user's own modules as files. The rest, such as a
notebook's functions and the values that they capture, goes by value.
"""

import ast
import functools
import io
import pkgutil
import random
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from sre_core.errors import InputError
from sre_core.simulators.fingerprint import Fingerprints
from sre_core.simulators.modules import imported, is_installed, module_files, own_root

# A copy of a global generator, such as a frozen scipy distribution holds, would escape each run's seed.
_GENERATORS = {id(np.random.mtrand._rand): "numpy.random.mtrand:_rand", id(random._inst): "random:_inst"}


@dataclass(frozen=True)
class Packed:
    label: str
    """As a study file would name it, so that both can share a run folder."""
    data: bytes
    """The pickle of the simulator, and of the module variables to set."""
    files: dict[str, Path]
    search_path: tuple[str, ...]
    digests: dict[str, str]
    """Of all that goes by value."""


def label(function: Any) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', None) or '__main__'}:{re.sub(r'[<>]', '', named.__qualname__)}"


def pack(function: Callable[..., Any]) -> Packed:
    with _by_value() as unimportable:
        fingerprints = Fingerprints(functools.partial(_name, unimportable=unimportable))
        buffer = io.BytesIO()
        try:
            digests = fingerprints.by_name(function)
            roots = {name: root for name in sorted(fingerprints.modules - unimportable) if (root := own_root(name))}
            files = {
                path.relative_to(root).as_posix(): path
                for name, root in roots.items()
                for start in module_files(root, name)
                for path in imported(start, [root])
            }
            assigned = {name: value for file, path in files.items() for name, value in _reassigned(file, path)}
            _Pickler(buffer, fingerprints.name_of).dump((function, assigned))
        except Exception as error:
            raise InputError(
                f"[simulator] cannot be sent to the process that runs it ({type(error).__name__}: {error}). "
                "Open files, connections and locks inside the function, or move it to a module."
            ) from None
    module, _, name = label(function).partition(":")
    if module in roots and (file := module.replace(".", "/") + ".py") in files:
        module = file
    own = [str(Path(entry).absolute()) for entry in [*sys.path, *map(str, roots.values())] if not is_installed(entry)]
    digests |= {key: fingerprints.digest(value) for key, value in assigned.items()}
    return Packed(f"{module}:{name}", buffer.getvalue(), files, tuple(dict.fromkeys(own)), digests)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, name_of: Callable[[Any], str | None]) -> None:
        super().__init__(file)
        self.name_of = name_of

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, FunctionType | type | ModuleType) and (name := self.name_of(value)):
            return pkgutil.resolve_name, (name,)
        if isinstance(value, functools._lru_cache_wrapper):  # It would go by a name that only this process knows.
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def _name(value: Any, unimportable: set[str]) -> str | None:
    """Its module and name, if another process that imports them gets the same object."""
    if isinstance(value, ModuleType):
        return f"{value.__name__}:" if value.__name__ in sys.modules and value.__name__ not in unimportable else None
    if callable(value):
        with suppress(AttributeError, KeyError, TypeError):
            module, name = value.__module__, value.__qualname__
            if module not in unimportable and attrgetter(name)(sys.modules[module]) is value:
                return f"{module}:{name}"
    return _GENERATORS.get(id(value))


@contextmanager
def _by_value() -> Iterator[set[str]]:
    """Have cloudpickle send whole the modules that another process could not import; gives their names."""
    modules = [module for name, module in list(sys.modules.items()) if _is_unimportable(name, module)]
    added = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield {"__main__", *(module.__name__ for module in modules)}
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def _is_unimportable(name: str, module: Any) -> bool:
    if type(module) is not ModuleType or module.__name__ != name:
        return False
    file, spec = vars(module).get("__file__"), module.__spec__
    if not file:
        return spec is None and "." not in name
    if is_installed(file) or not file.endswith(".py"):
        return False
    # A module that starts a study while it is being imported would start one again in every process.
    if getattr(spec, "_initializing", False):
        return True
    root = own_root(name)
    return root is None or module_files(root, name)[-1].resolve() != Path(file).resolve()


def _reassigned(file: str, path: Path) -> Iterator[tuple[str, Any]]:
    """The module's public settings, such as `DAYS = 30`, that have been given another value since it was imported."""
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    written: dict[str, ast.expr] = {}
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            written |= {target.id: node.value for target in targets if isinstance(target, ast.Name)}
    for name, value in vars(sys.modules.get(module, ModuleType(module))).items():
        with suppress(ValueError, TypeError):
            is_setting = name in written and name[0] != "_"
            if is_setting and repr(ast.literal_eval(written[name])) != repr(value) and _is_data(value):
                yield f"{module}:{name}", value


def _is_data(value: Any) -> bool:
    """As opposed to what a module keeps for itself, such as a connection that it opens on first use."""
    if isinstance(value, list | tuple | set | dict):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return value is None or np.isscalar(value) or hasattr(value, "__array__")
