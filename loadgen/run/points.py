"""Spells a sweep out as points, and a point as repeats: the options and the subfolder of each."""

import hashlib
import itertools
import math
from dataclasses import replace

from ...errors import UsageError
from ..settings import Mode
from .checks import refuse
from .options import Options

_MOST_RUNS = 1000


def check_series(options: Options) -> None:
    if options.mode is Mode.ACCURACY:
        refuse(options, ["repeat"], "in accuracy mode, which times nothing")
        for name in options.sweep:
            raise UsageError(f"{options.given[name]} takes one value in accuracy mode, which times nothing")
    if options.save_outputs:
        raise UsageError(
            f"{options.given['save_outputs']} holds one run's outputs: leave out the lists and --repeat"
        )
    if count_runs(options) > _MOST_RUNS:
        raise UsageError(
            f"the lists and --repeat make {count_runs(options):,} runs, and the most is {_MOST_RUNS:,}"
        )


def count_runs(options: Options) -> int:
    return math.prod(map(len, options.sweep.values())) * options.repeat


def parts_of(options: Options) -> dict[str, Options]:
    """A sweep's points or a point's repeats, by the names of their subfolders."""
    return _points(options) if options.sweep else _repeats(options)


def _points(options: Options) -> dict[str, Options]:
    points = {}
    for combination in itertools.product(*options.sweep.values()):
        setting = dict(zip(options.sweep, combination, strict=True))
        point = replace(options, sweep={}, **setting)
        if point.batch == 1 and "batch" in setting:  # the wait is for the sweep's larger batches
            point = replace(point, batch_wait_ns=0)
        points["_".join(f"{name}-{value!r}".removesuffix(".0") for name, value in setting.items())] = point
    return points


def _repeats(options: Options) -> dict[str, Options]:
    digits = len(str(options.repeat))
    return {
        f"run-{number:0{digits}}": replace(options, repeat=1, seed=_seed(options.seed, number))
        for number in range(1, options.repeat + 1)
    }


def _seed(first: int | None, number: int) -> int | None:
    """Hashed, since counting up would give --seed 1 and --seed 2 all their runs but one in common."""
    if number == 1:
        return first
    return int.from_bytes(hashlib.sha256(f"{first} {number}".encode()).digest()[:4], "big")
