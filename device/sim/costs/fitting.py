"""Fits a chip's constants to measured kernels, on log error."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..chip_file import CONSTANT_RANGE
from ..chips import Chip
from ..constants import CUBE_FAMILIES, FAMILIES, Constants
from ..kernel import Kernel
from .model import cost, times
from .work import Work, work_of

Array = NDArray[np.float64]

_NOISE = 0.1  # a log error beyond this counts less and less, as outliers are common
_PULL = 0.01  # the price of one unit of freedom, in squared log error
# How freely each constant moves, as the log of a factor: for the whole chip, for the cube's or the vector
# unit's families together, and for one family. The memory and L2 are the same for every operator.
_CHIP_FREEDOM = np.array(Constants(*[0] * len(Constants._fields))._replace(memory=0.3, l2=0.1))
_GROUP_FREEDOM = np.array(Constants(1, 1, 1, 1, 0.5, 0.5, memory=0, l2=0, step=1, ragged=1, overlap=0.5))
_FAMILY_FREEDOM = np.array(
    Constants(2, 1, 1, 1, 0.5, 0.5, memory=0.1, l2=0.05, step=2, ragged=2, overlap=0.5)
)
# No cube beats its peak, and no memory is a great deal faster than its stated rate.
_LEAST = np.array(Constants(*[0] * len(Constants._fields))._replace(mac=1, memory=0.7))
_STEP = 1e-4
_MOST_ROUNDS = 60


@dataclass(frozen=True)
class Measurement:
    kernel: Kernel
    duration_ns: float


def fit(chip: Chip, measurements: Iterable[Measurement]) -> Chip:
    """The chip with new constants, and no claim of accuracy.

    Part of each move is shared between families, which carries what was learnt to those with few
    measurements or none.
    """
    families, rows = [], []
    for measured in measurements:
        family, _, work = work_of(measured.kernel, chip)
        families.append(FAMILIES.index(family))
        rows.append((*work, measured.duration_ns))
    columns: Any = np.array(rows, dtype=float).T
    all_work, log_durations = Work(*columns[:-1]), np.log(columns[-1])
    starts = np.array([chip.constants(family) for family in FAMILIES], dtype=float)
    least = np.minimum(_LEAST, 0.98 * starts)  # a chip's file may already hold less
    room, moves = starts - least, _moves(set(families))

    def constants_at(trials: Array) -> Array:
        """Only the part of a constant above its least value is scaled."""
        values: Array = np.clip(least + room * np.exp(np.tensordot(trials, moves, 1)), *CONSTANT_RANGE)
        return values

    def log_errors(trials: Array) -> Array:
        values: Any = np.moveaxis(constants_at(trials), -1, 0)[:, :, families]
        errors: Array = np.log(times(all_work, Constants(*values), chip).duration + 1e-3) - log_durations
        return errors

    fitted = constants_at(least_squares(log_errors, len(moves), _PULL))
    # Rounded as a chip file holds them, so that the error that is reported is the file's.
    rounded = [Constants(*(float(f"{value:.4g}") for value in values)) for values in fitted]
    return replace(chip, costs=dict(zip(FAMILIES, rounded, strict=True)), accuracy=None)


def percentage_errors(chip: Chip, measurements: Iterable[Measurement]) -> list[float]:
    return [100 * abs(cost(m.kernel, chip).duration_ns / m.duration_ns - 1) for m in measurements]


def median_and_p90(errors: Sequence[float]) -> tuple[float, float]:
    median, p90 = np.percentile(errors, [50, 90])
    return round(float(median), 1), round(float(p90), 1)


def _moves(measured: set[int]) -> Array:
    """For each unknown of the fit, what one unit of it does to each family's log constants."""
    on_cube = np.array([family in CUBE_FAMILIES for family in FAMILIES])
    levels = [(on_cube | True, _CHIP_FREEDOM), (on_cube, _GROUP_FREEDOM), (~on_cube, _GROUP_FREEDOM)]
    levels += [(np.arange(len(FAMILIES)) == index, _FAMILY_FREEDOM) for index in sorted(measured)]
    return np.array(
        [np.outer(who, move) for who, freedom in levels for move in np.diag(freedom) if move.any()]
    )


def least_squares(errors_at: Callable[[Array], Array], unknowns: int, pull: float) -> Array:
    """Levenberg-Marquardt from zero, with a soft absolute loss and a pull back towards zero.

    `errors_at` takes a row of unknowns for each trial, and returns a row of errors for each.
    """
    identity = np.eye(unknowns)
    dampings = 10.0 ** np.arange(-3, 4)

    def loss(trials: Array) -> Array:
        soft = 2 * _NOISE * (np.hypot(errors_at(trials), _NOISE) - _NOISE)
        total: Array = soft.sum(axis=1) + pull * (trials**2).sum(axis=1)
        return total

    point = np.zeros(unknowns)
    best = loss(point[None])[0]
    for _ in range(_MOST_ROUNDS):
        nearby = errors_at(np.vstack([point, point + _STEP * identity]))
        errors, slopes = nearby[0], (nearby[1:] - nearby[0]) / _STEP
        weighted = slopes * (_NOISE / np.hypot(errors, _NOISE))
        curvature, gradient = weighted @ slopes.T + pull * identity, weighted @ errors + pull * point
        steps = np.array([np.linalg.solve(curvature + damping * identity, gradient) for damping in dampings])
        trials = point - steps / np.maximum(1, 2 * np.abs(steps).max(axis=1, keepdims=True))
        losses = loss(trials)
        if not losses.min() < best * (1 - 1e-5):
            break
        point, best = trials[losses.argmin()], losses.min()
    return point
