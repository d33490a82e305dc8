"""Independent parts of a fit, side by side. Each has one thread, so no result depends on the number of cores."""

import contextvars
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

A = TypeVar("A")
B = TypeVar("B")

_MOST = 4
"""More would only queue for the interpreter's lock, and each holds arrays of its own."""


def side_by_side(function: Callable[[A], B], items: Iterable[A]) -> list[B]:
    """Like `map`, for work that is mostly in NumPy."""
    one_thread = partial(ThreadpoolController().limit, limits=1)
    with one_thread():
        # Again in each thread, since OpenMP keeps its limit per thread.
        pool = ThreadPoolExecutor(min(_MOST, cpu_count()), initializer=one_thread)
        try:
            futures = [pool.submit(contextvars.copy_context().run, function, item) for item in items]
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C does not wait for a part to end.
