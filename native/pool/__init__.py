"""A caching allocator over made-up device memory. api.h explains each call and figure."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from ...errors import NpubenchError, UsageError
from .._core import ffi, lib

POLICIES: dict[str, int] = {"ge": lib.NB_POOL_GE}
_UINT64_MAX = 2**64 - 1


class OutOfMemoryError(NpubenchError):
    """A request did not fit, even after the cache was emptied."""


@dataclass(frozen=True)
class Statistics:
    mallocs: int
    frees: int
    hits: int
    retries: int
    failures: int
    segments_reserved: int
    segments_released: int
    page_mappings: int
    pages_mapped: int
    pages_unmapped: int
    live_bytes: int
    peak_live_bytes: int
    in_use_bytes: int
    peak_in_use_bytes: int
    reserved_bytes: int
    peak_reserved_bytes: int
    largest_idle_bytes: int


@dataclass(frozen=True)
class Block:
    address: int
    bytes: int
    requested_bytes: int
    segment_address: int
    segment_bytes: int
    stream: int
    in_use: bool


_Record = TypeVar("_Record", Statistics, Block)


def _copy(kind: type[_Record], struct: Any) -> _Record:
    return kind(*(getattr(struct, field.name) for field in fields(kind)))


def _unsigned(name: str, value: int) -> int:
    if not 0 <= value <= _UINT64_MAX:
        raise UsageError(f"the {name} must be between 0 and 2**64 - 1, not {value}")
    return value


def _error(status: int, action: str) -> NpubenchError:
    kind = {
        lib.NB_POOL_OUT_OF_MEMORY: OutOfMemoryError,
        lib.NB_POOL_TOO_LARGE: UsageError,
        lib.NB_POOL_NOT_LIVE: UsageError,
    }.get(status, NpubenchError)
    return kind(f"cannot {action}: {ffi.string(lib.nb_pool_status_text(status)).decode()}")


class Pool:
    """Places blocks by `policy` on a device of `capacity` bytes, unlimited if None. Threads may share it."""

    def __init__(self, policy: str, capacity: int | None = None, *, bind_streams: bool = False) -> None:
        if policy not in POLICIES:
            raise UsageError(f"there is no allocator policy {policy!r}; choose from {', '.join(POLICIES)}")
        capacity_bytes = _UINT64_MAX if capacity is None else _unsigned("capacity", capacity)
        memory = ffi.new("nb_fake_memory *", {"capacity_bytes": capacity_bytes})
        options = ffi.new("nb_pool_options *", {"policy": POLICIES[policy], "bind_streams": bind_streams})
        pointer = lib.nb_pool_create(options, ffi.addressof(lib.nb_fake_memory_backing(memory)))
        if not pointer:
            raise _error(lib.NB_POOL_NO_HOST_MEMORY, "create a pool")
        # Destroying the pool writes to `memory`, so the destructor is what keeps it alive.
        self._pointer = ffi.gc(pointer, lambda pool, _memory=memory: lib.nb_pool_destroy(pool))

    def malloc(self, size: int, *, stream: int = 0, hint: int = 0) -> int:
        """Returns the address of a block of at least `size` bytes."""
        address = ffi.new("uint64_t *")
        request = _unsigned("size", size), _unsigned("stream", stream), _unsigned("hint", hint)
        if status := lib.nb_pool_malloc(self._pointer, *request, address):
            raise _error(status, f"allocate {size:,} bytes")
        return int(address[0])

    def free(self, address: int) -> None:
        if status := lib.nb_pool_free(self._pointer, _unsigned("address", address)):
            raise _error(status, f"free {address:#x}")

    def release_idle(self) -> None:
        """Gives every wholly idle segment back. Made-up memory has no queued work to wait for."""
        if status := lib.nb_pool_release_idle(self._pointer, False):
            raise _error(status, "release the idle segments")

    def reset(self) -> None:
        """Drops every block, live ones too, and zeroes the statistics."""
        lib.nb_pool_reset(self._pointer)

    def statistics(self) -> Statistics:
        statistics = ffi.new("nb_pool_statistics *")
        lib.nb_pool_read_statistics(self._pointer, statistics)
        return _copy(Statistics, statistics)

    def blocks(self) -> list[Block]:
        """Live and idle blocks, in address order."""
        room = 64
        while True:
            blocks = ffi.new("nb_pool_block[]", room)
            count = lib.nb_pool_list_blocks(self._pointer, blocks, room)
            if count <= room:
                return [_copy(Block, blocks[index]) for index in range(count)]
            room = 2 * count  # other threads may add blocks before the next call
