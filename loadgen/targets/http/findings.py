"""What a result says about an LLM server's replies: its keys in result.json, and its warnings."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ....native.log import CountedBy, FailureCause
from ....native.offline.stats import Timing
from ....units import format_duration
from ...engine.performance import Performance
from ...rules.verdict import ReasonKind, bound_percentile, bounds_of

if TYPE_CHECKING:
    from ...rules.requests import Requests

_SATURATED_CPU_SHARE = 0.9
_MANY = 0.1  # of the replies
_MANY_CACHED = 0.25  # a chat template alone is a common prefix
_SHORT_PREFIX_TOKENS = 32


def client_was_limit(performance: Performance) -> bool:
    """Whether the figures say more about npubench's client than about the server."""
    requests = performance.requests
    if not requests:
        return False
    if FailureCause.CLIENT.name.lower() in requests.failures:
        return True
    if (requests.cpu_share or 0) >= _SATURATED_CPU_SHARE or requests.held_up > requests.replies * _MANY:
        return True
    # A few late requests are enough if they are the ones that broke the bound.
    limit = bounds_of(performance.plan).get(Timing.TTFT)
    if limit is None or not performance.ttft:
        return False
    allowed = requests.replies * (1 - bound_percentile(performance.plan))
    least, measured = requests.doubtful_ttft_ns
    excused = int(((least <= limit) & (measured > limit)).sum())
    return performance.ttft.over_bound - excused < allowed <= performance.ttft.over_bound


def llm_figures(
    urls: Sequence[str | None], requests: "Requests", performance: Performance | None
) -> dict[str, Any]:
    failures = requests.failures
    figures: dict[str, Any] = {
        "errors_by_kind": {kind: each.count for kind, each in failures.items()},
        "first_errors": {kind: each.first_message for kind, each in failures.items() if each.first_message},
    }
    if not performance:
        return figures
    lag = performance.distributions.get(Timing.CLIENT_LAG)
    idle = {"requests": 0, "errors": 0, "ttft_p50_ns": None, "latency_p50_ns": None}
    if performance.server_metrics:
        figures["server_metrics"] = performance.server_metrics.to_json()
    if requests.turns:
        figures |= {"conversations": requests.turns.conversations, "turns": requests.turns.by_turn}
    if requests.input_tokens and not performance.tokens:
        figures["input_tokens_per_second"] = requests.input_tokens / requests.replies * performance.throughput
    if requests.shared_tokens:
        figures["shared_tokens"] = requests.shared_tokens
    untimed = {} if performance.plan.settings.use_token_latencies else {"ttft_p50_ns": None}
    return figures | {
        "input_tokens": requests.input_tokens,
        "cached_tokens": requests.cached_tokens,
        "tokens_counted_by": [*requests.counted_by][-1].name.lower() if requests.counted_by else None,
        "replies_in_one_piece": int(requests.in_one_piece.sum()),
        "replies_with_early_tokens": requests.with_early_tokens,
        "prompts_cut_short": requests.cut_prompts,
        "replies_shorter_than_asked": requests.shorter_than_asked,
        "client": {
            "lag_ns": lag.to_json() if lag else None,
            "cpu_share": requests.cpu_share,
            "was_limit": client_was_limit(performance),
        },
        "replicas": [
            {
                "url": url,
                **(asdict(requests.replicas[number]) if number in requests.replicas else idle),
                **untimed,
            }
            for number, url in enumerate(urls)
        ],
    }


def llm_doubts(performance: Performance) -> Iterator[str]:
    requests = performance.requests
    if not requests:
        return

    def some(count: int) -> str:
        return f"{count:,} of {requests.replies:,} replies"

    if client_was_limit(performance):
        yield _client_statement(performance, requests)
    if (text := performance.load_never_built) and not bounds_of(performance.plan):
        yield text
    if performance.load.trace and (turns := requests.turns) and turns.unpaused > requests.replies * _MANY:
        yield (f"{turns.unpaused:,} turns were sent later than recorded, as the reply before had not ended.")
    if count := requests.counted_by.get(CountedBy.CHUNKS):
        yield (
            f"The server gave no token count for {some(count)}, so their chunks were counted. If a chunk "
            "holds several tokens, TPOT is too high and tokens a second too low: add --tokenizer."
        )
    if count := int(requests.in_one_piece.sum()):
        or_late = ", or the client read them too late" if requests.held_up else ""
        yield (
            f"{some(count)} arrived in one piece, so their TTFT is their whole latency and they have no "
            f"TPOT. The server, or a proxy before it, may be buffering the stream{or_late}."
        )
    if (count := requests.with_early_tokens) > requests.replies * _MANY:
        yield (
            f"{some(count)} had tokens that were held back, or that came with the first text. Their TTFT "
            "includes the time for those, and their TPOT is that of the rest."
        )
    if (count := requests.shorter_than_asked) and performance.passes(ReasonKind.FAULT):
        yield (
            f"{some(count)} were shorter than asked, with {requests.given_tokens / count:,.0f} of "
            f"{requests.asked_tokens / count:,.0f} tokens on average, so the load was lighter than intended."
        )
    cached, inputs = requests.cached_unasked, (requests.input_tokens or 0) - requests.shared_tokens
    if inputs > 0 and cached > max(inputs * _MANY_CACHED, requests.replies * _SHORT_PREFIX_TOKENS):
        which = " that were not meant to be shared" if requests.shared_tokens else ""
        yield (
            f"The server's prefix cache held {cached / inputs:.0%} of the input tokens{which}, which "
            "flatters TTFT unless real traffic repeats as much."
        )


def _client_statement(performance: Performance, requests: "Requests") -> str:
    plan, signs = performance.plan, []
    load = f" at {performance.load.flag_for(plan.qps)}" if performance.load.is_paced else ""
    load += f" at --concurrency {plan.settings.concurrency}" if plan.settings.concurrency else ""
    if failures := requests.failures.get(FailureCause.CLIENT.name.lower()):
        signs.append(f"ran out of descriptors or ports for {failures.count:,} requests")
    if lag := performance.distributions.get(Timing.CLIENT_LAG):
        signs.append(f"lagged by {format_duration(lag.percentiles[0.99])} at p99")
    if requests.cpu_share is not None:
        signs.append(f"used {requests.cpu_share:.0%} of a core")
    return (
        f"The client, not the server, was the limit{load}: it {' and '.join(signs)}. The server may be "
        "faster than these figures. Give npubench more cores (--workers), or lower the load."
    )
