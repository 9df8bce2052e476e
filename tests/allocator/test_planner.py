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


def cut_up_rectangle(random, pieces):
    """Blocks that are known to fill 4,096 bytes for 64 ticks exactly."""
    blocks = [(0, 64, 4096)]
    while len(blocks) < pieces:
        first, end, size = blocks.pop(random.integers(len(blocks)))
        if random.integers(2) and end - first > 1:
            cut = random.integers(first + 1, end)
            blocks += [(first, cut, size), (cut, end, size)]
        else:
            cut = random.integers(size + 1)
            blocks += [(first, end, cut), (first, end, size - cut)]
    return np.array(blocks).T


def test_the_search_finds_perfect_packings_that_the_greedy_passes_miss():
    missed = 0
    for seed in range(30):
        blocks = cut_up_rectangle(np.random.default_rng(seed), 60)
        missed += plan_offsets(*blocks, alignment=1).peak_bytes > 4098
        plan = plan_offsets(*blocks, alignment=1, effort=1)
        assert_sound(plan, *blocks, 1)
        assert plan.peak_bytes <= 4098
    assert missed
