"""How many workers a load needs."""

import math
from dataclasses import dataclass

from ....engine.system import Demand

# Of a core, as `make bench ONLY=llm` finds them.
_REQUEST_S, _CHUNK_S = 400e-6, 25e-6
_WANTED_SHARE = 0.4  # tokens come in bursts, and a request that falls due in one must still leave on time
_SATURATED_SHARE = 0.9
_USUAL_CHUNKS_PER_S = 50
_LEAST_STREAMS_EACH = 32


@dataclass(frozen=True)
class Seen:
    """In the latest test or round of the warm-up."""

    workers: int
    replies_per_s: float
    chunks_per_reply: float
    cpu_share: float
    """Of the busiest."""


def workers_for(demand: Demand, seen: Seen | None, asked_tokens: int) -> int:
    """`asked_tokens` stands in for the length of a reply until one has been seen."""
    chunks = seen.chunks_per_reply if seen else asked_tokens
    if demand.per_second:
        per_second = demand.per_second
    elif seen:
        per_second = seen.replies_per_s
    else:
        per_second = (demand.in_flight or 0) * _USUAL_CHUNKS_PER_S / max(chunks, 1)
    needed = math.ceil(per_second * (_REQUEST_S + chunks * _CHUNK_S) / _WANTED_SHARE)
    if seen and seen.cpu_share >= _SATURATED_SHARE:  # it may have wanted any number more
        needed = max(needed, 2 * seen.workers)
    return max(min(needed, demand.in_flight // _LEAST_STREAMS_EACH) if demand.in_flight else needed, 1)
