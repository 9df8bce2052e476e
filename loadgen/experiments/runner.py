"""Runs any experiment: claims its folders, opens and reuses its systems, and writes however it ends."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from ...errors import NpubenchError, UsageError
from ...native.base import return_free_memory
from ...profiler.record.options import ProfileOptions
from ..engine.system import System
from ..engine.watchdog import guarding
from ..targets.base import Use
from ..trial.bench import Bench
from ..trial.folder import claim_folder, mark_finished
from ..trial.memory import memory_gauge
from ..trial.observer import Observer, OnStuck
from ..trial.opening import loading, use_of, waiting
from ..trial.profiling import Profiled, Unprofiled
from ..trial.recorder import Recorder
from ..trial.requested import requested_of
from ..trial.result import Result
from ..trial.trial import Trial
from ..trial.will import leaving_will
from .base import Experiment, OneRun, SeveralRuns
from .levels import Levels
from .numbering import Numbering
from .preflight import check_subfolders, check_systems, check_trials
from .series import single_runs


def execute(
    experiment: Experiment,
    observer: Observer,
    *,
    on_stuck: OnStuck | None = None,
    profile: ProfileOptions | None = None,
) -> Result:
    """Raises, with nothing written, if it is refused or reaches no server. Any other failure or signal is
    part of the Result.

    `on_stuck` gets the result on another thread if the measured code hangs and so this never returns. It
    also gets it, on this thread, if a device has hung and an orderly exit might wait for it.
    """
    trials = list(experiment.trials())
    check_trials(trials, profile)
    numbering = Numbering(observer, len(trials))
    for note in trials[0].target.notes(trials[0].given):
        numbering.note(note)
    with claim_folder(trials[0].out, experiment.label, experiment.input_files(), numbering.note) as folder:  # noqa: SIM117
        with leaving_will(_blank(experiment, trials[0], folder)):
            check_systems(trials, numbering.stage)
            check_subfolders(experiment, folder)
            return _Runner(numbering, on_stuck, profile, trials).run(experiment, folder)


def _blank(experiment: Experiment, trial: Trial, folder: Path) -> Result:
    requested = requested_of(trial)
    blank = Result(folder, trial, requested.load, requested.settings, {}, [])
    return experiment.conclude(blank, []) if isinstance(experiment, SeveralRuns) else blank


class _Runner:
    def __init__(
        self,
        observer: Numbering,
        on_stuck: OnStuck | None,
        profile: ProfileOptions | None,
        trials: list[Trial],
    ) -> None:
        self._observer, self._profile, self._first, self._last = observer, profile, trials[0], trials[-1]
        self._levels = levels = Levels()
        self._on_stuck: OnStuck | None = on_stuck and (lambda result: on_stuck(levels.save(result)))
        self._closing = ExitStack()
        self._open: tuple[object, System] | None = None
        self._process = os.getpid()

    def run(self, experiment: Experiment, folder: Path) -> Result:
        if isinstance(experiment, SeveralRuns):
            result = self._run_several(experiment, folder)
        else:
            assert isinstance(experiment, OneRun)
            result = self._run_one(experiment, folder)
        for text in result.warnings:
            self._observer.warning(text)
        return result

    def _run_several(self, experiment: SeveralRuns, folder: Path) -> Result:
        with self._levels.entered(experiment, folder) as level:
            try:
                with self._closed_on_failure():
                    for name, part in experiment.parts.items():
                        level.begun.append(name)
                        level.runs.append(self._run_part(part, folder / name))
                        if self._levels.save().failure:
                            self._close()
                            break
            except BaseException as error:
                if self._leaves_no_result(error, has_written=level.has_written, is_open=False):
                    raise
                self._levels.fail(error)
        result = level.save(None)
        if result.complete and not result.failure:
            mark_finished(folder)
        return result

    def _run_part(self, part: Experiment, path: Path) -> Result:
        with claim_folder(path, "", part.input_files(), self._observer.note) as folder:
            result = self.run(part, folder)
        if not single_runs(result) and result.exception:  # it came before the part's first run
            raise result.exception
        return_free_memory()
        return result

    def _run_one(self, experiment: OneRun, folder: Path) -> Result:
        trial, observer, on_stuck = experiment.trial, self._observer, self._on_stuck
        observer.number += 1
        requested = requested_of(trial)
        recorder = Recorder(trial, requested.load, requested.settings, folder, self._levels.before_writing)
        profiling = Profiled(recorder, self._profile) if self._profile else Unprofiled(recorder)
        use, system = use_of(trial, is_profiled=bool(self._profile)), None

        def leaves_no_result(error: BaseException) -> bool:
            return self._leaves_no_result(error, has_written=recorder.logs_written, is_open=bool(system))

        def give_up(error: BaseException) -> None:
            if on_stuck and not leaves_no_result(error):
                on_stuck(recorder.record_failure(error))

        try:
            with guarding(give_up), self._closed_on_failure():
                observer.stage("Loading")
                with loading(trial):
                    system = self._opened(trial, use, recorder, profiling.before_loading)
                recorder.memory_bytes = memory_gauge(trial, system)
                with closing(profiling):  # CANN wants its profiler to end before the model is unloaded
                    result = _conduct(experiment, Bench(system, recorder, observer, profiling, on_stuck))
                if trial is self._last or trial.target.reuse_key(use) is None or system.has_hung:
                    self._close()
            profiling.raise_failure()
        except BaseException as error:
            if leaves_no_result(error):
                raise
            result = recorder.record_failure(error)
        finally:
            profiling.close()
        if not (result.failure or result.exception):
            mark_finished(folder)
        if on_stuck and system and system.has_hung:
            on_stuck(result)
        return result

    def _leaves_no_result(self, error: BaseException, *, has_written: bool, is_open: bool) -> bool:
        if os.getpid() != self._process:  # a forked copy: the result is its parent's to write
            return True
        reached_no_server = self._first.target.is_remote and not is_open
        return not has_written and (isinstance(error, UsageError) or reached_no_server)

    def _opened(
        self, trial: Trial, use: Use, recorder: Recorder, before_loading: Callable[[], None]
    ) -> System:
        key = trial.target.reuse_key(use)
        if self._open and self._open[0] != key:
            self._close()
        recorder.system = {} if trial.target.runs_in_workers else trial.target.preview()
        before_loading()
        if not self._open:
            self._open = key, self._closing.enter_context(trial.target.start(use, self._observer.stage))
        self._open[1].bounding = partial(waiting, trial)
        return self._open[1]

    @contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._close()
            raise

    def _close(self) -> None:
        self._open = None
        with waiting(self._last, "closing"):
            self._closing.close()


def _conduct(experiment: OneRun, bench: Bench) -> Result:
    try:
        rate = bench.warm_up()
    except NpubenchError as error:
        return bench.record_failure(error)
    return experiment.conduct(bench, rate)
