"""A roofline: a kernel takes a fixed overhead, plus the longer of its arithmetic and its memory traffic."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ..graph.ir import Graph, Node, Tensor
from ..graph.operators import ELEMENTWISE, MEMORY_BOUND, SELECTIONS, VIEWS, matrix_flops
from ..graph.tensor import item_bytes
from .chips import Chip

# Both are set from Huawei's published ResNet-18, ResNet-50 and BERT-base rates on the 310P3.
_CUBE_EFFICIENCY = 0.6
_ACTIVATION_MISS_RATE = 0.3  # the share of activation traffic that reaches memory; the rest stays on chip


@dataclass(frozen=True)
class Prediction:
    compute_ns: int  # one batch on the device, without copies or the chip's launch overhead
    weight_bytes: int
    workspace_bytes: int  # the peak of live activations, without the model's inputs and outputs
    warnings: tuple[str, ...] = ()


@dataclass
class Kernel:
    node: Node  # the first of those fused into it
    reads: set[str]
    writes: set[str]


def predict(graph: Graph, chip: Chip) -> Prediction:
    kernels, outputs = fuse(graph)
    times = [_kernel_ns(graph, kernel, chip) for kernel in kernels]
    return Prediction(
        compute_ns=round(max(sum(times), chip.kernel_overhead_ns)),
        weight_bytes=sum(device_bytes(tensor) for tensor in graph.tensors.values() if tensor.constant),
        workspace_bytes=_peak_live_bytes(graph, kernels, outputs),
        warnings=_warn_of_unknown_operators(graph, kernels, times),
    )


def device_bytes(tensor: Tensor) -> int:
    """The device computes in fp16."""
    return tensor.size * (2 if tensor.dtype in ("float32", "float64") else item_bytes(tensor.dtype))


def fuse(graph: Graph) -> tuple[list[Kernel], set[str]]:
    """The kernels, and the buffers that hold the model's outputs.

    Views cost nothing, and elementwise work joins the kernel that produces the last of its inputs.
    """
    kernels: list[Kernel] = []
    producer: dict[str, int] = {}
    viewed: dict[str, str] = {}
    for node in graph.nodes:
        reads = [viewed.get(name, name) for name in node.inputs if name]
        if node.op in VIEWS:
            viewed.update(dict.fromkeys(filter(None, node.outputs), reads[0]))
            continue
        index = max((producer[name] for name in reads if name in producer), default=None)
        if index is None or node.op not in ELEMENTWISE:
            index = len(kernels)
            kernels.append(Kernel(node, set(), set()))
        kernel = kernels[index]
        kernel.reads.update(name for name in reads if name not in kernel.writes)
        kernel.writes.update(filter(None, node.outputs))
        producer.update(dict.fromkeys(kernel.writes, index))

    outputs = {viewed.get(name, name) for name in graph.outputs}
    needed = outputs.union(*(kernel.reads for kernel in kernels))
    for kernel in kernels:
        kernel.writes &= needed
    return kernels, outputs


def _kernel_ns(graph: Graph, kernel: Kernel, chip: Chip) -> float:
    node = kernel.node
    traffic = 0.0
    for name in sorted(kernel.reads | kernel.writes):  # sorted, so that the sum repeats exactly
        tensor = graph.tensors[name]
        moved = device_bytes(tensor)
        if node.op in SELECTIONS and name in kernel.reads and name not in node.inputs[1:]:
            moved = min(moved, device_bytes(graph.tensors[node.outputs[0]]))
        traffic += moved if tensor.constant else moved * _ACTIVATION_MISS_RATE
    arithmetic_seconds = matrix_flops(graph, node) / (chip.fp16_flops_per_second * _CUBE_EFFICIENCY)
    return chip.kernel_overhead_ns + 1e9 * max(arithmetic_seconds, traffic / chip.memory_bytes_per_second)


def _peak_live_bytes(graph: Graph, kernels: Sequence[Kernel], outputs: set[str]) -> int:
    last_read: Mapping[str, int] = {name: index for index, k in enumerate(kernels) for name in k.reads}
    changes = [0] * (len(kernels) + 1)
    for index, kernel in enumerate(kernels):
        for name in kernel.writes - outputs:
            size = device_bytes(graph.tensors[name])
            changes[index] += size
            changes[last_read[name] + 1] -= size
    return max(accumulate(changes))


def _warn_of_unknown_operators(
    graph: Graph, kernels: Sequence[Kernel], times: Sequence[float]
) -> tuple[str, ...]:
    unknown: Counter[str] = Counter()
    for kernel, time in zip(kernels, times, strict=True):
        op = kernel.node.op
        if op not in ELEMENTWISE and op not in MEMORY_BOUND and not matrix_flops(graph, kernel.node):
            unknown[op] += round(time)
    if not unknown:
        return ()
    return (
        f"the simulator has no cost rule for {', '.join(sorted(unknown))} and counts only the bytes moved "
        f"({unknown.total() / sum(times):.0%} of the predicted time), so a real chip may be much slower",
    )
