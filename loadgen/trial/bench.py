"""A trial on its open system: the warm-up, the tests and the checks."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeVar

from ...errors import UsageError
from ...native.log import LogPaths
from ..engine.driver import LogOptions, Note, Outcome, Trace, run_test
from ..engine.performance import Performance
from ..engine.supervised import Progress
from ..engine.system import Demand, PaddingChange, System
from ..engine.warm_up import Warmer
from ..loads.base import Load
from ..loads.sizing import Retry
from ..rules.plan import check_plan
from ..rules.settings import Mode, Settings
from ..targets.base import check_no_token_bounds
from .observer import Observer, OnStuck
from .opening import waiting
from .profiling import Unprofiled
from .recorder import Recorder
from .requested import Requested, requested_of
from .result import Result
from .sizing import size_run

_ATTEMPTS = 3
_FIRST_CALL_TIMEOUT_NS = 300 * 10**9  # a first call may compile the model
_UNPADDED = "--device cpu with --batch 1 and no --buckets, which pads nothing"
T = TypeVar("T")


class Bench:
    """Making one raises UsageError for what only the open system shows to be wrong."""

    def __init__(
        self,
        system: System,
        recorder: Recorder,
        observer: Observer,
        profiling: Unprofiled,
        on_stuck: OnStuck | None,
    ) -> None:
        self.system, self.recorder, self.observer = system, recorder, observer
        self._profiling, self._on_stuck = profiling, on_stuck
        trial = recorder.trial
        self.trial = recorder.trial = trial = replace(trial, target=trial.target.settled(system, trial.given))
        self.requested = requested = self._requested()
        self._check = self._saved = None
        if requested.settings.mode in (Mode.ACCURACY, Mode.SUBMISSION):
            from .accuracy.check import AccuracyCheck

            self._check = AccuracyCheck(trial, system, recorder.folder)
            recorder.warnings += self._check.warnings
        if change := system.padding_change:
            self._judge_padding(change)
        if trial.checks.save_outputs:
            from .accuracy.sample_files import saved_as

            self._saved = saved_as(trial.checks.save_format, trial.checks.save_outputs, system)
            self._saved.prepare(trial.target.dataset_path, trial.input_files())
        recorder.more_figures = trial.target.more_figures(system)
        if trial.power.power:
            from .power_meter import open_meter

            recorder.meter = open_meter(trial, recorder.warnings.append)
        recorder.settings, recorder.system = requested.settings, system.describe() | system.dataset.describe()
        profiling.loaded(system)
        for text in requested.notes:
            observer.note(text)
        self._warn(*requested.warnings, *system.warnings)

    def _judge_padding(self, change: PaddingChange) -> None:
        """Wrong answers have no speed, unless a check of the user's own finds them good enough."""
        checks, text = self.trial.checks, change.sentence
        if checks.save_outputs and not checks.reference:
            raise UsageError(
                f"--save-outputs could save wrong outputs. {text} Add --reference to judge them, or use "
                f"{_UNPADDED}"
            )
        is_timed = self.requested.settings.mode is not Mode.ACCURACY
        if not (change.is_proven and is_timed) or checks.reference or checks.min_top1:
            self.recorder.warnings.append(f"{text} These figures are of padded inputs.")
            return
        self.system.standing_fault = (
            f"{text} Send samples of one size, judge the answers with --mode submission and --reference, "
            f"or use {_UNPADDED}."
        )

    def _requested(self) -> Requested:
        system, trial = self.system, self.trial
        if not system.yields_tokens:
            check_no_token_bounds(trial.given)
        requested = requested_of(trial, tokens=system.yields_tokens)
        settings = requested.settings
        if settings.concurrency > max(system.workers, 1) and not system.overlaps_queries:
            trial.given.refuse(["concurrency"], "on a target that takes one call at a time: add --streams")
        if settings.use_token_latencies and not system.yields_tokens:
            raise UsageError(
                "the MLPerf settings in use ask for token latencies, but the target yields no tokens"
            )
        if system.wants_coalescing and "server_coalesce_queries" not in requested.chosen:
            settings = replace(settings, server_coalesce_queries=True)
        check_plan(settings, system.dataset.count, system.dataset.loadable)  # before the warm-up
        return replace(requested, settings=settings, conversations=system.dataset.conversations)

    def _warn(self, *texts: str) -> None:
        self.recorder.warnings += texts
        for text in self.recorder.warnings:
            self.observer.warning(text)

    def warmer(self) -> Warmer:
        """For unlogged rounds."""
        target, length = self.trial.target, self.trial.length
        usual_ns = 0 if target.virtual_clock else _FIRST_CALL_TIMEOUT_NS
        timeout_ns = target.timeout_ns(length, self.requested.load) or usual_ns
        settings = replace(self.requested.settings, timeout_ns=timeout_ns)
        on_stuck = self._if_stuck(self.record_failure)
        return Warmer(self.system, settings, length, tolerates_failures=target.is_remote, on_stuck=on_stuck)

    def warm_up(self) -> float | None:
        """Gives the system's rate in samples a second, if it found one. Raises NpubenchError."""
        if not self.requested.has_warm_up:
            return None
        if self.trial.mode is not Mode.FIND_PEAK:  # which has yet to choose a rate
            self._prepare(self.requested.settings, self.requested.load)
        self.observer.stage("Warming up")
        warmer = self.warmer()
        rate = self.trial.target.warm_up(warmer, self.requested.load)
        if warmer.fault:
            self._warn(f"In the warm-up, {warmer.fault}")
        return rate or None

    def _prepare(self, settings: Settings, load: Load) -> bool:
        """Says whether the system took on more workers."""
        turns = talks.turns if (talks := self.requested.conversations) else 1
        per_second = settings.server_target_qps * turns if load.is_paced else None
        if note := self.system.prepare_for(Demand(per_second, load.in_flight(settings))):
            self.observer.note(note)
        return bool(note)

    def record_failure(self, error: BaseException) -> Result:
        """Of an unlogged round."""
        return self.recorder.record_failure(error, raised=error.__cause__)

    def measure(self, rate: float | None) -> Result:
        """Sizes the test from the warm-up's rate, runs it, and checks its outputs."""
        recorder, outcome = self.recorder, self._test_until_large_enough(rate)
        result = recorder.record(outcome)
        if self._profiling.after_test(outcome):
            result = recorder.record(outcome)
        with waiting(self.trial, "checking the outputs of", may_take_long=True):
            if self._check and not result.failure:
                self.observer.stage("Checking")
                result = recorder.record_accuracy(result, self._check.finish(), self._check.warnings)
            if self._saved and not result.failure:
                self._saved.write(LogPaths.in_folder(recorder.folder).accuracy, self.system)
        return result

    def _test_until_large_enough(self, rate: float | None) -> Outcome:
        requested = self.requested
        for attempts_left in reversed(range(_ATTEMPTS if self._profiling.can_run_again else 1)):
            sized = size_run(self.trial, requested, rate)
            for text in sized.notes:
                self.observer.note(text)
            outcome = self.test(sized.settings, requested.load)
            found = outcome.performance
            if not (attempts_left and found):
                break
            was_held_up = self.trial.target.client_was_limit(found) and not found.phase.stop.ends_test
            if was_held_up and self._prepare(sized.settings, requested.load):
                self.observer.note("The client was the limit, so the test runs again.")
                continue
            if not (retry := _retry(found, requested.chosen)):
                break
            self.observer.note(retry.note)
            least = max(requested.settings.min_query_count, retry.least_queries)
            requested = replace(requested, settings=replace(requested.settings, min_query_count=least))
            rate = retry.samples_per_second
        return outcome

    def test(
        self, settings: Settings, load: Load, stage: str | None = None, *, trace: bool = True
    ) -> Outcome:
        """Replaces the logs of any test before it."""
        system, recorder = self.system, self.recorder
        recorder.settings, recorder.load = settings, load
        self._prepare(settings, load)
        logs = LogOptions(
            LogPaths.in_folder(recorder.folder),
            Trace.SHORT if trace and self.trial.trace else Trace.OFF,
            notes=[Note("warning", "warning_generic_message", text) for text in recorder.warnings],
            entries={"npubench_system": self.setup()},
            limits_are_errors=False,
        )
        logs = self._profiling.before_test(logs)

        def show(progress: Progress) -> None:
            self.observer.progress(replace(progress, stage=stage) if stage else progress)

        self.observer.stage(stage or "Running")
        system.dataset.begin_test()
        with recorder.writing_logs(), recorder.meter.reading() if recorder.meter else nullcontext():
            outcome = run_test(
                system,
                settings,
                logs,
                load=load,
                on_progress=show if self.observer.wants_progress else None,
                on_stuck=self._if_stuck(recorder.record),
            )
        described, warnings = system.end_test(settings)
        recorder.system = recorder.system | described
        return replace(outcome, warnings=[*outcome.warnings, *warnings])

    def setup(self) -> dict[str, object]:
        """What `profile` needs to split latencies. It goes in the log because a killed run has no result."""
        described, batching = self.system.describe(), self.trial.target.batching
        return {
            "kind": described.get("kind", self.system.name),
            "batch": batching.batch,
            "batch_wait_ns": batching.wait_ns,
            "streams": batching.streams or described.get("streams", 1),
        } | ({"urls": described["urls"]} if "urls" in described else {})

    def _if_stuck(self, record: Callable[[T], Result]) -> Callable[[T], None] | None:
        on_stuck = self._on_stuck
        return None if on_stuck is None else lambda ending: on_stuck(record(ending))


def _retry(found: Performance, chosen: frozenset[str]) -> Retry | None:
    if found.load_never_built and found.latency and not (found.errors or "max_query_count" in chosen):
        note = "Replies were slower than expected, so it runs again for long enough for the load to build up."
        return Retry(note, 1e9 / found.latency.mean)
    return found.load.retry(found, found.reasons, chosen)
