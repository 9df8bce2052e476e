"""Which samples are loaded together, in LoadGen's order."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice

from ..native.issue import shuffled_indices
from .plan import Plan


def performance_set(plan: Plan) -> list[int]:
    return padded(shuffled_indices(plan.performance_samples, plan.settings.qsl_rng_seed), plan.padding)


def accuracy_sets(plan: Plan) -> Iterator[list[int]]:
    order = shuffled_indices(plan.accuracy_samples, plan.settings.qsl_rng_seed)
    for start in range(0, len(order), plan.performance_samples):
        yield padded(order[start : start + plan.performance_samples], plan.padding)


def padded(indices: Sequence[int], padding: int) -> list[int]:
    return list(islice(cycle(indices), len(indices) + padding))
