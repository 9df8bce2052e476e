"""Turns a model into the program that a simulated chip runs."""

from ...errors import UsageError
from ...native.sim import Program
from ..graph.model import Model
from .chips import Chip
from .roofline import predict


def gears_up_to(batch: int) -> list[int]:
    """The powers of two below `batch`, and `batch` itself."""
    return [*(1 << power for power in range((batch - 1).bit_length())), batch]


def build_program(model: Model, chip: Chip, batch: int) -> tuple[Program, tuple[str, ...]]:
    """The program for batches of up to `batch`, and warnings about its predicted times."""
    model.check_batch(batch)
    gears = [batch] if model.fixed_batch else gears_up_to(batch)
    # The largest first, so that an error names the batch that the user asked for.
    predictions = {gear: predict(model.graph(gear), chip) for gear in reversed(gears)}
    for spec in (*model.inputs, *model.outputs):
        if spec.dtype == "object" or spec.nbytes <= 0:
            raise UsageError(
                f"{spec.name!r} of {model.name} is empty or holds no numbers, so it cannot be copied to or "
                "from a device: use --device cpu"
            )
    program = Program(
        input_bytes=[spec.nbytes for spec in model.inputs],
        output_bytes=[spec.nbytes for spec in model.outputs],
        compute_ns={gear: prediction.compute_ns for gear, prediction in predictions.items()},
        weight_bytes=max(prediction.weight_bytes for prediction in predictions.values()),
        workspace_bytes=max(prediction.workspace_bytes for prediction in predictions.values()),
    )
    return program, predictions[batch].warnings
