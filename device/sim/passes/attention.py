"""Makes one kernel of softmax(Q K) V, with its scale and mask and the moves that split and join heads."""

from math import prod

from ..chips import Chip
from .links import Links
from .lowering import ATTENTION
from .unit import CompileSettings, Step, Unit

_SCORE_STEPS = frozenset({"Add", "Div", "Mul", "Sub", "Where"})
_MOVES = frozenset({"Reshape", "Transpose"})


def fuse_attention(unit: Unit, settings: CompileSettings, chip: Chip) -> Unit:
    links = Links(unit)
    for step in unit.steps:
        if step.type == "Softmax":
            _fuse(step, links)
    return unit.rewritten(links.steps())


def _fuse(softmax: Step, links: Links) -> None:
    values = links.unit.values
    shape = values[softmax.outputs[0]].shape
    if len(shape) < 3 or softmax.attributes.get("axis", -1) not in (-1, len(shape) - 1):
        return
    scores, context = _steps_from_scores(softmax.inputs[0], links), _steps_to_context(softmax, links)
    if not scores or not context:
        return
    parts = [*scores, softmax, *context]
    operands = [*scores[0].inputs, context[-1].inputs[1]]
    if any(values[name].is_weight or len(values[name].shape) != len(shape) for name in operands):
        return
    query, key, value = (values[name].shape for name in operands)
    if query[:-2] != shape[:-2] or key[:-2] != value[:-2] or (key[0], query[-1]) != (shape[0], value[-1]):
        return  # the kernel has one batch, one width and as many keys as values
    attributes = {
        "batch": shape[0],
        "heads": prod(shape[1:-2]),
        "kv_heads": prod(value[1:-2]),
        "head_dim": query[-1],
    }
    inside = {name for part in parts for name in part.outputs}
    masks = [name for step in scores[1:] for name in step.inputs if name not in inside]
    inputs = [_before_heads(name, parts, links) for name in operands]
    inputs += [name for name in masks if values[name].size > 1]
    last = context[-1]
    while (move := links.only_reader(last.outputs[0])) and move.type in _MOVES:
        parts.append(last := move)
    links.merge(parts, Step(softmax.name, ATTENTION, tuple(inputs), last.outputs, attributes))


def _steps_from_scores(name: str, links: Links) -> list[Step]:
    """The product of queries and keys, and what scales and masks it. Empty if there is none."""
    step = links.private_writer(name)
    if step is None or step.type == "MatMul":
        return [step] if step and len(step.inputs) == 2 else []
    values = links.unit.values
    for source in step.inputs if step.type in _SCORE_STEPS else ():
        if values[source].shape == values[name].shape and (found := _steps_from_scores(source, links)):
            return [*found, step]
    return []


def _steps_to_context(softmax: Step, links: Links) -> list[Step]:
    """The product with the values, after PyTorch's guard against rows that are masked in full."""
    weights = softmax.outputs[0]
    guard = links.readers[weights]
    if [step.type for step in guard] == ["IsNaN", "Where"] and len(links.activations(guard[1])) == 2:
        weights = guard[1].outputs[0]
    else:
        guard = []
    product = links.only_reader(weights)
    if product and product.type == "MatMul" and len(product.inputs) == 2 and product.inputs[0] == weights:
        return [*guard, product]
    return []


def _before_heads(name: str, parts: list[Step], links: Links) -> str:
    """Follows an operand back through moves and scaling, which it adds to `parts`."""
    while (step := links.private_writer(name)) and len(sources := links.activations(step)) == 1:
        constants = [links.unit.values[other] for other in step.inputs if other not in sources]
        scales = step.type in ("Mul", "Div") and all(constant.size == 1 for constant in constants)
        if step.type not in _MOVES and not scales:
            break
        parts.append(step)
        name = sources[0]
    return name
