"""Kernels as a profiler records them: with the device's padded shapes, and without attributes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from ..kernel import Kernel, Operand
from .families import family_of

Recorded = tuple[tuple[int, ...], str, str]  # shape, dtype, layout

_FUSION = "FusionOp_"


def observed_kernel(
    type: str,
    inputs: Iterable[Recorded],
    outputs: Iterable[Recorded],
    attributes: Mapping[str, Any] | None = None,
) -> Kernel:
    """A profile does not say what was in L2. All but weights are taken to be there, if they fit."""
    first, *fused = type.removeprefix(_FUSION).split("_") if type.startswith(_FUSION) else [type]
    reads, writes = [_logical(*tensor) for tensor in inputs], [_logical(*tensor) for tensor in outputs]
    family, inferred = family_of(first), dict[str, Any]()
    if len(reads) >= 2 and writes:
        if family == "conv" or (family == "matmul" and len(reads[1].shape) == 2):
            reads[1] = replace(reads[1], in_l2=False, is_weight=True)
        if family == "conv":
            reads[1] = _filters(reads[1], reads[0])
        elif family == "matmul":
            inferred = {"transpose_a": _is_transposed(reads[0].shape, writes[0].shape)}
        elif family == "attention" and not attributes:
            inferred = _heads(reads, writes)
            if not inferred:
                first += " of unknown layout"  # has no rule, so it cannot mislead attention's constants
    return Kernel(type, first, tuple(reads), tuple(writes), {**inferred, **(attributes or {})}, tuple(fused))


def _logical(shape: tuple[int, ...], dtype: str, layout: str) -> Operand:
    if layout == "NC1HWC0" and len(shape) == 5:
        shape = (shape[0], shape[1] * shape[4], *shape[2:4])
    elif layout == "FRACTAL_NZ" and len(shape) >= 4:
        shape = (*shape[:-4], shape[-3] * shape[-2], shape[-4] * shape[-1])
    elif layout == "FRACTAL_Z" and len(shape) == 4:
        shape = (shape[1] * shape[2], shape[0] * shape[3], 1, 1)
    else:
        layout = "ND"
    return Operand(shape, dtype, layout, in_l2=True)


def _filters(weights: Operand, image: Operand) -> Operand:
    """FRACTAL_Z folds a filter's taps into its channels."""
    channels = prod(image.shape[1:2])
    if weights.layout != "FRACTAL_Z" or not channels or weights.shape[1] % channels:
        return weights
    return replace(weights, shape=(weights.shape[0], channels, weights.shape[1] // channels, 1))


def _is_transposed(left: Sequence[int], result: Sequence[int]) -> bool:
    return len(left) >= 2 and len(result) >= 2 and left[-2] != result[-2] and left[-1] == result[-2]


def _heads(reads: Sequence[Operand], writes: Sequence[Operand]) -> dict[str, Any]:
    """FlashAttentionScore's first output is its softmax's maxima: batch, heads, queries, 8."""
    query, key, maxima = reads[0], reads[1], writes[0].shape
    if len(writes) < 2 or len(maxima) != 4 or maxima[3] != 8 or not all(maxima) or not query.size:
        return {}
    batch, heads, queries = maxima[:3]
    # Its compressed causal mask has this shape whatever the length.
    causal = any(operand.shape == (2048, 2048) for operand in reads[3:])
    # Fewer keys or fewer heads of them: the sizes cannot tell, but causal attention has a key for each query.
    kv_heads = max(1, heads * key.size // query.size) if causal else heads
    head_dim = max(1, query.size // (batch * heads * queries))
    return {"batch": batch, "heads": heads, "kv_heads": kv_heads, "head_dim": head_dim, "causal": causal}
