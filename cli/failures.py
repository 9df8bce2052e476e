"""How an exception is shown, and the exit code that it stands for."""

import traceback
from pathlib import Path

from ..errors import NpubenchError, Terminated, exit_code_of
from ..loadgen.engine.watchdog import interruption
from ..records.earlier import is_refusal
from .earlier_reports import put_all_back
from .output import stderr
from .text import printable

_PACKAGE = Path(__file__).parent.parent
_RUN_STEPS = (f"{_PACKAGE}/loadgen/experiments/", f"{_PACKAGE}/loadgen/trial/")
_OWN_CODE = tuple(f"{_PACKAGE / layer}/" for layer in ("cli", "loadgen", "profiler", "device", "native"))


def report_failure(error: BaseException) -> int:
    if is_refusal(error):
        put_all_back()
    if isinstance(error, NpubenchError):
        stderr.say("error", str(error))
    elif isinstance(error, KeyboardInterrupt | Terminated):
        stderr.say("error", "interrupted")
    elif interruption():  # an import or a lock may have turned it into another exception
        stderr.say("error", f"interrupted ({type(error).__name__}: {error})")
    elif isinstance(error, MemoryError):
        stderr.say("error", "this machine, or the limit set on this process, has too little memory for that")
    else:
        _write(traceback.TracebackException.from_exception(error))
        stderr.say("error", "npubench itself failed; please report the traceback above")
    return exit_code_of(interruption() or error)  # after a hang-up, showing the results fails too


def show_users_traceback(error: BaseException) -> None:
    """Shows where the measured code raised, without npubench's frames. A signal needs no traceback."""
    if isinstance(error, NpubenchError | KeyboardInterrupt | Terminated):
        return
    report = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in report.stack if not frame.filename.startswith((*_OWN_CODE, "<frozen "))]
    # What the measured code raises is caught where it was called. Anything else is a bug here, shown whole.
    is_own = any(frame.filename.startswith(_RUN_STEPS) for frame in report.stack)
    if theirs and not is_own:
        report.stack = traceback.StackSummary.from_list(theirs)
    _write(report)


def _write(report: traceback.TracebackException) -> None:
    stderr.erase_line()
    stderr.write("\n".join(map(printable, "".join(report.format()).expandtabs().split("\n"))))
