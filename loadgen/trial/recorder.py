"""Turns however a run ended into a Result, and leaves a whole run folder behind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import NpubenchError, Terminated, UsageError
from ...native.log import Log, LogPaths
from ...records.run_folder import RESULT_FILE
from ..engine.driver import Outcome
from ..loads.base import Load
from ..rules.settings import Mode, Settings
from ..targets.base import MoreFigures
from .accuracy.report import Accuracy
from .advice import advise
from .folder import write_result
from .peak import Peak
from .result import Result
from .trial import Trial

if TYPE_CHECKING:
    from ..rules.requests import Requests
    from .power_meter import PowerMeter


@dataclass
class Recorder:
    """Holds what is known so far, since a run can end at any step."""

    trial: Trial
    load: Load
    settings: Settings
    folder: Path
    before_writing: Callable[[], None]
    system: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    logs_written: bool = False
    result: Result | None = None
    peak: Peak | None = None
    memory_bytes: Callable[[], int | None] = lambda: None
    meter: "PowerMeter | None" = None
    more_figures: MoreFigures | None = None

    @contextmanager
    def writing_logs(self) -> Iterator[None]:
        self.before_writing()
        written_before, self.logs_written = self.logs_written, True
        try:
            yield
        except UsageError:
            self.logs_written = written_before
            raise

    def record(self, outcome: Outcome) -> Result:
        return self.save(self.judge(outcome))

    def judge(self, outcome: Outcome) -> Result:
        performance, phases = outcome.performance, outcome.phases
        result = replace(self._blank(), exception=outcome.exception, memory_bytes=self.memory_bytes())
        if performance:
            result = replace(
                result,
                performance=performance,
                reasons=[_sentence(reason.text) for reason in performance.reasons],
                queries=performance.queries,
                samples=performance.samples,
                errors=performance.errors,
                duration_ns=performance.duration_ns,
                advice=advise(self.trial, performance),
                requests=performance.requests,
            )
        else:
            result = replace(
                result,
                reasons=list(map(_sentence, outcome.faults)),
                queries=sum(phase.queries_issued for phase in phases),
                samples=sum(phase.samples_completed for phase in phases),
                errors=sum(phase.samples_failed for phase in phases),
                duration_ns=sum(phase.end_ns for phase in phases),
                requests=self._requests_of(outcome),
            )
        if performance and self.more_figures and not outcome.log_failure:
            result = replace(
                result, more=self.more_figures(LogPaths.in_folder(self.folder).events, performance)
            )
        if "workers" in self.system and phases and not outcome.log_failure:
            from ...records.workers import read_workers

            first = phases[-1].first_sample if performance else 0
            seqs = range(first, phases[-1].first_sample + phases[-1].samples_issued)
            workers = read_workers(LogPaths.in_folder(self.folder).events, seqs)
            result = replace(result, more=result.more | {"workers": workers})
        found = [
            *self.warnings,
            *outcome.warnings,
        ]
        if performance:
            found += [*performance.load.doubts(performance), *self.trial.target.doubts(performance)]
        result = replace(result, warnings=list(dict.fromkeys(found)))
        if outcome.system_failed or outcome.exception:
            failure = _sentence(outcome.faults[0]) if outcome.faults else failure_of(outcome.exception)
            result = replace(result, failure=failure, reasons=result.reasons or [failure])
        return self.meter.add_to(result) if self.meter else result

    def _requests_of(self, outcome: Outcome) -> "Requests | None":
        """For a test that timed nothing, and so has yet to count its errors."""
        if not (self.trial.target.is_remote and outcome.phases) or outcome.log_failure:
            return None
        from ..rules.requests import tally_requests

        last = outcome.phases[-1]
        seqs = range(last.first_sample + last.samples_issued)
        return tally_requests(LogPaths.in_folder(self.folder).events, seqs, is_offline=False)

    def record_accuracy(self, result: Result, found: Accuracy, warnings: list[str]) -> Result:
        reasons, warnings = result.reasons + found.reasons, list(dict.fromkeys(result.warnings + warnings))
        return self.save(replace(result, checked=found, reasons=reasons, warnings=warnings))

    def record_failure(self, error: BaseException, raised: BaseException | None = None) -> Result:
        """For a failure outside the test: while loading, warming up or closing the system.

        `raised` is the measured code's own exception, if `error` only reports it.
        """
        failure = failure_of(error)
        if not self.logs_written:
            with suppress(NpubenchError, OSError):  # the first failure is the one to tell
                self._write_empty_logs(failure)
        result = self.result or self._blank()
        return self.save(
            replace(
                result,
                reasons=[*result.reasons, failure],
                failure=result.failure or failure,
                exception=result.exception or raised or error,
            )
        )

    def _blank(self) -> Result:
        return Result(
            self.folder, self.trial, self.load, self.settings, self.system, [], warnings=self.warnings
        )

    def save(self, result: Result) -> Result:
        result = replace(result, peak=self.peak)
        try:
            write_result(self.folder, self._so_far(result).to_json())
        except NpubenchError as error:
            # The figures can still be shown.
            failure = failure_of(error)
            result = replace(result, reasons=[*result.reasons, failure], failure=result.failure or failure)
            with suppress(OSError):  # one that this run saved before may say VALID
                (self.folder / RESULT_FILE).unlink()
        self.result = result
        return result

    def _so_far(self, result: Result) -> Result:
        """What to find after a kill. The timed test may be VALID while the answers are yet to be checked."""
        is_unchecked = self.settings.mode in (Mode.ACCURACY, Mode.SUBMISSION) and not result.checked
        if is_unchecked and not result.reasons:
            return replace(result, reasons=["The run ended before its outputs were checked."])
        return result

    def _write_empty_logs(self, failure: str) -> None:
        self.before_writing()
        virtual_clock, simulated = self.trial.target.virtual_clock, self._blank().simulated
        write_empty_logs(self.folder, failure, virtual_clock=virtual_clock, simulated=simulated)


def write_empty_logs(folder: Path, failure: str, *, virtual_clock: bool, simulated: bool) -> None:
    """So that every result has all of a run's files beside it."""
    log = Log(LogPaths.in_folder(folder), virtual_clock=virtual_clock, trace_samples=0)
    log.error("error_runtime", failure)
    system = " (simulated)" if simulated else ""
    log.close(f"Result is : INVALID\nThe test{system} did not start: {failure!r}\n")


def failure_of(error: BaseException | None) -> str:
    if isinstance(error, KeyboardInterrupt | Terminated):
        return (
            f"The run was interrupted by {error.signal.name if isinstance(error, Terminated) else 'Ctrl-C'}."
        )
    return _sentence(str(error) if isinstance(error, NpubenchError) else f"{type(error).__name__}: {error}")


def _sentence(text: str) -> str:
    """Starts with a capital, unless it starts with a name such as a file's."""
    starts_with_word = text.partition(" ")[0].isalpha() and text.partition(" ")[0].islower()
    return (text[0].upper() + text[1:] if starts_with_word else text).rstrip(".") + "."
