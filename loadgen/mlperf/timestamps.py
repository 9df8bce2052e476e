"""What `print_timestamps` prints, for comparing a run with an outside timer. The spelling is LoadGen's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def printed_timestamps() -> Iterator[None]:
    steady_start, wall_start = time.monotonic(), time.time()
    _say(f"Perf mode start. system_clock Timestamp = {int(wall_start)}")
    yield
    steady_stop, wall_stop = time.monotonic(), time.time()
    steady_s, wall_s = steady_stop - steady_start, wall_stop - wall_start
    _say(f"Perf mode stop. systme_clock Timestamp = {int(wall_stop)}")
    _say(f"PerfClock Perf duration = {int(steady_s * 1000)}ms")
    _say(f"system_clock Perf duration = {int(wall_s * 1000)}ms")
    _say(f"PerfClock/system_clock ratio = {steady_s / wall_s if wall_s else 1:.4f}")


def _say(text: str) -> None:
    with suppress(OSError, ValueError):  # a broken or closed stdout must not cost the run
        print(f"Loadgen :: {text}", flush=True)
