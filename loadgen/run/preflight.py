"""Checks every point of a sweep before the first one runs."""

from collections.abc import Callable

from ...profiler.options import ProfileOptions
from .options import Options
from .points import parts_of
from .steps import check_run


def check_points(options: Options, profile: ProfileOptions | None, on_stage: Callable[[str], None]) -> None:
    points = list(parts_of(options).values()) if options.sweep else [options]
    for point in points:
        check_run(point, profile)
