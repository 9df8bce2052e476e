"""Warms up a system in this process as its load will use it, and finds how fast it is."""

import math

from ..engine.warm_up import Warmer
from ..loads.base import Load

_LEAST_ROUNDS = 2
_VIRTUAL_DEPTH = 32
LARGEST_GROUP = 2**17


def warm_up_in_process(warmer: Warmer, load: Load, width: int, *, virtual_clock: bool) -> float:
    if warmer.system.workers:  # the load alone might not reach them all
        width = warmer.system.width
        warmer.run(width, _LEAST_ROUNDS * width)
    group, duration_ns = load.in_flight(warmer.settings) or width, warmer.duration_ns
    if count := warmer.asked_samples:
        rate = warmer.run(min(group, count), count)
        if not (load.is_all_at_once and virtual_clock):
            return rate
    if not load.is_all_at_once:
        return warmer.run(group, _LEAST_ROUNDS * group, duration_ns)

    # The system runs dry between groups, which such a load never lets it do. So once its rough rate is
    # known, it is given groups so long that the gaps do not count.
    width = max(width, warmer.system.width)
    rough = warmer.run(width, _LEAST_ROUNDS * width, duration_ns // 2)
    depth = math.ceil(min(rough * duration_ns / 8e9, LARGEST_GROUP) / width)
    depth = max(depth, _VIRTUAL_DEPTH if virtual_clock else 1)
    return max(rough, warmer.run(depth * width, _LEAST_ROUNDS * depth * width, duration_ns // 2))
