"""Stands in for MLCommons' module in the processes that a harness starts."""

import sys

# This file is imported by LoadGen's name, from outside the package, so the import cannot be relative.
from npubench.loadgen import mlperf

sys.modules[__name__] = mlperf
