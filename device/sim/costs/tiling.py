"""How a kernel is cut into tiles and spread over the cores."""

from ..chips import Chip
from ..kernel import Kernel, Tiling


def tile(kernel: Kernel, chip: Chip) -> Tiling:
    size = sum(output.size for output in kernel.outputs)
    return Tiling(chip.vector_cores, 1, (1, size), (-(-size // chip.vector_cores),))
