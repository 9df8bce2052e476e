"""Workers that answer each order after a scripted server's time, and speak no HTTP.

One process serves all their links. A hundred that each woke for every order would take the cores that the
coordinator is to be measured on.
"""

import socket
import subprocess
import sys
import tempfile
from array import array
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

from npubench.loadgen.targets.http.orders import Order, Outcome
from npubench.loadgen.targets.http.selector import PacedSelector, now_ns
from npubench.loadgen.targets.http.spread.wire import Wire
from npubench.loadgen.targets.workers.messages import Job
from npubench.native.log import CountedBy, Finish

from .llm import TOKEN_MS, TOKENS, TTFT_MS

_CHUNK_NS = array("q", ((TTFT_MS + token * TOKEN_MS) * 10**6 for token in range(TOKENS)))
_TICK_S, _LIFETIME_NS = 0.001, 600 * 10**9


@dataclass(frozen=True)
class StandIn(Job):
    path: str

    def begin(self, link: socket.socket) -> "StandIn":
        with socket.socket(socket.AF_UNIX) as handing:
            handing.connect(self.path)
            socket.send_fds(handing, [b"."], [link.fileno()])
        return self

    def begin_test(self) -> None:
        pass

    def cpu_share(self) -> float:
        return 0

    def close(self) -> None:
        pass


@contextmanager
def answering(workers: int) -> Iterator[StandIn]:
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{folder}/links")
        listener.listen(workers)
        command = [sys.executable, "-m", __name__, str(listener.fileno()), str(workers)]
        with subprocess.Popen(
            command, cwd=Path(__file__).parents[1], pass_fds=[listener.fileno()]
        ) as process:
            try:
                yield StandIn(path)
            finally:
                process.kill()


def _outcome_of(order: Order) -> Outcome:
    """`taken_ns` says how late the order came."""
    late_ns = max(now_ns() - order.due_ns, 0)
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


def _serve(listener: socket.socket, workers: int) -> None:
    selector, end_ns = PacedSelector(), now_ns() + _LIFETIME_NS
    wires: list[Wire[Order]] = []
    turns = cycle(range(workers))
    held: deque[tuple[Wire[Order], Outcome]] = deque()

    def take(number: int, order: Order | None) -> None:
        if order:
            held.append((wires[number], _outcome_of(order)))
        else:
            wires[number].send(None)

    for number in range(workers):
        (descriptor,) = socket.recv_fds(listener.accept()[0], 1, 1)[1]
        wires.append(Wire(socket.socket(fileno=descriptor), selector, Order, partial(take, number)))
    while now_ns() < end_ns:
        selector.select(_TICK_S)
        while held and held[0][1].start_ns + _CHUNK_NS[-1] <= now_ns():
            wire, outcome = held.popleft()
            wire.hold(outcome)
        wires[next(turns)].flush()  # each about every 100 ms, as a real one of a hundred does


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))
