"""Digests of code and values that live in memory, equal in any process in which they mean the same.

A pickle's bytes will not do. They hold file names, line numbers, a notebook's cell numbers and the order of
sets, so the same simulator would look changed after every restart.
"""

import copyreg
import dis
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np


class Fingerprints:
    """`name_of` gives "module:name" for an object that another process would import, and None for any other."""

    def __init__(self, name_of: Callable[[Any], str | None]) -> None:
        self.name_of = name_of
        self.modules: set[str] = set()
        """Those that the objects seen so far refer to, or import when they run."""
        self._known: dict[int, tuple[Any, str]] = {}

    def by_name(self, value: Any) -> dict[str, str]:
        """A function's code, and each thing that it captures, so that a change can be named."""
        if self.name_of(value):
            self.digest(value)
            return {}
        if not isinstance(value, FunctionType):
            return {"its state": self.digest(value)}
        self._known[id(value)] = value, "itself"
        return {name: self.digest(part) for name, part in self._function(value).items()}

    def digest(self, value: Any) -> str:
        if value is None or isinstance(value, int | float | complex | str):
            return _hash(repr(value).encode())
        if id(value) not in self._known:
            self._known[id(value)] = value, "cycle"  # The value is kept, or a temporary's id could be reused.
            self._known[id(value)] = value, self._fresh(value)
        return self._known[id(value)][1]

    def _fresh(self, value: Any) -> str:
        if isinstance(value, bytes | bytearray):
            return _hash(bytes(value))
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return _hash(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        if name := self.name_of(value):
            self.modules.add(name.partition(":")[0])
            return _hash(name.encode())
        parts = [self.digest(part) for part in self._parts(value)]
        return _hash(
            repr((type(value).__name__, sorted(parts) if isinstance(value, set | frozenset) else parts)).encode()
        )

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple) or isinstance(value, set | frozenset):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_freevars]
        if isinstance(value, FunctionType):
            return list(self._function(value).items())
        if isinstance(value, type | ModuleType):
            members = {
                k: v for k, v in vars(value).items() if not k.startswith(("__", "_abc_")) or inspect.isfunction(v)
            }
            return [value.__name__, getattr(value, "__bases__", ()), members]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if inspect.ismethod(value):
            return [value.__func__, value.__self__]
        # Caches, compiled functions and static methods: the rest of their state comes and goes with use.
        with suppress(Exception):
            return [value.__wrapped__]
        with suppress(Exception):
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return [getattr(value, "func", None)]

    def _function(self, function: FunctionType) -> dict[str, Any]:
        steps = list(_instructions(function.__code__))
        self.modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval}
        names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        parts = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not assigned yet.
                parts[name] = cell.cell_contents
        return {
            "its code": (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)),
            **parts,
        }


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
