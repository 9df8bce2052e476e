"""One reply, read as its bytes come: a stream of JSON events, or one JSON object."""

import codecs
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from ....native.log import FailureCause, Finish
from .expected import Expected
from .failures import RequestError, message_in, message_in_body
from .key import ApiKey
from .sse import LARGEST_EVENT, EventParser

UNKNOWN = -1
_LARGEST_COUNT = 2**31
_SSE_OPENINGS = (b"data", b"event", b"id:", b"retry:", b":")
_SENTENCE = re.compile(rb"\s*[A-Za-z][\w:.,-]* ")
_ERROR_FIELDS = ("detail", "err_msg", "error_msg")
_decode = json.JSONDecoder().raw_decode


class Reply(ABC):
    """`feed` and `end` raise RequestError. Times are those that the caller gives."""

    output_field: ClassVar[str]
    """The field of an event that `take` gets."""
    noun: ClassVar[str] = "this API"
    is_stream: ClassVar[bool] = True
    expected = Expected()
    width = UNKNOWN
    """Of its vectors."""
    shapes: tuple[tuple[int, ...], ...] | None = None
    """Of a model's outputs, if they are kept."""

    def __init__(self, *, keeps_output: bool) -> None:
        self.keeps_output = keeps_output
        self.data = b""  # the output, if it is not text
        self.chunk_ns: list[int] = []  # when each chunk with text came
        self.texts: list[str] = []  # of each such chunk
        self.opened_ns = UNKNOWN  # the event that gave the role and no text
        self.blank_ns: list[int] = []  # other events with no text, which may each be a token
        self.end_ns = UNKNOWN  # the last of all those, or the finishing event if that came later
        self.tokens_at_first_text = UNKNOWN  # where usage comes with every event
        self.called_tool = False
        self.reads = 0
        self.finish = Finish.UNKNOWN
        self.is_finished = False  # it gave a finish_reason
        self.is_done = False  # it sent [DONE]
        self.output_tokens = self.input_tokens = self.cached_tokens = UNKNOWN
        self._parser = EventParser()
        # All of the body until the first event, in case it is no stream.
        self._opening: bytearray | None = bytearray()
        self._is_whole = False
        self._last_ns = UNKNOWN

    @abstractmethod
    def take(self, found: Any) -> None:
        """A value of the wrong type raises whatever using it does, which costs nothing when all is well."""

    def take_usual(self, event: bytes) -> bool:
        """A short cut for the commonest event, to the same effect. False leaves it to `take`."""
        return False

    def check_output(self) -> None:
        if not self.data:
            raise RequestError(FailureCause.EMPTY, "the reply held no output")

    def output(self, key: ApiKey) -> tuple[bytes, int]:
        """What the accuracy log keeps, and the size of its first chunk."""
        return self.data, 0

    def begin(self, headers: Mapping[str, str], expected: Expected) -> None:
        self.expected = expected

    def feed(self, received: bytes, at_ns: int) -> int:
        """Returns how many chunks with text these bytes completed."""
        events = self._parser.feed(received)
        self._last_ns = at_ns
        if self._opening is not None:
            if events:
                self._opening = None
            elif len(self._opening) <= LARGEST_EVENT:
                self._opening += received
        return self._take_events(events)

    def end(self) -> None:
        """The body is over, or its connection is."""
        if not self.is_done:
            self._take_rest()
        if self._opening is not None and not self.is_done:
            self._take_whole(bytes(self._opening).removeprefix(codecs.BOM_UTF8).strip())
        if self._has_stray_text() or not (self.is_finished or self.is_done):
            raise self.cut_off()
        self.check_output()

    def _has_stray_text(self) -> bool:
        return bool(self._parser.stray) and not self._is_whole and self.finish is not Finish.LENGTH

    def cut_off(self, quote: str = "") -> RequestError:
        if self._has_stray_text():
            return _reported(message_in_body(self._parser.stray))
        count = len(self.chunk_ns)
        what = f"the reply was cut off after {count:,} {'chunk' if count == 1 else 'chunks'} of text"
        return RequestError(FailureCause.CUT_OFF, what, quote)

    def _take_events(self, events: list[bytes]) -> int:
        before = len(self.chunk_ns)
        for data in events:
            if self.is_done:
                break
            if type(data) is not bytes:
                raise _reported(message_in_body(data))
            if self.take_usual(data):
                continue
            try:
                text = data.decode().strip()
                if text == "[DONE]":
                    self.is_done = True
                elif text:
                    event, length = _decode(text)
                    if length < len(text):
                        raise ValueError("there is more after the JSON")
                    self._take(event)
            except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
                if _SENTENCE.match(data):
                    raise _reported(message_in_body(data)) from None
                what = f"the reply is not the JSON of {self.noun}"
                raise RequestError(FailureCause.MALFORMED, what, data.decode(errors="replace")) from None
        if count := len(self.chunk_ns) - before:
            self.reads += 1
        return count

    def _take_rest(self) -> None:
        if events := self._parser.rest():
            self._opening = None
        try:
            self._take_events(events)
        except RequestError as error:
            if error.cause is not FailureCause.MALFORMED:
                raise
            raise self.cut_off("it ended inside an event") from None

    def _take_whole(self, body: bytes) -> None:
        if body.startswith(b"{"):
            self._take_events([body])
            self.is_done = self._is_whole = True
            self.end_ns = self._last_ns
        elif not body.startswith(_SSE_OPENINGS):
            raise no_json_error(body)

    def _take(self, event: dict[str, Any]) -> None:
        found = event.get(self.output_field)
        if event.get("error") or (not found and _is_error(event)):
            raise _reported(message_in(event))
        if usage := event.get("usage"):
            self._take_usage(usage)
        if found:
            self.take(found)

    def _take_usage(self, usage: dict[str, Any]) -> None:
        """Usage in every chunk is cumulative, so the last one counts."""
        details = usage.get("prompt_tokens_details") or {}
        self.output_tokens = _count(usage.get("completion_tokens"), self.output_tokens)
        self.input_tokens = _count(usage.get("prompt_tokens"), self.input_tokens)
        self.cached_tokens = _count(details.get("cached_tokens"), self.cached_tokens)


def no_json_error(body: bytes) -> RequestError:
    if not body:
        return RequestError(FailureCause.EMPTY, "the reply had no body")
    if _SENTENCE.match(body):
        return _reported(message_in_body(body))
    what = "the reply is neither a stream of events nor JSON"
    return RequestError(FailureCause.MALFORMED, what, message_in_body(body))


def _is_error(event: dict[str, Any]) -> bool:
    return event.get("object") == "error" or any(map(event.get, _ERROR_FIELDS))


def _reported(message: str) -> RequestError:
    return RequestError(FailureCause.SERVER_ERROR, "the server reported", message)


def _count(value: object, otherwise: int) -> int:
    if value is None:
        return otherwise
    if not isinstance(value, int | float) or not 0 <= value < _LARGEST_COUNT or value != int(value):
        raise ValueError("a count must be a whole number")
    return int(value)
