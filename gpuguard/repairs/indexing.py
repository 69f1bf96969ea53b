"""Index a GPU array by arrays as NumPy does.

Theano adds several indices up unchecked, in their own dtype, and libgpuarray then addresses the array with 32 bits.
"""

import sys
from typing import Any, Callable, Dict, List, Tuple

from ..support.compat import utf8
from ..support.patching import Patches
from ..support.versions import Version
from . import cache_keys

# `layout` holds the lengths of the axes that are taken whole, their strides, and then where each pick starts.
_GATHER = """#include "cluda.h"
KERNEL void gather(GLOBAL_MEM ITEM *result, ga_size size, GLOBAL_MEM const char *source,
                   GLOBAL_MEM const ga_long *layout, ga_int axes) {
  for (ga_size i = (ga_size)GID_0 * LDIM_0 + LID_0; i < size; i += (ga_size)GDIM_0 * LDIM_0) {
    ga_long rest = i, at = 0;
    for (ga_int axis = axes - 1; axis >= 0; axis--) {
      at += rest % layout[axis] * layout[axes + axis];
      rest /= layout[axis];
    }
    result[i] = *(GLOBAL_MEM const ITEM *)(source + at + layout[2 * axes + rest]);
  }
}"""
_ITEMS = {1: "ga_ubyte", 2: "ga_ushort", 4: "ga_uint", 8: "ga_ulong"}
_ROWS_OF_A_LARGE_ARRAY = """
size_t buffer_size = 0;
gpudata_property(%(x)s->ga.data, GA_BUFFER_PROP_SIZE, &buffer_size);
if (buffer_size >> 32) {
    PyObject *module = PyImport_ImportModule("%(module)s");
    Py_XDECREF(%(result)s);
    %(result)s = !module ? NULL : (PyGpuArrayObject *)PyObject_CallMethod(module, (char *)"pick", (char *)"O[O]",
                                                                          %(x)s, %(rows)s);
    Py_XDECREF(module);
    if (!%(result)s) %(fail)s;
} else { %(otherwise)s }
"""

_kernels: Dict[Tuple[Any, int], Any] = {}


def mend(patches: Patches, cudnn_release: Version) -> bool:
    subtensor = sys.modules["theano.gpuarray.subtensor"]
    patches.set(subtensor.BaseGpuAdvancedSubtensor, "perform", _perform)
    by_rows = subtensor.GpuAdvancedSubtensor1
    patches.wrap(by_rows, "c_code", _also_for_large_arrays)
    cache_keys.add_version(patches, by_rows, __name__ + _ROWS_OF_A_LARGE_ARRAY)
    return True


def _perform(op: Any, node: Any, inputs: List[Any], outputs: List[Any]) -> None:
    outputs[0][0] = pick(inputs[0], inputs[1:])


def _also_for_large_arrays(c_code: Callable[..., str], *arguments: Any) -> str:
    (x, rows), (result,), names = arguments[3:]
    fields = {"x": x, "rows": rows, "result": result, "fail": names["fail"], "module": __name__}
    return "{" + _ROWS_OF_A_LARGE_ARRAY % dict(fields, otherwise=c_code(*arguments)) + "}"


def pick(x: Any, indices: List[Any]) -> Any:
    import numpy

    start, starts, whole, picks_at, axis = x.offset, 0, [], [], 0
    for index in indices + [slice(None)] * (x.ndim - sum(map(_axes_taken, indices))):
        if index is None:
            whole.append((1, 0))
        elif isinstance(index, slice):
            first, end, step = index.indices(x.shape[axis])
            whole.append((max(0, -((first - end) // step)), step * x.strides[axis]))
            start += first * x.strides[axis]
        else:
            picks_at.append(len(whole))
            for number, positions in enumerate(_positions(numpy.asarray(index), x.shape, axis), axis):
                try:
                    starts = starts + positions * x.strides[number]
                except ValueError as error:
                    raise IndexError(f"shape mismatch: indexing arrays: {error}")
        axis += _axes_taken(index)
    result = _gather(x, numpy.asarray(start + starts, "int64"), whole)
    # The picks' axes stand where the indices stood, unless a slice parts those.
    order, count = list(range(result.ndim)), result.ndim - len(whole)
    before = picks_at[0] if len(set(picks_at)) == 1 else 0
    return result.transpose(order[count:][:before] + order[:count] + order[count:][before:]) if before else result


def _axes_taken(index: Any) -> int:
    return 0 if index is None else index.ndim if getattr(index, "dtype", None) == "bool" else 1


def _positions(index: Any, shape: Tuple[int, ...], axis: int) -> List[Any]:
    """Counted from the start, for each axis that this index takes."""
    if index.dtype == "bool":
        if index.shape != shape[axis : axis + index.ndim]:
            raise IndexError(f"a boolean index of shape {index.shape} does not match axis {axis} on of shape {shape}")
        return list(index.nonzero())
    for extreme in (int(index.min()), int(index.max())) if index.size else ():
        if not -shape[axis] <= extreme < shape[axis]:
            raise IndexError(f"index {extreme} is out of bounds for axis {axis} with size {shape[axis]}")
    return [index.astype("int64") + (index < 0) * shape[axis]]


def _gather(x: Any, starts: Any, whole: List[Tuple[int, int]]) -> Any:
    import numpy

    gpu = sys.modules["pygpu.gpuarray"]
    lengths, strides = [each[0] for each in whole], [each[1] for each in whole]
    result = gpu.empty(starts.shape + tuple(lengths), x.dtype, context=x.context)
    if result.size:
        key = x.context, x.itemsize
        if key not in _kernels:
            types = [gpu.GpuArray, gpu.SIZE, gpu.GpuArray, gpu.GpuArray, "int32"]
            source = utf8(_GATHER.replace("ITEM", _ITEMS[x.itemsize]))
            _kernels[key] = gpu.GpuKernel(source, "gather", types, have_small=True, context=x.context)
        layout = gpu.array(numpy.append(numpy.array(lengths + strides, "int64"), starts), context=x.context)
        _kernels[key](result, result.size, x, layout, len(whole), n=result.size)
    return result
