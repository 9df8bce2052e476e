"""Builds a graph layer by layer, without the onnx package."""

from collections.abc import Sequence
from typing import Any

from .ir import Graph, Node, Shape, Tensor

OPSET = 17


class Builder:
    """Each method adds a layer and returns the name of its result."""

    def __init__(self, name: str, batch: int) -> None:
        self.name = name
        self.batch = batch
        self._inputs: list[str] = []
        self._nodes: list[Node] = []
        self._tensors: dict[str, Tensor] = {}

    def finish(self, *outputs: str) -> Graph:
        inputs, nodes = tuple(self._inputs), tuple(self._nodes)
        return Graph(self.name, self.batch, OPSET, inputs, outputs, nodes, self._tensors)

    def shape(self, x: str) -> Shape:
        return self._tensors[x].shape

    def input(self, name: str, dtype: str, sample_shape: Shape) -> str:
        self._inputs.append(name)
        return self._add(name, Tensor(dtype, (self.batch, *sample_shape[1:])))

    def weight(self, name: str, *shape: int) -> str:
        return self._add(name, Tensor("float32", shape, constant=True))

    def scalar(self, value: float, dtype: str = "float32") -> str:
        return self._small(Tensor(dtype, (), constant=True, values=(value,)))

    def integers(self, *values: int) -> str:
        return self._small(Tensor("int64", (len(values),), constant=True, values=values))

    def node(self, op: str, name: str, inputs: Sequence[str], shape: Shape = (), **attributes: Any) -> str:
        """Any operator with one float result, by default in the shape of its first input."""
        self._nodes.append(Node(op, name, tuple(inputs), (name,), attributes))
        return self._add(name, Tensor("float32", shape or self.shape(inputs[0])))

    def conv(self, name: str, x: str, channels: int, kernel: int, stride: int, pad: int, bias: bool) -> str:
        inputs = [x, self.weight(f"{name}.weight", channels, self.shape(x)[1], kernel, kernel)]
        if bias:
            inputs.append(self.weight(f"{name}.bias", channels))
        return self._window("Conv", name, inputs, channels, kernel, stride, pad)

    def max_pool(self, name: str, x: str, kernel: int, stride: int, pad: int) -> str:
        return self._window("MaxPool", name, [x], self.shape(x)[1], kernel, stride, pad)

    def batch_norm(self, name: str, x: str) -> str:
        parts = ("weight", "bias", "running_mean", "running_var")
        weights = [self.weight(f"{name}.{part}", self.shape(x)[1]) for part in parts]
        return self.node("BatchNormalization", name, [x, *weights])

    def layer_norm(self, name: str, x: str) -> str:
        weights = [self.weight(f"{name}.{part}", self.shape(x)[-1]) for part in ("weight", "bias")]
        return self.node("LayerNormalization", name, [x, *weights], axis=-1, epsilon=1e-12)

    def matmul(self, name: str, left: str, right: str) -> str:
        return self.node("MatMul", name, [left, right], (*self.shape(left)[:-1], self.shape(right)[-1]))

    def linear(self, name: str, x: str, width: int) -> str:
        product = self.matmul(f"{name}.matmul", x, self.weight(f"{name}.weight", self.shape(x)[-1], width))
        return self.node("Add", name, [product, self.weight(f"{name}.bias", width)])

    def embedding(self, name: str, indices: str, rows: int, width: int) -> str:
        table = self.weight(f"{name}.weight", rows, width)
        return self.node("Gather", name, [table, indices], (*self.shape(indices), width))

    def gelu(self, name: str, x: str) -> str:
        """Spelled out as exporters do: this opset has no Gelu."""
        y = self.node("Div", f"{name}.div", [x, self.scalar(2**0.5)])
        y = self.node("Erf", f"{name}.erf", [y])
        y = self.node("Add", f"{name}.add", [y, self.scalar(1.0)])
        y = self.node("Mul", f"{name}.mul", [x, y])
        return self.node("Mul", name, [y, self.scalar(0.5)])

    def reshape(self, name: str, x: str, *sample_axes: int) -> str:
        # A 0 copies the input's axis, so the written model takes any batch size.
        return self.node("Reshape", name, [x, self.integers(0, *sample_axes)], (self.batch, *sample_axes))

    def transpose(self, name: str, x: str, *order: int) -> str:
        return self.node("Transpose", name, [x], tuple(self.shape(x)[axis] for axis in order), perm=order)

    def _window(
        self, op: str, name: str, inputs: list[str], channels: int, kernel: int, stride: int, pad: int
    ) -> str:
        sides = ((side + 2 * pad - kernel) // stride + 1 for side in self.shape(inputs[0])[2:])
        window = {"kernel_shape": (kernel,) * 2, "strides": (stride,) * 2, "pads": (pad,) * 4}
        return self.node(op, name, inputs, (self.batch, channels, *sides), **window)

    def _small(self, tensor: Tensor) -> str:
        return self._add(f"constant.{len(self._tensors)}", tensor)

    def _add(self, name: str, tensor: Tensor) -> str:
        assert name not in self._tensors, f"{name} is defined twice"
        self._tensors[name] = tensor
        return name
