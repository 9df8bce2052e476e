"""Calls Python at the edges of a run of queries, between two queries and never within one's latency."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._core import ffi, lib


@contextmanager
def window(queries: range, opens: Callable[[], None], closes: Callable[[], None]) -> Iterator[None]:
    """For the phases run within. What either call raises is raised on leaving, as C cannot pass it on."""
    raised: list[BaseException] = []
    callback = ffi.callback(
        "void(bool)",
        lambda is_opening: opens() if is_opening else closes(),
        onerror=lambda _kind, error, _traceback: raised.append(error),
    )
    lib.nb_set_window(queries.start, queries.stop, callback)
    try:
        yield
    finally:
        lib.nb_set_window(0, 0, ffi.NULL)
    if raised:
        raise raised[0]
