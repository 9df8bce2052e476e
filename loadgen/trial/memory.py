"""The memory that a run takes: its devices', or else this process's."""

import gc
import re
from collections.abc import Callable
from pathlib import Path

from ...native.base import return_free_memory
from ..engine.system import System
from .trial import Trial

_RESET_PEAK = "5"  # proc_pid_clear_refs(5)


def memory_gauge(trial: Trial, system: System) -> Callable[[], int | None]:
    """Call it once the system is open, and what it returns after the test."""
    if trial.target.memory_kind == "device":
        return lambda: system.device_bytes
    # Only for a sweep's points: the reset also changes the peak that `time` or a caller would read.
    if trial.target.memory_kind == "host" and trial.point and not system.workers:
        gc.collect()  # or what the checks and earlier points left would count as this one's
        return_free_memory()
        try:
            Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
        except OSError:  # a sandbox may forbid it, and an earlier point's peak would be wrong
            return lambda: None
        return _peak_resident_bytes
    return lambda: None


def _peak_resident_bytes() -> int | None:
    found = re.search(rb"VmHWM:\s*([0-9]+) kB", Path("/proc/self/status").read_bytes())
    return int(found[1]) * 1024 if found else None
