"""Warms a system up in the way that its scenario will use it, and finds how fast it is."""

import math
from collections.abc import Callable
from dataclasses import replace

from ...errors import UsageError
from ..settings import Mode, Scenario
from ..systems.base import System
from ..warm_up import warm_up
from .options import Options
from .request import Request
from .sizing import samples_per_query
from .targets import on_virtual_clock
from .values import WarmUpLength

_LONGEST_DEFAULT_NS = 10**9
_SHORTEST_DEFAULT_NS = 10**7
_FIRST_CALL_TIMEOUT_NS = 300 * 10**9  # a first call may compile the model
_LEAST_ROUNDS = 2
_VIRTUAL_DEPTH = 32
_LARGEST_GROUP = 2**17


def wants_warm_up(options: Options, request: Request) -> bool:
    """Raises UsageError for an Offline run that has nothing else to size itself from."""
    settings = request.settings
    if settings.mode is Mode.ACCURACY:
        return False
    if options.warmup != WarmUpLength():
        return True
    counted = options.max_queries and "min_duration_ms" not in request.chosen
    sized = counted or not settings.min_duration_ms or "offline_expected_qps" in request.chosen
    if settings.scenario is Scenario.OFFLINE and not sized:
        raise UsageError(
            "offline sizes itself from the warm-up, so --warmup 0 needs a count: add --max-queries"
        )
    return False


def measure_rate(
    system: System, options: Options, request: Request, on_stuck: Callable[[BaseException], None] | None
) -> float:
    """Samples a second."""
    settings = replace(request.settings, timeout_ns=options.timeout_ns or _FIRST_CALL_TIMEOUT_NS)

    def run(group: int, samples: int, duration_ns: int = 0) -> float:
        done = warm_up(
            system, settings, samples=samples, duration_ns=duration_ns, group=group, on_stuck=on_stuck
        )
        return done.samples_per_second

    queues = settings.scenario in (Scenario.SERVER, Scenario.OFFLINE)
    group = options.width if queues else samples_per_query(settings)
    if options.warmup and options.warmup.samples:
        rate = run(min(group, options.warmup.samples), options.warmup.samples)
        if settings.scenario is not Scenario.OFFLINE or not on_virtual_clock(options):
            return rate

    tenth = round(settings.min_duration_ms * 1e5)
    duration_ns = max(_SHORTEST_DEFAULT_NS, min(tenth, _LONGEST_DEFAULT_NS))
    if options.warmup and options.warmup.duration_ns:
        duration_ns = options.warmup.duration_ns
    if settings.scenario is not Scenario.OFFLINE:
        return run(group, _LEAST_ROUNDS * group, duration_ns)

    # The system runs dry between groups, which Offline never lets it do. So once its rough rate is
    # known, it is given groups so long that the gaps do not count.
    width = max(options.width, (options.batch or 1) * getattr(system, "streams", 1))
    rough = run(width, _LEAST_ROUNDS * width, duration_ns // 2)
    depth = math.ceil(min(rough * duration_ns / 8e9, _LARGEST_GROUP) / width)
    depth = max(depth, _VIRTUAL_DEPTH if on_virtual_clock(options) else 1)
    return max(rough, run(depth * width, _LEAST_ROUNDS * depth * width, duration_ns // 2))
