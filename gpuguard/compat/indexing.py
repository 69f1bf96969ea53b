"""Repairs that make indexing by arrays, updates of rows and diagonals agree with NumPy.

A pick is the part of an array that one position in the index arrays selects.
"""

import sys
from typing import Any, Callable, Dict, List, Tuple

from ..support import Apply, GpuArray, Op, Tensor
from ..support.patches import FAILURE, GPU_OR_MOCK, Changes, patch
from ..support.portable import utf8
from . import editing
from .editing import gpu_patch

Axes = List[Tuple[int, int]]  # the length and the stride of each axis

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

_kernels: Dict[Tuple[Any, Any], Any] = {}


@gpu_patch("subtensor:BaseGpuAdvancedSubtensor,BaseGpuAdvancedIncSubtensor")
def check_array_indices(changes: Changes, pick: Any, update: Any) -> None:
    """Indexing by arrays agrees with NumPy. Theano reads another row for a negative index, or one past the end."""
    changes.set(pick, "perform", _pick)
    changes.set(update, "perform", _update)


def _pick(op: Op, node: Apply, inputs: List[Any], outputs: List[Any]) -> None:
    starts, whole, order = _locate(inputs[0], inputs[1:])
    result = _gather(inputs[0], starts, whole)
    outputs[0][0] = result if order == sorted(order) else result.transpose(order)


def _update(op: Op, node: Apply, inputs: List[Any], outputs: List[Any]) -> None:
    """Set or increment the picks, with one launch for each as in Theano, so that repeated indices apply in turn."""
    import numpy

    gpu, x = sys.modules["pygpu.gpuarray"], inputs[0].copy()
    starts, whole, order = _locate(x, inputs[2:])
    values = gpu.empty(starts.shape + tuple(each[0] for each in whole), inputs[1].dtype, context=x.context)
    (values if order == sorted(order) else values.transpose(order))[...] = inputs[1]
    add = sys.modules["theano.gpuarray.subtensor"].get_iadd(*node.inputs[:2])
    by_axis = [index for index in inputs[2:] for _ in range(_axes_taken(index))]
    for pick in numpy.ndindex(*starts.shape) if values.size else ():
        corner = numpy.unravel_index(starts[pick] // x.itemsize, x.shape)
        target = x[tuple(index if isinstance(index, slice) else int(at) for index, at in zip(by_axis, corner))]
        if op.set_instead_of_inc:
            target[...] = values[pick].reshape(target.shape)
        else:
            add(target, values[pick].reshape(target.shape))
    outputs[0][0] = x


def _locate(x: GpuArray, indices: List[Any]) -> Tuple[Any, Axes, List[int]]:
    """Find the byte at which each pick starts, the axes that each takes whole, and the order of the result's axes."""
    import numpy

    start, starts, whole, picks_at, axis = x.offset, 0, [], [], 0
    arrays = []
    for index in indices + [slice(None)] * (x.ndim - sum(map(_axes_taken, indices))):
        if index is None:
            whole.append((1, 0))
        elif isinstance(index, slice):
            first, end, step = index.indices(x.shape[axis])
            whole.append((max(0, -((first - end) // step)), step * x.strides[axis]))
            start += first * x.strides[axis]
        else:
            picks_at.append(len(whole))
            arrays.append((numpy.asarray(index), axis))
            for number, positions in enumerate(_positions(arrays[-1][0], x.shape, axis), axis):
                try:
                    starts = starts + positions * x.strides[number]
                except ValueError as error:
                    raise IndexError(f"shape mismatch: indexing arrays: {error}")
        axis += _axes_taken(index)
    is_empty = not (numpy.size(starts) and all(length for length, _ in whole))
    for index, axis in arrays:
        if index.dtype != "bool" and not (is_empty and index.ndim):  # NumPy checks no array for an empty result
            _check_bounds(index, x.shape[axis], axis)
    # The picks' axes stand where the indices stood, unless a slice separates those.
    count, before = numpy.ndim(starts), picks_at[0] if len(set(picks_at)) == 1 else 0
    order = list(range(count + len(whole)))
    order = order[count:][:before] + order[:count] + order[count:][before:]
    return numpy.asarray(start + starts, "int64"), whole, order


def _axes_taken(index: Any) -> int:
    return 0 if index is None else index.ndim if getattr(index, "dtype", None) == "bool" else 1


def _positions(index: Any, shape: Tuple[int, ...], axis: int) -> List[Any]:
    """Convert an index to an array of non-negative positions for each axis that it takes."""
    if index.dtype == "bool":
        if index.shape != shape[axis : axis + index.ndim]:
            raise IndexError(f"a boolean index of shape {index.shape} does not match axis {axis} on of shape {shape}")
        return list(index.nonzero())
    return [index.astype("int64") + (index < 0) * shape[axis]]


def _check_bounds(index: Any, length: int, axis: int) -> None:
    for extreme in int(index.min()), int(index.max()):
        if not -length <= extreme < length:
            raise IndexError(f"index {extreme} is out of bounds for axis {axis} with size {length}")


def _gather(x: GpuArray, starts: Any, whole: Axes) -> GpuArray:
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


@gpu_patch("subtensor:GpuExtractDiag,GpuAllocDiag", FAILURE)
def allow_empty_diagonals(changes: Changes, extract: Any, alloc: Any) -> None:
    """A diagonal may be empty, or lie past the edge. Theano refuses it."""
    changes.set(extract, "perform", _take_diagonal)
    changes.wrap(alloc, "perform", _make_diagonal)


def _make_diagonal(perform: Callable[..., None], op: Op, node: Apply, inputs: List[Any], outputs: List[Any]) -> None:
    (x,) = inputs
    if x.size or x.ndim > 1:
        return perform(op, node, inputs, outputs)
    outputs[0][0] = sys.modules["pygpu"].zeros((abs(op.offset),) * 2, x.dtype, context=x.context)


def _take_diagonal(op: Op, node: Apply, inputs: List[Any], outputs: List[Any]) -> None:
    (x,), row, column = inputs, max(0, -op.offset), max(0, op.offset)
    axes = [op.axis1 % x.ndim, op.axis2 % x.ndim]
    x = x.transpose([axis for axis in range(x.ndim) if axis not in axes] + axes)
    length = max(0, min(x.shape[-2] - row, x.shape[-1] - column))
    if length and x.size:
        diagonal = x[..., row : row + length, column]
        diagonal.strides = x.strides[:-2] + (x.strides[-2] + x.strides[-1],)
        outputs[0][0] = diagonal if op.view else diagonal.copy()
    else:
        outputs[0][0] = sys.modules["pygpu"].empty(x.shape[:-2] + (length,), x.dtype, context=x.context)


_OR = "a = a || b"  # the sum of booleans, where Theano's would store a 2
_BOOLEAN_SUM = [(r"a \+= b", _OR, 1)]


@gpu_patch("subtensor subtensor:GpuIncSubtensor,GpuAdvancedIncSubtensor1")
def add_booleans(changes: Changes, module: Any, *ops: Any) -> None:
    """`inc_subtensor` of booleans is their `or`. Theano stores a 2."""
    changes.wrap(module, "get_iadd", _get_addition)
    for op in ops:
        editing.count_matches(_BOOLEAN_SUM, editing.strings_in(op.c_init_code_struct))
        changes.wrap(op, "c_init_code_struct", _build_addition)
        editing.add_version(changes, op, _OR)


def _get_addition(get_iadd: Callable[..., Any], x: Tensor, y: Tensor) -> Any:
    """Return the kernel for `x += y`, which for booleans is an `or`."""
    if x.dtype != "bool":
        return get_iadd(x, y)
    key, elemwise = (x.type.context, y.dtype), sys.modules["pygpu.elemwise"]
    if key not in _kernels:
        operands = [elemwise.arg("a", "bool", read=True, write=True), elemwise.arg("b", y.dtype, read=True)]
        _kernels[key] = elemwise.GpuElemwise(x.type.context, _OR, operands, convert_f16=True)
    return _kernels[key]


def _build_addition(code_of: Callable[..., str], op: Op, node: Apply, *rest: Any) -> str:
    code = code_of(op, node, *rest)
    return editing.edited(_BOOLEAN_SUM, code) if node.inputs[0].dtype == "bool" else code


# The letter by which libgpuarray names each dtype's atomic operations.
_LETTERS = {"int32": "i", "uint32": "I", "int64": "l", "uint64": "L", "float16": "e", "float32": "f", "float64": "d"}
_MISMATCH = "shape mismatch: the values cannot be broadcast to the rows that are indexed"
_CHECK_SHAPE = """
    if (require(fits_rows($y, %s, $x), "%s")) $fail
    // NumPy checks no index if the rows are empty.
    if (std::count($x->ga.dimensions + 1, $x->ga.dimensions + $x->ga.nd, 0)) { if (fill(&$z, ZEROS, $x)) $fail }
    else $theanos"""


@gpu_patch("subtensor:GpuAdvancedIncSubtensor1_dev20,GpuAdvancedIncSubtensor1")
def check_row_updates(changes: Changes, at_once: Any, in_a_loop: Any) -> None:
    """An update of rows checks the shape of its values, and the last assignment to a row wins. Theano reads past the
    values, and lets any assignment win."""
    launchers = vars(sys.modules["theano.gpuarray.basic_ops"].GpuKernelBase)["c_support_code_struct"]
    editing.replace(changes, at_once, gpu_kernels=_row_kernels, c_code=_row_code, c_support_code_struct=launchers)
    editing.add_support(changes, at_once, "update_rows.h")
    editing.enclose(changes, at_once, "x y rows -> z", _CHECK_SHAPE % ("length_of($rows, 0)", _MISMATCH))
    editing.enclose(changes, in_a_loop, "x y rows -> z", _CHECK_SHAPE % ("PyArray_SIZE($rows)", _MISMATCH))
    changes.wrap(in_a_loop, "perform", _update_rows)


def _row_kernels(op: Op, node: Apply, tag: str) -> List[Any]:
    gpu, (x, _, rows) = sys.modules["pygpu.gpuarray"], node.inputs
    matrix = [gpu.GpuArray, gpu.SIZE, gpu.SSIZE, gpu.SSIZE]
    parameters = ["int32", gpu.SIZE, gpu.SIZE, gpu.SSIZE] + matrix * 2 + matrix[:3] + [gpu.GpuArray] * 2
    fields = {
        "item": gpu.dtype_to_ctype(x.dtype),
        "index": gpu.dtype_to_ctype(rows.dtype),
        "atomic_add": f"atom_add_{_LETTERS[x.dtype]}g",
        "atomic_max": "atomicMax" if x.type.context.kind == b"cuda" else "atomic_max",
    }
    return [editing.kernel("update_rows", tag, parameters, [x.dtype, rows.dtype], **fields)]


def _row_code(op: Op, node: Apply, tag: str, inputs: List[str], outputs: List[str], sub: Dict[str, str]) -> str:
    (x, y, rows), (z,), options = inputs, outputs, sub["params"]
    if not node.inputs[0].ndim == node.inputs[1].ndim == 2:
        raise NotImplementedError("only for matrices")
    return f"""
        if ({options}->inplace) Py_INCREF({x}), assign(&{z}, {x});
        else {z} = theano_try_copy({z}, {x});
        if (!{z} || update_rows(&update_rows_{tag}, {z}, {y}, {rows}, {options}->set_instead_of_inc)) {sub["fail"]}"""


def _update_rows(perform: Callable[..., None], op: Op, node: Apply, inputs: Any, outputs: Any, *rest: Any) -> None:
    """Bypass Theano's loop for empty arrays. It checks nothing if it has no rows, and too much if they are empty."""
    x, _, rows = inputs
    return perform(op, node, inputs, outputs, *rest) if x.size and len(rows) else _update(op, node, inputs, outputs)


@patch("theano.gpuarray.subtensor:GpuAdvancedIncSubtensor1_dev20,GpuAdvancedIncSubtensor1", GPU_OR_MOCK, FAILURE, "0.9")
def update_small_integers_in_a_loop(changes: Changes, at_once: Any, in_a_loop: Any) -> None:
    """Rows of bool and of 8-bit and 16-bit integers can be updated. Theano chooses atomics, which those lack."""

    def make_node(original: Callable[..., Apply], op: Op, x: Tensor, y: Tensor, rows: Tensor) -> Apply:
        if x.dtype in ("bool", "int8", "uint8", "int16", "uint16"):
            return in_a_loop(op.inplace, op.set_instead_of_inc).make_node(x, y, rows)
        return original(op, x, y, rows)

    changes.wrap(at_once, "make_node", make_node)
