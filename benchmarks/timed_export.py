"""`timed_export.py RUN OUTPUT` times a run's export, and then a plain write of as many bytes."""

import json
import re
import sys
import time
from pathlib import Path

from npubench.profiler.timeline.export import export
from npubench.profiler.timeline.run import open_run
from npubench.profiler.timeline.source import Window

BLOCK = bytes(1 << 20)


def main(run: Path, output: Path) -> None:
    started = time.perf_counter()
    exported = export([open_run(run)], output, Window())
    seconds = time.perf_counter() - started
    output.unlink()
    started = time.perf_counter()
    with output.open("wb") as file:
        file.writelines(BLOCK for _ in range(0, exported.size_bytes, len(BLOCK)))
    plain_write_seconds = time.perf_counter() - started
    output.unlink()
    # Unlike getrusage, this leaves out the parent's peak.
    peak_kib = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    sizes = {"bytes": exported.size_bytes, "peak_bytes": int(peak_kib) * 1024}
    times = {"seconds": seconds, "plain_write_seconds": plain_write_seconds}
    print(json.dumps(exported.sources[0].report.counts | sizes | times))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
