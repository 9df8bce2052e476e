"""A row for each worker of a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...units import format_duration
from ..document import Column, Section, Table
from ..text import Span, Words

_COLUMNS = [
    Column("worker", left=True),
    *map(Column, ("queries", "errors", "mean", "max", "CPU", "clock error")),
]


def worker_sections(workers: Sequence[Mapping[str, Any]]) -> Iterator[Section]:
    """A lone client on this host needs no table."""
    if len(workers) < 2 and not any(each["clock_uncertainty_ns"] or each["lost"] for each in workers):
        return
    rows = [_row(number, each) for number, each in enumerate(workers, 1)]
    shown = [at for at in range(len(_COLUMNS)) if any(row[at] != "-" for row in rows)]
    yield Section(
        [Table([_COLUMNS[at] for at in shown], [[row[at] for at in shown] for row in rows])], "Workers"
    )


def _row(number: int, worker: Mapping[str, Any]) -> list[Words]:
    mean, longest, clock = (
        format_duration(ns) if (ns := worker[key]) else "-"
        for key in ("latency_mean_ns", "latency_max_ns", "clock_uncertainty_ns")
    )
    cpu = "-" if (share := worker.get("cpu_share")) is None else f"{share:.0%}"
    name: Words = [f"{number} {worker['host']}", Span(" (lost)", "red") if worker["lost"] else ""]
    return [name, f"{worker['queries']:,}", f"{worker['errors']:,}", mean, longest, cpu, clock]
