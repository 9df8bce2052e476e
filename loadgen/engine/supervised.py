"""A native test with everything that keeps it from hanging or losing its results."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ...errors import NpubenchError, Terminated
from ...native.issue import Phase, PhasePlan, Stop, Test, Watch, pending_signal
from ...native.process import note_test_stopped
from ...native.python import take_failure
from ..rules.settings import Settings
from . import watchdog
from .interrupts import Interrupts
from .sets import in_turn
from .system import System
from .waits import Silence, is_overdue

_TICK_S = 0.25
_EXIT_GRACE_S = 30
# How long `load` or `unload` may go on once the test is interrupted or has failed.
_INTERRUPTED_GRACE_S = 2
_FAILED_GRACE_S = 60


@dataclass(frozen=True)
class Progress:
    stage: str
    elapsed_ns: int
    completed: int
    outstanding: int
    fraction: float | None
    failed: int = 0


class SupervisedTest:
    """Runs phases on the calling thread, while one thread watches for a hang and another reports progress.

    Whatever the system raises is kept in `exception`, and ends the test.
    """

    def __init__(
        self,
        system: System,
        settings: Settings,
        *,
        logged: bool,
        on_progress: Callable[[Progress], None] | None,
        on_stuck: Callable[[], None],
    ) -> None:
        self._system = system
        self._on_progress = on_progress
        self._on_stuck = on_stuck
        self._timeout_ns = settings.timeout_ns
        self._process = os.getpid()
        self._loading: _Loading | None = None
        self._stage: _Stage | None = None
        self._own_faults: list[str] = []
        self._cleanup = ExitStack()
        self._leaving = threading.Event()
        self._ended = threading.Event()
        self.phases: list[Phase] = []
        self.exception: BaseException | None = None
        self.interruption: str | None = None
        take_failure()
        self._test = Test(
            system.native,
            logged=logged,
            tokens=settings.use_token_latencies,
            timeout_ns=settings.timeout_ns,
            conversations=logged and system.dataset.conversations is not None,
        )
        self._interrupts = Interrupts(
            self._interrupt, lambda: self._loading is not None or self._test.is_calling_system()
        )

    def __enter__(self) -> "SupervisedTest":
        watcher = threading.Thread(target=self._watch, name="npubench-watch", daemon=True)
        ticker = threading.Thread(target=self._tick, name="npubench-progress", daemon=True)
        with self._cleanup as cleanup:
            cleanup.enter_context(watchdog.guarding(None))
            cleanup.callback(note_test_stopped)
            cleanup.callback(self._ended.set)
            atexit.register(self._end_before_exit)
            cleanup.callback(atexit.unregister, self._end_before_exit)
            cleanup.callback(self._test.close)
            cleanup.enter_context(self._interrupts)
            watcher.start()
            cleanup.callback(watcher.join)
            cleanup.callback(self._test.close)  # ends the watcher
            ticker.start()
            cleanup.callback(ticker.join)
            cleanup.callback(self._leaving.set)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        # They refer back to this. A sweep would keep each test's buffers until Python collected the cycles.
        del self._interrupts, self._on_stuck

    @property
    def is_over(self) -> bool:
        return self.exception is not None or any(phase.stop.ends_test for phase in self.phases[-1:])

    @property
    def is_forked_copy(self) -> bool:
        return os.getpid() != self._process

    @contextmanager
    def loaded(self, indices: list[int]) -> Iterator[None]:
        is_loaded = not self.is_over and self._call("load", self._system.load, indices)
        try:
            yield
        finally:
            if is_loaded and not self.is_forked_copy:
                self._call("unload", self._system.unload, indices)

    def run_phase(self, stage: str, plan: PhasePlan, indices: list[int], padding: int) -> Phase:
        plan, indices = in_turn(self._system.dataset, plan, indices, padding)
        talks = self._system.dataset.conversations
        self._stage = _Stage(
            stage, plan, len(indices), self._test.counts().completed, talks.turns if talks else 1
        )
        phase = self._test.run_phase(plan, indices, padding)
        self._stage = None
        self._check_not_forked_copy()
        self.phases.append(phase)
        self._keep_first(take_failure())
        return phase

    def close(self) -> None:
        """Refuses further completions, so that the faults are final."""
        self._test.close()
        note_test_stopped()
        self._keep_first(take_failure())

    def system_faults(self) -> list[str]:
        return [*self._test.faults(), *self._own_faults]

    def unlogged_faults(self) -> list[str]:
        """Those that the C core did not see, and so did not log."""
        return [*self._own_faults, *filter(None, [self.interruption])]

    def _call(self, name: str, function: Callable[[list[int]], None], indices: list[int]) -> bool:
        try:
            try:
                self._loading = _Loading(name)
                with self._system.bounding(f"{name}ing the samples of"):
                    function(list(indices))
            finally:
                self._loading = None
        except BaseException as exception:
            if self.is_forked_copy:
                raise
            if exception is not self.exception:
                self._own_faults.append(f"the system's {name} raised {type(exception).__name__}: {exception}")
            self._keep_first(exception)
            return False
        self._check_not_forked_copy()
        return True

    def _keep_first(self, exception: BaseException | None) -> None:
        """No call lies between the check and the store, so a signal's handler cannot come between them."""
        self.exception = self.exception or exception

    def _check_not_forked_copy(self) -> None:
        if self.is_forked_copy:
            raise take_failure() or NpubenchError(
                "this process was forked in the middle of a test, which goes on in its parent"
            )

    def _interrupt(self, exception: BaseException) -> None:
        self._test.stop(Stop.INTERRUPTED)
        if self.interruption is None:
            exception = watchdog.interruption() or exception
            self.interruption = f"the test was interrupted by {_signal_behind(exception)}"
            self._keep_first(exception)

    def _end_before_exit(self) -> None:
        """A test on a daemon thread would otherwise die with the interpreter, and leave no results."""
        if self.is_forked_copy:
            return
        self.interruption = self.interruption or "the test was interrupted by the interpreter's exit"
        self._keep_first(SystemExit())
        self._test.stop(Stop.INTERRUPTED)
        self._ended.wait(_EXIT_GRACE_S)

    def _watch(self) -> None:
        """Stays in C until there is news, so that it times a call even while that call holds the GIL."""
        while (news := self._test.watch(0)) is not Watch.CLOSED:
            if news is Watch.OVERDUE:
                self._interrupts.break_overdue_call()
            elif news is Watch.DEAF:
                if exception := self._interrupts.certain_exception(pending_signal()):
                    self._interrupt(exception)
            elif news is Watch.STUCK:
                self._report_stuck()
                return

    def _tick(self) -> None:
        silence = Silence(self._timeout_ns)
        while not self._leaving.wait(_TICK_S) and not self._ended.is_set():
            if not self.interruption and (exception := watchdog.interruption()):
                self._interrupt(exception)
            if self._give_up_on_loading():
                self._report_stuck()
            elif stage := self._stage:
                progress = stage.progress(self._test)
                silence.note(stage.name, progress.completed, progress.outstanding)
                if self._on_progress:
                    self._on_progress(progress)

    def _report_stuck(self) -> None:
        self._stage = None  # no more progress
        if phase := self._test.close():
            self.phases.append(phase)
        self._on_stuck()
        self._ended.set()

    def _give_up_on_loading(self) -> bool:
        """The C core watches only the calls that it makes, and `load` and `unload` are not among them."""
        loading = self._loading
        unhandled = self._interrupts.certain_exception(pending_signal())
        is_interrupted = bool(unhandled or self.interruption or is_overdue())
        if loading is None or not (is_interrupted or self.is_over):
            return False
        grace_s = _INTERRUPTED_GRACE_S if is_interrupted else _FAILED_GRACE_S
        loading.overdue_since = loading.overdue_since or time.monotonic()
        if time.monotonic() - loading.overdue_since < grace_s:
            return False
        if unhandled:
            self._interrupt(unhandled)
        self._own_faults.append(f"the system's {loading.callback} did not return")
        return True


def _signal_behind(exception: BaseException) -> str:
    if isinstance(exception, Terminated):
        return exception.signal.name
    if isinstance(exception, KeyboardInterrupt):
        return "Ctrl-C (SIGINT)"
    return f"a signal, whose handler raised {type(exception).__name__}"


@dataclass
class _Loading:
    callback: str
    overdue_since: float | None = None


@dataclass(frozen=True)
class _Stage:
    name: str
    plan: PhasePlan
    set_length: int
    completed_before: int
    turns: float

    def progress(self, test: Test) -> Progress:
        plan = self.plan
        counts = test.counts()
        completed = counts.completed - self.completed_before
        samples = self.set_length if plan.accuracy else plan.min_queries * plan.samples_per_query * self.turns
        shares = [completed / samples] if samples else []
        if plan.target_duration_ns and not plan.accuracy:
            shares.append(counts.elapsed_ns / plan.target_duration_ns)
        fraction = min(*shares, 1.0) if shares else None
        return Progress(
            self.name, max(counts.elapsed_ns, 0), completed, counts.outstanding, fraction, counts.failed
        )
