"""A connected socket, with or without TLS, whose reads say when their bytes came.

The kernel stamps each packet as it arrives (SO_TIMESTAMPNS), and a read reports the stamp of its last one.
"""

import contextlib
import socket
import ssl
import struct
from typing import Protocol

from .selector import PacedSelector, now_ns

_SO_TIMESTAMPNS = 35  # on x86-64 and aarch64; the socket module has no name for it
_TIMESPEC = struct.Struct("ll")
_STAMP_ROOM = socket.CMSG_SPACE(_TIMESPEC.size)
_LARGEST_READ = 64 * 1024  # malloc would map a larger buffer afresh for each read


class Holder(Protocol):
    """Whoever has the connection at the moment."""

    def receive(self, data: bytes, stamp_ns: int, read_ns: int) -> None:
        """The two times are equal where the kernel gave no stamp."""

    def lose(self, error: OSError | None) -> None:
        """It is closed by now. None means that the server closed it."""


class Connection:
    __slots__ = ("_descriptor", "_is_plain", "_selector", "_socket", "holder", "unsent")

    def __init__(self, connected: socket.socket, selector: PacedSelector) -> None:
        self._socket, self._descriptor, self._selector = connected, connected.fileno(), selector
        self._is_plain = True
        self.holder: Holder | None = None
        self.unsent: bytes | memoryview = b""
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):  # without it, bytes are stamped when they are read
            connected.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        selector.watch(self._descriptor, self.read)

    @property
    def is_closed(self) -> bool:
        return self._descriptor < 0

    def set_urgent(self, is_urgent: bool) -> None:
        if not self.is_closed:
            self._selector.set_urgent(self._descriptor, is_urgent)

    def read(self) -> None:
        try:
            data, notes, _, _ = self._socket.recvmsg(_LARGEST_READ, _STAMP_ROOM)
        except BlockingIOError:
            return
        except OSError as error:
            self._lose(error)
            return
        if not data:
            self._lose(None)
            return
        stamp_ns = read_ns = now_ns()
        if notes:
            seconds, nanoseconds = _TIMESPEC.unpack(notes[0][2])
            stamp_ns = seconds * 1_000_000_000 + nanoseconds - self._selector.wall_offset_ns
        if self._is_plain and self.holder:  # which saves a call for each token
            self.holder.receive(data, stamp_ns, read_ns)
        else:
            self._deliver(data, stamp_ns, read_ns)

    def seal(self, data: bytes) -> bytes:
        """What to write for these bytes, before anything else is read or written."""
        return data

    def write(self, data: bytes) -> None:
        if self.unsent:
            self.unsent = bytes(self.unsent) + data
            return
        self.unsent = data
        self._flush()
        if self.unsent and not self.is_closed:
            self._selector.watch(self._descriptor, self._read_and_write, writes=True)

    def close(self) -> None:
        self.holder = None
        if not self.is_closed:
            self._selector.forget(self._descriptor)
            self._descriptor = -1
            self._socket.close()

    def _deliver(self, data: bytes, stamp_ns: int, read_ns: int) -> None:
        if self.holder:
            self.holder.receive(data, stamp_ns, read_ns)
        else:  # nothing was asked, so it is out of step
            self.close()

    def _flush(self) -> None:
        try:
            sent = self._socket.send(self.unsent, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            return
        except OSError as error:
            self.read()  # the server may have said why it would take no more
            self._lose(error)
            return
        self.unsent = memoryview(self.unsent)[sent:] if sent < len(self.unsent) else b""

    def _read_and_write(self) -> None:
        self.read()
        if not self.is_closed:
            self._flush()
        if not (self.unsent or self.is_closed):
            self._selector.watch(self._descriptor, self.read)

    def _lose(self, error: OSError | None) -> None:
        holder = self.holder
        self.close()
        if holder:
            holder.lose(error)


class SecureConnection(Connection):
    """TLS in memory, so that the socket's own reads keep their stamps."""

    __slots__ = ("_incoming", "_is_shaking_hands", "_outgoing", "_tls")

    def __init__(
        self, connected: socket.socket, selector: PacedSelector, tls: ssl.SSLContext, host: str
    ) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = tls.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._is_shaking_hands = True
        super().__init__(connected, selector)
        self._is_plain = False

    def shake_hands(self) -> None:
        """The holder receives no bytes, once, when the handshake is done."""
        self._deliver(b"", 0, 0)

    def seal(self, data: bytes) -> bytes:
        self._tls.write(data)
        return self._outgoing.read()

    def _deliver(self, data: bytes, stamp_ns: int, read_ns: int) -> None:
        self._incoming.write(data)
        was_shaking_hands, pieces, is_over, failure = self._is_shaking_hands, [], False, None
        try:
            if was_shaking_hands:
                self._tls.do_handshake()
                self._is_shaking_hands = False
            while not is_over and (self._incoming.pending or self._tls.pending()):
                pieces.append(self._tls.read(_LARGEST_READ))
                is_over = not pieces[-1]
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            is_over = True
        except ssl.SSLError as error:
            is_over, failure = True, error.with_traceback(None)
        if self._outgoing.pending and not is_over:
            self.write(self._outgoing.read())
        if was_shaking_hands and not (self._is_shaking_hands or is_over):
            super()._deliver(b"", stamp_ns, read_ns)
        elif plain := b"".join(pieces):
            super()._deliver(plain, stamp_ns, read_ns)
        if is_over:
            self._lose(failure)
