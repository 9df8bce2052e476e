"""The load generator: a test drives one system through phases, each one pass over one loaded set."""

from array import array
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from enum import IntEnum
from typing import Any

from ...errors import UsageError
from .._core import ffi, lib
from ..base import Clock
from ..strings import text_of


class Stop(IntEnum):
    """Why a phase ended."""

    FINISHED = lib.NB_STOP_FINISHED
    MAX_QUERIES = lib.NB_STOP_MAX_QUERIES
    MAX_DURATION = lib.NB_STOP_MAX_DURATION
    MAX_OUTSTANDING = lib.NB_STOP_MAX_OUTSTANDING
    TIMEOUT = lib.NB_STOP_TIMEOUT
    BACKLOG = lib.NB_STOP_BACKLOG
    INTERRUPTED = lib.NB_STOP_INTERRUPTED
    SYSTEM_FAILED = lib.NB_STOP_SYSTEM_FAILED
    LOG_FAILED = lib.NB_STOP_LOG_FAILED

    @property
    def ends_test(self) -> bool:
        return self >= Stop.TIMEOUT


class Watch(IntEnum):
    """News of the issuing thread; api.h says what each means."""

    TICK = lib.NB_WATCH_TICK
    CLOSED = lib.NB_WATCH_CLOSED
    OVERDUE = lib.NB_WATCH_OVERDUE
    STUCK = lib.NB_WATCH_STUCK
    DEAF = lib.NB_WATCH_DEAF


class ArrivalKind(IntEnum):
    POISSON = lib.NB_POISSON
    EVEN = lib.NB_EVEN
    BURSTY = lib.NB_BURSTY
    RAMP = lib.NB_RAMP
    RECORDED = lib.NB_RECORDED


_SCENARIOS = {
    "SingleStream": lib.NB_SINGLE_STREAM,
    "MultiStream": lib.NB_MULTI_STREAM,
    "Server": lib.NB_SERVER,
    "Offline": lib.NB_OFFLINE,
}


class NativeSystem:
    """A C `nb_system`, and the clock that it runs on."""

    def __init__(self, pointer: Any, clock: Clock | None = None) -> None:
        self.pointer = pointer
        self.clock = clock or Clock()


class NullSystem(NativeSystem):
    def __init__(self) -> None:
        super().__init__(lib.nb_null_system())


@dataclass(frozen=True)
class PhasePlan:
    """`nb_phase_plan`, without its set. Only the low 32 bits of a seed matter, as in LoadGen."""

    scenario: str
    qps: float = 1.0
    samples_per_query: int = 1
    accuracy: bool = False
    min_queries: int = 0
    max_queries: int = 0
    max_outstanding: int = 0
    concurrency: int = 0
    max_lag_ns: int = 0
    target_duration_ns: int = 0
    max_duration_ns: int = 0
    sample_seed: int = 0
    schedule_seed: int = 0
    accuracy_seed: int = 0
    accuracy_probability: float = 0.0
    equal_issue: bool = False
    issue_unique: bool = False
    issue_same: bool = False
    in_turn: bool = False
    same_position: int = 0
    coalesce: bool = False
    sliced: bool = False
    arrivals: ArrivalKind = ArrivalKind.POISSON
    gap_cv: float = 1.0
    times_file: int = -1
    recorded_rows: int = 0
    by_row: bool = False


@dataclass(frozen=True)
class Phase:
    """What a phase did. Times other than `start_ns` count from it."""

    start_ns: int
    first_sample: int
    samples_per_query: int
    queries_issued: int
    samples_issued: int
    samples_completed: int
    samples_failed: int
    last_scheduled_ns: int
    last_issued_ns: int
    end_ns: int
    generated_queries: int | None
    generated_duration_ns: int | None
    stop: Stop


@dataclass(frozen=True)
class Counts:
    elapsed_ns: int
    completed: int
    outstanding: int
    failed: int


def _low_word(seed: int) -> int:
    return seed & 0xFFFFFFFF


def _to_phase(report: Any) -> Phase:
    values = {field.name: getattr(report, field.name) for field in fields(Phase)}
    if report.generated_queries < 0:
        values.update(generated_queries=None, generated_duration_ns=None)
    return Phase(**{**values, "stop": Stop(report.stop)})


def shuffled_indices(count: int, seed: int) -> Sequence[int]:
    """0 to count - 1, in LoadGen's order for this seed."""
    indices = array("I", [0]) * count
    lib.nb_shuffled_indices(_low_word(seed), ffi.from_buffer("uint32_t[]", indices), count)
    return indices


def arrival_times_ns(kind: ArrivalKind, cv: float, seed: int, count: int) -> Sequence[int]:
    """The schedule of a Server phase of so many queries, at one query a second."""
    times = array("q", [0]) * count
    plan = {"arrivals": kind, "gap_cv": cv, "schedule_seed": _low_word(seed), "min_queries": count, "qps": 1}
    lib.nb_arrival_times(ffi.new("nb_phase_plan *", plan), ffi.from_buffer("int64_t[]", times))
    return times


class Test:
    """One at a time in a process. The issuing thread runs its phases; any thread may call the rest."""

    def __init__(
        self,
        system: NativeSystem,
        *,
        logged: bool,
        tokens: bool,
        timeout_ns: int,
        conversations: bool = False,
    ) -> None:
        self._system = system
        options = ffi.new("nb_test_options *", {"logged": logged, "tokens": tokens, "timeout_ns": timeout_ns})
        options.conversations = conversations
        options.check_signals = ffi.addressof(lib, "nb_python_check_signals")
        pointer = lib.nb_test_open(system.pointer, system.clock.pointer, options)
        if not pointer:
            raise UsageError("another test is still running in this process, and only one can run at a time")
        self.pointer = ffi.gc(pointer, lib.nb_test_free)

    def run_phase(self, plan: PhasePlan, loaded: Sequence[int], padding: int) -> Phase:
        indices = array("I", loaded)
        values = asdict(plan) | {
            "scenario": _SCENARIOS[plan.scenario],
            "set": ffi.from_buffer("uint32_t[]", indices),
            "set_length": len(indices),
            "unpadded_length": len(indices) - padding,
        }
        values |= {name: _low_word(seed) for name, seed in values.items() if name.endswith("_seed")}
        report = ffi.new("nb_phase_report *")
        lib.nb_test_run_phase(self.pointer, ffi.new("nb_phase_plan *", values), report)
        return _to_phase(report)

    def close(self) -> Phase | None:
        """Refuses further completions. Returns the phase that was cut short, if there was one."""
        report = ffi.new("nb_phase_report *")
        return _to_phase(report) if lib.nb_test_close(self.pointer, report) else None

    def stop(self, why: Stop) -> None:
        lib.nb_test_stop(self.pointer, why)

    def is_calling_system(self) -> bool:
        return bool(lib.nb_test_is_calling_system(self.pointer))

    def watch(self, tick_ns: int) -> Watch:
        return Watch(lib.nb_test_watch(self.pointer, tick_ns))

    def counts(self) -> Counts:
        progress = ffi.new("nb_progress *")
        lib.nb_test_progress(self.pointer, progress)
        return Counts(progress.elapsed_ns, progress.completed, progress.outstanding, progress.failed)

    def faults(self) -> list[str]:
        """One sentence for each kind of fault that the system committed."""
        first = ffi.new("const char **")
        sentences = []
        for kind in range(lib.NB_FAULT_KINDS):
            if count := lib.nb_test_faults(self.pointer, kind, first):
                text = text_of(first[0])
                # Samples fail for different reasons, and the text gives only the first.
                cases = "failed in all" if kind == lib.NB_FAULT_SAMPLE_FAILED else "such cases"
                sentences.append(text if count == 1 else f"{text} ({count:,} {cases})")
        return sentences


def hook_signal(number: int) -> None:
    """Lets this signal's Python handler run even while the issue loop runs no Python."""
    lib.nb_signal_hook(number)


def pending_signal() -> int:
    return int(lib.nb_signal_pending())


def clear_pending_signal() -> None:
    lib.nb_signal_clear()
