"""A run's result, to be read at a glance."""

from collections.abc import Iterator, Mapping
from itertools import starmap
from pathlib import Path
from typing import Any

from ...loadgen.engine.performance import Performance
from ...loadgen.rules.distribution import percentile_name
from ...loadgen.rules.settings import Bounds, Mode
from ...loadgen.rules.verdict import TIMING_NAMES, ReasonKind, bound_percentile, bounds_of, ranked_timing
from ...loadgen.trial.result import Result, ran_to_its_end
from ...records.run_folder import DEFAULT_PARENT
from ...units import format_duration
from ..charts import Histogram
from ..document import Block, Document, Fact, Picture, Section, Sentences, on_page, tone_of
from ..text import Span, Words, bold, counted, dim, format_rate
from .breakdown import breakdown_sections
from .latency import latency_blocks, why_it_differs
from .power import power_fact
from .workers import worker_sections

_MARKED = (0.5, 0.9, 0.99)


def run_report(result: Result) -> Document:
    settings = result.test_settings
    if result.trial.mode is Mode.FIND_PEAK:
        load = f"{result.trial.load.title(settings)} peak search"
    else:
        load = result.load.heading(settings)
    sections = [
        Section(list(_facts(result))),
        *_evidence(result),
        *worker_sections(result.figures.get("workers", ())),
        Section([Sentences(bold("Why", "red"), _causes(result))]),
        Section([Sentences(bold("Next"), result.advice)]),
        Section(whereabouts(result)),
    ]
    return headed(result, load, sections)


def headed(result: Result, load: str, sections: list[Section]) -> Document:
    what, where = result.trial.target.title(result.system)
    if result.trial.target.runs_in_workers and (workers := result.system.get("workers")):
        hosts = f" on {hosts:,} hosts" if (hosts := result.system["hosts"]) > 1 else ""
        where = f"{where} in {'each of ' if workers > 1 else ''}{counted(workers, 'worker')}{hosts}".strip()
    title: Words = [bold(what), f" {where}" if where else "", f", {load}"]
    return Document(title, sections, result.verdict or "DONE", tone_of(result.verdict), result.simulated)


def whereabouts(result: Result) -> list[Block]:
    return [
        on_page(Sentences("Warning", result.warnings)),
        Fact("Logs", str(as_typed(result)), copyable=True),
    ]


def as_typed(result: Result) -> Path:
    return result.trial.out or DEFAULT_PARENT / result.folder.name


def _evidence(result: Result) -> Iterator[Section]:
    """The latencies, and a search's probes."""
    if not (peak := result.peak):
        yield from _latencies(result, "Latency")
        yield from breakdown_sections(result.figures)
    elif peak.probes:
        from .peak import probe_charts, probe_table

        bounds = result.test_settings.bounds or Bounds()
        yield Section([Picture(charts=lambda: probe_charts(peak, bounds))], "Probes")
        if peak.qps:  # otherwise they are the last probe's, and not the search's
            yield from _latencies(result, f"Latency at {peak.qps:,.10g} QPS")
        yield Section([probe_table(peak, bounds)], "Probes")


def _latencies(result: Result, title: str) -> Iterator[Section]:
    if not (performance := result.performance):
        return
    yield Section(latency_blocks(result.figures, result.folder), title)
    if performance.turns:
        from .turns import turn_blocks

        yield Section(turn_blocks(result.figures), "By turn")
    judged = ranked_timing(performance.plan)
    # When all are issued at once, latencies only tell each sample's place in the queue.
    if not performance.load.is_all_at_once and (found := performance.distributions.get(judged)):
        marks = {percentile_name(each): found.percentiles[each] for each in _MARKED}
        yield Section(
            [Picture(Histogram(found.histogram, marks, bounds_of(performance.plan).get(judged)))], title
        )


def caveat_label(system: Mapping[str, Any]) -> str:
    return "Costs" if "server" in system else "Chip"


def chip_facts(result: Result) -> list[Fact]:
    """Every report of simulated figures has the caveat."""
    return [Fact(caveat_label(result.system), caveat)] if (caveat := result.system.get("caveat")) else []


def _facts(result: Result) -> Iterator[Fact]:
    performance, trial = result.performance, result.trial
    if result.peak:
        from .peak import peak_facts

        yield from peak_facts(result.peak)
        if not result.peak.qps:
            yield from chip_facts(result)
            return
    if performance:
        yield from _scores(result, performance)
    if factor := result.figures.get("real_time_factor"):
        per_second = f"; {result.audio_seconds_per_second:,.1f} s of audio a second"
        yield Fact("Speech", ["real-time factor ", bold(f"{factor:.3g}"), per_second])
    if result.drawn:
        yield power_fact(result.figures["power"])
    if result.checked:
        from .accuracy import accuracy_rows

        yield from starmap(Fact, accuracy_rows(result.checked))
    yield Fact("Ran", _extent(result))
    if performance and performance.samples:
        yield from starmap(Fact, result.load.facts(performance))
    if result.requests:
        from .llm import llm_facts

        yield from llm_facts(result)
    yield from _sizes(result)
    if setup := ", ".join(trial.target.setup(trial.given)):
        yield Fact("With", setup)
    yield from chip_facts(result)
    yield from starmap(Fact, trial.target.facts(result.system))
    if result.verdict is None and not trial.checks.labels:
        saved = f"{trial.checks.save_outputs} and " if trial.checks.save_outputs else ""
        yield Fact("Outputs", f"in {saved}mlperf_log_accuracy.json; nothing was checked or timed")


def _sizes(result: Result) -> Iterator[Fact]:
    if (share := result.figures.get("padding_share")) is None:
        return
    inputs = result.system["inputs"]
    ranges = dict.fromkeys(axis for shape in inputs["shapes"] for axis in shape if isinstance(axis, str))
    lengths = (
        f"lengths of {' and '.join(ranges)}, {inputs['mean_length']:,.1f} on average; " if ranges else ""
    )
    padding = f"padding was {share:.1%} of the input" if share else "no padding"
    if (chosen := result.system.get("padded_to")) and "buckets" not in result.trial.given:
        padding += f", in buckets of {','.join(map(str, chosen))}"
    yield Fact("Sizes", lengths + padding)


def _scores(result: Result, performance: Performance) -> Iterator[Fact]:
    if not (score := performance.score):
        return
    label = "So far" if result.failure and not ran_to_its_end(result) else "Score"
    if score.unit == "ns":
        rate = dim(f"  ({format_rate(performance.throughput)} samples/s)")
        yield Fact(label, [bold(format_duration(score.value)), f" {score.name}", rate])
        yield from why_it_differs(result.figures)
    else:
        yield Fact(label, [bold(format_rate(score.value)), f" {score.name}"])
    if performance.tokens:
        from .llm import token_rates

        yield Fact("Tokens", token_rates(result, performance))
    if performance.tokens and performance.goodput is not None:
        yield Fact("Goodput", [bold(format_rate(performance.goodput)), " samples a second met every bound"])
    percentile = bound_percentile(performance.plan)
    for timing, limit in bounds_of(performance.plan).items():
        if found := performance.distributions.get(timing):
            value, bound = found.percentiles[percentile], format_duration(limit)
            outcome = Span(f"within {bound}", "green") if value <= limit else Span(f"over {bound}", "red")
            name = f" {percentile_name(percentile)} {TIMING_NAMES[timing]}, "
            yield Fact("Bound", [bold(format_duration(value)), name, outcome])


def _causes(result: Result) -> list[str]:
    """The reasons, less those that only follow from another. result.json has them all."""
    performance = result.performance
    if not performance:
        return result.reasons
    if not performance.passes(ReasonKind.FAULT):
        following = {reason.text for reason in performance.reasons if reason.kind is not ReasonKind.FAULT}
    elif not performance.meets_bounds:
        following = {
            reason.text for reason in performance.reasons if reason.kind is ReasonKind.EARLY_STOPPING
        }
    else:
        following = set()
    return [text for text in result.reasons if text not in following]


def _extent(result: Result) -> str:
    if not result.queries:
        return "no timed queries"
    parts = []
    if turns := result.performance and result.performance.turns:
        parts += [
            counted(turns.conversations, "conversation"),
            counted(result.samples + result.errors, "request"),
        ]
    elif not result.load.is_all_at_once:
        parts.append(counted(result.queries, "query", "queries"))
    if not parts or (result.samples + result.errors != result.queries and not turns):
        parts.append(counted(result.samples, "sample"))
    if result.performance and result.performance.tokens:
        parts.append(counted(result.performance.tokens, "token"))
    clock = " of simulated time" if result.trial.target.virtual_clock else ""
    failed = f"; {result.errors:,} failed or unfinished" if result.errors else ""
    return f"{', '.join(parts)} in {format_duration(result.duration_ns)}{clock}{failed}"
