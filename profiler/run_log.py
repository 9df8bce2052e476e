"""The timed part of a run, read from events.bin alone, so that a killed run reads like any other."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
from msgspec import Meta

from ..errors import UsageError
from ..native.log.reader import read_details
from ..records.events import ENDLESS, Integers, Rows, read_records, row_type
from ..records.json_file import parse_json
from ..records.run_folder import LAST_ENTRY_BEFORE_TIMING
from ..records.server_metrics import ServerMetrics, read_server_metrics
from ..records.typed import Count, Figure, checked

_BATCH = row_type("batch")


class _System(TypedDict, total=False):
    kind: str
    batch: Annotated[int, Meta(ge=1, lt=2**32)]
    batch_wait_ns: Count
    streams: Count
    urls: list[str]


class _Entries(TypedDict, total=False):
    """Those of the detail log that the analyses read."""

    sut_name: str
    effective_scenario: str
    effective_test_mode: str
    effective_target_qps: Figure
    effective_arrivals: str
    effective_concurrency: Count
    npubench_caveat: str
    npubench_system: _System
    npubench_bounds: dict[str, Figure | None]


@dataclass(frozen=True)
class Setup:
    """What the log says about the run. Only `npubench run` knows how its system batches."""

    name: str = ""
    scenario: str = ""
    mode: str = ""
    simulated: bool = False
    caveat: str | None = None
    qps: float | None = None
    is_replay: bool = False
    is_harness: bool = True
    """The user's own program drove the test, so the log does not describe its system."""
    logs_requests: bool = False
    runs_on_host: bool = False
    calls_python: bool = False
    batch: int = 1
    batch_wait_ns: int = 0
    streams: int = 1
    bounds_ns: dict[str, int] = field(default_factory=dict)
    """Those of `latency`, `ttft` and `tpot` that were bounded."""
    percentile: float = 0.99
    concurrency: int = 0
    """Of a closed loop."""
    urls: tuple[str, ...] = ()


@dataclass(frozen=True)
class Phase:
    start_ns: int
    first_seq: int
    samples_per_query: int
    issuing_thread: int


class RunLog:
    """Queries count from 0 at the start of the timed phase. In Offline, each sample counts as one."""

    def __init__(self, events: Path) -> None:
        self.events = events
        self.setup = _read_setup(events)
        self.phase = _timed_phase(events, self.setup)

    def seqs_of(self, queries: range | None) -> range:
        assert self.phase
        first, size = self.phase.first_seq, self.phase.samples_per_query
        if queries is None:
            return range(first, ENDLESS)
        return range(min(first + queries.start * size, ENDLESS), min(first + queries.stop * size, ENDLESS))

    def samples(self) -> Iterator[Rows]:
        """The answered samples of every phase."""
        chunks = read_records(self.events, self._sample_kind)
        return map(self._with_early_tokens, chunks) if self._early_tokens else chunks

    @cached_property
    def _early_tokens(self) -> dict[int, int]:
        """By sample, for the replies of an LLM server that had any."""
        requests = read_records(self.events, "request") if self.setup.logs_requests else ()
        found = (rows[rows["early_tokens"] > 0] for rows in requests)
        return {seq: count for rows in found for seq, count in rows[["seq", "early_tokens"]].tolist()}

    def _with_early_tokens(self, rows: Rows) -> Rows:
        wider = np.empty(len(rows), [*rows.dtype.descr, ("early_tokens", np.int64)])
        wider[list(rows.dtype.names or ())] = rows
        wider["early_tokens"] = [self._early_tokens.get(seq, 0) for seq in rows["seq"].tolist()]
        return wider

    def server_metrics(self, queries: range | None) -> ServerMetrics | None:
        """From when the first of these queries was due until the last had ended."""
        if not self.phase:
            return None
        seqs, starts, ends = self.seqs_of(queries), [], []
        for rows in chain(self.samples(), read_records(self.events, "failed_sample")):
            if len(rows := rows[(rows["seq"] >= seqs.start) & (rows["seq"] < seqs.stop)]):
                starts.append(int(rows["scheduled_ns"].min()))
                ends.append(int((rows["scheduled_ns"] + rows["latency_ns"]).max()))
        if not ends:
            return None
        return read_server_metrics(self.events, min(starts) if queries else self.phase.start_ns, max(ends))

    def batches(self) -> Iterator[Rows]:
        return read_records(self.events, "batch")

    @cached_property
    def _sample_kind(self) -> str:
        return "sample" if next(read_records(self.events, "sample"), None) is not None else "token_sample"


def timed_tokens(samples: Rows) -> Integers:
    """What TPOT divides by: the tokens that came after the first."""
    early = samples["early_tokens"] if "early_tokens" in (samples.dtype.names or ()) else 0
    return np.asarray(samples["tokens"] - 1 - early)


def issued_ns(samples: Rows) -> Integers:
    return np.asarray(samples["scheduled_ns"] + samples["issue_delay_ns"])


def work_ns(batches: Rows) -> Integers:
    return np.asarray(batches["copy_in_ns"] + batches["compute_ns"] + batches["copy_out_ns"])


def end_ns(batches: Rows) -> Integers:
    return np.asarray(batches["start_ns"] + batches["device_wait_ns"] + work_ns(batches))


def as_batches(samples: Rows) -> Rows:
    """For a log without batch records: each sample's whole time in the system, as a batch of one."""
    batches = np.zeros(len(samples), _BATCH)
    batches["first_sample_seq"] = samples["seq"]
    batches["samples"] = batches["padded_to"] = 1
    batches["start_ns"] = issued_ns(samples)
    batches["compute_ns"] = samples["latency_ns"] - samples["issue_delay_ns"]
    batches["thread"] = samples["thread"]
    return batches


def _read_setup(events: Path) -> Setup:
    entries: dict[str, Any] = {}
    for key, value in read_details(events):
        if key == LAST_ENTRY_BEFORE_TIMING:
            break
        try:
            entries[key] = parse_json(value.decode(), events)
        except ValueError:
            continue  # a message in plain text
    scenario = entries.get("effective_scenario", "")
    if scenario not in ("Server", "OpenLoop"):  # where it can be infinite
        entries.pop("effective_target_qps", None)
    try:
        known = checked(entries, _Entries)
    except ValueError as error:
        raise UsageError(f"{events} is damaged: {error}") from None
    system = known.get("npubench_system", {})
    bounds = known.get("npubench_bounds", {})
    kind = system.get("kind")  # the log's word for these traits
    return Setup(
        name=known.get("sut_name", ""),
        scenario=scenario,
        mode=known.get("effective_test_mode", ""),
        simulated=bool(entries.get("npubench_simulated")),
        caveat=known.get("npubench_caveat"),
        qps=known.get("effective_target_qps"),
        is_replay=known.get("effective_arrivals") == "recorded",
        is_harness=not kind,
        logs_requests=kind in ("http", "simulated_server"),
        runs_on_host=kind in ("function", "cpu"),
        calls_python=kind == "function",
        batch=system.get("batch", 1),
        batch_wait_ns=system.get("batch_wait_ns", 0),
        streams=system.get("streams", 1),
        bounds_ns={
            key.removesuffix("_ns"): int(ns) for key, ns in bounds.items() if key.endswith("_ns") and ns
        },
        percentile=bounds.get("percentile") or Setup.percentile,
        concurrency=known.get("effective_concurrency", 0),
        urls=tuple(system.get("urls") or ()),
    )


def _timed_phase(events: Path, setup: Setup) -> Phase | None:
    """The last one, since a peak search times several."""
    phase = None
    for fields in _phases(events):
        if not fields["is_accuracy"]:
            size = 1 if setup.scenario == "Offline" else max(fields["samples_per_query"], 1)
            phase = Phase(fields["start_ns"], fields["first_sample_seq"], size, fields["thread"])
            if setup.mode != "FindPeakPerformance":
                break
    return phase


def _phases(events: Path) -> Iterator[dict[str, int]]:
    # One at a time: filling a larger chunk would read the whole file.
    for row in read_records(events, "phase", rows_per_chunk=1):
        yield dict(zip(row.dtype.names or (), row[0].tolist(), strict=True))
