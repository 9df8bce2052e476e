"""A simulated AscendCL, and the programs that it loads in place of .om files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import NpubenchError
from .._core import ffi, lib
from ..base import Clock
from ..runtime import Runtime

MAX_DEVICES = 64

# Gets the batch size, and the device's memory for that many samples of each input and each output.
Compute = Callable[[int, Sequence[memoryview], Sequence[memoryview]], None]


@dataclass(frozen=True)
class Program:
    input_bytes: Sequence[int]  # of one sample
    output_bytes: Sequence[int]
    compute_ns: Mapping[int, int]  # by gear
    weight_bytes: int = 0
    workspace_bytes: int = 0

    def to_bytes(self) -> bytes:
        """The format that program.h describes."""
        lines = [
            "npubench-program 1",
            f"weights {self.weight_bytes}",
            f"workspace {self.workspace_bytes}",
            *(f"input {size}" for size in self.input_bytes),
            *(f"output {size}" for size in self.output_bytes),
            *(f"gear {batch} {time}" for batch, time in sorted(self.compute_ns.items())),
        ]
        return "".join(f"{line}\n" for line in lines).encode()


class Simulator(Runtime):
    """A machine of identical devices. A process has one open at a time."""

    def __init__(
        self,
        clock: Clock,
        *,
        devices: int,
        memory_bytes: int,
        link_bytes_per_second: float,
        copy_overhead_ns: int,
        launch_overhead_ns: int,
        computes: tuple[Program, Compute] | None = None,
        jitter: float = 0,
        jitter_seed: int = 0,
    ) -> None:
        self._callback = _wrap(*computes) if computes else ffi.NULL
        options = {
            "clock": clock.pointer,
            "device_count": devices,
            "memory_bytes": memory_bytes,
            "link_bytes_per_second": link_bytes_per_second,
            "copy_overhead_ns": copy_overhead_ns,
            "launch_overhead_ns": launch_overhead_ns,
            "compute": self._callback,
            "jitter": jitter,
            "jitter_seed": jitter_seed,
        }
        if not (0 < devices <= MAX_DEVICES and link_bytes_per_second > 0):
            raise ValueError(f"a simulator needs 1 to {MAX_DEVICES} devices and a link that moves bytes")
        if not 0 <= jitter < 1:
            raise ValueError(f"jitter must be from 0 to below 1, not {jitter}")
        table = lib.nb_sim_open(ffi.new("nb_sim_options *", options))
        if not table:
            raise NpubenchError("another simulated device is open in this process: close it first")
        super().__init__(table, clock)

    def close(self) -> None:
        if self.table:
            self.table = ffi.NULL
            lib.nb_sim_close()


def _wrap(program: Program, compute: Compute) -> Any:
    sizes = [*program.input_bytes, *program.output_bytes]
    inputs = len(program.input_bytes)
    reasons = [ffi.new("char[]", b"it was interrupted")]  # kept, as C reads one after the callback returns

    def call(batch: int, tensors: Any) -> Any:
        views = [memoryview(ffi.buffer(tensors[i], size * batch)) for i, size in enumerate(sizes)]
        compute(batch, views[:inputs], views[inputs:])
        return ffi.NULL

    def explain(kind: type[BaseException], error: BaseException, _traceback: object) -> Any:
        reasons.append(ffi.new("char[]", (str(error) or kind.__name__).encode(errors="replace")))
        return reasons[-1]

    return ffi.callback("nb_sim_compute", call, error=reasons[0], onerror=explain)
