"""Keeping track of runs that have been handed out, whoever makes them."""

import logging
from collections import Counter, deque
from collections.abc import Mapping, Sequence

from sre_core.errors import RunError
from sre_core.simulators.program import Call, Outcome

_INTERRUPTED = ("killed", "lost", "machine")


class Backlog:
    """A run that was interrupted gets a second try, in a fresh process, before that is believed.

    If it meets the machine's trouble again, no more runs are handed out, and those in flight are left to finish.
    """

    def __init__(self, calls: Sequence[Call] = ()) -> None:
        self.waiting = deque(calls)
        self.open = {call.number for call in calls}
        self._tries: Counter[tuple[int, str]] = Counter()
        self._trouble = ""

    def add(self, calls: Sequence[Call]) -> None:
        if not self._trouble:
            self.waiting += calls
            self.open |= {call.number for call in calls}

    def drop_waiting(self) -> None:
        self.open -= {call.number for call in self.waiting}
        self.waiting.clear()

    def settle(self, batch: Sequence[Call], arrived: Mapping[int, Outcome]) -> dict[int, Outcome]:
        """The outcomes that are final. The rest of a batch that has ended waits again; early news has no batch."""
        final = {}
        for number, outcome in arrived.items():
            self._tries[number, outcome.status] += bool(batch)
            if number not in self.open or (outcome.status in _INTERRUPTED and self._tries[number, outcome.status] < 2):
                continue
            if outcome.status != "machine":
                final[number] = outcome
            elif not self._trouble:
                self._trouble = f"Run {number} could not be made: {outcome.message}."
                logging.getLogger("sre_core").warning("%s Stopping once the runs in flight end.", self._trouble)
        self.open -= final.keys()
        self.waiting.extendleft(
            call._replace(fresh=call.fresh or call.number in arrived)
            for call in reversed(batch)
            if call.number in self.open
        )
        if self._trouble:
            self.drop_waiting()
        return final

    def require_no_trouble(self) -> None:
        """For when no run is open."""
        if self._trouble:
            raise RunError(
                f"{self._trouble} That is the machine's trouble, so it is not counted against the model. "
                "Finished runs are stored; put it right, and run the same command to resume."
            )
