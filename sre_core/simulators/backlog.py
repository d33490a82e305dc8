"""Keeping track of runs that have been handed out, whoever makes them."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence

from sre_core.simulators.program import Call, Outcome

_INTERRUPTED = ("killed", "lost")


class Backlog:
    """A run that was killed, or whose worker was lost, gets a second try before that is believed."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.waiting = deque(calls)
        self.open = {call.number for call in calls}
        self._tries: Counter[int] = Counter()

    def settle(self, batch: Sequence[Call], arrived: Mapping[int, Outcome]) -> dict[int, Outcome]:
        """The outcomes that are final. The rest of a batch that has ended waits again; early news has no batch."""
        self._tries.update(number for number, outcome in arrived.items() if batch and outcome.status in _INTERRUPTED)
        final = {
            number: outcome
            for number, outcome in arrived.items()
            if number in self.open and (outcome.status not in _INTERRUPTED or self._tries[number] > 1)
        }
        self.open -= final.keys()
        self.waiting.extendleft(call for call in reversed(batch) if call.number in self.open)
        return final
