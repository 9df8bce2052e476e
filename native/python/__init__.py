"""What a system written in Python calls for each query."""

import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType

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


def _stand_in(api: ModuleType) -> Callable[[list[QuerySample]], None]:
    """A callback that takes the path of an answer through npubench's types and calls, and gives none.

    It names them through a module, as harnesses do, to run the same parts of the interpreter.
    """

    def answer_nothing(samples: list[QuerySample]) -> None:
        api.QuerySamplesComplete([api.QuerySampleResponse(sample.id, 0, 0) for sample in samples][:0])

    return answer_nothing


# Not the public module, where a harness may have put wrappers of its own.
_answer_nothing = _stand_in(sys.modules[_loader.name])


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
