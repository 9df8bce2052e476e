"""What makes two sources unfit to compare, and what else differs between them."""

from typing import Any

from ...errors import UsageError
from ...units import format_duration
from .metrics import Metric
from .model import Difference
from .runs import Run, RunSet, positive

# These follow from other settings, or name files.
_UNLISTED = {
    "min_queries",
    "max_queries",
    "caveat",
    "chip_error",
    "chip_error_text",
    "config",
    "save_outputs",
    "repeat",
    "urls",
    "server",
    "largest_step",
    "prompts.source",
    "prompts.input_tokens",
    "prompts.output_tokens",
    "prompts.prefixes",
    "prompts.prefix_tokens",
    "prompts.turns",
    "prompts.think_ns",
    "prompts.tokenizer",
    "prompts.earlier_share",
    "prompts.fingerprint",
    "prompts.opened_at",
    "prompts.repeatable",
    "prompts.repeated_share",
    "prompts.sent_share",
}
_HASH_DIGITS = 12


def check_alike(base: RunSet, new: RunSet) -> None:
    def refuse(trait: str, if_so: str, if_not: str, why: str) -> None:
        answers = [bool(getattr(side.first, trait)) for side in (base, new)]
        if answers[0] != answers[1]:
            first, second = (if_so if answer else if_not for answer in answers)
            raise UsageError(f"{base.path} is {first} and {new.path} is {second}; {why}")

    refuse("scenario", "a run", "msprof's output", "give two of a kind")
    before, after = ({each.first.scenario for each in side.points or [side]} for side in (base, new))
    if not before & after:  # a sweep of arrivals has two
        raise UsageError(
            f"the scenarios differ: {base.path} is {base.first.scenario} "
            f"and {new.path} is {new.first.scenario}"
        )
    refuse("simulated", "simulated", "measured", "the change would be the simulator's error")
    if base.first.figures and new.first.figures:  # a run that failed as it loaded records no profiling level
        refuse("profiled", "profiled", "plain", "profiling costs time, so profile both or neither")


def check_same_load(base: RunSet, new: RunSet, metric: Metric) -> None:
    loads = [sorted({load for run in side.runs if (load := _load(run))}) for side in (base, new)]
    if metric.includes_queueing and all(loads) and len({*loads[0], *loads[1]}) > 1:
        alike = "with the same arrivals and rate" if base.first.pattern else "at one --qps"
        advice = f"run both {alike}, or compare their peaks"
        raise UsageError(
            f"latencies under different loads cannot be compared: {base.path} had {', '.join(loads[0])} "
            f"and {new.path} had {', '.join(loads[1])}; "
            + (advice if base.first.is_paced else "use --metric throughput")
        )


def _load(run: Run) -> str | None:
    if run.is_paced:
        qps, pattern = positive(run.setting("qps")), f" ({run.pattern})" if run.pattern else ""
        return f"{qps:g} QPS{pattern}" if qps else None  # six digits, which is all that LoadGen's logs keep
    if run.scenario == "Offline":
        return f"{run.samples:,} samples at once" if run.samples else None
    queries = positive(run.document.get("queries"))
    if run.scenario != "MultiStream" or not queries or run.document.get("errors"):
        return None
    return f"{positive(run.setting('samples_per_query')) or run.samples / queries:.0f} samples a query"


def differences(base: Run, new: Run) -> list[Difference]:
    """Among what both record."""
    before, after = _described(base), _described(new)
    names = [name for name in before if name in after and before[name] != after[name]]
    if "seed" in names:
        names = [name for name in names if not name.endswith("_rng_seed")]
    if base.is_peak_search:
        names = [name for name in names if name not in ("qps", "speed")]
    return [Difference(name, _text(name, before[name]), _text(name, after[name])) for name in names]


def _described(run: Run) -> dict[str, Any]:
    found = {"mode": run.document.get("mode"), **run.part("settings"), **run.part("system")}
    if "npubench" in found:  # only runs that could have several record these
        found = {"workers": 1, "hosts": 1} | found
    if "inputs" in run.part("settings"):  # the file's name, and not the system's digest of it
        found["inputs"] = run.setting("inputs")
    for group in ("host", "prompts"):
        if isinstance(members := found.pop(group, None), dict):
            found |= {f"{group}.{name}": value for name, value in members.items()}
    return {name: value for name, value in found.items() if name not in _UNLISTED}


def _text(name: str, value: Any) -> str:
    if value is None or value == {}:
        return "none"
    if name.endswith("_ns") and positive(value):
        return format_duration(value)
    if name.endswith("_hash"):
        return str(value)[:_HASH_DIGITS]
    return f"{value:.10g}" if isinstance(value, float) else str(value)
