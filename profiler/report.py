"""Everything that `npubench profile` found, as plain data. docs/profile.md describes the JSON."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ..errors import UsageError
from ..records.formats import RESULT_FORMAT, refuse_newer
from ..records.json_file import read_json
from ..records.run_folder import EVENTS_FILE, RESULT_FILE
from ..records.series import check_not_series
from ..records.server_metrics import ServerMetrics
from ..records.typed import Count, Figure, check_finite
from ..records.workers import read_workers
from .failures import count_failures
from .host_events import NamedTime, summarise_calls, summarise_marks, summarise_spans
from .operators.analysis import Operators, analyse_operators, operators_of_run
from .run_ending import cut_short_note
from .run_log import RunLog, Setup
from .session_file import PROFILE_FOLDER, read_session, read_session_if_ours
from .session_record import SessionRecord
from .tail.analysis import analyse_tail
from .tail.cause import find_cause
from .tail.model import Cause, Tail
from .tail.request_cause import find_request_cause
from .tail.requests import analyse_requests
from .tail.served import as_served
from .tail.served_cause import find_served_cause
from .tail.server_evidence import with_server_evidence

FORMAT = 1


class _Spread(msgspec.Struct):
    p50: Figure
    p99: Figure
    max: Figure


class _Settings(msgspec.Struct):
    target: str | None = None


class _Group(msgspec.Struct, kw_only=True):
    issued: Count
    errors: Count
    latency_ns: _Spread | None
    ttft_ns: _Spread | None = None
    tpot_ns: _Spread | None = None


class _Window(_Group):
    start_ns: Count
    duration_ns: Annotated[int, msgspec.Meta(gt=0, lt=2**62)]
    completed: Count


class _Lengths(_Group):
    min_length: Count
    max_length: Count


class _Break(msgspec.Struct):
    qps: Figure
    time_ns: Count


class _Quoted(msgspec.Struct):
    """What a report quotes from result.json."""

    format: int
    verdict: str | None
    reasons: list[str]
    simulated: bool
    errors: Count
    throughput: Figure | None
    latency_ns: _Spread | None
    settings: _Settings
    first_errors: dict[str, str] = msgspec.field(default_factory=dict)
    windows: list[_Window] = msgspec.field(default_factory=list)
    by_length: list[_Lengths] = msgspec.field(default_factory=list)
    broke_at: _Break | None = None
    ttft_ns: _Spread | None = None
    tpot_ns: _Spread | None = None


@dataclass
class Report:
    source: Path
    setup: Setup | None = None
    """None if the source holds no test: a script's profile, or msprof's output."""
    result: dict[str, Any] | None = None
    """result.json, which a killed run and a harness's own run lack."""
    series: dict[str, Any] | None = None
    """That of the sweep or the repeats that this run stands for."""
    caveat: str | None = None
    """Of a simulated chip."""
    window: range | None = None
    tail: Tail | None = None
    cause: Cause | None = None
    errors_by_kind: dict[str, int] = field(default_factory=dict)
    server_metrics: ServerMetrics | None = None
    workers: list[dict[str, Any]] = field(default_factory=list)
    operators: Operators | None = None
    session: SessionRecord | None = None
    """profile/session.json, if the run was profiled."""
    spans: list[NamedTime] = field(default_factory=list)
    marks: list[NamedTime] = field(default_factory=list)
    calls: list[NamedTime] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def simulated(self) -> bool:
        parts = (self.setup, self.operators)
        return any(part and part.simulated for part in parts) or bool(
            self.result and self.result["simulated"]
        )

    def to_json(self) -> dict[str, Any]:
        tail = self.tail
        return {
            "format": FORMAT,
            "simulated": self.simulated,
            "caveat": self.caveat,
            "source": str(self.source),
            "verdict": self.result["verdict"] if self.result else None,
            "cause": asdict(self.cause) if self.cause else None,
            "slowest": [query.to_json() for query in tail.slowest] if tail else [],
            "tail": tail.to_json() if tail else None,
            "errors_by_kind": self.errors_by_kind,
            "server_metrics": self.server_metrics.to_json() if self.server_metrics else None,
            "workers": self.workers,
            "batches": tail.fill.to_json() if tail and tail.fill else None,
            **(self.operators or Operators([], [], 0, [], simulated=False)).to_json(),
            "spans": [each.to_json() for each in self.spans],
            "marks": [{"name": each.name, "domain": each.domain, "count": each.count} for each in self.marks],
            "python_calls": [each.to_json() for each in self.calls],
            **{key: self.session and self.session.get(key) for key in ("level", "host", "cost")},
            "window": [self.window[0], self.window[-1]] if self.window else None,
            "warnings": self.warnings,
            "result": self.series or self.result,
        }


def analyse(source: Path, *, count: int, queries: range | None = None) -> Report:
    """`source` is a run folder, its events.bin, or what msprof or torch_npu wrote."""
    if not source.exists():
        raise UsageError(f"{source} does not exist")
    folder = source.parent if source.name == EVENTS_FILE else source
    check_not_series(folder)
    report = Report(folder, window=queries)
    report.result = _read_result(folder / RESULT_FILE, report.warnings)
    if (folder / EVENTS_FILE).is_file():
        _add_run(report, count)
    elif not report.result:  # a run that failed as it loaded has nothing else
        report.operators = analyse_operators(source)
        if not report.operators and (source / "mlperf_log_detail.txt").exists():
            raise UsageError(
                f"{source} has MLPerf's logs but no {EVENTS_FILE}, which a harness leaves only when killed; "
                "give its model to npubench profile as file.py:function"
            )
        if not report.operators:
            raise UsageError(f"{source} is neither a run folder nor msprof's or torch_npu's output")
        for tables in (each for each in (source, *source.resolve().parents) if each.name == PROFILE_FOLDER):
            if cut := _cut_of(read_session_if_ours(tables.parent)):
                report.operators.notes.append(cut)
            if (tables.parent / EVENTS_FILE).is_file():
                report.caveat = RunLog(tables.parent / EVENTS_FILE).setup.caveat
    if queries and not report.setup and not report.result:
        raise UsageError(f"--queries has no effect on {source}, which holds no queries")
    return report


def _add_run(report: Report, count: int) -> None:
    events = report.source / EVENTS_FILE
    report.session = session = read_session(report.source)
    if session:
        report.warnings += session["warnings"]
        if not session["complete"]:
            report.warnings.append("The profile was never finished, so parts of it are missing.")
        if session["window"] and not report.window:
            report.window = range(session["window"][0], session["window"][1] + 1)
    if cut_short := cut_short_note(events):
        report.warnings.append(cut_short)
    _add_tail(report, RunLog(events), count)
    report.caveat = report.setup.caveat if report.setup else None
    _add_operators(report)
    # A script's profile has no setup. A run on the simulator has no Python in it.
    if session and not (report.setup and report.setup.simulated):
        report.spans, report.marks = summarise_spans(events), summarise_marks(events)
        report.calls = summarise_calls(events) if session["options"]["python"] else []


def _cut_of(session: SessionRecord | None) -> str | None:
    """A sentence, if the simulator's tables leave batches out."""
    device = (session.get("device") if session else None) or {}
    written, recorded = device.get("batches_in_tables", 0), device.get("batches", 0)
    if written >= recorded:
        return None
    return f"The tables in profile/ hold the first {written:,} of {recorded:,} batches."


def _add_operators(report: Report) -> None:
    session = report.session
    window = session["window"] if session else None
    cut = None if window else _cut_of(session)
    if report.setup and report.setup.simulated and (cut or not session or not session["complete"]):
        report.operators = operators_of_run(report.source / EVENTS_FILE)
        if report.operators and cut:
            report.operators.notes.extend(["These cover the whole run.", cut])
    elif session:
        try:
            report.operators = analyse_operators(report.source / PROFILE_FOLDER)
        except UsageError as error:  # the rest of the report stands without them
            report.warnings.append(f"Operators are missing: {error}")
    if report.operators and report.window and window != [report.window[0], report.window[-1]]:
        report.operators.notes.append("These cover all that was recorded, not only --queries.")


def _add_tail(report: Report, log: RunLog, count: int) -> None:
    if not log.setup.scenario:
        return
    report.setup = log.setup
    if log.phase:
        report.errors_by_kind = count_failures(log, log.seqs_of(report.window))
        report.workers = read_workers(log.events, log.seqs_of(report.window))
    if not log.setup.logs_requests:
        report.tail = analyse_tail(log, count=count, queries=report.window, spans=bool(report.session))
        report.cause = find_cause(report.tail, log.setup) if report.tail else None
    elif found := analyse_requests(log, count=count, queries=report.window):
        assert log.phase
        report.server_metrics = metrics = log.server_metrics(report.window)
        served = as_served(log, found[0]) if log.setup.simulated else None
        report.tail = served or found[0]
        if served and log.setup.scenario != "Offline":
            report.cause = find_served_cause(served, log.setup)
        else:
            report.cause = find_request_cause(*found, log.setup)
        if metrics and (not served or report.cause.kind == "server_queue"):
            report.cause = with_server_evidence(report.cause, report.tail, metrics, log.phase.start_ns)
    if report.tail:
        return
    if log.phase and report.window:
        report.warnings.append(f"No query from {report.window[0]} to {report.window[-1]} was answered.")
    else:
        report.warnings.append("No timed query was answered, so there are no latencies to explain.")


def _read_result(path: Path, warnings: list[str]) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    try:
        result = read_json(path)
    except UsageError as error:
        warnings.append(f"{error}. So the verdict is unknown.")
        return None
    except ValueError:
        result = None
    refuse_newer(path, result, RESULT_FORMAT)
    with suppress(ValueError):
        check_finite(result)
        quoted = msgspec.convert(result, _Quoted)
        has_rate = quoted.throughput is not None or not quoted.latency_ns
        if (
            has_rate
            and quoted.format == RESULT_FORMAT
            and (quoted.verdict is None or quoted.verdict.isalpha())
        ):
            return dict(result)
    warnings.append(f"{path} is damaged, so the verdict is unknown.")
    return None
