"""The event that nearly every token comes in. One with anything else to say does not fit these types."""

from typing import Any

import msgspec


class _Delta(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    role: str | None = None
    tool_calls: tuple[()] | None = None
    function_call: None = None
    refusal: None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    text: str | None = None
    message: None = None
    finish_reason: None = None


class _Event(msgspec.Struct, gc=False):
    choices: tuple[_Choice]
    usage: dict[str, Any] | None = None
    error: None = None


decode_usual = msgspec.json.Decoder(_Event).decode
