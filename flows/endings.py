"""How a flow run ends: in a state that says what happened, in one message."""

from collections.abc import Callable, Mapping
from typing import Any

from prefect import runtime
from prefect.exceptions import Abort, TerminationSignal
from prefect.states import Cancelled, Completed, Failed, State

from sre_core.errors import InputError, RunError
from sre_core.files.places import Place
from sre_core.report.verdict import findings, verdict
from sre_core.run.observer import Observer
from sre_core.run.terminal import Terminal
from sre_tasks.courier import Courier
from sre_tasks.logs import run_log
from sre_tasks.observer import PrefectObserver
from sre_tasks.wording import for_form

NAMES = {"good": "Completed", "caution": "Use with care", "bad": "Do not trust"}
"""A finished study is of the type COMPLETED whatever its verdict, since running it again would change nothing."""
INTERRUPTED = "Interrupted"

_IMPATIENT, _WATCHED, _UNATTENDED = 5, 20, 600
"""Seconds to wait for a server that does not answer, once the work is over."""


class ServerLost(Abort):
    """Stops Prefect, which would spend minutes trying to record the state, and then raise an error in its place."""

    def __init__(self, state: State) -> None:
        self.state = state


def observed(work: Callable[[PrefectObserver], State], screen: Observer | None = None) -> State:
    """Do a flow's work. An error of ours becomes a state, from which a caller in Python gets the error itself."""
    courier, deployed = Courier(), bool(runtime.deployment.id)
    observer, patience = PrefectObserver(courier, list(runtime.flow_run.parameters), screen or Terminal()), _IMPATIENT
    try:
        with run_log(courier):
            state = _ending(work, observer)
        if not state.is_cancelled():
            patience = _UNATTENDED if deployed else _WATCHED
    finally:
        delivered = courier.close(patience)
    if not (delivered or deployed):
        raise ServerLost(state)
    return state


def concluded(summary: Mapping[str, Any], folder: Place) -> State:
    return Completed(name=NAMES[verdict(summary)[0]], message=in_a_line(summary, folder), data=summary)


def in_a_line(summary: Mapping[str, Any], folder: Place) -> str:
    reasons = "".join(f" {title}." for title in dict.fromkeys(title for title, _ in findings(summary)))
    return f"{verdict(summary)[1]}.{reasons} Report: {folder / 'report.html'}"


def _ending(work: Callable[[PrefectObserver], State], observer: PrefectObserver) -> State:
    try:
        return work(observer)
    except (InputError, RunError) as error:
        return Failed(message=for_form(str(error), observer.fields), data=error)
    except KeyboardInterrupt:  # Not as the state's result, which Prefect would raise in a thread of its own.
        return Cancelled(name=INTERRUPTED, message=observer.stopped())
    except TerminationSignal:  # Prefect knows whether it was a cancellation or an eviction, and sets the state.
        observer.stopped()
        raise
