"""A model's tensors as an allocation trace: one batch, run kernel by kernel."""

from ...allocator.trace import Trace
from ...allocator.trace_builder import TraceBuilder
from ..graph.model import Model
from ..graph.tensor import item_bytes
from .roofline import device_bytes, fuse


def trace_model(model: Model, batch: int) -> Trace:
    """Weights, inputs and outputs stay to the end. Any other tensor goes after its last reader."""
    model.check_batch(batch)
    graph = model.graph(batch)
    kernels, outputs = fuse(graph)
    last_read = {name: index for index, kernel in enumerate(kernels) for name in kernel.reads}
    builder = TraceBuilder()

    def allocate(name: str, owner: str) -> None:
        tensor = graph.tensors[name]
        is_copied = name in graph.inputs or name in outputs  # so it keeps the host's type
        if size := tensor.size * item_bytes(tensor.dtype) if is_copied else device_bytes(tensor):
            builder.allocate(name, size, owner=builder.owner(owner))

    weights = [name for name, tensor in graph.tensors.items() if tensor.constant]
    for name in weights:
        allocate(name, "weights")
    for name in graph.inputs:
        allocate(name, "inputs")
    kept = {*weights, *graph.inputs, *outputs}
    for index, kernel in enumerate(kernels):
        for name in sorted(kernel.writes):
            allocate(name, "outputs" if name in outputs else f"{kernel.node.op} {kernel.node.name}")
        for name in sorted(kernel.reads - kept):
            if last_read[name] == index:
                builder.free(name)

    trace = builder.finish(model.name, f"tensors of a batch of {batch}")
    trace.simulated = trace.is_static = True
    trace.inferred.append("Weights and activations are fp16, and elementwise operators are fused.")
    return trace
