"""Streams the events of a Chrome trace, plain or gzipped, in file order."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

import ijson

from ..errors import UsageError
from .streams import open_text


class _Utf8:
    """Text as the bytes that ijson wants. It closes a bare array, whose last bracket is optional."""

    def __init__(self, text: IO[str], *, bare_array: bool) -> None:
        self._text = text
        self._bare_array = bare_array
        self._last = ""

    def read(self, size: int) -> bytes:
        if text := self._text.read(size):
            self._last = text.rstrip()[-1:] or self._last
        elif size and self._bare_array:
            text, self._last = {"}": "]", ",": "null]"}.get(self._last, ""), "]"
        return text.encode()


def read_events(path: Path) -> Iterator[dict[str, Any]]:
    """Fractions come as Decimal, since a double cannot hold epoch microseconds."""
    with open_text(path) as text:
        bare_array = text.read(4096).lstrip().startswith("[")
        text.seek(0)
        events = ijson.items(_Utf8(text, bare_array=bare_array), "item" if bare_array else "traceEvents.item")
        try:
            yield from (event for event in events if isinstance(event, dict))
        except ijson.JSONError as error:
            cause = str(error).splitlines()[0].rstrip(". ")
            raise UsageError(f"{path} is JSON that is cut short or damaged ({cause})") from None


def nanoseconds(microseconds: int | Decimal | str) -> int:
    """A `ts` or `dur`, which msprof writes as a string."""
    return microseconds * 1000 if isinstance(microseconds, int) else round(Decimal(microseconds) * 1000)
