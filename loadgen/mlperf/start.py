"""Runs a harness's test, and turns how it ended into what a harness expects."""

import contextlib
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from ...errors import NpubenchError, Terminated
from ...native.log import LogPaths
from ...records.earlier import setting_aside
from ...records.run_files import is_run_file, run_paths
from ...records.run_folder import EVENTS_FILE, RESULT_FILE
from ..engine.driver import LogOptions, Note, Outcome, Trace, run_test
from ..rules.settings import Settings
from . import checks, notices
from .conf_file import ANY
from .handles import HarnessSystem
from .patience import StallWatch, timeout_ns
from .settings import LogOutputSettings, LogSettings, TestSettings, read_config, settings_and_notes
from .timestamps import printed_timestamps


def StartTest(
    sut: int,
    qsl: int,
    test_settings: TestSettings,
    audit_config_filename: str | os.PathLike[str] = "audit.config",
) -> None:
    """As StartTestWithLogSettings, with the logs in the working folder."""
    StartTestWithLogSettings(sut, qsl, test_settings, LogSettings(), audit_config_filename)


def StartTestWithLogSettings(
    sut: int,
    qsl: int,
    test_settings: TestSettings,
    log_settings: LogSettings,
    audit_config_filename: str | os.PathLike[str] = "audit.config",
) -> None:
    """Runs the test and writes its four logs. The audit file, if it exists, overrides the settings.

    Raises ValueError for a setting, handle or folder that cannot work, before anything is written. Once the
    logs are closed, raises what a callback raised, or NpubenchError for a failure that no verdict can report.
    """
    settings, notes = settings_and_notes(checks.instance("test_settings", test_settings, TestSettings))
    output = checks.instance("log_settings", log_settings, LogSettings).log_output
    settings, audit_notes = _audited(settings, checks.text("audit_config_filename", audit_config_filename))
    settings = replace(settings, timeout_ns=timeout_ns(settings))
    logs = LogOptions(
        paths=_log_paths(output),
        trace=Trace.FULL if log_settings.enable_trace else Trace.OFF,
        copy_detail_to_stdout=output.copy_detail_to_stdout,
        notes=notes + audit_notes,
        around_performance=printed_timestamps if settings.print_timestamps else contextlib.nullcontext,
    )
    if output.copy_detail_to_stdout:
        _flush_output()  # the log writes past Python's buffer
    with HarnessSystem(sut, qsl) as system, _setting_run_aside(logs.paths):
        outcome = run_test(
            system, settings, logs, on_progress=StallWatch(settings), on_stuck=_abandon_process
        )
    _conclude(outcome, logs, output)


def _audited(settings: Settings, filename: str) -> tuple[Settings, list[Note]]:
    if not os.path.isfile(filename):
        return settings, []
    found = notices.config_warning(
        f"Found Audit Config file ({filename}), which overrides the test's settings."
    )
    configured, notes = read_config(settings, Path(filename), ANY, settings.scenario.value)
    return configured.settings, [found, *notes]


def _log_paths(output: LogOutputSettings) -> LogPaths:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ_", time.gmtime()) if output.prefix_with_datetime else ""
    # Absolute, since a callback may change the working folder.
    paths = LogPaths.in_folder(Path(output.outdir).absolute(), output.prefix + stamp, output.suffix)
    # The four logs are replaced, as LoadGen replaces them. An events.bin is a run's, or another tool's.
    if paths.events.name == EVENTS_FILE and os.path.lexists(paths.events) and not _is_left_by_a_test(paths):
        return replace(paths, events=paths.events.with_name("mlperf_log_events.bin"))
    return paths


def _setting_run_aside(paths: LogPaths) -> contextlib.AbstractContextManager[None]:
    """A run's result.json would otherwise stay beside the new logs, and pass for their verdict."""
    folder = paths.detail.parent
    files = run_paths(folder)
    replaces_run = paths.detail in files and is_run_file(folder / RESULT_FILE)
    return setting_aside(folder, list(filter(is_run_file, files)) if replaces_run else [])


def _is_left_by_a_test(paths: LogPaths) -> bool:
    has_result = paths.events.with_name(RESULT_FILE).exists()
    return is_run_file(paths.events) and paths.detail.exists() and not has_result


def _conclude(outcome: Outcome, logs: LogOptions, output: LogOutputSettings) -> None:
    already_told = {note.text for note in logs.notes}
    for fault in outcome.faults:
        if fault not in already_told:
            notices.report_fault(fault)
    if isinstance(outcome.exception, Terminated):
        _flush_output()
        signal.raise_signal(outcome.exception.signal)  # returns only if the harness has a handler that does
    if output.copy_summary_to_stdout:
        # Only the file has the closing counts of warnings and errors.
        is_on_disk = logs.paths.summary.is_file() and not outcome.log_failure
        print(logs.paths.summary.read_text("utf-8") if is_on_disk else outcome.summary, end="", flush=True)
    if outcome.exception is not None:
        raise outcome.exception
    if not outcome.system_failed:
        logs.paths.events.unlink(missing_ok=True)
    elif outcome.performance is None or outcome.log_failure:
        raise NpubenchError("; ".join(outcome.faults))


def _abandon_process(outcome: Outcome) -> None:
    """A callback hangs on the thread that called StartTest, so no exception can come out of it."""
    for fault in outcome.faults:
        notices.report_fault(fault)
    if type(outcome.exception) is SystemExit and not threading.main_thread().is_alive():
        return  # the interpreter is already leaving, with an exit code of the harness's own
    notices.report_fault("a callback has not returned, so the process ends here. The logs are complete.")
    _flush_output()
    if isinstance(outcome.exception, Terminated):
        _die_of(outcome.exception.signal)
    if isinstance(outcome.exception, KeyboardInterrupt):
        _die_of(signal.SIGINT)
    os._exit(NpubenchError.exit_code)


def _die_of(number: signal.Signals) -> None:
    import ctypes

    # signal.signal() works only on the main thread, and that is the one that hangs.
    ctypes.CDLL(None).signal(number, None)
    signal.raise_signal(number)
    os._exit(128 + number)  # process 1 of a container survives such signals


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # absent, broken or closed
            stream.flush()
