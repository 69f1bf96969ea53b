"""Fold constants without g++, where Python gives the very same result. Each module would hold up the optimiser."""

import sys
from typing import Any

# They only move or cast values, or read a shape.
_EXACT = ["Alloc", "DimShuffle", "Join", "MakeVector", "Rebroadcast", "Reshape", "ScalarFromTensor", "Shape", "Shape_i"]
_EXACT += ["Subtensor", "Cast", "GpuDimShuffle", "GpuFromHost", "HostFromGpu"]


def fold_in_python() -> bool:
    sys.modules["theano"].Op.python_constant_folding = _is_exact
    return True


def _is_exact(op: Any, node: Any) -> bool:
    return type(op).__name__ in _EXACT and type(op).__module__.startswith("theano.")
