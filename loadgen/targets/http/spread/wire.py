"""Orders or outcomes over a worker's link, on an event loop."""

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
        self._link, self._selector, self._on_received = link.dup(), selector, on_received
        self._decode = msgspec.msgpack.Decoder[Any](kind | None).decode
        self._encode_into = msgspec.msgpack.Encoder().encode_into
        self._unread, self._unsent = bytearray(), bytearray()
        selector.watch(self._link.fileno(), self._read)

    def send(self, value: object) -> None:
        start = len(self._unsent)
        self._encode_into(value, self._unsent, start + _LENGTH.size)
        _LENGTH.pack_into(self._unsent, start, len(self._unsent) - start - _LENGTH.size)
        if not start and not self._write():
            self._selector.watch(self._link.fileno(), self._write_and_read, writes=True)

    def close(self) -> None:
        self._selector.forget(self._link.fileno())
        self._link.close()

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
            self._selector.watch(self._link.fileno(), self._read)
        self._read()

    def _read(self) -> None:
        try:
            received = self._link.recv(_LARGEST_READ, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except OSError:
            received = b""
        if not received:
            self._selector.forget(self._link.fileno())
        unread = self._unread
        unread += received
        while len(unread) > _LENGTH.size and len(unread) >= (
            end := _LENGTH.size + _LENGTH.unpack_from(unread)[0]
        ):
            value = self._decode(unread[_LENGTH.size : end])
            del unread[:end]
            self._on_received(value)
