"""Who makes the runs and maps the Gram blocks. `LocalExecutor` does it on this machine, with no cluster."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, Protocol

from joblib import cpu_count

from sre_core.simulators.backlog import Backlog
from sre_core.simulators.program import Call, Outcome, Program
from sre_core.simulators.runner import Abandoned, Runner

POLL = 0.1
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
"""As on a local Dask worker, so that runs side by side share the cores, and round their sums in the same way."""


class Executor(Protocol):
    def connect(self) -> None:
        """Whatever must come before the first run and cannot be left half done. It does not wait for workers."""

    def simulate(
        self, program: Program, backlog: Backlog, trusted: Callable[[], bool]
    ) -> Generator[dict[int, Outcome], None, None]:
        """Yield outcomes by number as they arrive, and something, if only an empty dict, every `POLL` seconds.

        It ends when the backlog is empty; until then, the caller may add to that between two yields.
        Until the simulator is `trusted`, each worker gets one run at a time, so that a mistake costs little.
        Closing the generator ends the runs in flight. A trouble of the machine's is a RunError, never an outcome.
        """

    def map(self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterable[Any]:
        """Like `itertools.starmap`."""


class LocalExecutor(ExitStack):
    """Threads suffice: each run is in a child process, and the kernel's solver releases the interpreter's lock."""

    def __init__(self, workers: int | None = None) -> None:
        super().__init__()
        self.workers = workers or cpu_count()
        self._runner: Runner | None = None

    def connect(self) -> None:
        pass

    def runner(self, program: Program) -> Runner:
        """Its child processes last from round to round."""
        if self._runner is None or self._runner.program is not program:
            self._runner = self.enter_context(Runner(program, env=_ONE_THREAD))
        return self._runner

    def simulate(
        self, program: Program, backlog: Backlog, trusted: Callable[[], bool]
    ) -> Generator[dict[int, Outcome], None, None]:
        runner, closed = self.runner(program), threading.Event()
        flying: dict[Future[Outcome], Call] = {}

        def tick() -> None:
            if closed.is_set():
                raise Abandoned

        pool = ThreadPoolExecutor(self.workers)
        try:
            while backlog.open:
                # A second run waits for each thread, so that none idles while results are stored.
                while backlog.waiting and len(flying) < (2 * self.workers if trusted() else self.workers):
                    call = backlog.waiting.popleft()
                    flying[pool.submit(runner.run, call.params, call.seed, call.timeout, tick, call.fresh)] = call
                for future in wait(flying, POLL, FIRST_COMPLETED).done:
                    call = flying.pop(future)
                    yield backlog.settle([call], {call.number: future.result()})
                yield {}
            backlog.require_no_trouble()
        finally:
            closed.set()
            pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterable[Any]:
        with ThreadPoolExecutor(self.workers) as pool:
            yield from pool.map(lambda values: function(*values), arguments)
