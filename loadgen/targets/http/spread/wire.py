"""Orders or outcomes over a worker's link, on an event loop."""

import asyncio
import socket
import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from ..selector import PacedSelector

Received = TypeVar("Received")
_LENGTH = struct.Struct("<Q")
_LARGEST_READ = 64 * 1024
_SENDING = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)


class Wire(Generic[Received]):
    """A frame is a length and a msgpack value. None ends a test, each way.

    A wire that breaks goes quiet, as whoever watches the worker reports that.
    """

    def __init__(
        self,
        link: socket.socket,
        selector: PacedSelector,
        kind: type[Received],
        on_received: Callable[[Received | None], None],
    ) -> None:
        self._link, self.selector, self._on_received = link.dup(), selector, on_received
        self._decode = msgspec.msgpack.Decoder[Any](kind | None).decode
        self._encode_into = msgspec.msgpack.Encoder().encode_into
        self._unread, self._unsent = bytearray(), bytearray()
        self._is_full = False
        selector.watch(self._link.fileno(), self._read)

    def send(self, value: object) -> None:
        self.hold(value)
        self.flush()

    def hold(self, value: object) -> None:
        """Until the next `send` or `flush`."""
        start = len(self._unsent)
        self._encode_into(value, self._unsent, start + _LENGTH.size)
        _LENGTH.pack_into(self._unsent, start, len(self._unsent) - start - _LENGTH.size)

    def flush(self) -> None:
        if self._unsent and not self._is_full and not self._write():
            self._is_full = True
            self.selector.watch(self._link.fileno(), self._write_and_read, writes=True)

    def close(self) -> None:
        self.selector.forget(self._link.fileno())
        self._link.close()
        self._unsent.clear()

    def _write(self) -> bool:
        """Says whether all of it went."""
        try:
            del self._unsent[: self._link.send(self._unsent, _SENDING)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()
        return not self._unsent

    def _write_and_read(self) -> None:
        if self._write():
            self._is_full = False
            self.selector.watch(self._link.fileno(), self._read)
        self._read()

    def _read(self) -> None:
        try:
            received = self._link.recv(_LARGEST_READ, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            received = b""
        if not received:
            self.selector.forget(self._link.fileno())
        unread = self._unread
        unread += received
        while len(unread) > _LENGTH.size and len(unread) >= (
            end := _LENGTH.size + _LENGTH.unpack_from(unread)[0]
        ):
            value = self._decode(unread[_LENGTH.size : end])
            del unread[:end]
            self._on_received(value)


class Post:
    """Sends what can wait together, since a system call costs as much as all the rest of a request."""

    def __init__(self, hold_ns: int) -> None:
        self.hold_ns = hold_ns
        self._wires: set[Wire[Any]] = set()

    def send_soon(self, wire: Wire[Any], value: object) -> None:
        """Within `hold_ns`."""
        if not self._wires:
            asyncio.get_running_loop().call_later(self.hold_ns / 1e9, self._flush)
            wire.selector.yields = True
        self._wires.add(wire)
        wire.hold(value)

    def _flush(self) -> None:
        while self._wires:
            self._wires.pop().flush()
