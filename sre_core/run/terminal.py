"""Progress in a terminal or a notebook. Nothing is drawn unless `terminal_display` is open."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

from sre_core.run.observer import Observer, T

_ACTIVITIES = {
    "fit": "Fitting",
    "propose": "Proposing",
    "sample": "Sampling",
    "check": "Checking",
    "predict": "Predicting",
    "report": "Writing the report",
}
_display: list[Progress] = []


class Terminal(Observer):
    def stage(self, name: str, label: str, work: Callable[[], T]) -> T:
        if name not in _ACTIVITIES:  # It has a bar of its own, or is part of another stage.
            return work()
        with busy(f"{_ACTIVITIES[name]} {label}".strip()):
            return work()

    @contextmanager
    def progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        bars = [(display, display.add_task(label, total=total)) for display in _display]

        def report(done: int) -> None:
            for display, bar in bars:
                display.update(bar, completed=done)

        yield report

    def warn(self, code: str, message: str) -> None:
        if _display:
            say(f"Warning ({code}): {message}")
        else:
            logging.getLogger("sre_core").warning("Warning (%s): %s", code, message)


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
