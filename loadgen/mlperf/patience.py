"""How long the drop-in waits for an answer. LoadGen has no such setting, so the environment gives it."""

import os

from ...units import format_duration, parse_duration
from ..settings import Mode, Scenario, Settings
from ..supervised import Progress
from . import notices

_VARIABLE = "NPUBENCH_TIMEOUT"
_MINUTE_NS = 60 * 10**9
_DEFAULT_TIMEOUT_NS = 60 * _MINUTE_NS


def timeout_ns(settings: Settings) -> int:
    """How long one query may go unanswered, or 0 for ever."""
    if text := os.environ.get(_VARIABLE, "").strip():
        return parse_duration(text, _VARIABLE)
    # Offline's one query is the whole run, and in an accuracy run queries may queue for days.
    if settings.scenario is Scenario.OFFLINE or settings.mode in (Mode.ACCURACY, Mode.SUBMISSION):
        return 0
    expected_ns = {
        Scenario.SINGLE_STREAM: settings.single_stream_expected_latency_ns,
        Scenario.MULTI_STREAM: settings.multi_stream_expected_latency_ns,
        Scenario.SERVER: settings.server_target_latency_ns,
    }[settings.scenario]
    # A system that is expected to take minutes gets no limit either.
    return 0 if expected_ns >= _MINUTE_NS else _DEFAULT_TIMEOUT_NS


class StallWatch:
    """Where nothing limits the wait, says once that the system has gone quiet and how to end the test."""

    def __init__(self, settings: Settings) -> None:
        # An Offline system may answer everything at the very end.
        is_offline = settings.scenario is Scenario.OFFLINE
        self._patience_ns = max(_MINUTE_NS, 2e6 * settings.min_duration_ms if is_offline else 0)
        self._work_done: tuple[str, int] | None = None
        self._quiet_since_ns = 0
        self._has_spoken = False

    def __call__(self, progress: Progress) -> None:
        work_done = (progress.stage, progress.completed)
        if work_done != self._work_done or not progress.outstanding:
            self._work_done, self._quiet_since_ns = work_done, progress.elapsed_ns
        quiet_ns = progress.elapsed_ns - self._quiet_since_ns
        if quiet_ns >= self._patience_ns and not self._has_spoken:
            self._has_spoken = True
            notices.warn(
                f"nothing has completed for {format_duration(quiet_ns)}, with {progress.outstanding} still "
                f"unanswered. Ctrl-C ends the test and keeps its results; {_VARIABLE} sets a limit."
            )
