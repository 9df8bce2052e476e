"""The executor: runs a model on devices through a table of AscendCL functions. See docs/executor.md."""

from collections.abc import Sequence
from typing import Any

from ...errors import NpubenchError
from .._core import ffi, lib
from ..base import Clock
from ..issue import NativeSystem
from ..log import field_names
from ..pool import POLICIES

_LONGEST_WAIT_NS = 2**63 - 1


class DeviceMemoryError(NpubenchError):
    """The model or its buffers do not fit in the device's memory."""


class Runtime:
    """An initialised AscendCL, and the clock that its devices run on."""

    def __init__(self, table: Any, clock: Clock) -> None:
        self.table = table
        self.clock = clock


class Executor(NativeSystem):
    """Close it before its runtime. A failure during a test goes to that test; any other is raised."""

    def __init__(
        self,
        runtime: Runtime,
        model: bytes,
        *,
        devices: Sequence[int],
        streams: int,
        batch: int,
        batch_wait_ns: int,
        has_outputs: bool,
        allocator: str = "ge",
    ) -> None:
        contents = ffi.from_buffer(model)
        ids = ffi.new("int32_t[]", list(devices))
        options = {
            "acl": runtime.table,
            "clock": runtime.clock.pointer,
            "model": contents,
            "model_bytes": len(model),
            "devices": ids,
            "device_count": len(ids),
            "streams": streams,
            "batch": batch,
            "batch_wait_ns": min(batch_wait_ns, _LONGEST_WAIT_NS),
            "has_outputs": has_outputs,
            "allocator": POLICIES[allocator],
        }
        self._executor = lib.nb_executor_open(ffi.new("nb_executor_options *", options))
        if not self._executor:
            raise MemoryError
        if failure := self._failure():
            self.close()
            raise failure
        super().__init__(lib.nb_executor_system(self._executor), runtime.clock)
        count = lib.nb_executor_input_count(self._executor)
        self.input_bytes: list[int] = [lib.nb_executor_input_bytes(self._executor, i) for i in range(count)]

    def allocations(self) -> list[list[int]]:
        """The device memory that it holds, as the fields of one memory record for each block."""
        count = ffi.new("size_t *")
        blocks = lib.nb_executor_allocations(self._executor, count)
        names = field_names("memory")
        return [[getattr(blocks[index], name) for name in names] for index in range(count[0])]

    def load(self, indices: Sequence[int]) -> None:
        """Makes room for these samples in pinned memory, in place of any others."""
        if not self._executor:
            raise NpubenchError("the device is closed")
        lib.nb_executor_load(self._executor, list(indices), len(indices))
        if failure := self._failure():
            raise failure

    def write_sample(self, index: int, inputs: Sequence[Any]) -> None:
        """Fills a loaded sample from one contiguous buffer for each of the model's inputs."""
        buffers = [ffi.from_buffer(contents) for contents in inputs]
        if (sizes := [len(buffer) for buffer in buffers]) != self.input_bytes:
            raise NpubenchError(f"sample {index} has {sizes} bytes, and the model takes {self.input_bytes}")
        for position, buffer in enumerate(buffers):
            row = self._executor and lib.nb_executor_sample_input(self._executor, index, position)
            if not row:
                raise NpubenchError(f"sample {index} is not loaded")
            ffi.memmove(row, buffer, len(buffer))

    def unload(self) -> None:
        """Drops the loaded samples, and any that wait or are in flight."""
        self._clean_up(lib.nb_executor_unload)

    def close(self) -> None:
        try:
            self._clean_up(lib.nb_executor_close)
        finally:
            if self._executor:
                lib.nb_executor_free(self._executor)
                self._executor = ffi.NULL

    def _clean_up(self, call: Any) -> None:
        if not self._executor:
            return
        was_reported = self._failure() is not None
        call(self._executor)
        if not was_reported and (failure := self._failure()):
            raise failure

    def _failure(self) -> NpubenchError | None:
        error = lib.nb_executor_error(self._executor)
        if not error:
            return None
        is_memory = lib.nb_executor_ran_out_of_device_memory(self._executor)
        return (DeviceMemoryError if is_memory else NpubenchError)(ffi.string(error).decode(errors="replace"))
