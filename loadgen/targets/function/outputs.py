"""A function's output as the bytes of the accuracy log."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ....device.graph.tensor import TensorSpec

OPAQUE = "bytes"  # the type of an output that is not numbers
REPLY = TensorSpec("reply", OPAQUE, (-1,))
"""The one output of an LLM server."""
JOINED = " + "  # between the names of outputs that cannot be told apart in the log
_Layout = tuple[TensorSpec, ...]


class OutputWatcher:
    """Converts outputs and, once asked to, learns their names, types and shapes, which the log lacks."""

    def __init__(self, learnt: Iterable[Iterable[TensorSpec]] = ()) -> None:
        """`learnt` has the `specs` of other watchers."""
        self.is_watching = False
        self._layouts: set[_Layout] = set(map(tuple, learnt))

    def __call__(self, output: Any) -> bytes:
        parts = _parts(output, "")
        if self.is_watching:
            self._layouts.add(tuple(_spec(name, part) for name, part in parts))
        return b"".join(part if isinstance(part, bytes) else part.tobytes() for _, part in parts)

    def specs(self) -> list[TensorSpec]:
        """Outputs that the log cannot be split into count as one row, or as bytes if their types differ."""
        if specs := _common_layout(list(self._layouts)):
            unnamed = [f"output {at}" if len(specs) > 1 else "output" for at in range(len(specs))]
            return [replace(spec, name=spec.name or name) for spec, name in zip(specs, unnamed, strict=True)]
        every = [spec for layout in sorted(self._layouts, key=str) for spec in layout]
        dtypes = {spec.dtype for spec in every}
        name = JOINED.join(dict.fromkeys(spec.name for spec in every if spec.name)) or "output"
        return [TensorSpec(name, dtypes.pop() if len(dtypes) == 1 else OPAQUE, (-1,))]


def _spec(name: str, part: Any) -> TensorSpec:
    if isinstance(part, bytes):
        return TensorSpec(name, OPAQUE, (-1,))
    return TensorSpec(name, part.dtype.name, part.shape)


def _common_layout(layouts: list[_Layout]) -> list[TensorSpec]:
    """Empty unless the layouts differ in one length at most, such as a count of detections. It becomes -1."""
    kinds = {tuple((spec.name, spec.dtype, len(spec.shape)) for spec in layout) for layout in layouts}
    if len(kinds) != 1 or any(spec.dtype == OPAQUE for spec in layouts[0]):
        return []
    specs, varying = [], set()
    for versions in zip(*layouts, strict=True):
        axes = list(zip(*(spec.shape for spec in versions), strict=True))
        varying |= {sizes for sizes in axes if len(set(sizes)) > 1}
        specs.append(
            replace(versions[0], shape=tuple(-1 if sizes in varying else sizes[0] for sizes in axes))
        )
    return specs if len(varying) <= 1 and all(spec.shape.count(-1) <= 1 for spec in specs) else []


def _parts(output: Any, name: str) -> list[tuple[str, Any]]:
    """Arrays of numbers, and bytes for whatever else there is, each named by the keys that lead to it."""
    if output is None:
        return []
    if isinstance(output, bytes | bytearray | memoryview):
        return [(name, bytes(output))]
    if isinstance(output, str):
        return [(name, output.encode(errors="backslashreplace"))]
    if isinstance(output, Mapping):
        try:
            return [(name, json.dumps(output).encode())]
        except TypeError:
            return _keyed_parts(output.items(), name)
    import numpy as np

    if isinstance(output, list | tuple):
        # One array, so that [0, 0.5] has one type.
        if all(isinstance(item, int | float) for item in output):
            return _array_parts(np.asarray(output), output, name) if output else []
        if all(isinstance(item, np.number) and type(item) is type(output[0]) for item in output):
            return [(name, np.asarray(output))]
        if hasattr(output, "_fields"):
            return _keyed_parts(zip(output._fields, output, strict=True), name)
        return [part for item in output for part in _parts(item, name)]
    if hasattr(output, "detach"):  # a torch tensor, on any device
        output = output.detach().cpu()
        output = (output.float() if str(output.dtype) == "torch.bfloat16" else output).numpy()
    return _array_parts(np.asarray(output), output, name)


def _keyed_parts(items: Iterable[tuple[Any, Any]], name: str) -> list[tuple[str, Any]]:
    return [part for key, value in items for part in _parts(value, f"{name}.{key}" if name else str(key))]


def _array_parts(array: Any, output: Any, name: str) -> list[tuple[str, Any]]:
    if array.dtype.kind in "OU" and array.ndim and not isinstance(output, list | tuple):
        return _parts(array.tolist(), name)
    if array.dtype.kind == "O":
        raise TypeError(
            f"the accuracy log cannot hold a {type(output).__name__}: "
            "return bytes, text, numbers, arrays or tensors"
        )
    return [(name, array if array.dtype.kind in "biufc" and array.dtype.isnative else bytes(array.tobytes()))]
