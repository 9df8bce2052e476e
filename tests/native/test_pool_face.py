import pytest

from npubench.errors import UsageError
from npubench.native.pool import Block, OutOfMemoryError, Pool

KIB, MIB, GIB = 2**10, 2**20, 2**30


def test_blocks_and_statistics_describe_a_cut_segment():
    pool = Pool("ge", bind_streams=True)
    address = pool.malloc(1000, stream=5)
    assert pool.blocks() == [
        Block(address, KIB, 1000, address, 512 * KIB, 5, True),
        Block(address + KIB, 511 * KIB, 0, address, 512 * KIB, 5, False),
    ]
    now = pool.statistics()
    assert (now.live_bytes, now.in_use_bytes, now.reserved_bytes) == (1000, KIB, 512 * KIB)
    assert now.largest_idle_bytes == 511 * KIB


def test_a_long_listing_is_complete():
    pool = Pool("ge")
    addresses = [pool.malloc(512) for _ in range(2048)]
    assert [block.address for block in pool.blocks()] == addresses


def test_the_hint_picks_among_exact_fits():
    pool = Pool("ge")
    addresses = [pool.malloc(GIB) for _ in range(3)]
    for address in addresses:
        pool.free(address)
    assert pool.malloc(GIB, hint=addresses[1]) == addresses[1]


def test_releasing_keeps_live_blocks_and_a_reset_does_not():
    pool = Pool("ge")
    pool.free(pool.malloc(MIB))
    pool.malloc(1)
    pool.release_idle()
    assert pool.statistics().reserved_bytes == 512 * KIB
    pool.reset()
    assert pool.blocks() == []


@pytest.mark.parametrize("capacity", [0, 8 * MIB])
def test_a_request_whose_segment_does_not_fit_is_out_of_memory(capacity):
    with pytest.raises(OutOfMemoryError, match="cannot allocate 1,048,576 bytes"):
        Pool("ge", capacity).malloc(MIB)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda pool: pool.free(0x1234), "cannot free 0x1234: the address was already freed"),
        (lambda pool: pool.free(-1), "the address must be"),
        (lambda pool: pool.malloc(-1), "the size must be"),
        (lambda pool: pool.malloc(2**64), "the size must be"),
        (lambda pool: pool.malloc(2**64 - 1), "beyond any device"),
        (lambda pool: Pool("buddy"), "no allocator policy 'buddy'; choose from ge, torch"),
        (lambda pool: Pool("ge", -1), "the capacity must be"),
    ],
)
def test_misuse_is_named_and_changes_nothing(misuse, message):
    pool = Pool("ge")
    pool.malloc(1)
    before = pool.statistics(), pool.blocks()
    with pytest.raises(UsageError, match=message):
        misuse(pool)
    assert (pool.statistics(), pool.blocks()) == before
