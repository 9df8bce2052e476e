"""A profile, to be read at a glance: the answer first, then the evidence."""

import os
from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from ...profiler.batch_fill import BatchFill
from ...profiler.report import Report
from ...units import format_duration
from .layout import BADGES, LABEL_WIDTH, labelled, wrapped
from .operators import render_operators
from .tail import TailView
from .text import counted, format_rate, printable


class ProfileView:
    def __init__(self, report: Report, *, rows: int) -> None:
        self._report = report
        self._rows = rows

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        report, width = self._report, options.max_width
        yield Text()
        yield _title(report)
        for facts in (_outcome(report, width), _answer(report, width)):
            if rows := list(facts):
                yield Text()
                yield labelled(rows)
        # Offline's latencies only tell each sample's place in the queue.
        if report.tail and report.setup and report.setup.scenario != "Offline":
            yield Text()
            yield TailView(report.tail, rows=self._rows)
        if report.operators:
            yield Text()
            yield render_operators(report.operators, top=self._rows, width=width)
        yield Text()
        if rows := [(Text(label, "dim"), Text(text)) for label, text in _resources(report)]:
            yield labelled(rows)
        # Not wrapped, so that it can be copied.
        place = Text.assemble((f"  {'Files':<{LABEL_WIDTH}}", "dim"), printable(_nearby(report)))
        yield from place.render(console, end="\n")


def _title(report: Report) -> Text:
    verdict = report.result["verdict"] if report.result else None
    setup = report.setup
    name = setup.name if setup else report.result["settings"].get("target") if report.result else None
    title = Text.assemble(" ", (f" {verdict or 'PROFILE'} ", BADGES.get(verdict, BADGES[None])), " ")
    title.append(printable(name or report.source.resolve().name), "bold")
    if setup:
        title.append(f", {printable(setup.scenario)}" + (f" at {setup.qps:,.10g} QPS" if setup.qps else ""))
    if report.simulated:
        title.append("  SIMULATED", "bold yellow")
    return title


def _outcome(report: Report, width: int) -> Iterator[tuple[Text, Text]]:
    result, tail = report.result, report.tail
    is_offline = report.setup and report.setup.scenario == "Offline"
    if result and (latency := result["latency_ns"]):
        figures = [
            f"{format_duration(latency[key])} {key}" for key in ("p50", "p99", "max") if not is_offline
        ]
        yield (
            Text("Ran", "dim"),
            Text(", ".join([f"{format_rate(result['throughput'])} samples/s", *figures])),
        )
    if result and result["reasons"]:
        yield Text("Invalid", "bold red"), wrapped(result["reasons"][:1], width)
    if tail:
        extent = counted(tail.queries, *(("sample",) if is_offline else ("query", "queries")))
        if report.window:
            extent += f", from number {report.window[0]:,} on"
        if not result:
            extent += "; no result.json, so no verdict"
        elif result["errors"]:
            extent += f"; {result['errors']:,} failed or unfinished samples are left out"
        yield Text("Analysed", "dim"), Text(extent)


def _answer(report: Report, width: int) -> Iterator[tuple[Text, Text]]:
    if cause := report.cause:
        yield Text("Why", "bold"), wrapped([cause.text], width)
        if cause.advice:
            yield Text("Next", "bold"), wrapped([cause.advice], width)


def _resources(report: Report) -> Iterator[tuple[str, str]]:
    if report.tail and (fill := report.tail.fill) and fill.limit > 1:
        yield "Batches", _fill(fill)


def _fill(fill: BatchFill) -> str:
    padding = f"; {fill.padding_share:.0%} of what ran was padding" if fill.padding_share >= 0.005 else ""
    return f"{fill.mean_size / fill.limit:.0%} full, at {fill.mean_size:.1f} of {fill.limit} samples{padding}"


def _nearby(report: Report) -> str:
    here = os.getcwd()
    return str(report.source.relative_to(here) if report.source.is_relative_to(here) else report.source)
