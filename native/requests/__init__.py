"""A system whose samples an event loop turns into requests; api.h has the rules."""

import os
from enum import IntEnum
from typing import NamedTuple, Protocol

from .._core import ffi, lib
from ..issue import NativeSystem
from ..log import FailureCause


class Request(Protocol):
    index: int
    sequence: int
    scheduled_ns: int
    ticket: int
    wants_data: bool


class Turn(IntEnum):
    """A record's `is_repeat`: whether its prompt had been sent before."""

    FIRST = 0
    REPEAT = 1
    QUICK_REPEAT = 2  # its first token came far sooner than any new prompt's


class RequestRecord(NamedTuple):
    """A `request` record's fields after `seq`, in order."""

    replica: int
    status: int
    taken_ns: int
    connected_ns: int
    sent_ns: int
    headers_ns: int
    input_tokens: int
    cached_tokens: int
    asked_tokens: int
    chunks: int
    reads: int
    counted_by: int
    finish: int
    lag_ns: int
    held_ns: int
    early_tokens: int
    is_repeat: int
    uncut_tokens: int
    shared_tokens: int
    turn: int
    pause_ns: int


class RequestQueue(NativeSystem):
    def __init__(self, lead_ns: int = 0) -> None:
        requests = lib.nb_requests_create(lead_ns)
        if not requests:
            raise OSError(ffi.errno, os.strerror(ffi.errno))
        self._requests = ffi.gc(requests, lib.nb_requests_free)
        self._spare = ffi.new("nb_request *")
        self.descriptor: int = lib.nb_requests_descriptor(requests)
        super().__init__(lib.nb_requests_system(requests))

    def set_lead(self, lead_ns: int) -> None:
        lib.nb_requests_set_lead(self._requests, lead_ns)

    def take(self) -> Request | None:
        if not lib.nb_requests_take(self._requests, self._spare):
            return None
        request: Request = self._spare
        self._spare = ffi.new("nb_request *")
        return request

    def clear(self) -> None:
        lib.nb_requests_clear(self._requests)


class Alarm:
    def __init__(self) -> None:
        self.descriptor: int = lib.nb_alarm_create()
        if self.descriptor < 0:
            raise OSError(ffi.errno, os.strerror(ffi.errno))

    def set(self, in_ns: int) -> None:
        lib.nb_alarm_set(self.descriptor, in_ns)

    def close(self) -> None:
        os.close(self.descriptor)


def follow_up(request: Request, due_ns: int, ticket: int) -> bool:
    """Before it is answered. Says whether a request with this ticket will follow it."""
    return bool(lib.nb_request_follow_up(request, due_ns, ticket))


def succeed(
    request: Request,
    record: RequestRecord,
    start_ns: int,
    chunk_ns: bytes,
    end_ns: int,
    tokens: int,
    text: bytes,
    first_chunk_size: int,
) -> None:
    """`chunk_ns` is packed int64. Those times and `end_ns` count from `start_ns`."""
    if len(chunk_ns) < 8 or first_chunk_size > len(text):
        raise ValueError("a reply needs a first chunk, which is part of its text")
    times = ffi.from_buffer("int64_t[]", chunk_ns)
    lib.nb_request_succeed(
        request, record, times, len(times), start_ns, end_ns, tokens, text, len(text), first_chunk_size
    )


def fail(
    request: Request, record: RequestRecord, cause: FailureCause, reason: str, stop_reason: str = ""
) -> None:
    stop = stop_reason.encode() if stop_reason else ffi.NULL
    lib.nb_request_fail(request, record, cause, reason.encode(errors="replace"), stop)


def stop_test(reason: str) -> None:
    lib.nb_requests_stop(reason.encode(errors="replace"))
