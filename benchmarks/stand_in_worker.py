"""A worker that answers each order after a scripted server's time, and speaks no HTTP."""

import asyncio
import socket
import threading
import time
from array import array

from npubench.loadgen.targets.http.orders import Order, Outcome
from npubench.loadgen.targets.http.spread.wire import Wire
from npubench.loadgen.targets.workers.messages import Job
from npubench.native.log import CountedBy, Finish

from .llm import TOKEN_MS, TOKENS, TTFT_MS

_CHUNK_NS = array("q", ((TTFT_MS + token * TOKEN_MS) * 10**6 for token in range(TOKENS)))


def outcome_of(order: Order, late_ns: int) -> Outcome:
    """`taken_ns` says how late the order came."""
    return Outcome(
        order.number,
        order.due_ns,
        end_ns=_CHUNK_NS[-1],
        chunk_ns=_CHUNK_NS.tobytes(),
        tokens=TOKENS,
        status=200,
        taken_ns=late_ns,
        sent_ns=late_ns,
        chunks=TOKENS,
        reads=TOKENS,
        counted_by=CountedBy.USAGE,
        finish=Finish.LENGTH,
    )


class StandInJob(Job):
    def __init__(self, setup: object) -> None:
        pass

    def begin(self, link: socket.socket) -> "StandIn":
        return StandIn(link)


class StandIn:
    def __init__(self, link: socket.socket) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.call_soon(self._open, link)
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def _open(self, link: socket.socket) -> None:
        self._wire = Wire(link, Order, self._take)

    def _take(self, order: Order | None) -> None:
        if not order:
            self._wire.send(None)
            return
        early_ns = order.due_ns - time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
        outcome = outcome_of(order, max(-early_ns, 0))
        self._loop.call_later((early_ns + _CHUNK_NS[-1]) / 1e9, self._wire.send, outcome)

    def begin_test(self) -> None:
        pass

    def cpu_share(self) -> float:
        return 0

    def close(self) -> None:
        pass
