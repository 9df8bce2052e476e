"""Outputs as the accuracy log holds them, and their shapes, which it does not."""

from collections.abc import Mapping
from typing import Any

from .....device.graph.tensor import TensorSpec, with_open_axes
from ...function.outputs import OPAQUE


class KeptOutputs:
    def __init__(self) -> None:
        self.shapes: dict[int, tuple[tuple[int, ...], ...]] = {}
        """By sample."""
        self._first: list[TensorSpec] = []

    def keep_first(self, outputs: Mapping[str, Any]) -> None:
        self._first = self._first or [
            TensorSpec(name, OPAQUE, (-1,))
            if isinstance(each, bytes)
            else TensorSpec(name, each.dtype.name, each.shape)
            for name, each in outputs.items()
        ]
        self.shapes[0] = shapes_of(outputs)

    def specs(self) -> list[TensorSpec]:
        """An axis that has varied is -1."""
        return list(with_open_axes(self._first, list(set(self.shapes.values()))))


def shapes_of(outputs: Mapping[str, Any]) -> tuple[tuple[int, ...], ...]:
    return tuple((len(each),) if isinstance(each, bytes) else each.shape for each in outputs.values())


def data_of(outputs: Mapping[str, Any]) -> bytes:
    return b"".join(each if isinstance(each, bytes) else each.tobytes() for each in outputs.values())
