"""Finds which integers are legal in a model's inputs."""

from collections import defaultdict
from collections.abc import Iterator

import onnx

# Their results hold all the values of their first input, unchanged.
_REARRANGERS = frozenset(
    {"Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
# Their results hold at least some of them.
_CARRIERS = _REARRANGERS | {"Cast", "Gather", "Slice", "Split"}
_INDEX_TYPES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
# Their results have the shape of their first input.
_CONVERSIONS = frozenset({"Cast", "DequantizeLinear", "Identity", "QuantizeLinear"})
# For an operator and the position of its indices, the position of the table that they look up.
_TABLES = {
    ("Gather", 1): 0,
    ("GatherElements", 1): 0,
    ("GatherBlockQuantized", 1): 0,
    ("EmbedLayerNormalization", 0): 2,
    ("EmbedLayerNormalization", 1): 4,
}
_ALL_ONES = (1, 2)


class ValueRanges:
    """It needs no inferred shapes, so it also serves models that only ONNX Runtime can run."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._readers: defaultdict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        self._constant_shapes: dict[str, tuple[int, ...]] = {}
        self._main_nodes = graph.node
        self._index(graph)

    def of(self, name: str, dtype: str) -> tuple[int, int] | None:
        """High is exclusive. None if nothing in the graph limits this input."""
        if not dtype.startswith(("int", "uint", "bool")):
            return None
        uses = list(self._uses(name))
        # Zeros would hide tokens, or even a whole row. An unnamed mask shows itself as 1 - mask.
        if "mask" in name.lower() or any(self._inverts(node, position) for node, position in uses):
            return _ALL_ONES
        limits = [rows for node, position in uses if (rows := self._table_rows(node, position))]
        return (0, min(*limits, _count_non_negative(dtype))) if limits else None

    def table_rows(self, name: str) -> int | None:
        """The shortest table that all of this input is looked up in, on every run.

        `of` may be too strict, since it only has to give legal values. This refuses users' data, so it
        ignores lookups in a branch, and those of a part of the input.
        """
        holders, limits = {name}, []
        for node in self._main_nodes:  # ONNX lists a node after those that feed it
            for position in (place for place, source in enumerate(node.input) if source in holders):
                if rows := self._table_rows(node, position):
                    limits.append(rows)
                elif _keeps_every_value(node, position):
                    holders.add(node.output[0])
        return min(limits, default=None)

    def _index(self, graph: onnx.GraphProto) -> None:
        shapes = self._constant_shapes
        shapes.update((tensor.name, tuple(tensor.dims)) for tensor in graph.initializer)
        for node in graph.node:
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
            if node.op_type in _CONVERSIONS and node.input[0] in shapes:
                shapes[node.output[0]] = shapes[node.input[0]]
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self._index(attribute.g)
                elif node.op_type == "Constant" and attribute.HasField("t"):
                    shapes[node.output[0]] = tuple(attribute.t.dims)

    def _uses(self, name: str) -> Iterator[tuple[onnx.NodeProto, int]]:
        pending, seen = [name], {name, ""}
        while pending:
            for node, position in self._readers[pending.pop()]:
                yield node, position
                if node.op_type == "Concat" or (node.op_type in _CARRIERS and position == 0):
                    pending += set(node.output) - seen
                    seen.update(node.output)

    def _inverts(self, node: onnx.NodeProto, position: int) -> bool:
        return (node.op_type, position) == ("Sub", 1) and self._constant_shapes.get(node.input[0]) == ()

    def _table_rows(self, node: onnx.NodeProto, position: int) -> int | None:
        table = _TABLES.get((node.op_type, position))
        shape = None if table is None else self._constant_shapes.get(node.input[table])
        axis = next((item.i for item in node.attribute if item.name in ("axis", "gather_axis")), 0)
        return shape[axis] if shape and -len(shape) <= axis < len(shape) else None


def _keeps_every_value(node: onnx.NodeProto, position: int) -> bool:
    if node.op_type == "Cast":
        return any(item.name == "to" and item.i in _INDEX_TYPES for item in node.attribute)
    return node.op_type == "Concat" or (node.op_type in _REARRANGERS and position == 0)


def _count_non_negative(dtype: str) -> int:
    bits = int(dtype.removeprefix("u").removeprefix("int")) if dtype != "bool" else 1
    return 1 << (bits - dtype.startswith("int"))
