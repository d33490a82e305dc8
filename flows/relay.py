"""`sre run` does not wait for Prefect: its loop starts at once, and a thread tells a flow run what has happened."""

import contextvars
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from sre_core.run.progress.observer import Observer, T
from sre_core.run.progress.tally import Tally
from sre_core.run.progress.terminal import Terminal, log_to

if TYPE_CHECKING:
    from sre_core.report.charts import Figure
    from sre_core.store.folder import RunFolder
    from sre_core.store.simulations import Record
    from sre_core.store.summary import Summary


class Relay(Terminal):
    """Draws in the terminal, and keeps all that it hears for `replay`.

    `host` runs the flow, in a thread that starts with the first stage. So no server starts for a folder that is
    locked, or has nothing to do. If the host fails, its error stops the loop.
    """

    def __init__(self, host: Callable[["Relay"], object]) -> None:
        self.worked = False
        """Whether there has been any stage."""
        self._events: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._host, host], daemon=True)
        self._failure: BaseException | None = None
        self._relayed: BaseException | None = None
        self._bars: dict[int, tuple[ExitStack, Callable[[], None]]] = {}
        self._replaying = False

    def run(self, work: Callable[[], T]) -> T:
        """Do the flow's work here, and then wait until the flow run has all of it."""
        with log_to(self._keep):
            try:
                result = self._ending(work)
                self._launch()
            finally:
                if self._thread.ident:
                    self._thread.join()
        self._require_host()
        return result

    def opened(self, folder: "RunFolder", stored: Collection["Record"]) -> None:
        self._events.put(("call", "opened", folder, stored))

    def finished(self, summary: "Summary", figures: Sequence["Figure"]) -> None:
        self._events.put(("call", "finished", summary, figures))

    def stage(self, name: str, label: str, work: Callable[[], T]) -> T:
        self.worked = True
        self._launch()
        self._require_host()
        self._events.put(("stage", name, label))
        return self._ending(partial(super().stage, name, label, work), keep=False)

    @contextmanager
    def progress(self, tally: Tally) -> Iterator[Callable[[], None]]:
        def report() -> None:
            draw()
            self._events.put(("moved", tally))
            self._require_host()

        with super().progress(tally) as draw:
            self._events.put(("bar", tally))
            try:
                yield report
            finally:
                self._events.put(("bar ends", tally))

    def replay(self, observer: Observer, log: Callable[[int, str], object]) -> Any:
        """For the host: pass on what has happened and what happens next, and end as the work did."""
        self._replaying = True
        while True:
            match self._events.get():
                case ("call", method, *arguments):
                    getattr(observer, method)(*arguments)
                case ("log", level, text):
                    log(level, text)
                case ("bar", tally):
                    stack = ExitStack()
                    self._bars[id(tally)] = stack, stack.enter_context(observer.progress(tally))
                case ("moved", tally):
                    self._bars[id(tally)][1]()
                case ("bar ends", tally):
                    self._bars.pop(id(tally))[0].close()
                case ("stage", name, label):
                    try:
                        observer.stage(name, label, partial(self.replay, observer, log))
                    except BaseException as error:  # The work's own comes again, once its runs are stored.
                        if error is not self._relayed:
                            raise
                case ("failed", failure):
                    self._relayed = failure
                    raise failure
                case ("done", result):
                    return result

    def _keep(self, level: int, text: str) -> None:
        if not self._replaying:  # From then on, the flow run follows the log itself.
            self._events.put(("log", level, text))

    def _ending(self, work: Callable[[], T], keep: bool = True) -> T:
        try:
            result = work()
        except BaseException as error:
            self._events.put(("failed", error))
            raise
        self._events.put(("done", result if keep else None))
        return result

    def _launch(self) -> None:
        if not self._thread.ident:
            self._thread.start()

    def _host(self, host: Callable[["Relay"], object]) -> None:
        try:
            host(self)
        except BaseException as error:
            self._failure = error

    def _require_host(self) -> None:
        if self._failure:
            raise self._failure
