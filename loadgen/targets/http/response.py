"""One HTTP response, as llhttp parses it: its head, and its body without the framing."""

import zlib
from typing import Any

import httptools

from ....units import format_size
from .reply import UNKNOWN

LARGEST_HEAD = 64 * 1024
_QUOTED_BYTES = 100
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_GZIP_OPENING = b"\x1f"


class Headers(dict[str, str]):
    """By name in lower case, though `get` takes any."""

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class Response:
    """The methods named on_* are the parser's."""

    def __init__(self) -> None:
        self.status = UNKNOWN  # until the head of the final response is whole
        self.reason = b""
        self.headers = Headers()
        self.is_whole = False
        self.keeps_alive = False
        self.flaw = ""  # why no more of it can be read
        self._pieces: list[bytes] = []
        self._bodiless = 0  # bytes since the last of the body
        self._is_packed = False
        self._inflater: Any = None
        self.on_body = self._pieces.append
        self._parser: Any = httptools.HttpResponseParser(self)
        # These guard a server against smuggled requests. A client has only sloppy servers to lose by them.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )

    @property
    def ends_at_close(self) -> bool:
        is_chunked = "chunked" in self.headers.get("transfer-encoding", "").lower()
        return not (is_chunked or "content-length" in self.headers)

    def feed(self, data: bytes) -> bytes:
        """Gives the part of the body that these bytes hold."""
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.keeps_alive = False
            self.flaw = f"{error}: {data[:_QUOTED_BYTES].decode(errors='replace')}"
        if not (pieces := self._pieces):
            self._bodiless += len(data)
            if self._bodiless > LARGEST_HEAD:
                self.flaw = self.flaw or f"its headers are over {format_size(LARGEST_HEAD)}"
            return b""
        body, self._bodiless = pieces.pop(), 0
        if pieces:
            body = b"".join([*pieces, body])
            pieces.clear()
        return self._inflate(body) if self._is_packed and body else body

    def close(self) -> None:
        """The parser refers back to this, and garbage is seldom collected during a test."""
        self._parser = None

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise ValueError("there is more after the response")

    def on_status(self, piece: bytes) -> None:
        self.reason += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status == UNKNOWN:  # and not a trailer
            self.headers.setdefault(name.decode("latin-1").lower(), value.decode(errors="replace").strip())

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status // 100 == 1 and status != 101:  # the real response follows
            self.reason, self.headers = b"", Headers()
            return
        self.status = status
        self._is_packed = self._encoding in ("gzip", "deflate", "br", "zstd")  # though none was asked for

    def on_message_complete(self) -> None:
        if self.status != UNKNOWN:
            self.is_whole, self.keeps_alive = True, self._parser.should_keep_alive()

    @property
    def _encoding(self) -> str:
        return str(self.headers.get("content-encoding", "")).lower()

    def _inflate(self, body: bytes) -> bytes:
        if not self._inflater:
            if self._encoding in ("br", "zstd"):
                return self._refuse(f"it is compressed with {self._encoding}, which was not asked for")
            # Some servers leave out zlib's header, whose first byte names the method.
            has_header = body[0] & 0xF == zlib.DEFLATED or body.startswith(_GZIP_OPENING)
            is_bare = self._encoding == "deflate" and not has_header
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else _ZLIB_OR_GZIP)
        pieces = []
        try:
            while body:
                if self._inflater.eof:
                    if not body.startswith(_GZIP_OPENING):  # padding, and not a further member
                        break
                    self._inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
                pieces.append(self._inflater.decompress(body))
                body = self._inflater.unused_data
        except zlib.error as error:
            return self._refuse(str(error))
        return b"".join(pieces)

    def _refuse(self, flaw: str) -> bytes:
        self.flaw, self.is_whole = flaw, False
        return b""
