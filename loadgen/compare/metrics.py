"""Which figures to compare, and what their names mean."""

import re
from dataclasses import dataclass

from ...errors import UsageError
from .runs import OPERATOR_TIME, SPREADS, Run, positive

_RATES = {
    "throughput": "samples/s",
    "goodput": "samples/s",
    "peak_qps": "queries/s",
    "tokens_per_second": "tokens/s",
}
_ALIASES = {"peak": "peak_qps", "tokens": "tokens_per_second", "operators": OPERATOR_TIME}
_TITLES = {
    "tokens_per_second": "token rate",
    "ttft_ns": "TTFT",
    "tpot_ns": "TPOT",
    "peak_qps": "peak load",
    OPERATOR_TIME: "operator time",
}
_STATISTIC = r"min|mean|median|max|p\d{1,2}(?:\.\d+)?"


@dataclass(frozen=True)
class Metric:
    name: str
    """Its place in result.json, such as `latency_ns.p99`."""
    title: str
    unit: str = "ns"
    spread: str | None = None
    """The durations that it is a statistic of."""
    statistic: str = ""

    @property
    def percentile(self) -> float | None:
        return float(self.statistic[1:]) / 100 if self.statistic.startswith("p") else None

    @property
    def includes_queueing(self) -> bool:
        return self.spread in ("latency_ns", "query_latency_ns", "ttft_ns", "tpot_ns")


def default_metrics(base: Run, new: Run) -> list[Metric]:
    if base.scenario is None:
        return [parse_metric(OPERATOR_TIME, base, new)]
    if base.is_peak_search or new.is_peak_search:
        return [parse_metric("peak_qps", base, new)]
    if base.scenario != "Server":
        return [_score(base, new)]
    # Server's score only echoes the offered load.
    spreads = [spread for spread in ("ttft_ns", "tpot_ns") if base.part(spread)]
    if not spreads or base.setting("latency_ns"):
        spreads.append("latency_ns")
    return [_of_spread(spread, _bounded_percentile(base)) for spread in spreads]


def parse_metric(text: str, base: Run, new: Run) -> Metric:
    """Takes `p99`, `ttft`, `ttft.p50`, `latency_ns.mean`, `p90-latency`, `throughput` and the like."""
    name = re.sub(r"[-\s]+", "_", text.strip().lower())
    name = _ALIASES.get(name, name)
    if name == "score":
        return _score(base, new)
    if name in _RATES or name == OPERATOR_TIME:
        return Metric(name, _title(name), _RATES.get(name, "ns"))
    found = re.search(rf"(?:^|[._])({_STATISTIC})(?:$|[._])", name)
    rest = name[: found.start()] + name[found.end() :] if found else name
    spread = (rest or "latency").removesuffix("_ns") + "_ns"
    if spread not in SPREADS:
        raise UsageError(
            f"there is no metric {text!r}; give --metric score, throughput, goodput, peak, tokens, "
            "a latency such as p99 or mean, or one such as ttft.p99, tpot.p50 or compute.mean"
        )
    if spread == "latency_ns" and not base.part(spread) and base.part("query_latency_ns"):
        spread = "query_latency_ns"  # all that LoadGen's MultiStream summary has
    statistic = found[1].replace("median", "p50") if found else _bounded_percentile(base)
    return _of_spread(spread, f"p{float(statistic[1:]):.10g}" if statistic[0] == "p" else statistic)


def _title(name: str) -> str:
    return _TITLES.get(name, name.removesuffix("_ns").replace("_", " "))


def _of_spread(spread: str, statistic: str) -> Metric:
    return Metric(f"{spread}.{statistic}", f"{statistic} {_title(spread)}", "ns", spread, statistic)


def _bounded_percentile(run: Run) -> str:
    return f"p{positive(run.setting('percentile')) or 99:.10g}"


def _score(base: Run, new: Run) -> Metric:
    if base.scenario not in ("SingleStream", "MultiStream"):
        return Metric("score", "throughput", "samples/s")
    scored = [found for run in (base, new) if (found := _scored(run))]
    if not scored:
        return _of_spread("latency_ns", "p90")
    plain, is_estimate = scored[0]
    if scored[0] != scored[-1]:  # unlike scores: fall back on the percentile that BASE's is of
        return plain
    return Metric("score", plain.title + " estimate" * is_estimate, "ns", plain.spread, plain.statistic)


def _scored(run: Run) -> tuple[Metric, bool] | None:
    """The percentile behind a stream's score, and whether the score is early stopping's estimate of it."""
    found = re.fullmatch(r"(p\d+(?:\.\d+)?) (.+?)( estimate)?", str(run.part("score").get("name")))
    if not found:
        return None
    of_samples = "latency_ns" if found[2] == "latency" else "ttft_ns"
    spread = "query_latency_ns" if run.scenario == "MultiStream" else of_samples
    return _of_spread(spread, found[1]), bool(found[3])
