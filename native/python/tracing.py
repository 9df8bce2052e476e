"""Spans, marks and Python calls, recorded from C into the open log."""

import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from enum import IntEnum
from types import CodeType, FrameType
from typing import Any

from ...errors import UsageError
from .._calls import (
    adopt_thread,
    hook_threads,
    mark,
    on_enter,
    on_leave,
    set_span_decorator,
    span,
    start_calls,
    start_tracing,
    stop_calls,
    stop_tracing,
)

__all__ = ["CallHooks", "Role", "mark", "set_span_decorator", "span", "start", "stop"]

# In the order of mstx.c's table.
MSTX_FUNCTIONS = ("mstxMarkA", "mstxRangeStartA", "mstxRangeEnd")
MSTX_DOMAIN_FUNCTIONS = (
    "mstxDomainCreateA",
    "mstxDomainMarkA",
    "mstxDomainRangeStartA",
    "mstxDomainRangeEnd",
)

_task_sample = ContextVar("npubench_sample", default=-1)

# sys.monitoring's ids. The first two are unassigned; the others have customary users, such as cProfile.
_TOOL_IDS = (4, 3, 2, 5, 1, 0)
_CALLBACKS = {
    **dict.fromkeys(("PY_START", "PY_RESUME", "PY_THROW"), on_enter),
    **dict.fromkeys(("PY_RETURN", "PY_YIELD", "PY_UNWIND"), on_leave),
}


class Role(IntEnum):
    """tracing.h's nb_code_role."""

    USER = 0
    OWN = 1
    LIBRARY = 2
    MODULE = 3


def start(domains: frozenset[str], *, wanted: bool, mstx: dict[str, int]) -> None:
    """Records these domains if `wanted`, or else all the others. `mstx` has addresses by function name."""
    addresses = tuple(mstx.get(name, 0) for name in MSTX_FUNCTIONS + MSTX_DOMAIN_FUNCTIONS)
    if not start_tracing(domains, wanted, addresses, _task_sample):
        raise UsageError("host tracing needs an open log that no other profile is recording to")


def stop() -> int:
    """Returns how many records the log could not take."""
    return stop_tracing()


class CallHooks:
    """Has every thread's calls recorded, up to `room` of them, until remove()."""

    def __init__(
        self,
        classify: Callable[[CodeType], Role],
        describe_module: Callable[[FrameType], tuple[str, str]],
        room: int,
    ) -> None:
        self._monitoring: Any = getattr(sys, "monitoring", None)
        self._thread = threading.get_ident()
        start_calls(classify, describe_module, room)
        try:
            if self._monitoring:
                self._monitor()
            else:
                self._set_profile()
        except BaseException:
            stop_calls()
            raise

    def were_replaced(self) -> bool:
        """Whether another profiler has taken over the thread that set them."""
        is_checkable = not self._monitoring and threading.get_ident() == self._thread
        return is_checkable and sys.getprofile() is not adopt_thread

    def remove(self) -> int:
        """Returns the room that is left, or below 0 how many calls did not fit."""
        room = stop_calls()
        if self._monitoring:
            self._monitoring.set_events(self._tool, 0)
            for event in _CALLBACKS:
                self._monitoring.register_callback(self._tool, getattr(self._monitoring.events, event), None)
            self._monitoring.free_tool_id(self._tool)
        elif threading.getprofile() is adopt_thread:
            threading.setprofile(None)
        return room

    def _monitor(self) -> None:
        monitoring = self._monitoring
        free = [tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None]
        if not free:
            raise UsageError("cannot trace Python calls: other tools hold all of sys.monitoring's places")
        self._tool = free[0]
        monitoring.use_tool_id(self._tool, "npubench")
        for event, callback in _CALLBACKS.items():
            monitoring.register_callback(self._tool, getattr(monitoring.events, event), callback)
        monitoring.set_events(self._tool, sum(getattr(monitoring.events, event) for event in _CALLBACKS))

    def _set_profile(self) -> None:
        if any(hook not in (None, adopt_thread) for hook in (sys.getprofile(), threading.getprofile())):
            raise UsageError(
                "cannot trace Python calls while another profiler is active: stop it, "
                "or use Python 3.12 or later, which allows several"
            )
        if not hook_threads():
            raise UsageError("cannot trace Python calls on this build of Python; use 3.12 or later")
        threading.setprofile(adopt_thread)
