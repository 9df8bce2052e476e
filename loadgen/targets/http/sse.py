"""Server-sent events, from bytes that may be split anywhere."""

import codecs
import re

from ....native.log import FailureCause
from ....units import format_size
from .failures import RequestError

LARGEST_EVENT = 64 * 2**20
_CR, _LF = b"\r\n"  # a number is found faster than bytes are
_FIELD = re.compile(rb":|[a-z_-]+(:|$)")


class EventParser:
    """Gives each event's data. That of an error event comes wrapped in `Error`."""

    __slots__ = ("_after_cr", "_data", "_held", "_is_error", "_is_first_line", "_line", "stray")

    class Error(bytes):
        pass

    def __init__(self) -> None:
        self._line: list[bytes] = []  # the pieces of a line that has yet to end, joined only once
        self._data: list[bytes] = []
        self._held = 0  # bytes in those two
        self._is_error = False
        self._after_cr = False
        self._is_first_line = True
        self.stray = b""  # the first line that is no field or comment: MindIE reports failures so

    def feed(self, received: bytes) -> list[bytes]:
        # Nearly every read is whole events of one line each.
        if (
            received[:6] == b"data: "
            and received[-2:] == b"\n\n"
            and not (self._held or self._is_error or _CR in received)
        ):
            data = received[6:-2]
            found = data.split(b"\n\ndata: ") if _LF in data else [data]
            if _LF not in (found[0] if len(found) == 1 else b"".join(found)):
                self._is_first_line = self._after_cr = False
                return found
        if not received:
            return []
        lines = received.splitlines(keepends=True)
        if self._after_cr and lines[0] == b"\n":
            del lines[0]
        self._after_cr = received.endswith(b"\r")
        events: list[bytes] = []
        for piece in lines:
            text = piece.rstrip(b"\r\n")
            self._line.append(text)
            self._held += len(text)
            if self._held > LARGEST_EVENT:
                raise RequestError(FailureCause.MALFORMED, f"an event is over {format_size(LARGEST_EVENT)}")
            if len(text) < len(piece):
                self._end_line(events)
        return events

    def rest(self) -> list[bytes]:
        """At the end of the stream: the event that no blank line closed, which may be cut short."""
        return self.feed(b"\r\r")

    def _end_line(self, events: list[bytes]) -> None:
        line = b"".join(self._line)
        self._line.clear()
        self._held -= len(line)
        if self._is_first_line:
            line, self._is_first_line = line.removeprefix(codecs.BOM_UTF8), False
        if not line:
            if self._data:
                data = b"\n".join(self._data)
                events.append(self.Error(data) if self._is_error else data)
            self._data, self._held, self._is_error = [], 0, False
            return
        name, _, value = line.partition(b":")
        if name in (b"data", b"error"):  # older llama.cpp has a field of its own for errors
            self._data.append(value.removeprefix(b" "))
            self._held += len(line)
        elif not (self.stray or _FIELD.match(line)):
            self.stray = line.strip()
        if name == b"error" or (name == b"event" and value.strip() == b"error"):
            self._is_error = True
