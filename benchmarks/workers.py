"""What a coordinator can feed, and what a worker adds to a latency."""

import select
import socket
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np

import npubench
from npubench.records.events import read_records
from npubench.units import format_duration

from .figure import Figure
from .llm import TOKEN_MS, TOKENS, TTFT_MS
from .llm_clients import STREAMS
from .scripted import ScriptedServer
from .stand_in_workers import answering

WORKERS, SECONDS = 100, 20
QPS_EACH = STREAMS / (TTFT_MS + (TOKENS - 1) * TOKEN_MS) * 1000
ORDER_BYTES, OUTCOME_BYTES = 1700, 860


def figures() -> Iterator[Figure]:
    yield from _coordinator()
    yield _added_latency()


def _coordinator() -> Iterator[Figure]:
    queries = round(WORKERS * QPS_EACH * SECONDS)
    with (
        ScriptedServer() as server,  # for first contact alone
        tempfile.TemporaryDirectory() as folder,
        answering(WORKERS) as job,
        mock.patch("npubench.loadgen.targets.http.spread.job.SendingJob", lambda setup, hold_ns: job),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        result = npubench.run(
            server.url,
            workers=WORKERS,
            qps=WORKERS * QPS_EACH,
            min_queries=queries,
            max_queries=queries,
            output_tokens=TOKENS,
            warmup=0,
            out=folder,
        )
        late_ns = np.concatenate(
            [rows["taken_ns"] for rows in read_records(Path(folder, "events.bin"), "request")]
        )
    assert result.samples == queries, result.reasons
    share, late = result.client["cpu_share"], float((late_ns > 10**6).mean())
    request_ns, floor_ns = share * result.duration_ns / queries, _floor_ns()
    yield Figure(
        f"Feeding {WORKERS} stand-in workers {WORKERS * QPS_EACH:,.0f} QPS: over 1 ms late",
        f"{late:.2%}",
        target="1%",
        met=late <= 0.01,
    )
    yield Figure(
        "The coordinator's busiest thread, for a request",
        format_duration(round(request_ns)),
        floor=f"{format_duration(round(floor_ns))}, the sockets",
        times_floor=request_ns / floor_ns,
    )
    fed = 1e9 / request_ns / QPS_EACH
    yield Figure(
        f"Workers of {STREAMS} streams that this would feed",
        f"{fed:.0f}",
        target=str(WORKERS),
        met=fed >= WORKERS,
    )


def _floor_ns(rounds: int = 200) -> float:
    """One thread's time to send an order and to receive an outcome."""
    with ExitStack() as stack:
        listener, poller = stack.enter_context(socket.create_server(("127.0.0.1", 0))), select.epoll()
        pairs = {}
        for _ in range(WORKERS):
            ours = stack.enter_context(socket.create_connection(listener.getsockname()))
            pairs[ours.fileno()] = ours, stack.enter_context(listener.accept()[0])
            poller.register(ours, select.EPOLLIN)
        order, outcome, spent_ns = bytes(ORDER_BYTES), bytes(OUTCOME_BYTES), 0
        for _ in range(rounds):
            for _, theirs in pairs.values():
                theirs.sendall(outcome)
            began_ns = time.thread_time_ns()
            for descriptor, _ in poller.poll():
                pairs[descriptor][0].recv(2**16)
                pairs[descriptor][0].sendall(order)
            spent_ns += time.thread_time_ns() - began_ns
            for _, theirs in pairs.values():
                theirs.recv(2**16)
        return spent_ns / rounds / WORKERS


def _added_latency() -> Figure:
    def median_ns(**options: int) -> int:
        with tempfile.TemporaryDirectory() as folder:
            result = npubench.run(lambda index: None, qps=1000, duration="3s", out=folder, **options)
        assert result.latency_ns
        return result.latency_ns["p50"]

    alone_ns, relayed_ns = median_ns(), median_ns(workers=1)
    return Figure(
        "A function's median latency in a worker",
        format_duration(relayed_ns),
        f"{format_duration(alone_ns)}, in one process",
    )
