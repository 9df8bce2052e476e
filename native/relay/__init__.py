"""One test over systems in other processes; api.h has the rules."""

import os
import socket
from typing import NamedTuple

from .._core import ffi, lib
from ..issue import NativeSystem, Test


def _check(error: int) -> None:
    if error:
        raise OSError(error, os.strerror(error))


class Hub(NativeSystem):
    def __init__(self, workers: int, width: int, batch: int, lead_ns: int) -> None:
        hub = lib.nb_hub_create(workers, width, batch, lead_ns)
        if not hub:
            raise MemoryError
        self._hub, self._links = hub, list[socket.socket]()
        super().__init__(lib.nb_hub_system(hub))

    def connect(self, link: socket.socket, name: str) -> None:
        self._links.append(link.dup())  # its threads may outlive the caller's
        _check(lib.nb_hub_connect(self._hub, self._links[-1].fileno(), name.encode(errors="replace")))

    def set_offset(self, worker: int, offset_ns: int) -> None:
        lib.nb_hub_set_offset(self._hub, worker, offset_ns)

    def end(self) -> None:
        lib.nb_hub_end(self._hub)

    def has_ended(self, worker: int) -> bool:
        return bool(lib.nb_hub_has_ended(self._hub, worker))

    def close(self) -> None:
        lib.nb_hub_free(self._hub)
        for link in self._links:
            link.close()


class Arrivals(NamedTuple):
    """`nb_relay_report`."""

    paced: int
    late: int
    starved_ns: int


class Relay:
    """It lasts as long as its process, since a thread that is stuck in the system may yet answer."""

    def __init__(self, link: socket.socket) -> None:
        self._relay = lib.nb_relay_create(link.fileno())
        _check(0 if self._relay else ffi.errno)

    def serve(self, test: Test) -> Arrivals:
        report = ffi.new("nb_relay_report *")
        lib.nb_relay_serve(self._relay, test.pointer, report)
        return Arrivals(report.paced, report.late, report.starved_ns)


class Pulse(NamedTuple):
    sent_ns: int
    theirs_ns: int
    back_ns: int
    silent_ns: int = 0


def take_pulse(link: socket.socket, patience_ns: int) -> Pulse:
    """Raises TimeoutError or ConnectionError."""
    pulse = ffi.new("nb_pulse *")
    outcome = lib.nb_take_pulse(link.fileno(), patience_ns, pulse)
    if outcome != lib.NB_PULSE_ANSWERED:
        raise TimeoutError if outcome == lib.NB_PULSE_SILENT else ConnectionError
    return Pulse(pulse.sent_ns, pulse.theirs_ns, pulse.back_ns, pulse.silent_ns)


def answer_pulses(link: socket.socket, lifeline: int) -> None:
    _check(lib.nb_answer_pulses(link.fileno(), lifeline))
