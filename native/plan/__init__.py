"""Offsets for blocks with known lifetimes. api.h explains each call."""

import numpy as np
from numpy.typing import NDArray

from ...errors import NpubenchError
from .._core import ffi, lib

Integers = NDArray[np.int64]
_BLOCK = np.dtype([("first", np.uint32), ("end", np.uint32), ("bytes", np.uint64)])


class Packing:
    """Blocks in order of their first section. Each is alive in a section or more, and has a size above 0."""

    def __init__(self, first: Integers, end: Integers, sizes: Integers) -> None:
        blocks = np.empty(len(sizes), _BLOCK)
        blocks["first"], blocks["end"], blocks["bytes"] = first, end, sizes
        self._blocks = ffi.from_buffer("nb_plan_block[]", blocks)  # the problem only points to them
        self._problem = ffi.new("nb_plan_problem *", [self._blocks, len(sizes), int(end.max())])

    def skyline(self, order: Integers) -> tuple[int, Integers]:
        """The peak and offsets of a greedy pass that prefers the blocks that come early in `order`."""
        offsets = np.empty(len(order), np.int64)
        peak = lib.nb_plan_skyline(self._problem, _ranks(order), ffi.from_buffer("uint64_t[]", offsets))
        return _checked(peak), offsets


def _ranks(order: Integers) -> object:
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    return ffi.from_buffer("uint32_t[]", ranks)


def _checked(peak: int) -> int:
    if not peak:
        raise NpubenchError("cannot plan the offsets: the host is out of memory")
    return peak
