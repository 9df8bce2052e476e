"""Ends the command when its main thread will not: after a signal, or a wait that passed its limit.

The command's keeper calls `look` on a thread of its own. Under `npubench.run` or a harness nothing does.
"""

import _thread
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from ...errors import interruption_by
from ...native.process import board

GiveUp = Callable[[BaseException], None]

# `timeout` signals its child and then the whole group. The echo must not break off saving the results.
_ECHO_S = 1.0
_DEAF_GRACE_S = 2  # for the main thread to come out of C
_UNWINDING_GRACE_S = 10  # for it to clean up, once it has raised


@dataclass(frozen=True)
class _Guard:
    give_up: GiveUp | None
    overdue: Callable[[], BaseException] | None = None
    may_catch_ctrl_c: bool = False


_guards: list[_Guard] = []
_giving_up = threading.RLock()  # never released by a thread that gives up
_raised_at: float | None = None
_patient_until = 0.0
tell: Callable[[str], None] | None = None
"""Shows the user a note. The command sets it."""


def raise_interruption(number: int, _frame: FrameType | None) -> None:
    """The command's handler for the signals that end it."""
    global _raised_at
    with _giving_up:
        is_echo = _raised_at is not None and time.monotonic() - _raised_at < _ECHO_S
        if is_echo or board().has_finished:
            return
        _raised_at = time.monotonic()
        board().signal = board().signal or number
    # It may cut in between the making of a coroutine and its start.
    warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
    raise interruption_by(number)


def interrupt_again() -> None:
    """For an interruption that was raised where it could not spread, as in a finalizer."""
    global _raised_at
    number = board().signal
    if signal.getsignal(number) is raise_interruption:  # a test's own handler has stopped the test already
        _raised_at = None
        # From a thread that is not waited for, so that the main one has moved on when it comes.
        _thread.start_new_thread(signal.pthread_kill, (threading.main_thread().ident or 0, number))


def interruption() -> BaseException | None:
    """The signal that the command was sent, even if the measured code has ignored or caught it."""
    number = board().signal
    return interruption_by(number) if number and not _is_meant_for_their_code(number) else None


@contextmanager
def guarding(
    give_up: GiveUp | None,
    *,
    overdue: Callable[[], BaseException] | None = None,
    may_catch_ctrl_c: bool = False,
) -> Iterator[None]:
    """If the main thread is stuck in here, another calls `give_up` to save what there is and end the process.

    With None, the code inside sees to that itself.
    """
    global _patient_until
    guard = _Guard(give_up, overdue, may_catch_ctrl_c)
    _guards.append(guard)
    try:
        yield
    finally:
        with _giving_up:
            _guards.remove(guard)
            if not give_up:  # it may have dealt with a signal, and its results are yet to be saved
                _patient_until = time.monotonic() + _UNWINDING_GRACE_S


def enclosing_give_up() -> GiveUp | None:
    """Outside any guard there is nothing to save."""
    return _guards[-1].give_up if _guards else lambda _error: None


def look(leave: GiveUp) -> None:
    """`leave` ends the process with nothing saved."""
    state = board()
    state.answers += 1
    guard = _guards[-1] if _guards else None
    if state.signal and _is_meant_for_their_code(state.signal):
        state.signal = 0
    if state.overdue_wait and is_in_debugger():
        state.wait = 0
    if state.has_finished or (guard and not guard.give_up):
        return
    error = interruption()
    if not error and guard and guard.overdue and state.wait and state.wait == state.overdue_wait:
        error = guard.overdue()
    if error and _is_out_of_time(guard):
        # On another thread, so that this one goes on answering the keeper.
        threading.Thread(target=_give_up, args=(guard, error, leave), daemon=True).start()


def _is_out_of_time(guard: _Guard | None) -> bool:
    if _raised_at is None:
        return board().alarmed_s > _DEAF_GRACE_S and time.monotonic() > _patient_until
    # Outside a guard only npubench's own code runs, and it is showing the results.
    return bool(guard or board().has_parked) and time.monotonic() > max(
        _raised_at + _UNWINDING_GRACE_S, _patient_until
    )


def _give_up(guard: _Guard | None, error: BaseException, leave: GiveUp) -> None:
    if not _giving_up.acquire(blocking=False):
        return
    if guard is not (_guards[-1] if _guards else None):  # the main thread has just moved on
        _giving_up.release()
        return
    try:
        if guard and guard.give_up:
            guard.give_up(error)
    finally:
        leave(error)


def _is_meant_for_their_code(number: int) -> bool:
    """A debugger takes Ctrl-C as a command, and so may a script."""
    if number != signal.SIGINT or board().has_parked:
        return False
    has_arrived = signal.getsignal(number) is not raise_interruption or (
        _raised_at is not None and time.monotonic() - _raised_at < board().alarmed_s + _ECHO_S
    )
    return is_in_debugger() or (has_arrived and any(guard.may_catch_ctrl_c for guard in _guards))


def is_in_debugger() -> bool:
    handler_module = getattr(signal.getsignal(signal.SIGINT), "__module__", None)
    return handler_module == "pdb" or any(each.f_globals.get("__name__") == "bdb" for each in main_stack())


def main_stack() -> list[FrameType]:
    """The main thread's frames, innermost first."""
    innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    return [frame for frame, _ in traceback.walk_stack(innermost)] if innermost else []
