"""The connections to one server. It hides nothing: no cap, proxy, redirect, cookie, retry or compression."""

import asyncio
import contextlib
import fcntl
import os
import resource
import socket
import ssl
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from ...._version import VERSION
from .connection import Connection
from .dial import Address, Dial
from .key import ApiKey
from .selector import PacedSelector, now_ns

# uvicorn and llama.cpp close a connection after 5 s of idleness, and a request sent at that moment is lost.
KEEP_ALIVE_NS = 3 * 10**9
_MOST_DESCRIPTORS = 2**20
_DESCRIPTORS_MADE_ROOM_FOR = 2**14


class Session:
    """For that URL's host and port alone."""

    def __init__(
        self, selector: PacedSelector, key: ApiKey, tls: ssl.SSLContext | None, url: str, *, reuses: bool
    ) -> None:
        parts = urlsplit(url)
        self.selector, self.reuses = selector, reuses
        self._tls, usual_port = (tls, 443) if parts.scheme == "https" else (None, 80)
        host, self._port = parts.hostname or "", parts.port or usual_port
        self._host = unquote(host) if ":" in host else host.encode("idna").decode()
        named = f"[{host.partition('%')[0]}]" if ":" in host else self._host
        self._headers = {
            "Host": named if self._port == usual_port else f"{named}:{self._port}",
            "Content-Type": "application/json",
            "Accept": "*/*",
            "Accept-Encoding": "identity",
            "User-Agent": f"npubench/{VERSION}",
        } | key.headers(url)
        self._heads: dict[tuple[str, str], bytes] = {}
        self._idle: deque[tuple[int, Connection]] = deque()  # with when each expires, the newest last
        self._sweep = 0
        self._addresses: list[Address] = []
        self._unresolved: list[Dial] = []
        with contextlib.suppress(OSError):
            self._addresses = self._look_up(socket.AI_NUMERICHOST)

    def request(self, url: str, body: bytes | None, headers: Mapping[str, str] | None = None) -> bytes:
        """A POST, or a GET if it has no body."""
        method = "GET" if body is None else "POST"
        if headers:
            head = self._head(method, url, headers)
        elif not (head := self._heads.get((method, url), b"")):
            head = self._heads[method, url] = self._head(method, url, {})
        ending = b"\r\n" if self.reuses else b"Connection: close\r\n\r\n"
        if body is None:
            return head + ending
        return b"%bContent-Length: %d\r\n%b%b" % (head, len(body), ending, body)

    def take_idle(self) -> Connection | None:
        while self._idle:
            expires_ns, connection = self._idle.pop()
            if not connection.is_closed and now_ns() < expires_ns:
                return connection
            connection.close()
        return None

    def keep(self, connection: Connection) -> None:
        connection.holder = None
        self._idle.append((now_ns() + KEEP_ALIVE_NS, connection))
        self._sweep = self._sweep or self.selector.timers.add(self._idle[0][0], self._close_expired)

    def new_dial(self, on_done: Callable[[Connection | OSError], None]) -> Dial:
        return Dial(self.selector, self._tls, self._host.rstrip("."), on_done)

    def start(self, dial: Dial) -> None:
        """A name is resolved once, on another thread."""
        if self._addresses:
            dial.start(self._addresses)
            return
        if not self._unresolved:
            asyncio.get_running_loop().run_in_executor(None, self._look_up, 0).add_done_callback(
                self._resolved
            )
            self.selector.yields = True
        self._unresolved.append(dial)

    def close(self) -> None:
        """Closes the idle connections. It can still be used."""
        self.selector.timers.cancel(self._sweep)
        self._sweep = 0
        while self._idle:
            self._idle.pop()[1].close()

    def _head(self, method: str, url: str, headers: Mapping[str, str]) -> bytes:
        path = quote(urlsplit(url).path, safe="/%:@!$&'()*+,;=")
        lines = [f"{name}: {value}\r\n" for name, value in {**self._headers, **headers}.items()]
        return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}".encode()

    def _close_expired(self) -> None:
        while self._idle and self._idle[0][0] <= now_ns():
            self._idle.popleft()[1].close()
        self._sweep = self.selector.timers.add(self._idle[0][0], self._close_expired) if self._idle else 0

    def _look_up(self, flags: int) -> list[Address]:
        found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM, flags=flags)
        return list(dict.fromkeys(Address(each[0], each[4]) for each in found))

    def _resolved(self, lookup: "asyncio.Future[Any]") -> None:
        dials, self._unresolved = self._unresolved, []
        error = lookup.exception()
        if not error:
            self._addresses = lookup.result()
        for dial in dials:
            if error:
                dial.lose(error if isinstance(error, OSError) else OSError(str(error)))
            else:
                dial.start(self._addresses)


def allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    # Linux doubles its table of descriptors as it fills, which stalls a process with threads for over 10 ms.
    highest = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _DESCRIPTORS_MADE_ROOM_FOR) - 1
    with contextlib.suppress(OSError), open(os.devnull, "rb") as any_file:
        os.close(fcntl.fcntl(any_file, fcntl.F_DUPFD_CLOEXEC, highest))
