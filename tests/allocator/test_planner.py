import numpy as np
import pytest

from npubench.allocator.planner import plan_offsets
from npubench.errors import UsageError


def assert_sound(plan, first, end, sizes, alignment):
    low, high = plan.offsets, plan.offsets + sizes
    real = (sizes > 0) & (first < end)
    for block in np.flatnonzero(real):
        together = real & (first < end[block]) & (end > first[block])
        assert (together & (low < high[block]) & (high > low[block])).sum() == 1
    assert not (low % alignment).any()
    assert plan.peak_bytes == -(-high[real].max(initial=0) // alignment) * alignment
    assert plan.live_bytes == max(sizes[(first <= time) & (time < end)].sum() for time in first)


@pytest.mark.parametrize("seed", range(40))
def test_random_blocks_never_overlap(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 120)
    first = random.integers(-20, 40, count)
    end = first + random.integers(0, random.integers(2, 40), count)
    sizes = random.integers(0, 2 ** random.integers(2, 40), count)
    alignment = int(random.choice([1, 32, 48, 512]))
    plan = plan_offsets(first, end, sizes, alignment=alignment, effort=seed % 2)
    assert_sound(plan, first, end, sizes, alignment)
    again = plan_offsets(first, end, sizes, alignment=alignment, effort=seed % 2)
    assert (again.offsets == plan.offsets).all()


def test_a_block_reuses_the_place_of_one_that_ends_as_it_starts():
    plan = plan_offsets([0, 1], [1, 2], [100, 100], alignment=64)
    assert (plan.offsets.tolist(), plan.peak_bytes, plan.live_bytes) == ([0, 0], 128, 100)


def test_nothing_to_place_needs_no_memory():
    assert plan_offsets([], [], [], alignment=512).peak_bytes == 0


@pytest.mark.parametrize(
    ("first", "end", "sizes", "alignment", "cause"),
    [
        ([0], [1, 2], [1], 1, "one start"),
        ([0], [1], [1], 0, "alignment"),
        ([0], [1], [-1], 1, "negative"),
        ([2], [1], [1], 1, "ends before"),
        ([0, 0], [1, 1], [2**62, 2**62], 1, "too much"),
    ],
)
def test_bad_blocks_are_refused(first, end, sizes, alignment, cause):
    with pytest.raises(UsageError, match=cause):
        plan_offsets(first, end, sizes, alignment=alignment)
