"""The JSON that a request carries."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeGuard

import msgspec

from ....errors import UsageError
from ...datasets.prompts import Prompt
from ...datasets.prompts.documents import as_documents
from ...datasets.prompts.images import Images
from .apis.base import Api
from .expected import Expected
from .reply import UNKNOWN

# Asked for, but a server that refuses them can still be measured.
OPTIONAL_FIELDS = ("ignore_eos", "stream_options")
_LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")
# With one of these a reply may end early whatever ignore_eos says.
_ENDING_FIELDS = frozenset(
    ("stop", "stop_token_ids", "tools", "functions", "response_format", "structured_outputs", "json_schema")
) | {"grammar", "guided_choice", "guided_grammar", "guided_json", "guided_regex"}
_encode_fast = msgspec.json.Encoder().encode
_encode_any = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def check_extra_body(extra: Mapping[str, Any], api: Api) -> None:
    for name, option in (dict.fromkeys(api.prompt_fields, "--inputs") | {"model": "--model"}).items():
        if extra.get(name) is not None:
            raise UsageError(f'--extra-body cannot set "{name}": use {option}')
    if extra.get("n") not in (None, 1):
        raise UsageError('--extra-body cannot set "n": the tokens of several choices would be timed as one')
    if extra.get("echo"):
        raise UsageError('--extra-body cannot set "echo": the prompt would be timed as the first token')


class Asked(NamedTuple):
    """What a request asks of the server, in tokens that may each be UNKNOWN, and in what form."""

    limit: int = UNKNOWN
    length: int = UNKNOWN
    """The limit, if it is also the length that the user wants."""
    least: int = UNKNOWN
    """A reply that stops sooner has failed."""
    least_input: int = UNKNOWN
    input_tokens: int = UNKNOWN
    """By npubench's own count."""
    expected: Expected = Expected()
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Bodies:
    api: Api
    model: str
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Laid over npubench's own fields and the prompt's. None removes one."""
    is_greedy: bool = False
    dropped: tuple[str, ...] = ()
    limit_field: str = "max_tokens"  # vLLM, MindIE, llama.cpp and transformers all take this one
    width: int = UNKNOWN
    """Of the vectors that the model gives."""
    documents: int = 1
    """How many a generated prompt becomes."""
    images: Images | None = None

    def describe(self) -> Mapping[str, Any]:
        """Its keys in result.json's "system"."""
        described: dict[str, Any] = {"dropped_fields": list(self.dropped)}
        if self.images:
            described["images"] = self.images.describe()
        if self.documents > 1:
            described["documents"] = self.documents
        return described

    def expected_of(self, prompts: Iterable[Prompt]) -> Expected:
        """What all of their replies have in common."""
        if self.api.yields_tokens:
            return Expected()
        found = {self.make(prompt)[1].expected for prompt in prompts}
        return Expected(*(each[0] if len(set(each)) == 1 else UNKNOWN for each in zip(*found, strict=True)))

    def make(self, prompt: Prompt) -> tuple[bytes, Asked]:
        if self.images:
            prompt = self.images.added_to(prompt)
        elif (self.documents > 1 or self.api.has_query) and not prompt.documents:
            prompt = as_documents(prompt, self.documents, with_query=self.api.has_query)
        body = {"model": self.model, **self.api.body(prompt)}
        if self.api.yields_tokens:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
            body[self.limit_field] = prompt.max_tokens
            if prompt.exact_length:
                body["ignore_eos"] = True
            if self.is_greedy:
                body["temperature"] = 0
        for name in self.dropped:
            body.pop(name, None)
        if self.extra.get("stream", True) is not True:
            body.pop("stream_options", None)  # refused without a stream
        _lay_over(body, prompt.fields)
        _lay_over(body, self.extra)
        for name in self.api.trimming_fields if self.is_greedy else ():
            body.pop(name, None)
        return _encode(body), self._asked(body, prompt)

    def keep_shapes(self, asked: Asked, shapes: tuple[tuple[int, ...], ...]) -> None:
        """Of the outputs that answered it, where requests are for tensors."""

    def _asked(self, body: dict[str, Any], prompt: Prompt) -> Asked:
        limit = next(filter(_is_length, map(body.get, _LIMIT_FIELDS)), UNKNOWN)
        is_refused = prompt.exact_length and "ignore_eos" in self.dropped and "ignore_eos" not in self.extra
        may_end = any(body[name] for name in _ENDING_FIELDS.intersection(body))
        is_forced = bool(body.get("ignore_eos")) and not may_end
        least = body["min_tokens"] if _is_length(body.get("min_tokens")) and not may_end else UNKNOWN
        return Asked(
            limit=limit,
            length=limit if is_forced or (is_refused and not may_end) or limit == 1 else UNKNOWN,
            least=limit if is_forced else least,
            least_input=UNKNOWN if "truncate_prompt_tokens" in body else prompt.least_tokens,
            input_tokens=prompt.input_tokens or UNKNOWN,
            expected=self.api.expected(body, self.width),
        )


def _encode(body: dict[str, Any]) -> bytes:
    """msgspec refuses half of a surrogate pair, and writes an infinity as null."""
    try:
        encoded = _encode_fast(body)
        if b"null" not in encoded:
            return encoded
    except (UnicodeError, TypeError):
        pass
    return _encode_any(body).encode()


def _lay_over(body: dict[str, Any], fields: Mapping[str, Any]) -> None:
    for name, value in fields.items():
        if value is None:
            body.pop(name, None)
        elif name.endswith(("_options", "_kwargs")) and isinstance(value, dict):
            under = body.get(name)
            body[name] = dict(under) if isinstance(under, dict) else {}
            _lay_over(body[name], value)
        else:
            body[name] = value


def _is_length(value: object) -> TypeGuard[int]:
    return type(value) is int and 0 < value < 2**31
