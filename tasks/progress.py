"""Progress, shown in the Prefect UI and, under the `sre` command, in the terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import httpx
from prefect import task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

_P = ParamSpec("_P")
_R = TypeVar("_R")
_display: list[Progress] = []


def stage(name: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """A Prefect task whose `name` is a format string over its arguments.

    The run folder is the only cache: Prefect's would hash large inputs, and replay random results. Arguments
    are quoted, or Prefect would search every stored run for futures.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        prefect_task: Any = task(task_run_name=name, cache_policy=NO_CACHE, persist_result=False)(function)

        @wraps(function)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            return prefect_task(*(value if isinstance(value, str) else quote(value) for value in args), **kwargs)

        return call

    return decorate


@contextmanager
def terminal_display() -> Iterator[Progress]:
    """Draw progress bars while this is open."""
    columns = SpinnerColumn(finished_text="✓"), TextColumn("{task.description}", markup=False), BarColumn()
    with Progress(
        *columns, MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True), refresh_per_second=4
    ) as display:
        _display.append(display)
        try:
            yield display
        finally:
            _display.remove(display)


def say(text: str) -> None:
    """A line above the progress bars."""
    for display in _display:
        display.console.print(text, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def busy(label: str) -> Iterator[None]:
    """A spinner in the terminal, for work of unknown length."""
    bars = [(display, display.add_task(label, total=None)) for display in _display]
    try:
        yield
    finally:
        for display, bar in bars:
            display.remove_task(bar)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the number of items done so far."""
    bars = [(display, display.add_task(label, total=total)) for display in _display]
    artifact: Any = None
    with suppress(httpx.HTTPError):  # A server that is down for a moment must not stop the simulations.
        artifact = create_progress_artifact(0.0, description=label)
    sent_at, sent = time.monotonic(), 0

    def report(done: int) -> None:
        nonlocal sent_at, sent
        for display, bar in bars:
            display.update(bar, completed=done)
        if artifact and done != sent and (done == total or time.monotonic() - sent_at > 1):
            with suppress(httpx.HTTPError):
                update_progress_artifact(artifact, 100 * done / total)
            sent_at, sent = time.monotonic(), done

    yield report
