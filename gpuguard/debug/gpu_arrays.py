"""Test GPU arrays for NaNs, and copy them, many in one launch. A launch for each would be most of the cost."""

import sys
from itertools import chain
from typing import Any, Dict, Iterable, List, Tuple

import numpy

from ..support import GpuArray

_ARRAYS_PER_LAUNCH, _THREADS, _MOST_BLOCKS = 16, 256, 2048
_WORDS = {1: "ga_ubyte", 2: "ga_ushort", 4: "ga_uint", 8: "ga_ulong"}
_EXPONENTS = {2: "0x7c00", 4: "0x7f800000", 8: "0x7ff0000000000000"}

_COPY = "((GLOBAL_MEM %(word)s *)(target%(n)d + to%(n)d))[i] = word;"
# This tests the exponent's bits, so no compiler's fast math can fold the test away.
_MARK = "if ((word & %(exponent)s) == %(exponent)s) *(GLOBAL_MEM ga_int *)(target%(n)d + to%(n)d) = 1;"
_PARAMETERS = (
    "ga_size size%(n)d, GLOBAL_MEM char *source%(n)d, ga_size from%(n)d, GLOBAL_MEM char *target%(n)d, ga_size to%(n)d"
)
_LOOP = """
  for (ga_size i = GID_0 * LDIM_0 + LID_0; i < size%(n)d; i += GDIM_0 * LDIM_0) {
    %(word)s word = ((GLOBAL_MEM %(word)s *)(source%(n)d + from%(n)d))[i];
"""

_kernels: Dict[Tuple[int, int, str], Any] = {}


def all_finite(values: Iterable[Any]) -> bool:
    flags: Dict[int, GpuArray] = {}  # one for each context, which the kernel sets at a NaN or an infinity
    pairs = []
    for value in values:
        dtype = getattr(value, "dtype", None)
        if dtype is None or numpy.dtype(dtype).kind not in "fc":
            continue
        if is_gpu_array(value):
            context = value.context.ptr
            if context not in flags:
                flags[context] = sys.modules["pygpu"].gpuarray.zeros((1,), "int32", context=value.context)
            pairs.append((value if value.flags.forc else value.copy(), flags[context]))
        elif not numpy.isfinite(numpy.asarray(value.data if hasattr(value, "nnz") else value)).all():
            return False
    _launch(_MARK, pairs)
    return not any(numpy.asarray(flag)[0] for flag in flags.values())


def is_gpu_array(value: Any) -> bool:
    return type(value).__name__ == "GpuArray"


def fits(array: Any, spare: Any) -> bool:
    """Tell whether `copy` can put the array into `spare`, which is an earlier copy of an array of its type."""
    are_on_gpu = is_gpu_array(array) and is_gpu_array(spare)
    return are_on_gpu and (array.shape, array.strides) == (spare.shape, spare.strides) and array.itemsize in _WORDS


def copy(pairs: List[Tuple[GpuArray, GpuArray]]) -> None:
    _launch(_COPY, pairs)


def _launch(statement: str, pairs: List[Tuple[GpuArray, GpuArray]]) -> None:
    """Run the statement on each element of each pair's source, which is contiguous."""
    groups: Dict[Tuple[int, int, str], List[Tuple[Any, ...]]] = {}
    for source, target in pairs:
        if source.size:
            key = (source.context.ptr, source.itemsize, statement)
            groups.setdefault(key, []).append((source.size, source, source.offset, target, target.offset))
    for key, slots in groups.items():
        if key not in _kernels:
            _kernels[key] = _build(slots[0][1].context, key[1], statement)
        slots += [(0,) + slots[0][1:]] * (-len(slots) % _ARRAYS_PER_LAUNCH)  # pad the last launch with empty slots
        for start in range(0, len(slots), _ARRAYS_PER_LAUNCH):
            batch = slots[start : start + _ARRAYS_PER_LAUNCH]
            blocks = min(_MOST_BLOCKS, -(-max([slot[0] for slot in batch]) // _THREADS))
            _kernels[key](*chain.from_iterable(batch), ls=_THREADS, gs=blocks)


def _build(context: Any, itemsize: int, statement: str) -> Any:
    gpuarray, word, exponent = sys.modules["pygpu"].gpuarray, _WORDS[itemsize], _EXPONENTS.get(itemsize)
    slots = [{"n": n, "word": word, "exponent": exponent} for n in range(_ARRAYS_PER_LAUNCH)]
    parameters = ", ".join(_PARAMETERS % slot for slot in slots)
    loops = "".join((_LOOP + statement + "}") % slot for slot in slots)
    source = '#include "cluda.h"\nKERNEL void sweep(' + parameters + ") {" + loops + "}\n"
    kinds = [gpuarray.SIZE, gpuarray.GpuArray, gpuarray.SIZE, gpuarray.GpuArray, gpuarray.SIZE] * _ARRAYS_PER_LAUNCH
    return gpuarray.GpuKernel(source.encode(), "sweep", kinds, context=context)
