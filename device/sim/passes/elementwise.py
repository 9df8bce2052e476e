"""Elementwise work joins the kernel before it, and so never leaves the core's own buffer."""

from dataclasses import replace

from ..chips import Chip
from .lowering import ELEMENTWISE_KERNELS, MATRIX_KERNELS
from .unit import CompileSettings, Step, Unit

_HOSTS = MATRIX_KERNELS | ELEMENTWISE_KERNELS


def fuse_elementwise(unit: Unit, settings: CompileSettings, chip: Chip) -> Unit:
    kernels: list[Step] = []
    writer: dict[str, int] = {}
    for step in unit.steps:
        # Only the writer of its last input runs late enough to see the others.
        index = max((writer[name] for name in step.inputs if name in writer), default=None)
        if index is not None and _can_join(kernels[index], step, unit):
            kernels[index] = _joined(kernels[index], step, unit)
        else:
            index = len(kernels)
            kernels.append(step)
        writer.update(dict.fromkeys(step.outputs, index))

    needed = {*unit.outputs, *(name for kernel in kernels for name in kernel.inputs)}
    return unit.rewritten(
        replace(kernel, outputs=tuple(name for name in kernel.outputs if name in needed))
        if kernel.fused
        else kernel
        for kernel in kernels
    )


def _can_join(kernel: Step, step: Step, unit: Unit) -> bool:
    return (
        step.type in ELEMENTWISE_KERNELS
        and kernel.type in _HOSTS
        and unit.values[step.outputs[0]].shape == unit.values[kernel.outputs[0]].shape
    )


def _joined(kernel: Step, step: Step, unit: Unit) -> Step:
    """Scalars become part of the code. The other new inputs follow the kernel's own."""
    inputs = [
        name
        for name in dict.fromkeys(step.inputs)
        if name not in kernel.inputs + kernel.outputs
        and not (unit.values[name].is_weight and unit.values[name].size == 1)
    ]
    return replace(
        kernel,
        inputs=(*kernel.inputs, *inputs),
        outputs=kernel.outputs + step.outputs,
        fused=(*kernel.fused, step.type),
    )
