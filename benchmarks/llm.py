"""The HTTP client at 256 streams: how true its token times are, and what a token event costs it."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npubench.units import format_duration

from .figure import Figure, UnavailableError
from .llm_clients import ENVIRONMENT, STREAMS, AIPerf, Client, Guidellm, Npubench
from .measuring import HERE, run_script
from .scripted import ScriptedServer
from .scripted.script import NUMBERED_FROM

TTFT_MS, TOKEN_MS, TOKENS = 100, 25, 100
SHORT_REQUESTS, LONG_REQUESTS = STREAMS, 4 * STREAMS
MANY_STREAMS, SLOW_TOKENS, SLOW_TOKEN_MS = 10_000, 12, 1000
REPEATS = 3  # of npubench and of the floor. Noise only adds CPU time, so the least of each counts
PATIENCE_SECONDS = 600
FROM_SENDING = "TTFT less its sending delay"


@dataclass(frozen=True)
class Run:
    cpu_seconds: float
    events: int
    most_streams: int
    errors_ns: dict[str, list[float]]  # how far each request's TTFT and TPOT are from the truth


def figures() -> Iterator[Figure]:
    ours, our_rate = _measure(Npubench(), REPEATS)
    runs, rates, missing = {}, {}, []
    for peer in (AIPerf(), Guidellm()):
        try:
            runs[peer.name], rates[peer.name] = _measure(peer)
        except UnavailableError as error:
            missing.append(str(error))

    peers = "; ".join(f"{run.most_streams}, {name}" for name, run in runs.items())
    met = ours.most_streams == STREAMS
    yield Figure(
        "Streams at once, at the server", str(ours.most_streams), peers, target=str(STREAMS), met=met
    )
    yield from _errors("closed loop", ["TTFT", "TPOT"], ours, runs)
    qps = STREAMS / (TTFT_MS + (TOKENS - 1) * TOKEN_MS) * 1000  # which keeps as many open on average
    open_loop = _run(Npubench(f"--qps {qps:.1f}"), LONG_REQUESTS)
    yield from _errors("Poisson arrivals", ["TTFT", FROM_SENDING, "TPOT"], open_loop, {})
    yield from _many_streams()
    floor = max(_plain_rate() for _ in range(REPEATS))
    yield Figure(
        "Token events per CPU second, against the floor",
        f"{our_rate:,.0f}",
        floor=f"{floor:,.0f}, reading the sockets",
        times_floor=floor / our_rate,
        target="2 times the floor",
        met=floor <= 2 * our_rate,
    )
    if rates:
        ratio = our_rate / max(rates.values())
        yield Figure(
            "Token events per CPU second",
            f"{our_rate:,.0f}",
            "; ".join(f"{rate:,.0f}, {name}" for name, rate in rates.items()),
            of_peer=f"{ratio:.1f} times that",
            target="2 times the peer",
            met=ratio >= 2,
        )
    if missing:
        raise UnavailableError("; ".join(missing))


def _many_streams() -> Iterator[Figure]:
    """A stream lasts over 11 s, so a tenth of them each second keeps more than all of them open."""
    client = Npubench(f"--qps {MANY_STREAMS // 10}")
    run = _run(client, MANY_STREAMS * 3 // 2, SLOW_TOKENS, SLOW_TOKEN_MS)
    met = run.most_streams >= MANY_STREAMS
    yield Figure("Open streams on one worker", f"{run.most_streams:,}", target=f"{MANY_STREAMS:,}", met=met)
    yield from _errors(f"{MANY_STREAMS:,} streams", ["TPOT"], run, {})


def _measure(client: Client, repeats: int = 1) -> tuple[Run, float]:
    """The long run, and the events per CPU second that it adds to a short one."""
    short, long = (
        min((_run(client, requests) for _ in range(repeats)), key=lambda run: run.cpu_seconds)
        for requests in (SHORT_REQUESTS, LONG_REQUESTS)
    )
    return long, (long.events - short.events) / (long.cpu_seconds - short.cpu_seconds)


def _plain_rate() -> float:
    with _server() as server:
        measured = run_script("plain_streams.py", server.url, str(STREAMS), str(TOKENS))
        events = sum(request.tokens for request in server.truth().requests)
    return float(events / measured.result["cpu_seconds"])


def _errors(load: str, metrics: list[str], ours: Run, peers: dict[str, Run]) -> Iterator[Figure]:
    def show(run: Run, metric: str) -> str:
        median, p99 = (format_duration(round(ns)) for ns in np.percentile(run.errors_ns[metric], [50, 99]))
        return f"{p99} ({median})"

    for metric in metrics:
        yield Figure(
            f"{metric}, {load}: p99 (median) error",
            show(ours, metric),
            "; ".join(f"{show(run, metric)}, {name}" for name, run in peers.items()),
            target="1 ms",
            met=bool(np.percentile(ours.errors_ns[metric], 99) <= 1_000_000),
        )


def _server(token_ms: int = TOKEN_MS) -> ScriptedServer:
    return ScriptedServer(ttft_ms=TTFT_MS, token_ms=token_ms, role_ms=0, numbered=True, keep_bodies=False)


def _run(client: Client, requests: int, tokens: int = TOKENS, token_ms: int = TOKEN_MS) -> Run:
    with _server(token_ms) as server, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cpu_seconds = _cpu_seconds(client.prepare(folder, server.url, requests, tokens), folder)
        reported, truth = list(client.reported(folder)), server.truth()
    # First contact asks for fewer tokens.
    served = {NUMBERED_FROM + each.number: each for each in truth.requests if each.tokens == tokens}
    numbers = {request.number for request in reported}
    least = requests if client.name == Npubench.name else 0.99 * requests  # guidellm may lose its last one
    if len(numbers) < least or not numbers <= served.keys():
        raise RuntimeError(f"{client.name} reported {len(reported)} of {requests}; {len(served)} were served")
    errors_ns = {
        "TTFT": [abs(request.ttft_ns - served[request.number].ttft_ns) for request in reported],
        FROM_SENDING: [abs(each.ttft_ns - each.sent_ns - served[each.number].ttft_ns) for each in reported],
        "TPOT": [abs(request.tpot_ns - served[request.number].tpot_ns) for request in reported],
    }
    return Run(cpu_seconds, len(served) * tokens, truth.most_requests, errors_ns)


def _cpu_seconds(command: list[str], folder: Path) -> float:
    # The user's keys and settings for these tools stay out of it.
    inherited = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
    with subprocess.Popen(
        [sys.executable, HERE / "family_cpu.py", "cpu.txt", *command],
        cwd=folder,
        env=inherited | ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=PATIENCE_SECONDS)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise RuntimeError(f"{command} exited with {process.returncode}:\n{output}")
    return float((folder / "cpu.txt").read_text())
