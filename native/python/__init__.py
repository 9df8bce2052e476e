"""What a system written in Python calls for each query."""

import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader

from .. import _core
from .._core import ffi, lib
from ..issue import NativeSystem

# The extension file holds two modules, and Python's import finds only the one that it is named after.
_loader = ExtensionFileLoader("npubench.native._calls", _core.__file__)
_spec = spec_from_loader(_loader.name, _loader)
assert _spec is not None
sys.modules[_loader.name] = module_from_spec(_spec)

from .._calls import (  # noqa: E402
    FirstTokenComplete,
    QuerySample,
    QuerySampleResponse,
    QuerySamplesComplete,
    take_failure,
)

__all__ = [
    "CallbackSystem",
    "FirstTokenComplete",
    "QuerySample",
    "QuerySampleResponse",
    "QuerySamplesComplete",
    "take_failure",
]


def _answer_nothing(samples: list[QuerySample]) -> None:
    """Takes the path of an answer through npubench's types and calls, and gives none."""
    QuerySamplesComplete([QuerySampleResponse(sample.id, 0, 0) for sample in samples][:0])


class CallbackSystem(NativeSystem):
    """Calls `issue(samples)`, or `issue(ids, indices)` when fast, and `flush()` on the issuing thread."""

    def __init__(
        self, issue: Callable[..., object], flush: Callable[[], object], *, fast: bool = False
    ) -> None:
        self._callbacks = (issue, flush, _answer_nothing)
        pointer = lib.nb_callback_system_create(
            *(ffi.cast("void *", id(call)) for call in self._callbacks), fast
        )
        if not pointer:
            raise MemoryError
        super().__init__(ffi.gc(pointer, lib.nb_callback_system_free))
