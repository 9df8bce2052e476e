"""Workers on a Ray cluster's nodes.

Ray's driver gets a process of its own, since it takes over signals, starts threads and allows one cluster.
"""

import importlib.util
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from multiprocessing.connection import Pipe
from typing import Any

from ....errors import MissingExtraError, NpubenchError, UsageError
from .launcher import Launcher
from .messages import Failure, Greeting
from .options import OWN_CLUSTER

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {__package__}.ray_driver import main; main(int(sys.argv[1]))"
)
_JOIN_S, _START_S, _BRIEF_S, _END_S, _EXIT_S = 30, 120, 60, 5, 8


def own_cluster_environment() -> dict[str, str]:
    """Ray then listens on loopback alone, and serves only those who have this token."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


class RayLauncher(Launcher):
    shares_clock, lead_ns = False, 50_000_000

    def __init__(self, address: str, *, takes_cards: bool, secret_variables: Collection[str] = ()) -> None:
        """With `takes_cards`, workers reserve their nodes' accelerators."""
        if not importlib.util.find_spec("ray"):
            raise MissingExtraError("--ray", "ray")
        self._address, self._lock, self._calls_made = address, threading.Lock(), 0
        environment = {name: value for name, value in os.environ.items() if name not in secret_variables}
        if address == OWN_CLUSTER:
            environment |= own_cluster_environment()
        self._folder = tempfile.mkdtemp(prefix="ray", dir="/tmp")  # a socket's path has little room
        self._connection, theirs = Pipe()
        with theirs:
            self._driver = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(os.path.abspath, sys.path)],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Ray's own logs have what it says there
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            patience_s = _START_S if address == OWN_CLUSTER else _JOIN_S
            self.hosts, self.cores = self._call(patience_s, "join", address, takes_cards, self._folder)
        except BaseException as error:
            self._leave(patience_s=0)
            if isinstance(error, NpubenchError) and address != OWN_CLUSTER:
                raise UsageError(f"{error}; run npubench on a node where `ray status` works") from None
            raise

    def start(self, count: int) -> list[Greeting]:
        return [Greeting(**fields) for fields in self._call(_START_S, "start", count)]

    def brief(self, briefing: bytes) -> None:
        self._call(_BRIEF_S, "brief", briefing)

    def ending(self, worker: int) -> str | None:
        with suppress(NpubenchError):
            return self._call(_END_S, "ending", worker)  # type: ignore[no-any-return]
        return None

    def end(self) -> None:
        """What the measured code printed then goes where it would have gone on this host."""
        with suppress(NpubenchError, OSError):  # a worker also ends when its connections close
            for output in dict.fromkeys(self._call(_END_S, "end")):
                os.write(2, output)

    def close(self) -> None:
        self._leave(_EXIT_S)

    def _leave(self, patience_s: float) -> None:
        """The driver leaves the cluster when its stdin closes, and ends one that it started."""
        assert self._driver.stdin
        self._driver.stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._driver.wait(patience_s)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self._driver.pid, signal.SIGKILL)
            self._driver.wait()
            self._connection.close()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _call(self, patience_s: float, method: str, *arguments: Any) -> Any:
        cluster, deadline = f"the Ray cluster ({self._address})", time.monotonic() + patience_s
        with self._lock:
            self._calls_made += 1
            try:
                self._connection.send((self._calls_made, method, arguments))
                while self._connection.poll(max(deadline - time.monotonic(), 0)):
                    number, answer = self._connection.recv()
                    if number != self._calls_made:  # to a call that was given up
                        continue
                    if isinstance(answer, Failure):
                        raise answer.kind(f"{cluster}: {answer.text}")
                    return answer
            except (EOFError, OSError):
                raise NpubenchError(f"{cluster} cannot be reached") from None
        raise NpubenchError(f"{cluster} did not answer within {patience_s:g} s")
