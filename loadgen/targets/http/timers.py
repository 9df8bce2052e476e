"""Calls that are due at a time on the run's clock. asyncio's are only good to a millisecond."""

import heapq
from collections.abc import Callable
from itertools import count

NEVER = 2**63 - 1
_CALLS_PER_TURN = 8  # so that a burst of requests cannot keep the replies waiting
_MOST_CANCELLED = 256


class Timers:
    def __init__(self) -> None:
        self.next_ns = NEVER  # none is due sooner
        self._heap: list[tuple[int, int]] = []
        self._calls: dict[int, Callable[[], None]] = {}
        self._numbers = count(1)

    def add(self, due_ns: int, call: Callable[[], None]) -> int:
        """Gives a number for `cancel`, never 0. Calls with one time are made in the order of their adding."""
        number = next(self._numbers)
        self._calls[number] = call
        heapq.heappush(self._heap, (due_ns, number))
        self.next_ns = self._heap[0][0]
        return number

    def cancel(self, number: int) -> None:
        if self._calls.pop(number, None) and len(self._heap) > 2 * len(self._calls) + _MOST_CANCELLED:
            self._heap = [entry for entry in self._heap if entry[1] in self._calls]
            heapq.heapify(self._heap)

    def fire(self, at_ns: int) -> None:
        """Makes the first few calls that are due."""
        made = 0
        while self._heap and made < _CALLS_PER_TURN:
            due_ns, number = self._heap[0]
            if due_ns > at_ns and number in self._calls:
                break
            heapq.heappop(self._heap)
            if call := self._calls.pop(number, None):
                made += 1
                call()
        self.next_ns = self._heap[0][0] if self._heap else NEVER
