"""What a function that uses torch needs. Nothing here imports it: only the user's code does."""

import sys
from collections.abc import Callable
from typing import Any


def _npu() -> Any:
    return getattr(sys.modules.get("torch_npu"), "npu", None)


def _is_in_use(npu: Any) -> bool:
    """Asking for a stream would open a card that the function has left alone."""
    return npu is not None and (not hasattr(npu, "is_initialized") or npu.is_initialized())


def uses_torch_npu() -> bool:
    return _npu() is not None


def stream_waiter() -> Callable[[], None] | None:
    """torch_npu only queues work, so a call is not over until its thread's stream is."""
    npu = _npu()
    if npu is None:
        return None

    def wait() -> None:
        if _is_in_use(npu):
            npu.current_stream().synchronize()

    return wait


def thread_state() -> Callable[[], None]:
    """torch keeps the gradient mode and the device per thread. The result gives this thread's to another."""
    torch, npu = sys.modules.get("torch"), _npu()
    steps = []
    if torch is not None and hasattr(torch, "is_grad_enabled"):
        steps.append((torch.set_grad_enabled, torch.is_grad_enabled()))
    if _is_in_use(npu) and hasattr(npu, "current_device"):
        steps.append((npu.set_device, npu.current_device()))

    def adopt() -> None:
        for setter, value in steps:
            setter(value)

    return adopt
