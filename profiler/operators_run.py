"""The operators of a simulated run that was not profiled: each gear's kernels, times its batches."""

from collections import Counter
from pathlib import Path

import numpy as np

from ..errors import UsageError
from ..records.events import read_records
from ..records.kernel_costs import read_kernel_costs
from ..records.msprof_columns import key_of
from .operators_busy import device_time
from .operators_result import Operators
from .operators_sums import Integers, Sums

_PIPES = ("mac", "vec", "scalar", "mte1", "mte2", "mte3", "fixpipe")


def operators_of_run(events: Path) -> Operators | None:
    """None if the run was not simulated, or finished no batch."""
    if not (costs := read_kernel_costs(events)):
        return None
    batches: Counter[int] = Counter()
    intervals: dict[int, list[Integers]] = {}
    computed_ns = 0
    for chunk in read_records(events, "batch"):
        batches.update(chunk["padded_to"].tolist())
        computed_ns += int(chunk["compute_ns"].sum())
        starts = chunk["start_ns"] + chunk["copy_in_ns"] + chunk["device_wait_ns"]
        both = np.stack([starts, starts + chunk["compute_ns"]])
        for device in np.unique(chunk["device"]).tolist():
            intervals.setdefault(device, []).append(both[:, chunk["device"] == device])
    if not batches:
        return None
    sums = Sums()
    for gear, count in batches.items():
        try:
            kernels = costs[gear]["kernels"]
            keys = [key_of(kernel["type"], kernel["core"], kernel["name"]) for kernel in kernels]
            each = np.array([kernel["duration_ns"] for kernel in kernels], np.int64)
            pipes = np.array([[kernel["pipes_ns"].get(pipe, 0) for pipe in _PIPES] for kernel in kernels])
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UsageError(f"the kernel costs in {events} are damaged") from None
        titles, pipes_us = (
            [f"{pipe}_time(us)" for pipe in _PIPES],
            pipes.reshape(-1, len(_PIPES)) * count / 1000,
        )
        sums.add(
            keys, each * count, titles, pipes_us, counts=np.full(len(keys), count), extremes=(each, each)
        )
    devices = []
    for device, parts in sorted(intervals.items()):
        starts, ends = np.concatenate(parts, axis=1)
        devices.append(device_time(device, None, starts, ends, np.ones(len(starts), np.bool_)))
    result = Operators(sums.by_type(), *sums.by_name(), devices, simulated=True, sources=[str(events)])
    if result.total_ns and abs(excess := computed_ns / result.total_ns - 1) >= 0.01:
        result.notes.append(
            f"These are the kernels' predicted times; the batches' own differ by {excess:+.0%}."
        )
    return result
