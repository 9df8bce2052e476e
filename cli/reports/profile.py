"""A profile, to be read at a glance: the answer first, then the evidence."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from ...profiler.host_events import NamedTime
from ...profiler.report import Report
from ...profiler.tail.batch_fill import BatchFill
from ...profiler.tail.ranking import FIGURE_NAMES
from ...units import format_duration, format_size
from ..document import Block, Column, Document, Fact, Section, Sentences, Shortened, Table, on_page, tone_of
from ..text import Words, bold, counted, dim, format_rate
from .breakdown import breakdown_sections
from .latency import latency_blocks
from .operators import operator_sections
from .server_metrics import server_facts
from .tail import tail_sections
from .workers import worker_sections

_MOST_MARKS = 5
_SESSION_STEPS = ("init", "warm_up", "start", "stop", "finalize", "export")


def profile_report(report: Report, rows: int) -> Document:
    sections = [Section(list(_outcome(report)))]
    if cause := report.cause:
        advice = [cause.advice] if cause.advice else []
        sections.append(Section([Sentences(bold("Why"), [cause.text]), Sentences(bold("Next"), advice)]))
    # Offline's latencies only tell each sample's place in the queue.
    if report.tail and report.setup and report.setup.scenario != "Offline":
        sections += tail_sections(report.tail, rows)
    latency = latency_blocks(report.result or {}, report.source, report.window)
    sections.append(Section([on_page(*latency)], "Latency"))
    if report.result and not report.window:
        sections += [
            Section([on_page(*each.blocks)], each.title) for each in breakdown_sections(report.result)
        ]
    sections += worker_sections(report.workers)
    calls = sorted(report.calls, key=lambda call: -(call.self_ns or 0))
    for title, times in {"Spans": report.spans, "Python, by self time": calls}.items():
        if times:
            sections.append(Section([_times(title, times, rows)], title))
    if report.operators:
        sections += operator_sections(report.operators, rows)
    here, source = os.getcwd(), report.source
    files = Fact(
        "Files", str(source.relative_to(here) if source.is_relative_to(here) else source), copyable=True
    )
    sections.append(Section([*_resources(report), on_page(Sentences("Warning", report.warnings)), files]))
    verdict = report.result["verdict"] if report.result else None
    return Document(_title(report), sections, verdict or "PROFILE", tone_of(verdict), report.simulated)


def _title(report: Report) -> Words:
    setup, settings = report.setup, report.result["settings"] if report.result else {}
    name, rest = setup.name if setup else settings.get("target"), ""
    if setup and len(setup.urls) > 1:
        name = setup.name.replace(", ".join(setup.urls), f"{len(setup.urls)} replicas")
    if settings.get("target") and settings.get("device"):  # a model, named as `run` names it
        name, rest = os.path.basename(settings["target"]), f" on {settings['device']}"
    if report.result and (server := report.result["system"].get("server")):  # a simulated one
        name, rest = server["name"], _placement(settings["replicas"], server["cards"], settings.get("device"))
    if setup and setup.concurrency:
        rest += f", closed loop of {setup.concurrency:,}"
    elif setup:
        rest += f", {setup.scenario}" + (f" at {setup.qps:,.7g} QPS" if setup.qps else "")
    return [bold(name or report.source.resolve().name), rest]


def _placement(replicas: int, cards: int, device: str | None) -> str:
    parts = [f"{replicas} replicas"] if replicas > 1 else []
    if device:
        parts.append(f"{cards} x {device}" if cards > 1 else device)
    return f" on {' of '.join(parts)}" if parts else ""


def _outcome(report: Report) -> Iterator[Block]:
    result, tail = report.result or {}, report.tail
    is_offline = report.setup and report.setup.scenario == "Offline"
    if latency := result.get("latency_ns"):
        rate = f"{format_rate(result['throughput'])} samples/s"
        yield Fact("Ran", rate if is_offline else f"{rate}, {_spread(latency)}")
    for key, name in (("ttft_ns", "TTFT"), ("tpot_ns", "TPOT")):
        if result.get(key):
            yield Fact(name, _spread(result[key]))
    yield Sentences(bold("Invalid", "red"), result.get("reasons", [])[:1])
    if tail:
        extent = counted(tail.queries, *(("sample",) if is_offline else ("query", "queries")))
        if report.window:
            extent += f", from number {report.window[0]:,} on"
        if tail.ranked_by != "latency":
            extent += f", ranked by {FIGURE_NAMES[tail.ranked_by]}"
        if not result:
            extent += "; no result.json, so no verdict"
        elif result["errors"]:
            extent += f"; {result['errors']:,} failed or unfinished samples are left out"
        yield Fact("Analysed", extent)
    if report.server_metrics and report.setup:
        yield from server_facts(report.server_metrics.to_json(), len(report.setup.urls))
    if report.caveat:
        yield Fact("Costs" if report.setup and report.setup.logs_requests else "Chip", report.caveat)
    if report.errors_by_kind and (not result or (report.setup and report.setup.logs_requests)):
        messages = result.get("first_errors", {})
        for kind, count in report.errors_by_kind.items():
            message = f": {messages[kind]}" if kind in messages else ""
            yield Sentences(bold("Errors", "red"), [f"{count:,} {kind.replace('_', ' ')}{message}"])


def _spread(figures: dict[str, int]) -> str:
    return ", ".join(f"{format_duration(figures[key])} {key}" for key in ("p50", "p99", "max"))


def _resources(report: Report) -> Iterator[Fact]:
    if report.tail and (fill := report.tail.fill) and fill.limit > 1:
        yield Fact("Batches", _fill(fill))
    if report.marks:
        yield Fact("Marks", ", ".join(f"{each.name} ({each.count:,})" for each in report.marks[:_MOST_MARKS]))
    # Nothing is recorded for a server that a plain run lacks, and this host is only its client.
    if not report.session or (report.setup and report.setup.logs_requests):
        return
    if host := report.session["host"]:
        peak = f", {format_size(size)} at the peak" if (size := host.get("peak_rss_bytes")) else ""
        whose = ", simulating" if report.simulated else f"; preempted {counted(host['preemptions'], 'time')}"
        yield Fact("Host", f"{host['cpu_percent']:.0f}% of a core{peak}{whose}")
    # A program ran under msprof, whose cost is not known.
    if report.session["complete"] and "msprof_flags" not in (report.session.get("device") or {}):
        yield from _cost(report.session["cost"])


def _cost(cost: dict[str, Any]) -> Iterator[Fact]:
    outside_ns = sum(cost.get(f"{step}_ns", 0) for step in _SESSION_STEPS)
    wrote = f", and wrote {format_size(cost['files_bytes'])}" if cost["files_bytes"] else ""
    yield Fact("Cost", f"profiling took {format_duration(outside_ns)} to set up and save{wrote}")
    if "recorded_p50_ns" in cost and "unrecorded_p50_ns" in cost:
        inside, outside = (format_duration(cost[f"{side}_p50_ns"]) for side in ("recorded", "unrecorded"))
        yield Fact("", f"p50 was {inside} while it recorded, and {outside} while it did not")


def _times(title: str, times: Sequence[NamedTime], most: int) -> Table:
    rows: list[list[Words]] = []
    for each in times[:most]:
        own = "-" if each.self_ns is None else format_duration(each.self_ns)
        name = " ".join(filter(None, [each.name, each.shapes]))
        rows.append([name, f"{each.count:,}", format_duration(each.total_ns), own])
    if len(times) > most:
        rows.append([dim(counted(len(times) - most, "other"))])
    names = Column(title, left=True, shortened=Shortened(beside=33, least=0))
    return Table(
        [names, Column("count", 11), Column("total", 10), Column("self", 10)], rows, too_wide="wrap rows"
    )


def _fill(fill: BatchFill) -> str:
    padding = f"; {fill.padding_share:.0%} of what ran was padding" if fill.padding_share >= 0.005 else ""
    return f"{fill.mean_size / fill.limit:.0%} full, at {fill.mean_size:.1f} of {fill.limit} samples{padding}"
