"""From a kernel's work to its time."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from ..chips import Chip
from ..kernel import Kernel
from .tiling import tile


@dataclass(frozen=True)
class Cost:
    duration_ns: int
    pipes_ns: Mapping[str, int]  # they overlap, so they do not add up to the duration
    core: str  # msprof's Task Type
    blocks: int
    flops: int  # matrix arithmetic, without padding
    memory_bytes: int
    l2_bytes: int
    has_rule: bool  # if not, it was priced by its bytes alone


def cost(kernel: Kernel, chip: Chip) -> Cost:
    operands = kernel.inputs + kernel.outputs
    memory = sum(operand.stored_bytes for operand in operands if not operand.in_l2)
    cached = sum(operand.stored_bytes for operand in operands if operand.in_l2)
    depth = 0
    if "Conv" in kernel.type:
        depth = prod(kernel.inputs[1].shape[1:])
    elif "matmul" in kernel.type.lower():
        depth = kernel.inputs[0].shape[-1]
    flops = 2 * depth * kernel.outputs[0].size
    pipes = {
        "mac": round(1e9 * flops / chip.fp16_flops_per_second),
        "mte2": round(1e9 * memory / chip.memory_bytes_per_second),
    }
    duration = chip.kernel_overhead_ns + max(pipes.values())
    core = "AI_CORE" if flops else "AI_VECTOR_CORE"
    return Cost(duration, pipes, core, tile(kernel, chip).blocks, flops, memory, cached, True)
