"""Watches the worker from outside, where no hang or crash in it can reach."""

import os
import signal
import time
from contextlib import suppress

from ..errors import ENDING_SIGNALS, NpubenchError
from ..native.process import (
    OVERDUE_SIGNAL,
    board,
    is_test_stopping,
    park_gil_holder,
    signal_thread,
    waiting_for,
    will,
)
from .output import stderr
from .process_tree import cpu_seconds_below, end_descendants, is_stopped

PASSED_ON = (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
FRONT_DIED = signal.SIGRTMAX - 5
TYPED_CTRL_C = signal.SIGRTMAX - 6

_LOOK_S = 0.25
_GIL_GRACE_S = 2
_EXIT_GRACE_S = 10  # for exit hooks, which may have files to flush or a card to release
_HURRIED_EXIT_GRACE_S = 3
_SILENT_GRACE_S = 10  # for a worker that does not answer even once the GIL was taken for it
_LAST_GRACE_S = 60  # for one that answers, to save its results
_LEFTOVER_GRACE_S = 1
_LONG_LOAD_S = 10
_CPU_SAMPLE_S = 2
_IDLE_SHARE = 0.005  # of one core; a loop that sleeps and polls stays under it


class Keeper:
    """Its times are seconds for which the worker was free to run, so that Ctrl-Z uses up no limit."""

    def __init__(self, worker: int, caller: int, awaited: set[int]) -> None:
        self._worker, self._caller, self._awaited = worker, caller, awaited
        self._board = board()
        self._is_stopped = self._is_front_stopped = False
        self._wait = _Wait(0)
        self._answers = 0
        self._silent_s = self._unparked_s = self._exiting_s = 0.0
        self._was_killed = False
        os.set_blocking(caller, False)

    def keep(self) -> int:
        """Returns the command's exit code, once no process is left."""
        looked_at = time.monotonic()
        while (ending := self._reap()) is None:
            sent = signal.sigtimedwait(self._awaited, _LOOK_S)
            if sent and sent.si_signo == FRONT_DIED:
                self._kill()  # before the search for the others, so that it writes no more
                end_descendants(0)
                return NpubenchError.exit_code
            if sent and sent.si_signo != signal.SIGCHLD:
                self._pass_on(sent.si_signo)
            if (elapsed_s := time.monotonic() - looked_at) >= _LOOK_S:
                looked_at += elapsed_s
                self._stop_with_front()
                if not self._is_stopped:
                    self._look(min(elapsed_s, 1))
        end_descendants(_LEFTOVER_GRACE_S)
        return self._exit_code(ending)

    def _reap(self) -> int | None:
        """The worker's exit code, or minus the signal that killed it. Orphans end up here too."""
        while (child := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
            process, status = child
            if process != self._worker:
                continue
            if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                return os.waitstatus_to_exitcode(status)
            self._is_stopped = os.WIFSTOPPED(status)
        return None

    def _stop_with_front(self) -> None:
        """The front cannot pass on a SIGSTOP."""
        if is_stopped(os.getppid()) != self._is_front_stopped:
            self._is_front_stopped = not self._is_front_stopped
            os.kill(self._worker, signal.SIGSTOP if self._is_front_stopped else signal.SIGCONT)

    def _pass_on(self, number: int) -> None:
        meant = signal.SIGINT if number == TYPED_CTRL_C else number
        if meant in ENDING_SIGNALS and self._board.signal in (0, signal.SIGINT):
            self._board.signal = meant
        if number != TYPED_CTRL_C:
            os.kill(self._worker, number)

    def _look(self, elapsed_s: float) -> None:
        state = self._board
        if state.has_finished:
            self._exiting_s += elapsed_s
            if self._exiting_s > (_HURRIED_EXIT_GRACE_S if state.signal else _EXIT_GRACE_S):
                self._kill()
            return
        if self._wait.number != state.wait:
            self._wait = _Wait(state.wait)
        elif state.wait and state.overdue_wait != state.wait and self._wait.is_overdue_after(elapsed_s):
            state.overdue_wait = state.wait
            signal_thread(self._worker, self._worker, OVERDUE_SIGNAL)
        must_end = state.signal or state.has_parked or (state.wait and state.overdue_wait == state.wait)
        state.alarmed_s = state.alarmed_s + elapsed_s if must_end else 0
        if must_end or is_test_stopping():
            self._call_worker(elapsed_s)
        else:
            self._silent_s = self._unparked_s = 0
        if state.alarmed_s > _LAST_GRACE_S or self._silent_s > _SILENT_GRACE_S:
            self._kill()

    def _call_worker(self, elapsed_s: float) -> None:
        if self._answers != self._board.answers:
            self._answers = self._board.answers
            self._silent_s = self._unparked_s = 0
        self._silent_s += elapsed_s
        self._unparked_s += elapsed_s
        if self._unparked_s > _GIL_GRACE_S:
            self._unparked_s = _GIL_GRACE_S / 2  # the next thread to take the GIL may get stuck too
            park_gil_holder(self._worker)
        with suppress(OSError):
            os.write(self._caller, b"?")

    def _kill(self) -> None:
        self._was_killed = True
        os.kill(self._worker, signal.SIGKILL)

    def _exit_code(self, ending: int) -> int:
        state = self._board
        if state.has_finished:
            if ending < 0 and -ending not in ENDING_SIGNALS:  # Python drops its handlers as it exits
                how = "hung" if self._was_killed else f"crashed ({signal.strsignal(-ending)})"
                stderr.say("warning", f"The measured code {how} as it exited, after the results were saved.")
            return state.exit_code
        if number := state.signal or (-ending if -ending in (*ENDING_SIGNALS, signal.SIGQUIT) else 0):
            _record("interrupted", f"The run was interrupted by {signal.Signals(number).name}.")
            return 128 + number
        cause = self._cause(ending)
        _record(cause, f"{cause[0].upper()}{cause[1:]}.")
        return NpubenchError.exit_code

    def _cause(self, ending: int) -> str:
        state = self._board
        during = f" while {waiting_for()}" if state.wait else ""
        if self._was_killed or state.has_parked:
            return f"the measured code hung{during} and had to be killed"
        if ending == -signal.SIGKILL:
            return f"the process was killed{during} (SIGKILL), as happens when memory runs out"
        if ending < 0:
            return f"the process crashed{during} ({signal.strsignal(-ending)})"
        return f"the measured code ended the process{during} with exit code {ending}"


def _record(message: str, reason: str) -> None:
    """For a worker that ended without a word."""
    if text := will():
        from ..loadgen.trial.will import carry_out

        with suppress(NpubenchError, OSError, ValueError):  # the first failure is the one to tell
            message += f"; the results so far are in {carry_out(text, reason)}"
    stderr.say("error", message)


class _Wait:
    """One that no query's timeout covers, such as the worker's loading."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._waited_s = self._sampled_s = self._busy_s = self._cpu_s = 0.0

    def is_overdue_after(self, elapsed_s: float) -> bool:
        state = board()
        if self._waited_s < _LONG_LOAD_S <= self._waited_s + elapsed_s:
            limits = [f"after {state.limit_s:g} s"] if state.limit_s else []
            limits += [f"if it does nothing for {state.idle_limit_s:g} s"] if state.idle_limit_s else []
            ending = ", or sooner ".join(limits)
            stderr.say("note", f"Still {waiting_for()}. It fails {ending} (--load-timeout).")
        self._waited_s += elapsed_s
        if state.idle_limit_s and self._waited_s - self._sampled_s >= _CPU_SAMPLE_S:
            self._sampled_s, cpu_s = self._waited_s, cpu_seconds_below()
            if abs(cpu_s - self._cpu_s) > _IDLE_SHARE * state.idle_limit_s:
                self._busy_s, self._cpu_s = self._waited_s, cpu_s
            state.was_idle = self._waited_s - self._busy_s >= state.idle_limit_s
        return state.was_idle or 0 < state.limit_s <= self._waited_s
