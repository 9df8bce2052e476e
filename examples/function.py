"""A function to measure. It needs only numpy.

npubench run examples/function.py:infer
npubench run examples/function.py:infer --scenario offline --batch 32
npubench run examples/function.py:generate --qps 200 --ttft 20ms --tpot 5ms
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

# Whatever runs on import is not timed, so this is the place to load a model.
random = np.random.default_rng(0)
FEATURES = random.standard_normal((1024, 64), dtype=np.float32)
HIDDEN_WEIGHTS = random.standard_normal((64, 64), dtype=np.float32)
OUTPUT_WEIGHTS = random.standard_normal((64, 10), dtype=np.float32)


def infer(index: int | list[int]) -> NDArray[np.float32]:
    """Ten class scores for a sample's index. With --batch it gets a list, and returns a row for each."""
    features = FEATURES.take(index, axis=0, mode="wrap")
    scores: NDArray[np.float32] = np.maximum(features @ HIDDEN_WEIGHTS, 0) @ OUTPUT_WEIGHTS
    return scores


def generate(index: int) -> Iterator[int]:
    """A generator is measured as a language model is: each value is a token."""
    for position in range(16):
        yield int(infer(index + position).argmax())
