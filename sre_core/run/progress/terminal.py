"""Progress in a terminal or a notebook. Nothing is drawn unless `terminal_display` is open."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeRemainingColumn

from sre_core.run.progress.observer import Observer, T
from sre_core.run.progress.tally import LOG_SECONDS, Tally

_ACTIVITIES = {
    "recheck": "Making a stored run again, to compare",
    "fit": "Fitting",
    "propose": "Proposing",
    "sample": "Sampling",
    "check": "Checking",
    "predict": "Predicting",
    "report": "Writing the report",
}
_display: list[Progress] = []
_log = logging.getLogger("sre_core")


class Terminal(Observer):
    def stage(self, name: str, label: str, work: Callable[[], T]) -> T:
        if name not in _ACTIVITIES:  # It has a bar of its own, or is part of another stage.
            return work()
        with busy(f"{_ACTIVITIES[name]} {label}".strip()):
            return work()

    @contextmanager
    def progress(self, tally: Tally) -> Iterator[Callable[[], None]]:
        bars = [(display, display.add_task(tally.label, total=tally.total)) for display in _display]

        due = tally.every(LOG_SECONDS)

        def report() -> None:
            if due():
                _note(tally.words())
            label = tally.label + f" ({tally.failed} failed)" * bool(tally.failed)
            for display, bar in bars:
                display.update(bar, completed=tally.done, description=label)

        try:
            yield report
        finally:
            report()

    def warn(self, code: str, message: str) -> None:
        _log.warning("Warning (%s): %s", code, message)


@contextmanager
def terminal_display() -> Iterator[Progress]:
    """Draw progress bars while this is open, with the log above them."""
    columns = SpinnerColumn(finished_text="✓"), TextColumn("{task.description}", markup=False), BarColumn()
    with (
        Progress(
            *columns, MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True), refresh_per_second=4
        ) as display,
        log_to(lambda _, text: say(text)),
    ):
        _display.append(display)
        try:
            yield display
        finally:
            _display.remove(display)


@contextmanager
def log_to(write: Callable[[int, str], object]) -> Iterator[None]:
    """Hand the level and text of all that this package logs, from any thread, to `write` and not to the root logger."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            write(record.levelno, record.getMessage())

    level, propagate = _log.level, _log.propagate
    _log.addHandler(handler := Handler())
    _log.setLevel(logging.INFO)
    _log.propagate = False
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
        _log.propagate = propagate


def say(text: str) -> None:
    """A line above the progress bars."""
    for display in _display:
        display.console.print(text, markup=False, highlight=False, soft_wrap=True)


def _note(text: str) -> None:
    """A file or a pipe shows no bars until the end, so it gets a line instead."""
    if not any(display.console.is_interactive or display.console.is_jupyter for display in _display):
        say(text)


@contextmanager
def busy(label: str) -> Iterator[None]:
    """A spinner in the terminal, for work of unknown length."""
    _note(label)
    bars = [(display, display.add_task(label, total=None)) for display in _display]
    try:
        yield
    finally:
        for display, bar in bars:
            display.remove_task(bar)
