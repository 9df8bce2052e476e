"""What an exchange that is over amounts to: its tokens, its times, or why it failed."""

from array import array

from ....native.log import CountedBy, Finish
from .exchange import Exchange
from .key import ApiKey
from .orders import Order, Outcome
from .pace import most_tokens_seen, pace_of
from .reply import UNKNOWN, Reply
from .shortfalls import stopped_early, was_prompt_cut


def count_by_events(reply: Reply, limit: int) -> tuple[int, int]:
    """The tokens of a reply that has no usage, and what counted them."""
    # The limit that it reached may be one of its own, so the text must have room for ours.
    if reply.finish is Finish.LENGTH and len(reply.chunk_ns) <= limit <= most_tokens_seen(reply):
        return limit, CountedBy.LIMIT
    return max(len(reply.chunk_ns), 1), CountedBy.CHUNKS


def succeeded(
    order: Order, exchange: Exchange, count: tuple[int, int], greeting_tokens: int, key: ApiKey
) -> Outcome:
    reply, start_ns = exchange.reply, order.due_ns
    if stopped_early(reply, order.asked.least):
        reply.finish = Finish.EARLY
    if order.is_closed_loop:
        # With no schedule to fall behind, the client's time before sending is no part of a latency.
        start_ns = max(exchange.sent_ns - exchange.waited_ns, exchange.taken_ns, start_ns)
    outcome = _stages(order, exchange, start_ns)
    outcome.tokens, outcome.counted_by = count
    chunk_ns, outcome.reads, outcome.early_tokens = pace_of(reply, outcome.tokens, exchange.sent_ns)
    outcome.chunk_ns = array("q", [ns - start_ns for ns in chunk_ns]).tobytes()
    outcome.end_ns = reply.end_ns - start_ns
    outcome.was_prompt_cut = was_prompt_cut(reply, order.asked.least_input, greeting_tokens)
    if order.keeps_output:
        outcome.output, outcome.first_size = reply.output(key)
        outcome.shapes = reply.shapes
    return outcome


def failed(order: Order, exchange: Exchange, key: ApiKey) -> Outcome:
    assert exchange.failure
    outcome = _stages(order, exchange, order.due_ns)
    outcome.cause, outcome.sentence = exchange.failure.cause, exchange.failure.sentence(key)
    return outcome


def _stages(order: Order, exchange: Exchange, start_ns: int) -> Outcome:
    reply = exchange.reply
    times = (exchange.taken_ns, exchange.connected_ns, exchange.sent_ns, exchange.headers_ns)
    taken_ns, connected_ns, sent_ns, headers_ns = [
        UNKNOWN if ns < 0 else max(ns - start_ns, 0) for ns in times
    ]
    unsent_ns = max(exchange.sent_ns - exchange.waited_ns - max(exchange.taken_ns, start_ns), 0)
    return Outcome(
        order.number,
        start_ns,
        status=exchange.status,
        taken_ns=taken_ns,
        connected_ns=connected_ns,
        sent_ns=sent_ns,
        headers_ns=headers_ns,
        input_tokens=reply.input_tokens,
        cached_tokens=reply.cached_tokens,
        chunks=len(reply.chunk_ns),
        reads=reply.reads,
        finish=int(reply.finish),
        lag_ns=unsent_ns + exchange.lag_ns,
        held_ns=start_ns - order.due_ns,
    )
