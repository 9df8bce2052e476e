"""All that passes between the client and a sender, which may be in another process or on another host.

Both values round-trip through msgspec.msgpack. Each has one time on the run's clock, `Order.due_ns` and
`Outcome.start_ns`, so changing those two moves an exchange to another clock.
"""

from collections.abc import Callable
from typing import Protocol

import msgspec

from ....native.log import FailureCause, Finish
from .bodies import Asked
from .reply import UNKNOWN


class Order(msgspec.Struct, array_like=True, gc=False):
    number: int
    """The request's sequence in its test."""
    place: int
    """Of its replica."""
    body: bytes
    asked: Asked
    due_ns: int
    keeps_output: bool
    is_closed_loop: bool


class Outcome(msgspec.Struct, array_like=True, gc=False):
    """Fields that a request record also has mean the same here."""

    number: int
    start_ns: int
    """Where its latency starts. Every other time counts from this one."""
    end_ns: int = UNKNOWN
    chunk_ns: bytes = b""
    """Packed int64: when the first token came, and each later chunk of text."""
    tokens: int = 0
    status: int = UNKNOWN
    taken_ns: int = UNKNOWN
    connected_ns: int = UNKNOWN
    sent_ns: int = UNKNOWN
    headers_ns: int = UNKNOWN
    input_tokens: int = UNKNOWN
    """By the server's count."""
    cached_tokens: int = UNKNOWN
    chunks: int = 0
    reads: int = 0
    counted_by: int = UNKNOWN
    finish: int = Finish.UNKNOWN
    lag_ns: int = 0
    held_ns: int = 0
    early_tokens: int = 0
    was_prompt_cut: bool = False
    output: bytes = b""
    first_size: int = 0
    """Of the output's first chunk."""
    shapes: tuple[tuple[int, ...], ...] | None = None
    """Of a model's outputs, if they were kept."""
    cause: FailureCause | None = None
    """None if it succeeded."""
    sentence: str = ""
    """Why it failed, with the key masked."""
    ends_test: bool = False
    """The fault was npubench's own."""


OnOutcome = Callable[[Outcome], None]


class Sending(Protocol):
    """All on the loop's thread. Each order gets one outcome, which may come before `send` returns."""

    def send(self, order: Order) -> None: ...

    async def abandon(self) -> None:
        """No outcome follows for any order so far. The next test uses their numbers again."""

    async def close(self) -> None: ...


def lost(number: int, due_ns: int, sentence: str) -> Outcome:
    """For an order whose sender is gone."""
    return Outcome(number, due_ns, cause=FailureCause.CLIENT, sentence=sentence)
