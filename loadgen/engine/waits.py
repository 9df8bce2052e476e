"""Waits that no query's timeout covers: how long they may last, and what the user is told meanwhile."""

import itertools
import os
import signal
import sysconfig
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

from ...errors import NpubenchError
from ...native.process import OVERDUE_SIGNAL, board, set_waiting_for
from ...units import format_duration
from . import watchdog
from .interrupts import Overdue

_LONG_SILENCE_S = 30
_wait_numbers = itertools.count(1)


class LoadOverdueError(NpubenchError):
    pass


@dataclass(frozen=True)
class LoadLimits:
    total_ns: int
    """0 is no limit."""
    idle_ns: int = 0
    """How long it may use no processor time, which only the command's keeper can see. 0 is no limit."""


@contextmanager
def bounded(doing: str, limits: LoadLimits) -> Iterator[None]:
    """Raises LoadOverdueError past a limit, and a signal's exception even if the code inside swallowed it.

    `doing` is such as "loading m.onnx". Inside another wait, that one's limits hold.
    """
    if board().wait:
        yield
        return
    number, failure, had_signal = next(_wait_numbers), None, bool(watchdog.interruption())

    def interruption() -> BaseException | None:
        return None if had_signal else watchdog.interruption()

    def overdue() -> NpubenchError:
        nonlocal failure
        failure = failure or LoadOverdueError(_overdue_text(doing, limits))
        return failure

    def break_out(_number: int, _frame: FrameType | None) -> None:
        if board().wait == number and not watchdog.is_in_debugger():
            overdue()
            raise Overdue

    set_waiting_for(doing)
    state = board()
    state.limit_s, state.idle_limit_s = limits.total_ns / 1e9, limits.idle_ns / 1e9
    try:
        with (
            _alarm(break_out, state.limit_s),
            watchdog.guarding(watchdog.enclosing_give_up(), overdue=overdue),
        ):
            try:
                state.wait = number
                yield
            finally:
                board().wait = 0
    except BaseException:
        if not (failure or interruption()):
            raise
    if error := interruption() or failure:
        raise error


def is_overdue() -> bool:
    return 0 != board().wait == board().overdue_wait


@contextmanager
def _alarm(handler: "signal._HANDLER", seconds: float) -> Iterator[None]:
    """The command's keeper sends the signal. Without one, a timer does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(OVERDUE_SIGNAL, handler)
    timer = threading.Timer(seconds, signal.pthread_kill, (threading.get_ident(), OVERDUE_SIGNAL))
    timer.daemon = True
    if seconds and not watchdog.tell:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        signal.signal(OVERDUE_SIGNAL, usual)


def _overdue_text(doing: str, limits: LoadLimits) -> str:
    if board().was_idle:
        what = f"did nothing for {format_duration(limits.idle_ns)}"
    else:
        what = f"did not finish within {format_duration(limits.total_ns)}"
    return f"{doing} {what}{_place()}; if it needs longer, set --load-timeout"


def _place() -> str:
    """The innermost line that is neither npubench's nor Python's own."""
    package, library = f"{Path(__file__).parents[2]}{os.sep}", sysconfig.get_path("stdlib")
    for frame in watchdog.main_stack():
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        is_ours = file.startswith(package) and module.startswith("npubench.")
        is_pythons = file.startswith(("<", library)) and "-packages" not in file
        if module == "npubench.loadgen.experiments.runner":  # what lies further out only called npubench
            break
        if not (is_ours or is_pythons):
            return f", and was at {file}, line {frame.f_lineno}"
    return ""


class Silence:
    """Says once what a test is waiting for, when its system has long answered nothing."""

    def __init__(self, timeout_ns: int) -> None:
        self._timeout_ns = timeout_ns
        self._completed = 0
        self._since = time.monotonic()
        self._has_told = False

    def note(self, stage: str, completed: int, outstanding: int) -> None:
        if completed != self._completed or not outstanding:
            self._completed, self._since = completed, time.monotonic()
        elif watchdog.tell and not self._has_told and time.monotonic() - self._since > _LONG_SILENCE_S:
            self._has_told = True
            where = "warm-up" if stage == "warm-up" else "test"
            limit = f"; it gives up after {format_duration(self._timeout_ns)}" if self._timeout_ns else ""
            watchdog.tell(f"The {where} has waited {_LONG_SILENCE_S} s for an answer{limit} (--timeout).")
