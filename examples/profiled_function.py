"""A function with spans, and a slow input for the profiler to find. It needs only numpy.

npubench profile examples/profiled_function.py:infer --qps 200 --duration 3s
npubench profile examples/profiled_function.py:infer --duration 1s --exclude-domain io
npubench profile --python -- examples/profiled_function.py 500
"""

import sys
import time

import numpy as np
from numpy.typing import NDArray

from npubench.profiler import mark, span

WEIGHTS = np.random.default_rng(0).standard_normal((64, 64), dtype=np.float32) / 8


@span("fetch", domain="io")
def fetch(index: int) -> NDArray[np.float32]:
    if index % 50 == 0:
        mark("cache miss", domain="io")
        time.sleep(0.01)
    return np.full(64, index, dtype=np.float32)


def infer(index: int) -> int:
    features = fetch(index)
    with span("model"):
        for _ in range(100):
            features = np.tanh(features @ WEIGHTS)
    return int(features.argmax())


if __name__ == "__main__":
    for index in range(int(sys.argv[1]) if len(sys.argv) > 1 else 200):
        infer(index)
