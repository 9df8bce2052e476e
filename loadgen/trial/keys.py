"""The keys of result.json as typed attributes of a result."""

from typing import Any, Generic, TypeVar

T = TypeVar("T")
Object = dict[str, Any]
Spread = dict[str, int]


class Key(Generic[T]):
    """Like the key, the attribute is absent where it does not apply."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: Any, owner: type | None = None) -> T:
        if result is None or self._name not in result.figures:
            raise AttributeError(f"this result has no {self._name!r}")
        return result.figures[self._name]  # type: ignore[no-any-return]


class Keys:
    """Those that are not fields of `Result` already."""

    format = Key[int]()
    scenario = Key[str]()
    mode = Key[str]()
    settings = Key[Object]()
    score = Key[Object | None]()
    throughput = Key[float | None]()
    goodput = Key[float]()
    padding_share = Key[float]()
    real_time_factor = Key[float]()
    audio_seconds_per_second = Key[float]()
    mean_in_flight = Key[float]()
    latency_ns = Key[Spread | None]()
    query_latency_ns = Key[Spread]()
    copy_in_ns = Key[Spread]()
    compute_ns = Key[Spread]()
    copy_out_ns = Key[Spread]()
    issue_delay_ns = Key[Spread]()
    tail = Key[Object]()
    windows = Key[list[Object]]()
    by_length = Key[list[Object]]()
    broke_at = Key[Object | None]()
    memory_kind = Key[str]()
    power = Key[Object]()
    overloaded = Key[bool]()
    stopped = Key[bool]()
    workers = Key[list[Object]]()
    accuracy = Key[Object]()

    ttft_ns = Key[Spread]()
    tpot_ns = Key[Spread]()
    token_gap_ns = Key[Spread]()
    tokens = Key[int]()
    tokens_per_second = Key[float]()
    input_tokens = Key[int | None]()
    input_tokens_per_second = Key[float]()
    cached_tokens = Key[int | None]()
    shared_tokens = Key[int]()
    conversations = Key[int]()
    turns = Key[list[Object]]()
    tokens_counted_by = Key[str | None]()
    errors_by_kind = Key[dict[str, int]]()
    first_errors = Key[dict[str, str]]()
    replies_in_one_piece = Key[int]()
    replies_with_early_tokens = Key[int]()
    replies_shorter_than_asked = Key[int]()
    prompts_cut_short = Key[int]()
    client = Key[Object]()
    server_metrics = Key[Object]()
    replicas = Key[list[Object]]()

    peak_qps = Key[float | None]()
    safe_qps = Key[float | None]()
    peak_speed = Key[float | None]()
    safe_speed = Key[float | None]()
    peak_range_qps = Key[list[float] | None]()
    capacity_qps = Key[float | None]()
    limited_by = Key[str | None]()
    probes = Key[list[Object]]()
    runs = Key[list[Object]]()
    best = Key[int | None]()
    point = Key[Object]()
    ties = Key[list[int]]()
    frontier = Key[list[int]]()
    memory_budget_bytes = Key[int | None]()
