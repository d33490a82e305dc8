"""Numba's compiler, with a cache that is never a reason to fail.

`njit(cache=True)` raises on import if neither the installation nor the home folder can be written, and on the first
call if the disk or the quota is full. Both are ordinary on a cluster, and should cost only the time to compile.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


@cache
def _announce() -> None:
    logging.getLogger("sre_core").info("Compiling the kernel for this processor, which takes a few seconds, once.")


class _OptionalCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            if found := super().load_overload(sig, target_context):
                return found
        return _announce()

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit` with these options, cached on disk where that is possible."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = njit(**options)(function)
        with suppress(RuntimeError):  # "No locator available": there is nowhere to write.
            dispatcher._cache = _OptionalCache(function)
        return dispatcher

    return decorate
