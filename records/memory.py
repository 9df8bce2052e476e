"""What the numbers in the pool and memory records of events.bin stand for. Only append to these."""

from typing import Final

POOL_POLICIES: Final = ("ge", "torch")
PURPOSES = ("weights", "workspace", "input buffers", "output buffers", "batch gear inputs")  # nb_purpose
