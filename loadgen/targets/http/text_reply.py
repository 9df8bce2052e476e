"""A reply of generated text, in the OpenAI protocol's "choices"."""

from typing import Any

import msgspec

from ....native.log import FailureCause, Finish
from .deltas import answer_and_reasoning
from .failures import RequestError
from .key import ApiKey
from .reply import UNKNOWN, Reply
from .usual_event import decode_usual

_FAILED_FINISHES = {
    **dict.fromkeys(("abort", "aborted", "cancelled", "canceled", "content_filter"), FailureCause.CUT_OFF),
    **dict.fromkeys(("error", "timeout", "insufficient_system_resource"), FailureCause.SERVER_ERROR),
}


class TextReply(Reply):
    output_field = "choices"
    noun = "a completion"

    def __init__(self, *, keeps_output: bool) -> None:
        super().__init__(keeps_output=keeps_output)
        self.answer: list[str] = []
        self.reasoning: list[str] = []

    def take(self, found: Any) -> None:
        choice = found[0]
        delta = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
        answer, reasoning = answer_and_reasoning(delta)
        reason = choice.get("finish_reason")
        if answer or reasoning:
            if not self.chunk_ns:
                self.tokens_at_first_text = self.output_tokens
            self.chunk_ns.append(self._last_ns)
            self.texts.append(reasoning + answer)
            self.end_ns = self._last_ns
            if self.keeps_output:
                self._keep(answer, reasoning)
        elif delta.get("role") and self.end_ns == self.opened_ns == UNKNOWN:
            self.opened_ns = self._last_ns
        elif not (reason or self.is_finished):
            self.blank_ns.append(self._last_ns)
            self.end_ns = self._last_ns
        if reason:
            self._take_finish(reason)

    def take_usual(self, event: bytes) -> bool:
        if not self.chunk_ns or self.is_done or type(event) is not bytes:
            return False
        try:
            usual = decode_usual(event if event.isascii() else event.decode())
        except (msgspec.DecodeError, ValueError, RecursionError):
            return False
        if delta := usual.choices[0].delta:
            answer, reasoning = delta.content or "", delta.reasoning_content or delta.reasoning or ""
            if reasoning and delta.reasoning not in (None, reasoning):
                return False
        else:
            answer, reasoning = usual.choices[0].text or "", ""
        if not (answer or reasoning):
            return False
        if usual.usage:
            try:
                self._take_usage(usual.usage)
            except (ValueError, AttributeError):
                return False
        self.chunk_ns.append(self._last_ns)
        self.texts.append(reasoning + answer)
        self.end_ns = self._last_ns
        if self.keeps_output:
            self._keep(answer, reasoning)
        return True

    def _keep(self, answer: str, reasoning: str) -> None:
        if answer:
            self.answer.append(answer)
        if reasoning:
            self.reasoning.append(reasoning)

    def _take_finish(self, reason: object) -> None:
        if cause := _FAILED_FINISHES.get(str(reason).lower()):
            raise RequestError(cause, f'the server ended the reply with the finish_reason "{reason}"')
        if not self.is_finished:
            self.is_finished, self.end_ns = True, self._last_ns
            self.finish = Finish.LENGTH if reason == "length" else Finish.STOP
            self.called_tool = reason in ("tool_calls", "function_call")

    def check_output(self) -> None:
        # A parser may swallow every token, as it does a lone <think>.
        if not self.chunk_ns and (self.finish is not Finish.LENGTH or self.output_tokens == 0):
            raise RequestError(FailureCause.EMPTY, "the reply held no text")

    def output(self, key: ApiKey) -> tuple[bytes, int]:
        """The answer, or the reasoning of a reply that got no further; and the size of its first chunk."""
        chunks = self.answer or self.reasoning or [""]
        # A server may escape the halves of one character in different chunks.
        text = "".join(chunks).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        data = key.scrub_reply(text).encode()
        return data, min(len(chunks[0].encode(errors="ignore")), len(data))
