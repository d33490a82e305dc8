"""As much of CuPy as the backend uses, with g++ for the compiler and this machine's memory for the device's."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

_GUARD = 4096
"""Values past the end of an allocation, which a kernel must leave alone."""


class DeviceArray(np.ndarray):
    def set(self, values: np.ndarray) -> None:
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        self[:] = values

    def get(self, *, out: np.ndarray) -> np.ndarray:
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[:] = self
        return out


cuda = SimpleNamespace(alloc_pinned_memory=bytearray)


def empty(size: int, dtype: type) -> DeviceArray:
    """NaN, so that reading what nothing wrote shows."""
    return cast(DeviceArray, np.full(size + _GUARD, np.nan, dtype).view(DeviceArray)[:size])


@cache
def _compiled(source: str) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(source)
        library, launcher = f"{folder}/kernel.so", Path(__file__).with_name("launch.cpp")
        subprocess.run(["g++", "-std=c++17", "-shared", "-fPIC", "-I", folder, launcher, "-o", library], check=True)
        return ctypes.CDLL(library)


class RawKernel:
    def __init__(self, source: str, name: str) -> None:
        self.library = _compiled(source)

    def __call__(self, grid: tuple[int], block: tuple[int], arguments: tuple[Any, ...]) -> None:
        memory, numbers = arguments[0], np.array(arguments[1:])
        assert (numbers.shape, numbers.dtype) == ((8,), np.int32)
        assert self.library.launch(*grid, *block, memory.ctypes, numbers.ctypes) == 0, "a thread missed a barrier"
        assert np.isnan(memory.base[-_GUARD:]).all(), "the kernel wrote past its memory"
