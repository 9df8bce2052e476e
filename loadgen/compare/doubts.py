"""Reasons why the figures, however clear, do not support a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .metrics import Metric
from .model import Verdict
from .prefix_cache import warmed_side
from .runs import Run, RunSet, positive
from .simulation import left_its_probes

_BOUNDS = ("latency_ns", "ttft_ns", "tpot_ns", "percentile")
_SATURATED_CPU_SHARE = 0.9
_ECHOES = ("score", "throughput", "goodput", "tokens_per_second")


@dataclass(frozen=True)
class Doubt:
    reason: str
    leaves: Verdict = "inconclusive"
    """The verdict that stands in spite of it. A NEW that is slower though it was flattered is slower."""


def failed_samples(base: RunSet, new: RunSet) -> Iterator[Doubt]:
    for name, side in (("NEW", new), ("BASE", base)):
        if side.has_failed_samples:
            yield Doubt(f"Samples failed in {name}, and its figures leave them out. Run it again.")


def still_invalid(base: RunSet, new: RunSet) -> Iterator[Doubt]:
    if new.verdict == "INVALID":
        why = "BASE is overloaded too." if base.is_overloaded else "Run both with the same bounds."
        why = "BASE is INVALID too." if base.verdict == "INVALID" else why
        yield Doubt(f"{invalid_text('NEW', new)} {why}", leaves="slower")


def invalid_text(name: str, side: RunSet) -> str:
    return f"{name} is INVALID" + (f": {side.reasons[0]}" if side.reasons else ".")


def have_same_bounds(base: Run, new: Run) -> bool:
    """Of those that both record. LoadGen's logs have a percentile with no bound."""
    names = [name for name in _BOUNDS if name in base.part("settings") and name in new.part("settings")]
    if not any(run.setting(name) for run in (base, new) for name in names if name != "percentile"):
        return True
    return all(base.setting(name) == new.setting(name) for name in names)


def unfair_metrics(base: Run, new: Run, metrics: Sequence[Metric]) -> Iterator[Doubt]:
    for metric in metrics:
        if metric.name in ("peak_qps", "goodput") and not have_same_bounds(base, new):
            yield Doubt(f"The bounds differ, and the {metric.title} follows them. Run both with the same.")
        # In MLPerf's logs the load is the highest that the submitter could meet, and so is the score.
        is_chosen = all(run.is_paced and "format" in run.document for run in (base, new))
        if is_chosen and metric.name in _ECHOES and base.setting("qps") != new.setting("qps"):
            flag = "--speed" if base.setting("speed") else "--qps"
            yield Doubt(
                f"{base.scenario}'s {metric.title} echoes {flag}, which differs. Compare their peaks."
            )


def flattery(base: RunSet, new: RunSet, threshold: float, *, cache_cleared: bool) -> Iterator[Doubt]:
    """What makes one side look better or worse than it is."""
    held_back: Verdict
    for side, held_back in ((base, "slower"), (new, "faster")):
        if any(map(_was_limited_by_npubench, side.runs)):
            yield Doubt(
                f"{side.path} ran into npubench's own limit, so its system may be faster than its figures. "
                "Give npubench more cores (--workers), or lower the load.",
                leaves=held_back,
            )
        if any(run.document.get("limited_by") == "unprobed" for run in side.runs):
            yield Doubt(
                f"{side.path}'s search stopped where its server's probes did, so its peak may be higher.",
                leaves=held_back,
            )
        if any(left_its_probes(run.part("system")) for run in side.runs):
            yield Doubt(
                f"{side.path} had larger steps than its server was probed for, so they may be far off."
            )
    if warmed := warmed_side(base, new, threshold, was_cleared=cache_cleared):
        side, evidence = warmed
        name = "NEW" if side is new else "BASE"
        reason = f"A prefix cache may explain {name}'s shorter TTFT: {evidence}"
        yield Doubt(reason, leaves="slower" if side is new else "faster")


def _was_limited_by_npubench(run: Run) -> bool:
    """A client that only lagged is not here: its lag widens the interval."""
    is_saturated = (positive(run.part("client").get("cpu_share")) or 0) >= _SATURATED_CPU_SHARE
    return is_saturated or run.document.get("limited_by") == "npubench"
