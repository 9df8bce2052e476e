"""Workers that stood still during a test, though not for so long that they were lost."""

import time
from collections.abc import Sequence

from ....units import format_duration
from .worker import Worker

_TOLERATED_SHARE = 0.02


class Pauses:
    """Without a schedule, such a pause is in no latency, and only lightens the load."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        """Just before the first query."""
        self._began_ns, self._before = time.monotonic_ns(), {each: each.paused_ns for each in workers}
        self.test_ns = 0
        self.fault: str | None = None
        self.warnings: list[str] = []

    def end(self) -> None:
        """Just after the last answer."""
        self.test_ns = test_ns = time.monotonic_ns() - self._began_ns
        for worker, before_ns in self._before.items():
            if not (paused_ns := worker.paused_ns - before_ns):
                continue
            extent = f"at least {format_duration(paused_ns)} of the test's {format_duration(test_ns)}"
            if paused_ns > test_ns * _TOLERATED_SHARE:
                self.fault = self.fault or f"{worker.name} stalled: it gave no sign of life for {extent}"
            else:
                self.warnings.append(f"There was no sign of life from {worker.name} for {extent}.")
