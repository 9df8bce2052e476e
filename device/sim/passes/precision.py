"""Gives every float the device's precision. Inputs and outputs keep their types, so they are cast."""

from dataclasses import replace

from ..chips import Chip
from .lowering import MATRIX_KERNELS
from .simplify import FLOATS
from .unit import CompileSettings, Step, Unit, Value, new_name

_BYTES = ("int8", "uint8")


def set_precision(unit: Unit, settings: CompileSettings, chip: Chip) -> Unit:
    floats = "fp16" if settings.precision == "int8" else settings.precision
    values = {
        name: replace(value, dtype=floats) if value.dtype in FLOATS else value
        for name, value in unit.values.items()
    }
    read = {name for step in unit.steps for name in step.inputs}
    written = {name for step in unit.steps for name in step.outputs}
    inner: dict[str, str] = {}
    first, last = [], []
    for name in dict.fromkeys(unit.inputs + unit.outputs):
        if values[name] == unit.values[name]:
            continue
        inner[name] = cast = new_name(values, f"{name}.{floats}")
        values[cast], values[name] = values[name], unit.values[name]
        if name in written:
            last.append(Step(f"{name}.cast", "Cast", (cast,), (name,)))
        elif name in read:
            first.append(Step(cast, "Cast", (name,), (cast,)))

    def renamed(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(inner.get(name, name) for name in names)

    steps = [replace(step, inputs=renamed(step.inputs), outputs=renamed(step.outputs)) for step in unit.steps]
    steps = _quantise([*first, *steps, *last], values, every_layer=settings.precision == "int8")
    return unit.rewritten(_needed(steps, unit.outputs), values)


def _quantise(steps: list[Step], values: dict[str, Value], *, every_layer: bool) -> list[Step]:
    """Layers with int8 weights take int8 inputs, and scale their results back as they write them."""
    quantised = {step.outputs[0]: step.inputs[0] for step in steps if step.type == "AscendDequant"}
    result = []
    for step in steps:
        if step.type not in MATRIX_KERNELS or values[step.inputs[0]].dtype not in FLOATS:
            result.append(step)
            continue
        source, weight = step.inputs[:2]
        if not values[weight].is_weight or not (every_layer or values[weight].dtype in _BYTES):
            result.append(step)
            continue
        if source not in quantised:
            quantised[source] = name = new_name(values, f"{source}.int8")
            values[name] = replace(values[source], dtype="int8")
            result.append(Step(name, "AscendQuant", (source,), (name,)))
        if weight not in quantised:  # a copy, as an embedding may share the weight
            quantised[weight] = name = new_name(values, f"{weight}.int8")
            values[name] = replace(values[weight], dtype="int8")
        inputs = (quantised[source], quantised[weight], *step.inputs[2:])
        result.append(replace(step, inputs=inputs, fused=("AscendDequant",)))
    return result


def _needed(steps: list[Step], outputs: tuple[str, ...]) -> list[Step]:
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            kept.append(step)
            wanted.update(step.inputs)
    return kept[::-1]
