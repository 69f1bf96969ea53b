"""Repairs to the ops that map, make or rearrange an array: element-wise ops, `alloc`, `tri`, slices and so on."""

import ctypes
import sys
from typing import Any, Callable, List, Tuple

from .. import devices
from ..support import Apply, Op, patches
from ..support.patches import FAILURE, SLOWNESS, WRONG_NUMBER, Changes, patch
from . import editing
from .editing import Edits, gpu_patch

# fmt: off
# Theano broadcasts any length of 1 that comes before the other lengths on its axis.
_BROADCAST: Edits = [
    (r"size_t dims\[(\w+\+1)\]", r"bool is_known[\1] = {false}; \g<0>", 1),
    (r"dims\[i\] = \(dims\[i\] == 1\) \? (PyGpuArray_DIMS\((\w+)\)\[i\]) : dims\[i\];",
     r"if (!is_known[i] && !broadcasts_\2[i]) is_known[i] = true, dims[i] = \1;", 1),
]
# These match and replace the first branch of Theano's integer division. `\1` is the result, `\2` and `\3` the operands.
_BY_ZERO = r"(?s)#ifdef KERNEL\s+(\w+) = %s;.*?#endif\s*;"
_QUOTIENT = r"\1 = 0; }} else if (true) {{ \1 = {0};"
_TOWARD_0, _REST = r"(0 ? \1 : \2) / \3", r"(0 ? \1 : \2) % \3"
_SIGNS_DIFFER = rf"({_REST} != 0 && (\2 < 0) != (\3 < 0))"
_FORMULAS: Edits = [
    # `nan("")` makes a maximum a double, and OpenCL lacks it. If neither operand is larger, their sum is a NaN.
    # The branch that is never taken gives the choice the type of its result, which may be wider than both.
    (r'((\w+) = [^;]*?\(\(([^?]+?)\)[<>]=\(([^?]+?)\)\? \(\3\): )nan\(""\)', r"\1(0 ? \2 : (\3) + (\4))", 2),
    # In Theano, an integer divided by 0 has any value, and the most negative integer overflows as it is negated.
    (_BY_ZERO % r"\((\S+) / (\S+)\)", _QUOTIENT.format(f"{_TOWARD_0} - {_SIGNS_DIFFER}"), 1),
    (_BY_ZERO % r"THEANO_MACRO_MOD\((\S+), (\S+)\)", _QUOTIENT.format(rf"{_REST} + {_SIGNS_DIFFER} * \3"), 1),
    # Outside their domains, `erfinv` and `erfcinv` are infinite. SciPy, which the CPU calls, gives a NaN.
    (r"= \(\S+ <= -?\d\) \? erfc?inv[^;]*: (erfc?inv\(\S+\))\);", r"= \1;", 2),
]
_TRIANGLE: Edits = [(r"i < min\(n - roff,n\)", "i + roff < n && m", 1)]  # Theano writes past the array's end
_TRIANGLE_LAUNCH: Edits = [(r"(dims\[[01]\] = )(.*);", r"\1std::max<ssize_t>(0, \2);", 2)]
_BACKWARD_SLICE: Edits = [
    (r"if \(\*stop < \*start &&", r"if (*step < 0 && *stop >= *start) *start = *stop = 0, *step = 1; \g<0>", 1)]
_RESHAPE: Edits = [
    (r"new_dims\[i\] == -1", "(ssize_t)new_dims[i] < 0", 1),
    (r"old_size % new_size != 0", r"(!new_size || \g<0>)", 1),  # a division by 0 kills the process
]
_NEIGHBOURS: Edits = [
    (r"ga_int (tblock|left|z_row|z_idx|ten4_idx)\b", r"ga_ssize \1", 10),
    (r"nb_batch\*nb_stack|grid_d\*\(a \+ grid_c\*", r"(ga_ssize)\g<0>", 4),
]
_NEIGHBOURS_LAUNCH: Edits = [
    # An image that is smaller than the neighbourhood gives no rows.
    (r"1\+\(\(\((PyGpuArray_DIMS\(\w+\))\)(\[\d\])-([cd])\)/(step_.)\)", r"\1\2 < \3 ? 0 : \g<0>", 4),
    (r"const int z_dim0 =", "const size_t z_dim0 = (size_t)", 1),
    (r"int nb_block;", "size_t nb_block;", 1),
    (r"32\*1024,nb_block", r"(size_t)\g<0>", 1),
    (r"err = (?=GpuKernel_call)", "err = !nb_block ? 0 : ", 1),
]
_NOT_NEGATIVE = """
    PyArrayObject **lengths[] = {$host_inputs};
    for (size_t i = 0; i < %s; i++)
        if (require(integer_at(*lengths[i], 0) >= 0, "negative dimensions are not allowed")) $fail
    $theanos"""
# fmt: on


@gpu_patch("elemwise:GpuElemwise")
def agree_on_elementwise(changes: Changes, op_class: Any) -> None:
    """An element-wise op broadcasts only the axes that are declared so, and agrees with the CPU on extreme values.
    Theano also broadcasts a length of 1 in an earlier operand, rounds 64-bit maxima, and overflows in quotients."""

    def formula(original: Callable[..., Tuple[str, str]], op: Op, node: Apply) -> Tuple[str, str]:
        support, statements = original(op, node)
        return support, editing.edited(_FORMULAS, statements)

    scalar, gpu = sys.modules["theano.scalar"], sys.modules[op_class.__module__]
    binary = [scalar.maximum, scalar.minimum, scalar.int_div, scalar.mod]
    samples = [editing.scalar_statement(each, "int32", "a", "b") for each in binary]
    samples += [editing.scalar_statement(each, "float32", "a") for each in (gpu.gpu_erfinv, gpu.gpu_erfcinv)]
    editing.count_matches(_FORMULAS, "\n".join(samples))
    editing.edit(changes, op_class, "c_code", _BROADCAST)
    changes.wrap(op_class, "_generate_op_string", formula)
    editing.add_version(changes, op_class, repr(_FORMULAS))


@gpu_patch("elemwise:GpuElemwise", SLOWNESS)
def build_fewer_kernels(changes: Changes, op: Any) -> None:
    """An element-wise op builds a kernel for strided arrays only when it meets one. Theano builds two for each axis."""
    editing.edit(changes, op, "c_init_code_struct", [(r"args, \w+, GE_CONVERT_F16", "args, 0, GE_CONVERT_F16", 1)])


@patch("theano.gpuarray", patches.GPU_STARTED, WRONG_NUMBER, since="1.0", ops="Op")
def widen_offsets(changes: Changes, backend: Any) -> None:
    """Element-wise ops, copies and row lookups reach past 4 GiB. libgpuarray addresses strided and broadcast arrays
    with 32 bits, and cuts indices down to them."""
    widened: List[str] = []

    def widen_new_contexts(*unused: Any) -> None:
        for device in set(devices.contexts()) - set(widened):
            hook = editing.build_hook("wide_offsets", editing.own_file("wide_offsets.cc"))
            hook.widen_offsets(ctypes.c_void_p(devices.contexts()[device].ptr))
            widened.append(device)

    if not patches.is_own_compile():  # a prediction only checks that each patch applies
        widen_new_contexts()
        changes.wrap(backend, "init_dev", lambda start, *args, **kwargs: widen_new_contexts(start(*args, **kwargs)))


@gpu_patch("basic_ops:GpuTri", since="1.0.4")
def keep_tri_inside(changes: Changes, op: Any) -> None:
    """`tri` stays inside its array. Theano's kernel writes past the end."""
    editing.edit(changes, op, "gpu_kernels", _TRIANGLE)
    editing.edit(changes, op, "c_code", _TRIANGLE_LAUNCH)


@gpu_patch("subtensor:GpuSubtensor basic_ops:GpuReshape", FAILURE)
def allow_empty_views(changes: Changes, subtensor: Any, reshape: Any) -> None:
    """Slices and `reshape` may give an empty array. Theano refuses some, or divides by 0."""
    editing.edit(changes, subtensor, "c_support_code", _BACKWARD_SLICE)
    editing.edit(changes, reshape, "c_code", _RESHAPE)


@gpu_patch("neighbours:GpuImages2Neibs")
def widen_neighbours(changes: Changes, op: Any) -> None:
    """`images2neibs` takes very large and very small images. Theano counts items in 32 bits, or unsigned."""
    editing.edit(changes, op, "gpu_kernels", _NEIGHBOURS)
    editing.edit(changes, op, "c_code", _NEIGHBOURS_LAUNCH)


@gpu_patch("basic_ops:GpuAlloc,GpuAllocEmpty,GpuEye")
def refuse_negative_lengths(changes: Changes, alloc: Any, alloc_empty: Any, eye: Any) -> None:
    """`alloc` and `eye` refuse a negative length. libgpuarray allocates a few bytes for it, and writes past them."""
    for op in (alloc, alloc_empty, eye):
        editing.enclose(changes, op, "->", _NOT_NEGATIVE % (2 if op is eye else "sizeof lengths / sizeof *lengths"))
