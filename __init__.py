"""Benchmark and profile inference on Ascend NPUs, or on a simulated one."""

from ._version import VERSION

__version__ = VERSION
