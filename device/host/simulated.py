"""Compiles a model into what a simulated chip loads: a program with a gear for each batch size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...errors import UsageError
from ...native.sim import Program
from ..graph.model import Model
from ..sim.chips import Chip
from ..sim.passes import CompileSettings
from .cache import Cache
from .cost_model import COST_MODEL, COSTS_FILE, prediction_of
from .machine import HostMachine
from .task import Compiled, Failed, Task


@dataclass(frozen=True)
class Build:
    program: Program
    costs: Mapping[int, bytes]  # each gear's costs.json
    warnings: tuple[str, ...]
    precision: str  # as in Prediction


def gears_up_to(batch: int) -> list[int]:
    """The powers of two below `batch`, and `batch` itself."""
    return [*(1 << power for power in range((batch - 1).bit_length())), batch]


def build_program(
    model: Model,
    batch: int,
    settings: CompileSettings,
    chip: Chip,
    cache: Cache,
    on_stage: Callable[[str], None] | None = None,
) -> Build:
    """For batches of up to `batch`. Raises the error of the largest gear that fails."""
    model.check_batch(batch)
    gears = [batch] if model.fixed_batch else gears_up_to(batch)
    with HostMachine(cache, on_progress=(lambda now: on_stage(str(now))) if on_stage else None) as machine:
        machine.submit(*(Task(model, gear, settings, chip, (COST_MODEL,)) for gear in gears))
        outcomes = machine.wait()
    compiled: dict[int, Compiled] = {}
    for outcome in reversed(outcomes):
        if isinstance(outcome, Failed):
            raise outcome.error
        compiled[outcome.task.batch] = outcome
    for spec in (*model.inputs, *model.outputs):
        if spec.dtype == "object" or spec.nbytes <= 0:
            raise UsageError(
                f"{spec.name!r} of {model.name} is empty or holds no numbers, so it cannot be copied to or "
                "from a device: use --device cpu"
            )
    predictions = {gear: prediction_of(each) for gear, each in compiled.items()}
    program = Program(
        input_bytes=[spec.nbytes for spec in model.inputs],
        output_bytes=[spec.nbytes for spec in model.outputs],
        compute_ns={gear: each.predicted_ns for gear, each in predictions.items()},
        weight_bytes=max(each.weight_bytes for each in predictions.values()),
        workspace_bytes=max(each.workspace_bytes for each in predictions.values()),
    )
    costs = {gear: compiled[gear].entry.files[COSTS_FILE] for gear in gears}
    warnings = (*compiled[batch].warnings, *filter(None, [cache.warning]))
    return Build(program, costs, warnings, predictions[batch].precision)
