"""When an LLM server's figures describe something other than the load that was asked for."""

from collections.abc import Iterator

from .plan import Plan
from .requests import Requests
from .settings import Scenario
from .verdict import bounds_of

SATURATED_CPU_SHARE = 0.9
_MISSING_SHARE = 0.05  # of the tokens that were asked for
_MANY_FROM_CACHE = 0.1  # of the replies
_TELLING_NS = 10**9  # in a shorter run, one pause of the machine looks like a slow client


def unmet_load(plan: Plan, requests: Requests, duration_ns: int) -> Iterator[str]:
    """Each makes the run INVALID."""
    if requests.cut_prompts:
        sent, counted = requests.longest_cut
        yield (
            f"The server cut {requests.cut_prompts:,} of {requests.replies:,} prompts short, one from at "
            f"least {sent:,} tokens to {counted:,}. Raise its context length or send shorter prompts. A "
            "--tokenizer must be the model's own."
        )
    missing, short = requests.asked_tokens - requests.given_tokens, requests.shorter_than_asked
    if missing > _MISSING_SHARE * (requests.tokens + missing) or (short and requests.stopped_early):
        yield (
            f"{short:,} of {requests.replies:,} replies were shorter than asked, with "
            f"{requests.given_tokens / short:,.0f} of {requests.asked_tokens / short:,.0f} tokens on "
            "average, so the load was too light. Ask for fewer, raise the server's limit, or accept any "
            """length with --extra-body '{"ignore_eos": null}'."""
        )
    if bounds_of(plan) and requests.cached_repeats > requests.replies * _MANY_FROM_CACHE:
        yield (
            f"The prompts ran out, and the server's prefix cache held {requests.cached_repeats:,} of "
            f"{requests.replies:,} from their earlier turn, so no bound can be judged. Give more prompts, or "
            "switch the cache off."
        )
    if _client_set_the_load(plan) and duration_ns >= _TELLING_NS and _client_fell_behind(requests):
        yield (
            "The client could not keep up, so the throughput is npubench's and not the server's. Give "
            "npubench more cores (--workers), or lower the load."
        )


def _client_set_the_load(plan: Plan) -> bool:
    """With a schedule, a slow client only adds to the latencies. One stream's leave its time out."""
    return plan.scenario is Scenario.OFFLINE or plan.settings.concurrency > 1


def _client_fell_behind(requests: Requests) -> bool:
    return (requests.cpu_share or 0) >= SATURATED_CPU_SHARE or requests.held_up * 2 > requests.replies
