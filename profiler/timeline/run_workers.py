"""A run's workers, as a track for each of the samples that it had in flight."""

from pathlib import Path

import numpy as np

from ...native.offline.timeline import Writer
from ...records.events import ENDLESS
from ...records.workers import logged_workers, samples_by_worker
from ...units import format_duration

_READINGS = 2000


def draw_workers(
    writer: Writer, events: Path, name: str, *, zero_ns: int, since_ns: int, until_ns: int
) -> str | None:
    """Gives a note on the hosts' clocks, if there were several. A lone client on this host has no track."""
    workers = logged_workers(events)
    worst_ns = max((each["clock_uncertainty_ns"] for each in workers), default=0)
    if (len(workers) < 2 and not worst_ns) or until_ns <= since_ns:
        return None
    at_ns = since_ns + np.linspace(0, until_ns - since_ns, _READINGS).astype(np.int64)
    changes = np.zeros((len(workers), _READINGS + 1), np.int64)
    for rows, whose, _ in samples_by_worker(events, len(workers), range(ENDLESS)):
        np.add.at(changes, (whose, np.searchsorted(at_ns, rows["scheduled_ns"])), 1)
        np.add.at(changes, (whose, np.searchsorted(at_ns, rows["scheduled_ns"] + rows["latency_ns"])), -1)
    process = writer.process(f"{name}: Workers")
    for number, (worker, levels) in enumerate(zip(workers, changes[:, :-1].cumsum(axis=1), strict=True), 1):
        clock = f", clock within {format_duration(ns)}" if (ns := worker["clock_uncertainty_ns"]) else ""
        track = writer.counter_track(process, f"Worker {number} on {worker['host']}{clock}", "in flight")
        for place in np.flatnonzero(np.diff(levels, prepend=-1)).tolist():
            writer.counter(track, int(at_ns[place]) - zero_ns, int(levels[place]))
    if not worst_ns:
        return None
    return f"Other hosts' samples are placed to within {format_duration(worst_ns)}."
