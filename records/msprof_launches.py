"""Tasks that are about to be written, held compactly, and their timeline in torch_npu's form."""

import json
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .msprof import COMMUNICATION_CORES, Task, Tensor


class Kernel(NamedTuple):
    """What stays the same from one launch to the next."""

    name: str
    type: str
    core: str
    blocks: int | None
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    pipes_ns: tuple[tuple[str, int], ...]
    metrics: tuple[tuple[str, float], ...]


class Launches:
    """The columns depend on every task, so all are held first: 40 bytes each."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        numbers: dict[tuple[object, ...], int] = {}
        self.kernels: list[Kernel] = []
        self.cells = array("q")
        for task in tasks:
            if task.start_ns is None:
                raise ValueError(f"task {task.name!r} has no start time")
            key = (*task[:3], *task[8:11], tuple(task.pipes_ns.items()), tuple(task.metrics.items()))
            if (number := numbers.setdefault(key, len(numbers))) == len(self.kernels):
                self.kernels.append(Kernel._make(key))
            self.cells.extend((number, task.device or 0, task.stream or 0, task.start_ns, task.duration_ns))

    def __len__(self) -> int:
        return len(self.cells) // 5

    def __iter__(self) -> Iterator[tuple[int, int, int, int, int]]:
        """The kernel's number, device, stream, start and duration."""
        cells = iter(self.cells)
        return zip(cells, cells, cells, cells, cells, strict=True)


def microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"


def timeline_text(launches: Launches, simulated: bool) -> Iterator[str]:
    """The device's lanes alone, which is what msprof-analyze needs to compare two captures."""

    def event(head: str, pid: int, tid: int, start: int, duration: int) -> str:
        return (
            f',\n{head},"pid":{pid},"tid":{tid},"ts":"{microseconds(start)}","dur":{microseconds(duration)}}}'
        )

    def head(name: str, args: dict[str, str]) -> str:
        return json.dumps({"name": name, "ph": "X", "args": args}, separators=(",", ":"))[:-1]

    # A device has two processes: its streams, then its overlap analysis.
    devices = sorted({launch[1] for launch in launches})
    processes = [
        json.dumps({"name": name, "ph": "M", "pid": pid, "tid": 0, "args": args})
        for device in devices
        for pid, title in enumerate(("Ascend Hardware", "Overlap Analysis"), start=2 * device + 1)
        for name, args in (
            ("process_name", {"name": title}),
            ("process_labels", {"labels": f"NPU {device}" + " (simulated)" * simulated}),
        )
    ]
    yield "[" + ",\n".join(processes)
    heads = [head(kernel.name, {"Task Type": kernel.core}) for kernel in launches.kernels]
    for number, device, stream, start, duration in launches:
        yield event(heads[number], 2 * device + 1, stream, start, duration)
    states = [head(state, {}) for state in ("Computing", "Communication(Not Overlapped)", "Free")]
    for device in devices:
        for state, start, end in _states(launches, device):
            yield event(states[state], 2 * device + 2, state, start, end - start)
    yield "]\n"


def _states(launches: Launches, device: int) -> Iterator[tuple[int, int, int]]:
    """Stretches in which the device computed (0), only communicated (1) or was free (2)."""
    import numpy as np

    tasks = np.frombuffer(launches.cells, np.int64).reshape(-1, 5)
    numbers, _, _, starts, durations = tasks[tasks[:, 1] == device].T
    ends = starts + durations
    computes = np.array([kernel.core not in COMMUNICATION_CORES for kernel in launches.kernels])[numbers]
    times = np.unique(np.concatenate([starts, ends]))
    states = np.full(len(times), 2)
    for state, which in ((1, ~computes), (0, computes)):
        begun, ended = (np.searchsorted(np.sort(edges[which]), times, "right") for edges in (starts, ends))
        states[begun > ended] = state
    changes = np.flatnonzero(np.diff(states, prepend=-1))
    return zip(states[changes].tolist(), times[changes].tolist(), times[changes[1:]].tolist(), strict=False)
