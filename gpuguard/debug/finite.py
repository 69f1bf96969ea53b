"""Whether arrays are finite, without bringing those on the GPU to the host."""

from typing import Any, Iterable

import numpy

from . import kernels


def all_finite(values: Iterable[Any]) -> bool:
    on_gpu = []
    for value in values:
        dtype = getattr(value, "dtype", None)
        if dtype is None or numpy.dtype(dtype).kind not in "fc":
            continue
        if kernels.is_gpu_array(value):
            on_gpu.append(value)
        elif not numpy.isfinite(numpy.asarray(value.data if hasattr(value, "nnz") else value)).all():
            return False
    return kernels.are_finite(on_gpu)
