"""The worker's side of ending: it heeds signals, answers its keeper, and tells it the exit code."""

import atexit
import faulthandler
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from ..errors import ENDING_SIGNALS
from ..loadgen.engine import watchdog
from ..native.process import allow_parking, board, leave_board
from .debris import catch_debris
from .failures import report_failure
from .output import flush_python_streams, stderr

_LEFTOVERS_GRACE_SECONDS = 2
_POOL_GRACE_SECONDS = 0.5  # for the thread of a process pool to see that its workers are gone


def answer_keeper(calls: int) -> None:
    def answer() -> None:
        with suppress(OSError):  # the measured code may close descriptors that are not its own
            while os.read(calls, 4096):
                watchdog.look(lambda error: exit_at_once(report_failure(error)))

    os.register_at_fork(after_in_child=leave_board)
    allow_parking()
    watchdog.tell = lambda text: stderr.say("note", text)
    # It inherits the blocked signals, so they reach the main thread.
    threading.Thread(target=answer, name="npubench-watchdog", daemon=True).start()


def heed_signals() -> None:
    faulthandler.enable(stderr.descriptor, all_threads=False)
    os.register_at_fork(after_in_child=_restore_signals)
    catch_debris()
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, watchdog.raise_interruption)


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    code = command()
    flush_python_streams()
    _declare(code)
    if _threads() or _children():
        timer = threading.Timer(_LEFTOVERS_GRACE_SECONDS, _stop_waiting_for_leftovers, [code])
        timer.daemon = True
        timer.start()
    sys.exit(code)


def exit_at_once(code: int) -> NoReturn:
    _declare(code)
    os._exit(code)


def _declare(code: int) -> None:
    """The keeper takes any end without this for a failure, and any with it for this code."""
    state = board()
    state.exit_code, state.has_finished = code, True


def _stop_waiting_for_leftovers(code: int) -> None:
    """Python waits at exit for the measured code's threads and processes. Its exit hooks must still run."""
    for child in _children():
        child.kill()
    time.sleep(_POOL_GRACE_SECONDS)
    if _threads():
        atexit._run_exitfuncs()
        flush_python_streams()
        exit_at_once(code)


def _threads() -> list[threading.Thread]:
    return [each for each in threading.enumerate() if not each.daemon and each is not threading.main_thread()]


def _children() -> list[Any]:
    multiprocessing = sys.modules.get("multiprocessing")
    return [each for each in multiprocessing.active_children() if not each.daemon] if multiprocessing else []


def _restore_signals() -> None:
    """A process that the measured code forks must die of them as it would have."""
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is watchdog.raise_interruption:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)
