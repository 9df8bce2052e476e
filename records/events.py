"""Reads events.bin, the file that every result of a run is derived from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..native.log import field_names, read_rows

_ROWS_PER_CHUNK = 16384


def read_records(
    path: str | Path, kind: str, rows_per_chunk: int = _ROWS_PER_CHUNK
) -> Iterator[NDArray[np.void]]:
    """The records of one kind ("sample", "batch", ...) in the file's order, a chunk at a time.

    The columns are the kind's fields and "thread", all int64. A killed run reads up to its last whole record.
    A file that is damaged, of a newer format or not an event log raises UsageError.
    """
    columns = np.dtype([(name, np.int64) for name in [*field_names(kind), "thread"]])
    for chunk in read_rows(path, kind, rows_per_chunk):
        yield np.frombuffer(chunk, dtype=columns)
