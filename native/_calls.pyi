# ruff: noqa: N802
from collections.abc import Callable, Sequence
from typing import Any, overload

class QuerySample:
    id: int
    index: int
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, id: int, index: int, /) -> None: ...

class QuerySampleResponse:
    id: int
    data: int
    size: int
    n_tokens: int
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, id: int, data: int, size: int, n_tokens: int = 0, /) -> None: ...

def QuerySamplesComplete(
    responses: Sequence[QuerySampleResponse],
    response_cb: Callable[[QuerySampleResponse], object] | None = None,
) -> None: ...
def FirstTokenComplete(
    responses: Sequence[QuerySampleResponse],
    response_cb: Callable[[QuerySampleResponse], object] | None = None,
) -> None: ...

# The exception that stopped the test, once.
def take_failure() -> BaseException | None: ...

# python/function.py is its typed face.
FunctionRunner: Any
