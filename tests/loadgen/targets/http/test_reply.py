import json

import pytest

from npubench.loadgen.targets.http.failures import RequestError
from npubench.loadgen.targets.http.text_reply import TextReply
from npubench.native.log import FailureCause, Finish

DONE = b"data: [DONE]\n\n"


def event(**fields):
    return b"data: " + json.dumps(fields, ensure_ascii=False).encode() + b"\n\n"


def chunk(finish=None, usage=None, **delta):
    return event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}], usage=usage)


def read(*reads):
    """The nth read comes at the time n."""
    reply = TextReply(keeps_output=True)
    for at_ns, received in enumerate(reads):
        reply.feed(received, at_ns)
    reply.end()
    return reply


@pytest.mark.parametrize(
    "first",
    [
        chunk(content="a"),
        chunk(content=" "),
        chunk(content="\n"),
        chunk(content=None, reasoning_content="a"),
        chunk(content="", reasoning="a"),
        chunk(refusal="a"),
        chunk(content="", reasoning_details=[{"type": "reasoning.text", "text": "a"}]),
        chunk(thinking="a"),
        chunk(thinking_blocks=[{"type": "thinking", "thinking": "a"}]),
        chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "a"}]}]),
        chunk(function_call={"name": "f"}),
        chunk(content=[{"type": "text", "text": "a"}]),
        chunk(tool_calls=[{"index": 0, "function": {"name": "f"}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": "{"}}]),
        event(choices=[{"text": "a"}]),
    ],
)
def test_the_first_token_is_the_first_text(first):
    openings = [
        chunk(role="assistant", content=None),
        chunk(role="assistant", content="", reasoning_content="", tool_calls=[]),
        chunk(tool_calls=[{"index": 0, "id": "call"}]),
        event(choices=[], prompt_filter_results=[]),
        b"data:\n\n",
    ]
    assert read(*openings, first, DONE).chunk_ns == [len(openings)]


def test_a_reply_ends_with_its_finishing_event_and_not_with_what_follows():
    usage = {"prompt_tokens": 9, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 8}}
    reply = read(chunk(content="a"), chunk(content="b"), chunk("length"), chunk("length", usage), DONE)
    assert (reply.chunk_ns, reply.end_ns, reply.finish) == ([0, 1], 2, Finish.LENGTH)
    assert (reply.input_tokens, reply.output_tokens, reply.cached_tokens) == (9, 20, 8)


def test_usage_in_every_chunk_is_not_summed():
    chunks = [chunk(usage={"completion_tokens": count}, content="a") for count in (1, 2, 5)]
    assert read(*chunks, DONE).output_tokens == 5


def test_reasoning_under_both_names_counts_once():
    reply = read(chunk(reasoning="a", reasoning_content="a"), chunk("stop", content="b"))
    assert (reply.reasoning, reply.answer, reply.finish) == (["a"], ["b"], Finish.STOP)


@pytest.mark.parametrize(
    "ending", [DONE, b"data: [DONE]", chunk("stop"), chunk("stop")[:-2], DONE + b"data: }\n\n"]
)
def test_either_done_or_a_finish_reason_ends_a_reply(ending):
    assert read(chunk(content="a"), ending).answer == ["a"]


def test_a_character_split_between_reads_is_timed_by_its_events_last_byte():
    stream = chunk("stop", content="你好")
    reply = read(*(bytes([byte]) for byte in stream))
    assert (reply.answer, reply.chunk_ns) == (["你好"], [len(stream) - 1])


def test_reads_tell_a_buffered_reply_from_a_streamed_one():
    chunks = [chunk(content="a"), chunk(content="b"), DONE]
    assert (read(*chunks).reads, read(b"".join(chunks)).reads) == (2, 1)


@pytest.mark.parametrize(
    ("body", "cause", "quote"),
    [
        (DONE, FailureCause.EMPTY, ""),
        (chunk("stop", {"completion_tokens": 1}, role="assistant"), FailureCause.EMPTY, ""),
        (chunk(content="a"), FailureCause.CUT_OFF, ""),
        (b": ping\n\n", FailureCause.CUT_OFF, ""),
        (chunk(content="a") + chunk("stop")[:30], FailureCause.CUT_OFF, "inside an event"),
        (chunk("abort", content="a") + DONE, FailureCause.CUT_OFF, ""),
        (chunk("error", content="a") + DONE, FailureCause.SERVER_ERROR, ""),
        (event(error={"message": "full"}), FailureCause.SERVER_ERROR, "full"),
        (event(object="error", message="full"), FailureCause.SERVER_ERROR, "full"),
        (b'error: {"code":500,"message":"full"}\n\n', FailureCause.SERVER_ERROR, "full"),
        (b"event: error\ndata: full\n\n", FailureCause.SERVER_ERROR, "full"),
        (b"data: Engine is full\n\n", FailureCause.SERVER_ERROR, "is full"),
        (chunk(content="a") + b"Engine is full", FailureCause.SERVER_ERROR, "is full"),
        (chunk(content="a") + b"Engine is full\n" + chunk("stop") + DONE, FailureCause.SERVER_ERROR, "full"),
        (chunk(content="a") + b'{"error": "full"}\n' + DONE, FailureCause.SERVER_ERROR, "full"),
        (chunk(content="a") + event(err_msg="full") + DONE, FailureCause.SERVER_ERROR, "full"),
        (chunk("length", {"completion_tokens": 0}) + DONE, FailureCause.EMPTY, ""),
        (b"data: {oops\n\n", FailureCause.MALFORMED, "{oops"),
        (b"data: {} {}\n\n", FailureCause.MALFORMED, "{} {}"),
        (b"data: 5\n\n", FailureCause.MALFORMED, "5"),
        (b'data: {"choices":[{"text":"\xff"}]}\n\n', FailureCause.MALFORMED, "\ufffd"),
        pytest.param(b"data: " + b"[" * 100_000 + b"\n\n", FailureCause.MALFORMED, "[[", id="deep"),
        (chunk(content=5), FailureCause.MALFORMED, "5"),
        (chunk("stop", {"completion_tokens": -1}, content="a"), FailureCause.MALFORMED, "-1"),
        (chunk("stop", {"completion_tokens": 2**70}, content="a"), FailureCause.MALFORMED, "usage"),
    ],
)
def test_a_bad_reply_names_its_cause(body, cause, quote):
    with pytest.raises(RequestError) as caught:
        read(body)
    assert caught.value.cause is cause
    assert quote in caught.value.quote


@pytest.mark.parametrize(
    "later",
    [
        chunk(content="b"),
        chunk(content="b", role="assistant", tool_calls=[], refusal=None),
        chunk(content="b", reasoning_content="c", reasoning="c"),
        chunk(reasoning="c", reasoning_content="d"),
        chunk(content="b", thinking="c"),
        chunk(content="b", tool_calls=[{"function": {"name": "f"}}]),
        chunk(content=""),
        chunk(content=7),
        chunk("abort", content="b"),
        chunk(content="b", usage={"completion_tokens": 2}),
        chunk(content="b", usage={"completion_tokens": -2}),
        event(choices=[{"text": "b"}]),
        event(choices=[{"text": "b", "delta": {}}]),
        event(choices=[{"text": "b", "message": {"content": "c"}}]),
        event(choices=[{"text": "b"}], error="it broke"),
        b'data: {"choices": [{"text": "\\ud83d"}]}\n\n',
        b'data: {"choices": [{"text": "b"}]} more\n\n',
    ],
)
def test_the_short_cut_for_usual_events_changes_nothing(later, monkeypatch):
    def outcome():
        try:
            reply = read(chunk(content="a"), later, DONE)
        except RequestError as error:
            return error.cause, error.what, error.quote
        return {name: value for name, value in vars(reply).items() if name[0] != "_"}

    found = outcome()
    monkeypatch.setattr(TextReply, "take_usual", lambda *_: False)
    assert found == outcome()
