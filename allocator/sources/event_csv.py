"""A plain CSV with a row for each allocation and each free, under the names that people would choose."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path

from ...errors import UsageError
from ...records.csv_file import Table, column_key, open_table
from ...records.numbers import bare
from ..trace import NO_TIME, Action, Trace
from ..trace_builder import TraceBuilder
from . import columns
from .common import LARGEST_BYTES, LARGEST_TIME, choose_device, refuse_device, sorted_on_disk

_ACTIONS = ("action", "event", "eventtype", "operation", "op", "type", "kind", "call")
_WORDS = {
    Action.ALLOCATE: "alloc allocate allocated allocation malloc new create a m + aclrtmalloc cudamalloc",
    Action.FREE: "free freed release released dealloc deallocate deallocation delete del f d - "
    "freecompleted aclrtfree cudafree",
    Action.EMPTY_CACHE: "emptycache",
    Action.OUT_OF_MEMORY: "oom outofmemory",
}
_MEANINGS = {word: int(action) for action, words in _WORDS.items() for word in words.split()}
_ALLOCATE, _FREE, _EMPTY_CACHE = int(Action.ALLOCATE), int(Action.FREE), int(Action.EMPTY_CACHE)
_NS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "sec": 10**9, "seconds": 10**9, "": None}
_TIMES = {name + unit: ns for name in ("time", "timestamp", "ts", "t") for unit, ns in _NS.items()}

# time, line, action, block, bytes, stream, owner
_Event = tuple[int | float, int, int, str, int, str, str]


class _OutOfOrderError(Exception):
    pass


def is_header(keys: list[str]) -> bool:
    named = columns.has_any(keys, columns.IDS + columns.NAMES)
    if columns.has_any(keys, _ACTIONS):
        return columns.has_any(keys, columns.SIZES) and named
    return columns.has_any(keys, columns.SIZES) and columns.has_any(keys, columns.ADDRESSES)


def read(path: Path, device: int | None) -> Trace:
    inferred: list[str] = []
    with open_table(path, is_header) as table:
        time = table.column(*_TIMES)
        timed = time is not None and _TIMES[table.keys[time]] is not None
        if (column := table.column(*columns.DEVICES)) is None:
            refuse_device(path, device)
        else:
            rows = (row for row in table.rows(may_be_short=True) if row[column].strip())
            counts = Counter(columns.device_in(table, row, column) for row in rows)
            device, inferred = choose_device(path, counts, device) if counts else (None, [])
    try:
        with open_table(path, is_header) as table:
            trace = _build(path, _events(table, device), timed=timed, check_order=time is not None)
    except _OutOfOrderError:
        with open_table(path, is_header) as table:
            trace = _build(path, sorted_on_disk(_events(table, device), width=7, keys=1), timed=timed)
        inferred.append("The rows are not in time order, and were sorted.")
    trace.inferred += inferred
    return trace


def _build(path: Path, events: Iterable[_Event], *, timed: bool, check_order: bool = False) -> Trace:
    builder = TraceBuilder()
    allocate, free, live = builder.allocate, builder.free, builder.live
    latest: float = -LARGEST_TIME
    mistake = ""  # Rows further down may yet show that it is only a matter of order.
    for time, line, action, block, size, stream, owner in events:
        if time < latest:
            raise _OutOfOrderError
        latest = time
        time_ns = int(time) if timed else NO_TIME
        if mistake:
            if not check_order:
                break
        elif action == _FREE:
            if not free(block, time_ns):
                mistake = f"line {line}: {block[:60]!r} is freed twice, or was never allocated"
        elif action == _EMPTY_CACHE:
            builder.empty_cache(time_ns)
        elif action == _ALLOCATE and block in live:
            mistake = f"line {line}: {block[:60]!r} is allocated again before it is freed"
        else:
            allocate(
                block if action == _ALLOCATE else line,
                size,
                stream=builder.stream(stream),
                time_ns=time_ns,
                owner=builder.owner(owner) if owner else 0,
                action=action,
            )
    if mistake:
        raise UsageError(f"{path}, {mistake}")
    return builder.finish(path.name, "CSV of allocations and frees")


def _events(table: Table, device: int | None) -> Iterator[_Event]:
    action_at, size_at = table.column(*_ACTIONS), table.require(*columns.SIZES)
    block_at = table.require(*columns.IDS, *columns.NAMES)
    taken = [table.keys[column] for column in (action_at, block_at) if column is not None]
    owner_at = table.column(*(name for name in columns.OWNERS if name not in taken))
    time_at, stream_at = table.column(*_TIMES), table.column(*columns.STREAMS)
    device_at = None if device is None else table.column(*columns.DEVICES)
    by_address, by_name = table.keys[block_at] in columns.ADDRESSES, table.keys[block_at] in columns.NAMES
    if owner_at is None and by_name:
        owner_at = block_at
    in_bytes = columns.SIZES[table.keys[size_at]] == 1
    time_is_whole = time_at is not None and _TIMES[table.keys[time_at]] in (1, None)
    meanings = dict(_MEANINGS)  # Learns this file's spellings, so that each is worked out once.
    time: int | float = 0
    for row in table.rows(may_be_short=True):
        if action_at is None:
            action = _FREE if columns.size_in(table, row, size_at, signed=True) < 0 else _ALLOCATE
        elif (action := meanings.get(row[action_at], -1)) < 0:
            action = meanings[row[action_at]] = _meaning(table, row, action_at)
        if device_at is not None and row[device_at] and columns.device_in(table, row, device_at) != device:
            continue
        if time_at is not None:
            cell = row[time_at]
            time = (
                int(cell)
                if time_is_whole and cell.isdecimal() and len(cell) < 19
                else _time(table, row, time_at)
            )
        block = row[block_at]
        if not block.isalnum():
            block = bare(block)
            if not block and action in (_ALLOCATE, _FREE):
                table.refuse(f"the row has no {table.titles[block_at]!r}")
        if by_address:
            block = block.lower()
        if action in (_FREE, _EMPTY_CACHE):
            yield time, table.line, action, block, 0, "", ""
            continue
        cell = row[size_at]
        if not (in_bytes and cell.isdecimal() and len(cell) < 19 and (size := int(cell)) <= LARGEST_BYTES):
            size = columns.size_in(table, row, size_at)
        stream = "0" if stream_at is None else row[stream_at].strip() or "0"
        yield time, table.line, action, block, size, stream, "" if owner_at is None else row[owner_at].strip()


def _meaning(table: Table, row: list[str], column: int) -> int:
    word = column_key(row[column]) or bare(row[column])
    if word not in _MEANINGS:
        table.refuse_cell(row, column, "is not alloc, free, empty_cache or oom")
    return _MEANINGS[word]


def _time(table: Table, row: list[str], column: int) -> int | float:
    """Nanoseconds if the column has a unit; otherwise something that only gives the order."""
    cell, scale = row[column], _TIMES[table.keys[column]]
    if ":" in cell:
        try:
            moment = datetime.fromisoformat(bare(cell).replace("Z", "+00:00"))
        except ValueError:
            table.refuse_cell(row, column, "is neither a number nor a time such as 2025-01-31 14:00:00.250")
        return round(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp() * 10**6) * 1000
    time = table.number(row, column, scale or 10**9)
    if time is None:
        table.refuse_cell(row, column, "is not a time")
    if scale is None:
        time, rest = divmod(time, 10**9)
        if rest:
            return time + rest / 10**9
    if abs(time) > LARGEST_TIME or (scale and time < 0):
        table.refuse_cell(row, column, "is out of range")
    return time
