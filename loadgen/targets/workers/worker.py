"""One worker, as the coordinator sees it: its connections, its clock, and whether it is still there."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from ....errors import NpubenchError, cause_of
from ....native.relay import take_pulse
from ....native.requests import stop_test
from .clocks import Offset
from .launcher import Launcher
from .messages import LINKS, Failure, Greeting

STALL_S = 3
_CONNECT_S, _PULSE_MS, _TICK_S = 10, 250, 0.05
_LEAST_PAUSE_NS = 10**8  # a busy host may take less than this to run a thread
_FIRST_PULSES = 32


class Worker:
    """A thread takes its pulse. When that stops the worker is lost for good, which fails any running test."""

    def __init__(self, number: int, greeting: Greeting, launcher: Launcher, token: bytes) -> None:
        self.number, self.greeting, self._launcher = number, greeting, launcher
        self.name = name_of(number, greeting)
        self.loss: str | None = None
        """A sentence that names it."""
        self.paused_ns = 0
        """In all, at least: the pulses that it was slow to answer."""
        self._on_offset: Callable[[int, int], None] = lambda number, offset_ns: None
        self._calls_made, self._is_answered, self._is_closing = 0, True, False
        self._sockets: list[socket.socket] = []
        try:
            for _ in LINKS:
                self._sockets.append(_connect(greeting, token))
            calls, self._pulses, self.samples = self._sockets
            self._calls = Connection(calls.dup().detach())
            self._offset = Offset(take_pulse(self._pulses, _CONNECT_S * 10**9))
            for _ in range(_FIRST_PULSES):
                self._offset.take(take_pulse(self._pulses, _CONNECT_S * 10**9))
        except OSError as error:
            for each in self._sockets:
                each.close()
            why = launcher.ending(number) or f"cannot be reached at {greeting.address}: {cause_of(error)}"
            raise NpubenchError(f"{self.name} {why}") from None
        self._watcher = threading.Thread(target=self._watch, name="npubench pulse", daemon=True)
        self._watcher.start()

    @property
    def offset_ns(self) -> int:
        return 0 if self._launcher.shares_clock else self._offset.ns

    @property
    def is_free(self) -> bool:
        return self._is_answered and not (self.loss or self._is_closing)

    def tell_offsets(self, on_offset: Callable[[int, int], None]) -> None:
        """Calls it with the worker's number and offset, now and after each pulse."""
        on_offset(self.number, self.offset_ns)
        self._on_offset = on_offset

    def begin_test(self) -> None:
        self._offset.begin_test()

    def to_json(self) -> dict[str, Any]:
        return {
            "host": self.greeting.host,
            "pid": self.greeting.pid,
            "clock_offset_ns": self.offset_ns,
            "clock_uncertainty_ns": 0 if self._launcher.shares_clock else self._offset.uncertainty_ns,
            "lost": self.loss is not None,
        }

    def send(self, method: str, *arguments: Any) -> None:
        self._calls_made, self._is_answered = self._calls_made + 1, False
        with suppress(OSError):  # `receive` tells how it ended
            self._calls.send_bytes(cloudpickle.dumps((self._calls_made, method, arguments)))

    def has_answered(self, patience_s: float) -> bool:
        return self._calls.poll(patience_s)

    def receive(self) -> Any:
        """Waits for as long as the worker has a pulse."""
        while not self.loss:
            if not self._calls.poll(_TICK_S):
                continue
            try:
                number, answer = self._calls.recv()
            except (EOFError, OSError):
                self._shut_down()
                self._watcher.join()
                break
            if number == self._calls_made:  # otherwise a signal broke off the wait for it
                self._is_answered = True
                if isinstance(answer, Failure):
                    raise answer.kind(f"{self.name}: {answer.text}")
                return answer
        raise NpubenchError(self.loss or f"{self.name} was closed")

    def lose(self, what: str) -> None:
        if not (self.loss or self._is_closing):
            self.loss = f"{self.name} {what}"
            stop_test(self.loss)
            self._shut_down()

    def hang_up(self) -> None:
        """The worker then kills itself."""
        self._is_closing = True
        self._shut_down()

    def close(self) -> None:
        self.hang_up()
        self._watcher.join()
        self._calls.close()
        for each in self._sockets:
            each.close()

    def expect_exit(self) -> None:
        self._is_closing = True

    def _shut_down(self) -> None:
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _watch(self) -> None:
        hang_ups = select.poll()
        for each in self._sockets:
            hang_ups.register(each, select.POLLRDHUP)
        try:
            while not hang_ups.poll(_PULSE_MS):
                self._offset.take(pulse := take_pulse(self._pulses, STALL_S * 10**9))
                self.paused_ns += pulse.silent_ns if pulse.silent_ns >= _LEAST_PAUSE_NS else 0
                self._on_offset(self.number, self.offset_ns)
        except TimeoutError:
            self.lose(f"stalled: it gave no sign of life for {STALL_S} s")
        except ConnectionError:
            pass
        if not (self.loss or self._is_closing):
            self.lose(self._launcher.ending(self.number) or "was lost: its connection broke")


def name_of(number: int, greeting: Greeting) -> str:
    return f"worker {number + 1} on {greeting.host}"


def _connect(greeting: Greeting, token: bytes) -> socket.socket:
    link = socket.create_connection((greeting.address, greeting.port), _CONNECT_S)
    link.settimeout(None)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(token)
    return link
