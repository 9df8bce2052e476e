"""Kernel tables as Chrome trace events, for a profile that has no timeline of its own."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...records.msprof import Task, Tensor, read_tasks


def table_events(tables: Sequence[Path]) -> Iterator[bytes]:
    """A process for each device and a thread for each stream. A row without a start gets no `ts`."""
    separator = "["
    for table in tables:
        for task in read_tasks(table):
            yield (separator + _event(task)).encode()
            separator = ","
    yield b"]"


def _event(task: Task) -> str:
    args = {
        "type": task.type,
        "core": task.core,
        "blocks": task.blocks,
        "inputs": _described(task.inputs),
        "outputs": _described(task.outputs),
    }
    event = {
        "ph": "X",
        "name": task.name,
        "cat": "kernel",
        "pid": "Ascend Hardware" + ("" if task.device is None else f" (NPU {task.device})"),
        "tid": "Tasks" if task.stream is None else f"Stream {task.stream}",
        "args": {key: value for key, value in args.items() if value},
    }
    # Written as text, because a float cannot hold nanoseconds since the epoch.
    start = "" if task.start_ns is None else f',"ts":{task.start_ns}e-3'
    return f'{json.dumps(event)[:-1]}{start},"dur":{task.duration_ns}e-3}}'


def _described(tensors: Sequence[Tensor]) -> str:
    return "; ".join(f"{tensor.dtype}{list(tensor.shape)} {tensor.layout}".strip() for tensor in tensors)
