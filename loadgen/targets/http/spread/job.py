"""A sender in a worker."""

import asyncio
import gc
import socket
import time
from dataclasses import dataclass

from ...workers.messages import Job
from ..loop_thread import LoopThread
from ..orders import Order, Outcome
from ..selector import now_ns
from ..sender import Sender, SenderSetup
from ..system import OBJECTS_PER_COLLECTION
from .wire import Post, Wire


@dataclass(frozen=True)
class SendingJob(Job):
    setup: SenderSetup
    hold_ns: int

    def begin(self, link: socket.socket) -> "SendingWorker":
        return SendingWorker(self.setup, self.hold_ns, link)


class SendingWorker:
    def __init__(self, setup: SenderSetup, hold_ns: int, link: socket.socket) -> None:
        self._post, self._awaited = Post(hold_ns), set[int]()
        self._thread, self._usual_thresholds = LoopThread(), gc.get_threshold()
        self._thread.call(self._open(setup, link))
        self.begin_test()

    async def _open(self, setup: SenderSetup, link: socket.socket) -> None:
        self._wire = Wire(link, self._thread.selector, Order, self._take)
        self._sender = Sender(setup, self._thread.selector, self._give)

    def _take(self, order: Order | None) -> None:
        self._thread.selector.yields = True
        if order:
            if order.is_closed_loop or order.keeps_output or order.due_ns <= now_ns():
                self._awaited.add(order.number)  # another request may follow from its outcome
            self._sender.send(order)
        else:
            self._ending = asyncio.create_task(self._end_test())

    def _give(self, outcome: Outcome) -> None:
        if outcome.cause is not None:  # its exceptions can leave cycles that hold the whole prompt
            gc.set_threshold(*self._usual_thresholds)
        if outcome.cause is None and outcome.number not in self._awaited:
            self._post.send_soon(self._wire, outcome)
        else:
            self._awaited.discard(outcome.number)
            self._wire.send(outcome)

    async def _end_test(self) -> None:
        await self._sender.abandon()
        self._awaited.clear()
        self._wire.send(None)

    def begin_test(self) -> None:
        gc.set_threshold(OBJECTS_PER_COLLECTION)
        self._began_at = time.monotonic_ns(), self._thread.cpu_ns()

    def cpu_share(self) -> float:
        """Since the test began."""
        wall_ns, cpu_ns = self._began_at
        return (self._thread.cpu_ns() - cpu_ns) / (time.monotonic_ns() - wall_ns)

    def close(self) -> None:
        self._thread.close(self._sender.close())
