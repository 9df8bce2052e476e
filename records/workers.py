"""What each worker of a run did, from events.bin."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from ..errors import UsageError
from ..native.log.reader import read_details
from .events import Rows, read_records
from .run_folder import LAST_ENTRY_BEFORE_TIMING, WORKERS_ENTRY
from .typed import Count, Figure, checked

_MOST_WORKERS = 2**16 - 1


class _Always(TypedDict):
    host: str
    pid: Count
    clock_offset_ns: int
    clock_uncertainty_ns: Count
    lost: bool


class Worker(_Always, total=False):
    cpu_share: Figure


def logged_workers(events: Path) -> list[Worker]:
    """A run with workers logs them before its test and after it. The last entry counts."""
    last = b"[]"
    for key, value in read_details(events):
        if key == WORKERS_ENTRY:
            last = value
        elif key == LAST_ENTRY_BEFORE_TIMING and last == b"[]":
            break
    try:
        return checked(json.loads(last), Annotated[list[Worker], Meta(max_length=_MOST_WORKERS)])  # type: ignore[arg-type]
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{events} is damaged: {error}") from None


def samples_by_worker(
    events: Path, workers: int, seqs: range
) -> Iterator[tuple[Rows, NDArray[np.uint16], bool]]:
    """Chunks of samples, each one's worker, and whether they failed. It takes two bytes a sample."""
    # A lone client logs no dispatch. Otherwise a sample without one was given to nobody, and is left out.
    worker_of = np.full(0, workers, np.uint16)
    for rows in _rows(events, "dispatch", seqs):
        places = rows["seq"] - seqs.start
        if (needed := int(places.max()) + 1) > len(worker_of):
            if needed > events.stat().st_size:  # each sample has a record
                raise UsageError(f"{events} is damaged: it gives a worker a sample that was never issued")
            worker_of = np.concatenate([worker_of, np.full(needed, workers, np.uint16)])
        worker_of[places] = np.clip(rows["worker"], 0, workers)
    worker_of = np.append(worker_of, np.uint16(0 if workers == 1 else workers))
    for kind in ("sample", "token_sample", "failed_sample"):
        for rows in _rows(events, kind, seqs):
            whose = worker_of[np.minimum(rows["seq"] - seqs.start, len(worker_of) - 1)]
            yield rows[whose < workers], whose[whose < workers], kind == "failed_sample"


def _rows(events: Path, kind: str, seqs: range) -> Iterator[Rows]:
    for rows in read_records(events, kind):
        if len(rows := rows[(rows["seq"] >= seqs.start) & (rows["seq"] < seqs.stop)]):
            yield rows


def read_workers(events: Path, seqs: range) -> list[dict[str, Any]]:
    """The rows of result.json's "workers", for these samples."""
    if not (count := len(workers := logged_workers(events))):
        return []
    queries, answered, longest = np.zeros((3, count), np.int64)
    total = np.zeros(count)
    for rows, whose, have_failed in samples_by_worker(events, count, seqs):
        queries += np.bincount(whose, minlength=count)
        if not have_failed:
            answered += np.bincount(whose, minlength=count)
            total += np.bincount(whose, rows["latency_ns"], count)
            np.maximum.at(longest, whose, rows["latency_ns"])
    return [
        {
            "host": each["host"],
            "queries": int(queries[at]),
            "errors": int(queries[at] - answered[at]),
            "latency_mean_ns": round(total[at] / answered[at]) if answered[at] else None,
            "latency_max_ns": int(longest[at]) if answered[at] else None,
            **each,
        }
        for at, each in enumerate(workers)
    ]
