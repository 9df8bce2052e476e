"""Device memory pools, and offsets planned from known lifetimes."""

from ..native.pool import OutOfMemoryError, Pool
from .planner import plan_offsets

__all__ = ["OutOfMemoryError", "Pool", "plan_offsets"]
