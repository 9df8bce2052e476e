import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from npubench.allocator import OutOfMemoryError, Pool

KIB, MIB, GIB = 2**10, 2**20, 2**30
ONLINE = ["ge", "torch", "expandable", "arena"]


@pytest.mark.parametrize(
    ("size", "pad", "segment"),
    [(0, 0, 2), (MIB, 0, 2), (MIB, 32, 20), (10 * MIB - 512, 0, 20), (10 * MIB, 0, 10), (10 * MIB, 32, 12)],
)
def test_torch_sizes_a_segment_by_the_padded_request(size, pad, segment):
    pool = Pool("torch", pad_bytes=pad)
    pool.malloc(size)
    assert pool.statistics().reserved_bytes == segment * MIB


def test_oversize_blocks_go_before_the_rest_of_the_cache():
    pool = Pool("torch", "200MiB", max_split_size_mb=32)
    for address in [pool.malloc(size * MIB) for size in (1, 40, 50, 60)]:
        pool.free(address)
    pool.malloc(100 * MIB)
    assert sorted(block.bytes // MIB for block in pool.blocks()) == [2, 40, 100]
    assert pool.statistics().retries == 0


def test_expandable_unmaps_only_whole_idle_pages_and_refills_the_gap():
    pool = Pool("expandable")
    _, middle, _ = (pool.malloc(size * MIB) for size in (10, 60, 10))
    pool.free(middle)
    pool.release_idle()
    assert (pool.statistics().reserved_bytes, pool.statistics().pages_unmapped) == (40 * MIB, 2)
    assert pool.malloc(25 * MIB) == middle
    assert pool.statistics().reserved_bytes == 60 * MIB


@pytest.mark.parametrize("policy", ONLINE)
def test_running_out_empties_the_cache_and_leaves_the_pool_usable(policy):
    pool = Pool(policy, GIB, bind_streams=True)
    pool.free(pool.malloc(700 * MIB, stream=1))
    address = pool.malloc(700 * MIB, stream=2)
    assert pool.statistics().retries == 1
    with pytest.raises(MemoryError) as raised:
        pool.malloc(700 * MIB)
    assert raised.type is OutOfMemoryError
    pool.free(address)
    assert pool.malloc(700 * MIB)


@pytest.mark.parametrize("policy", ONLINE)
def test_bad_calls_change_nothing(policy):
    pool = Pool(policy)
    live, freed = pool.malloc(KIB), pool.malloc(KIB)
    pool.free(freed)
    before = pool.statistics(), pool.blocks()
    for address in (freed, live + 512, 0):
        with pytest.raises(ValueError, match="already freed, or did not come from this pool"):
            pool.free(address)
    with pytest.raises(ValueError, match="beyond any device"):
        pool.malloc(2**64 - 8)
    with pytest.raises(TypeError, match=r"the size must be an integer, not 1\.5"):
        pool.malloc(1.5)
    assert (pool.statistics(), pool.blocks()) == before


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("planned", {}, "call npubench.allocator.plan_offsets"),
        ("ge", {"pad_bytes": 32}, "pad_bytes has no effect on 'ge'"),
        ("expandable", {"max_split_size_mb": 64}, "it is for torch"),
        ("torch", {"max_split_size_mb": 20}, "must be over 20 MiB"),
        ("torch", {"pad_bytes": -1}, "the pad must be"),
        ("expandable", {"alignment_bytes": 1000}, "a power of two"),
        ("torch", {"capacity": "24"}, "the capacity needs a unit"),
    ],
)
def test_bad_settings_are_named(policy, settings, message):
    with pytest.raises(ValueError, match=message):
        Pool(policy, **settings)


def test_a_release_waits_only_when_asked():
    pool = Pool("ge")
    pool.release_idle()
    pool.release_idle(synchronize=True)
    assert pool.statistics().synchronizations == 1


@pytest.mark.parametrize("policy", ONLINE)
def test_threads_get_blocks_of_their_own(policy):
    pool = Pool(policy)
    with ThreadPoolExecutor(4) as threads:
        batches = threads.map(lambda _: [pool.malloc(KIB) for _ in range(500)], range(4))
    assert len({address for batch in batches for address in batch}) == 2000


def round_up(value, unit):
    return -(-value // unit) * unit


class Model:
    """One pool of one stream. It knows only what is held and what is live, and works out the rest."""

    def __init__(self, small):
        self.small, self.page = small, (2 if small else 20) * MIB
        self.live = {}

    def holes(self, start, end):
        for address, size in [
            *sorted(item for item in self.live.items() if start <= item[0] < end),
            (end, 0),
        ]:
            if address > start:
                yield address - start, start
            start = address + size

    def idle(self):
        return sorted(hole for start, size in self.held().items() for hole in self.holes(start, start + size))


class TorchModel(Model):
    def __init__(self, small, limit):
        super().__init__(small)
        self.limit, self.segments = limit, {}

    def held(self):
        return self.segments

    def malloc(self, size, fresh_address):
        room, address = next((hole for hole in self.idle() if hole[0] >= size), (0, 0))
        if not room or (size < self.limit <= room) or (size >= self.limit and room - size >= 20 * MIB):
            room, address = self.page if size < 10 * MIB else round_up(size, 2 * MIB), fresh_address
            self.segments[address] = room
        cut = self.small or (size < self.limit and room - size > MIB)
        self.live[address] = size if cut else room
        return address

    def release(self):
        idle = self.idle()
        self.segments = {start: size for start, size in self.segments.items() if (size, start) not in idle}


class ExpandableModel(Model):
    def __init__(self, small, alignment):
        super().__init__(small)
        self.alignment, self.pages, self.base = alignment, set(), 0

    def held(self):
        runs, start = {}, 0
        for page in sorted(self.pages):
            start = start if page - self.page in self.pages else page
            runs[start] = page + self.page - start
        return runs

    def pages_under(self, address, size):
        return range(address - (address - self.base) % self.page, address + size, self.page)

    def reach(self, hole):
        size, address = hole
        end = address + size
        if end in self.live:
            return size
        return min((page for page in self.pages if page >= end), default=2**70) - address

    def malloc(self, size, fresh_address):
        if not self.pages:
            self.base = fresh_address
        fits = [hole for hole in self.idle() if hole[0] >= size]
        while len(fits) > 1 and self.reach(fits[1]) < self.reach(fits[0]):
            del fits[0]
        if fits:
            room, address = fits[0]
        else:
            address = next(start for room, start in self.holes(self.base, 2**70) if room >= size)
            self.pages.update(self.pages_under(address, size))
            room = next(room for room, start in self.idle() if start == address)
        aligned = round_up(address, self.alignment or 1)
        if size >= 2 * MIB and aligned + size <= address + room:
            address = aligned
        self.live[address] = size
        return address

    def release(self):
        self.pages = {page for block in self.live.items() for page in self.pages_under(*block)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("policy", "settings", "make_model"),
    [
        ("torch", {}, lambda small: TorchModel(small, 2**70)),
        ("torch", {"pad_bytes": 32, "max_split_size_mb": 24}, lambda small: TorchModel(small, 24 * MIB)),
        ("expandable", {}, lambda small: ExpandableModel(small, 0)),
        (
            "expandable",
            {"pad_bytes": 32, "alignment_bytes": 16 * KIB},
            lambda small: ExpandableModel(small, 16 * KIB),
        ),
    ],
)
def test_random_calls_agree_with_a_simple_model(policy, settings, make_model, seed):
    pool, chance, live = Pool(policy, **settings), random.Random(seed), {}
    models = {(stream, small): make_model(small) for stream in (0, 7) for small in (True, False)}
    for _ in range(600):
        if chance.random() < 0.04:
            pool.release_idle()
            for model in models.values():
                model.release()
        elif chance.randrange(80) < len(live):
            address = chance.choice(list(live))
            pool.free(address)
            del live.pop(address)[0].live[address]
        else:
            requested = chance.choice(
                [int(2 ** chance.uniform(15, 27)), chance.choice([0, 1, 2, 10, 24, 44]) * MIB]
            )
            stream = chance.choice((0, 7))
            size = max(512, round_up(requested + settings.get("pad_bytes", 0), 512))
            address, model = pool.malloc(requested, stream=stream), models[stream, size <= MIB]
            assert address == model.malloc(size, address)
            live[address] = model, requested
        blocks, now = pool.blocks(), pool.statistics()
        expected = [(*block, True) for model in models.values() for block in model.live.items()]
        expected += [(start, size, False) for model in models.values() for size, start in model.idle()]
        assert [(block.address, block.bytes, block.in_use) for block in blocks] == sorted(expected)
        assert all(low.address + low.bytes <= high.address for low, high in pairwise(blocks))
        assert now.live_bytes == sum(requested for _, requested in live.values())
        assert now.in_use_bytes == sum(block.bytes for block in blocks if block.in_use)
        assert now.reserved_bytes == sum(block.bytes for block in blocks)

    for address in live:
        pool.free(address)
    pool.release_idle()
    end = pool.statistics()
    assert (pool.blocks(), end.reserved_bytes) == ([], 0)
    assert (end.segments_released, end.pages_unmapped) == (end.segments_reserved, end.pages_mapped)
