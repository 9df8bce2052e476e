"""What the analysis of a run's tail finds, as plain data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..batch_fill import BatchFill

PARTS = ("late", "queue", "batch", "copy_in", "compute", "copy_out", "overhead")
SPAN_PREFIX = "span:"


@dataclass(frozen=True)
class Blocker:
    """An earlier batch that held a query up."""

    seqs: range
    samples: list[int]
    waited_ns: int
    slowdown: float
    """Its compute time over the usual one for its size."""


@dataclass(frozen=True)
class Query:
    """A MultiStream query stands for the sample that it finished with."""

    query: int
    seq: int
    sample: int
    at_ns: int
    """When it was scheduled, from the start of the timed phase."""
    latency_ns: int
    parts_ns: dict[str, int]
    """PARTS, then one for each of the user's spans. They add up to the latency."""
    behind: list[Blocker]
    """The longest wait first."""
    batch_seqs: range
    batch_samples: list[int]
    slowdown: float
    tokens: int | None

    @property
    def behind_samples(self) -> list[int]:
        return list(dict.fromkeys(sample for blocker in self.behind for sample in blocker.samples))

    def to_json(self) -> dict[str, Any]:
        return {
            "query": self.query,
            "sample": self.sample,
            "at_ns": self.at_ns,
            "latency_ns": self.latency_ns,
            "parts_ns": self.parts_ns,
            "behind": self.behind_samples,
        } | ({} if self.tokens is None else {"tokens": self.tokens})


@dataclass(frozen=True)
class Group:
    queries: Sequence[Query]

    @property
    def parts_ns(self) -> dict[str, int]:
        """The mean of each."""
        totals: Counter[str] = Counter()
        for query in self.queries:
            totals.update(query.parts_ns)
        return {part: round(total / len(self.queries)) for part, total in totals.items()}

    @property
    def latency_ns(self) -> int:
        return sum(self.parts_ns.values())

    def to_json(self) -> dict[str, Any]:
        return {"latency_ns": self.latency_ns, "parts_ns": self.parts_ns}


@dataclass(frozen=True)
class SlowInput:
    sample: int
    compute_ns: int
    slowdown: float
    seen: int


@dataclass(frozen=True)
class Cause:
    kind: str
    text: str
    advice: str | None = None


@dataclass(frozen=True)
class Tail:
    queries: int
    slowest: list[Query]
    median: Group
    tail: Group
    slow_inputs: list[SlowInput]
    fill: BatchFill | None
    sees_inside: bool
    """False if `compute` is all of a query's time in the system, any queue of the system's own included."""

    def to_json(self) -> dict[str, Any]:
        return {
            "queries": self.queries,
            "sees_inside": self.sees_inside,
            "median": self.median.to_json(),
            "slowest_percent": self.tail.to_json(),
            "slow_inputs": [asdict(each) for each in self.slow_inputs],
        }
