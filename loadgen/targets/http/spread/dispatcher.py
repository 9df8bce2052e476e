"""Gives each order to a worker, on that worker's clock. It lives on the client's loop."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence

from .....native.log import Log
from ...workers.worker import Worker
from ..orders import OnOutcome, Order, Outcome, Sending
from ..selector import PacedSelector, now_ns
from .wire import Post, Wire

_STUCK_TICKS, _TICK_S = 10_000, 0.001


class Dispatcher:
    """Until it has workers, `own` sends everything."""

    def __init__(
        self, selector: PacedSelector, new_own: Callable[[OnOutcome], Sending], on_outcome: OnOutcome
    ) -> None:
        self._selector = selector
        self.log: Log | None = None
        self.replies = self.chunks = 0
        self._on_outcome, self._own = on_outcome, new_own(self._deliver)
        self._hands: list[_Hand] = []
        self._turns = Counter[int]()
        self._post, self._early_ns = Post(0), 0
        self._freed: list[_Hand] = []
        self._ordered: dict[int, tuple[_Hand, int, int, bool]] = {}

    async def employ(self, workers: Sequence[Worker], hold_ns: int = 0, way_ns: int = 0) -> None:
        """Between tests, in place of any that it had. An order is held only if that leaves it `way_ns`."""
        self._post, self._early_ns = Post(hold_ns), hold_ns + way_ns
        for each in self._hands:
            each.wire.close()
        self._hands = [_Hand(each, self._selector, self._take) for each in workers]

    def send(self, order: Order) -> None:
        if not self._hands:
            self._own.send(order)
            return
        # In a closed loop, the worker whose request has just ended has a connection to spare.
        hand = self._freed.pop() if self._freed else self._next_for(order.place)
        if self.log:
            self.log.record("dispatch", (order.number, hand.worker.number))
        offset_ns = hand.worker.offset_ns  # once, as another thread changes it
        self._ordered[order.number] = hand, order.due_ns, offset_ns, order.is_closed_loop
        can_wait = order.due_ns - now_ns() > self._early_ns
        order.due_ns += offset_ns
        if can_wait:
            self._post.send_soon(hand.wire, order)
        else:
            hand.wire.send(order)

    def _next_for(self, replica: int) -> "_Hand":
        """Each replica meets every worker in turn, or a slow one of either would look like the other."""
        turn = self._turns[replica]
        self._turns[replica] = turn + 1
        return self._hands[(turn + replica) % len(self._hands)]

    def _take(self, outcome: Outcome) -> None:
        if not (ordered := self._ordered.pop(outcome.number, None)):
            return
        hand, due_ns, offset_ns, is_closed_loop = ordered
        outcome.start_ns = max(outcome.start_ns - offset_ns, due_ns)
        if is_closed_loop:
            self._freed.append(hand)
        if outcome.sentence:
            outcome.sentence += f" (seen by {hand.worker.name})"
        self._deliver(outcome)

    def _deliver(self, outcome: Outcome) -> None:
        if outcome.cause is None:
            self.replies += 1
            self.chunks += outcome.chunks
        self._on_outcome(outcome)

    async def abandon(self) -> None:
        self._ordered.clear()
        self._freed.clear()
        self._turns.clear()
        await self._own.abandon()
        for each in self._hands:
            each.is_ending = True
            each.wire.send(None)
        for _ in range(_STUCK_TICKS):
            if not (waiting := [each for each in self._hands if each.is_ending and each.worker.is_free]):
                return
            await asyncio.sleep(_TICK_S)
        for each in waiting:
            each.worker.lose("stalled: its client had stopped working")

    async def close(self) -> None:
        await self.employ(())
        await self._own.close()


class _Hand:
    def __init__(self, worker: Worker, selector: PacedSelector, on_outcome: OnOutcome) -> None:
        self.worker, self._on_outcome = worker, on_outcome
        self.wire = Wire(worker.samples, selector, Outcome, self._take)
        self.is_ending = False

    def _take(self, outcome: Outcome | None) -> None:
        if outcome:
            self._on_outcome(outcome)
        else:
            self.is_ending = False
