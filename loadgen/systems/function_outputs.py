"""A function's output as the bytes of the accuracy log."""

import json
from collections.abc import Mapping
from typing import Any


def to_bytes(output: Any) -> bytes:
    if output is None:
        return b""
    if isinstance(output, bytes | bytearray | memoryview):
        return bytes(output)
    if isinstance(output, str):
        return output.encode(errors="backslashreplace")
    if isinstance(output, Mapping):
        try:
            return json.dumps(output).encode()
        except TypeError:
            return b"".join(map(to_bytes, output.values()))
    import numpy as np

    if isinstance(output, list | tuple):
        # One array, so that [0, 0.5] has one type.
        if all(isinstance(item, int | float) for item in output):
            return _array_bytes(np.asarray(output), output)
        return b"".join(map(to_bytes, output))
    if hasattr(output, "detach"):  # a torch tensor, on any device
        output = output.detach().cpu()
        output = (output.float() if str(output.dtype) == "torch.bfloat16" else output).numpy()
    return _array_bytes(np.asarray(output), output)


def _array_bytes(array: Any, output: Any) -> bytes:
    if array.dtype.kind in "OU" and array.ndim and not isinstance(output, list | tuple):
        return to_bytes(array.tolist())
    if array.dtype.kind == "O":
        raise TypeError(
            f"the accuracy log cannot hold a {type(output).__name__}: "
            "return bytes, text, numbers, arrays or tensors"
        )
    return bytes(array.tobytes())
