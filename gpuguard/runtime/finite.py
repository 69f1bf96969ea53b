"""Whether arrays are finite, without bringing those on the GPU to the host."""

import sys
from typing import Any, Dict, Iterable, List, Tuple

import numpy

# It tests the exponent's bits, so no compiler's fast math can fold the test away.
_KERNEL = """#include "cluda.h"
KERNEL void mark(GLOBAL_MEM char *data, const ga_size offset, const ga_size size, GLOBAL_MEM ga_int *flag,
                 const ga_size flag_offset) {
  GLOBAL_MEM %(word)s *words = (GLOBAL_MEM %(word)s *)(data + offset);
  for (ga_size i = GID_0 * LDIM_0 + LID_0; i < size; i += GDIM_0 * LDIM_0)
    if ((words[i] & %(exponent)s) == %(exponent)s) *(GLOBAL_MEM ga_int *)((GLOBAL_MEM char *)flag + flag_offset) = 1;
}
"""
_FORMATS = {2: ("ga_ushort", "0x7c00"), 4: ("ga_uint", "0x7f800000"), 8: ("ga_ulong", "0x7ff0000000000000")}
_THREADS, _MOST_BLOCKS = 256, 2048

_kernels: Dict[Tuple[int, int], Any] = {}


def all_finite(values: Iterable[Any]) -> bool:
    on_gpu: Dict[int, List[Any]] = {}
    for value in values:
        if getattr(value, "dtype", None) is None or numpy.dtype(value.dtype).kind not in "fc":
            continue
        if type(value).__name__ == "GpuArray":
            on_gpu.setdefault(value.context.ptr, []).append(value)
        elif not numpy.isfinite(numpy.asarray(value.data if hasattr(value, "nnz") else value)).all():
            return False
    return all(_finite_on_gpu(arrays) for arrays in on_gpu.values())


def _finite_on_gpu(arrays: List[Any]) -> bool:
    """One kernel for each array, and one wait for them all."""
    gpuarray, context = sys.modules["pygpu"].gpuarray, arrays[0].context
    flag = gpuarray.zeros((1,), "int32", context=context)
    for array in arrays:
        if array.size:
            array = array if array.flags.forc else array.copy()
            key = (context.ptr, array.itemsize)
            if key not in _kernels:
                source = _KERNEL % dict(zip(("word", "exponent"), _FORMATS[array.itemsize]))
                kinds = [gpuarray.GpuArray, gpuarray.SIZE, gpuarray.SIZE, gpuarray.GpuArray, gpuarray.SIZE]
                _kernels[key] = gpuarray.GpuKernel(source.encode(), "mark", kinds, context=context)
            _kernels[key](
                array,
                array.offset,
                array.size,
                flag,
                flag.offset,
                ls=_THREADS,
                gs=min(_MOST_BLOCKS, -(-array.size // _THREADS)),
            )
    return not numpy.asarray(flag)[0]
