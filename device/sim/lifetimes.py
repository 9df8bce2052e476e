"""A model's tensors as an allocation trace: one batch, run kernel by kernel."""

from ...allocator.trace import Trace
from ...allocator.trace_builder import TraceBuilder
from ..graph.model import Model
from .chips import DEFAULT_CHIP, load_chip
from .passes import CompileSettings, run_passes


def trace_model(model: Model, batch: int) -> Trace:
    """Weights, inputs and outputs stay to the end. Any other tensor goes after its last reader."""
    model.check_batch(batch)
    settings = CompileSettings()
    unit = run_passes(model.graph(batch), settings, load_chip(DEFAULT_CHIP))
    outputs = set(map(unit.owner, unit.outputs))
    last_use = {
        unit.owner(name): index
        for index, step in enumerate(unit.steps)
        for name in step.inputs + step.outputs
    }
    sizes = {name: value.operand.stored_bytes for name, value in unit.values.items()}
    builder = TraceBuilder()

    def allocate(name: str, owner: str) -> None:
        if sizes[name]:
            builder.allocate(name, sizes[name], owner=builder.owner(owner))

    weights = [name for name, value in unit.values.items() if value.is_weight and not value.view_of]
    for name in weights:
        allocate(name, "weights")
    for name in unit.inputs:
        allocate(name, "inputs")
    kept = {*weights, *unit.inputs, *outputs}
    for index, step in enumerate(unit.steps):
        for name in step.outputs:
            allocate(name, "outputs" if name in outputs else f"{step.type} {step.name}")
        for name in sorted(set(map(unit.owner, step.inputs + step.outputs)) - kept):
            if last_use[name] == index and sizes[name]:
                builder.free(name)

    trace = builder.finish(model.name, f"tensors of a batch of {batch}")
    trace.simulated = trace.is_static = True
    trace.inferred.append(f"The tensors are those of a simulated {DEFAULT_CHIP}, in {settings.precision}.")
    return trace
