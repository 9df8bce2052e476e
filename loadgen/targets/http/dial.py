"""Opens one connection, to whichever of a host's addresses answers first."""

import errno
import os
import socket
import ssl
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .connection import Connection, SecureConnection
from .selector import PacedSelector, now_ns

_NEXT_ADDRESS_NS = 250 * 10**6  # as RFC 8305 advises
# An address of a family that this machine does not have says least about why none could be reached.
_WRONG_FAMILY = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.ENETUNREACH)


class Address(NamedTuple):
    family: int
    where: Any
    has_answered: bool = False


def _how_little_it_tells(failed: tuple[Address, int]) -> tuple[bool, bool]:
    address, code = failed
    return not address.has_answered, code in _WRONG_FAMILY


class Dial:
    """`on_done` is called once, unless it is cancelled first, and perhaps before `start` returns."""

    def __init__(
        self,
        selector: PacedSelector,
        tls: ssl.SSLContext | None,
        host: str,
        on_done: Callable[[Connection | OSError], None],
    ) -> None:
        self._selector, self._tls, self._host = selector, tls, host
        self._on_done: Callable[[Connection | OSError], None] | None = on_done
        self._addresses: list[Address] = []
        self._untried: list[Address] = []
        self._trying: list[socket.socket] = []
        self._errors: list[tuple[Address, int]] = []
        self._shaking: SecureConnection | None = None
        self._timer = 0

    def start(self, addresses: list[Address]) -> None:
        """Moves the one that answers to the front of `addresses`, for the next connection."""
        if self._on_done:
            self._addresses, self._untried = addresses, addresses[::-1]
            self._try_next()

    def cancel(self) -> None:
        self._on_done = None
        self._stop_trying()
        if self._shaking:
            self._shaking.close()

    def receive(self, data: bytes, stamp_ns: int, read_ns: int) -> None:
        assert self._shaking
        self._end(self._shaking)

    def lose(self, error: OSError | None) -> None:
        self._end(error or OSError(errno.ECONNRESET, os.strerror(errno.ECONNRESET)))

    def _try_next(self) -> None:
        self._selector.timers.cancel(self._timer)
        if not self._untried:
            if not self._trying:
                _, code = min(self._errors, key=_how_little_it_tells)
                self._end(OSError(code, os.strerror(code)))
            return
        address = self._untried.pop()
        try:
            attempt = socket.socket(address.family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        except OSError as error:
            self._errors.append((address, error.errno or 0))
            self._try_next()
            return
        attempt.setblocking(False)  # whatever the process's default timeout
        self._trying.append(attempt)
        if self._untried:
            self._timer = self._selector.timers.add(now_ns() + _NEXT_ADDRESS_NS, self._try_next)
        if not self._has_ended(attempt, address) and not self._has_ended(attempt, address):
            self._selector.watch(attempt.fileno(), partial(self._look_at, attempt, address), writes=True)

    def _look_at(self, attempt: socket.socket, address: Address) -> None:
        self._has_ended(attempt, address)

    def _has_ended(self, attempt: socket.socket, address: Address) -> bool:
        """The first call begins to connect. Later ones ask how that went, as loopback knows at once."""
        code = attempt.connect_ex(address.where)
        if code in (errno.EINPROGRESS, errno.EALREADY):
            return False
        self._trying.remove(attempt)
        if code in (0, errno.EISCONN):
            if not (address.has_answered and address is self._addresses[0]):
                others = [each for each in self._addresses if each.where != address.where]
                self._addresses[:] = [address._replace(has_answered=True), *others]
            self._take(attempt)
        else:
            self._drop(attempt)
            self._errors.append((address, code))
            self._try_next()
        return True

    def _take(self, connected: socket.socket) -> None:
        self._stop_trying()
        if not self._tls:
            self._end(Connection(connected, self._selector))
            return
        self._shaking = SecureConnection(connected, self._selector, self._tls, self._host)
        self._shaking.holder = self
        self._shaking.shake_hands()

    def _stop_trying(self) -> None:
        self._selector.timers.cancel(self._timer)
        while self._trying:
            self._drop(self._trying.pop())

    def _drop(self, attempt: socket.socket) -> None:
        self._selector.forget(attempt.fileno())
        attempt.close()

    def _end(self, result: Connection | OSError) -> None:
        on_done, self._on_done, self._shaking = self._on_done, None, None
        if on_done:
            on_done(result)
