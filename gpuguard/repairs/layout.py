"""Mend the edge cases of the ops that only make or rearrange an array: `alloc`, `tri`, slices, and so on."""

import functools
from typing import Any, Callable, List

from ..support.patching import Patches
from ..support.versions import Version
from . import cache_keys, editing
from .editing import Edits

# fmt: off
_TRIANGLE: Edits = [(r"i < min\(n - roff,n\)", "i + roff < n && m")]  # it wrote past the array's end
_BACKWARD_SLICE: Edits = [
    (r"if \(\*stop < \*start &&", r"if (*step < 0 && *stop >= *start) *start = *stop = 0, *step = 1; \g<0>")]
_TRIANGLE_LAUNCH: Edits = [(r"(dims\[[01]\] = )(.*);", r"\1std::max<ssize_t>(0, \2);")]
_RESHAPE: Edits = [
    (r"new_dims\[i\] == -1", "(ssize_t)new_dims[i] < 0"),
    (r"old_size % new_size != 0", r"(!new_size || \g<0>)"),  # the division by 0 killed the process
]
_PATCHES: Edits = [
    (r"ga_int (tblock|left|z_row|z_idx|ten4_idx)\b", r"ga_ssize \1"),
    (r"nb_batch\*nb_stack|grid_d\*\(a \+ grid_c\*", r"(ga_ssize)\g<0>"),
]
_PATCHES_LAUNCH: Edits = [
    # An image that is smaller than a patch has none.
    (r"1\+\(\(\((PyGpuArray_DIMS\(\w+\))\)(\[\d\])-([cd])\)/(step_.)\)", r"\1\2 < \3 ? 0 : \g<0>"),
    (r"const int z_dim0 =", "const size_t z_dim0 = (size_t)"),
    (r"int nb_block;", "size_t nb_block;"),
    (r"32\*1024,nb_block", r"(size_t)\g<0>"),
    (r"err = (?=GpuKernel_call)", "err = !nb_block ? 0 : "),
]
# Which inputs are lengths. A length of -1 asks for 2**64 - 1 bytes, which libgpuarray rounds up to a few.
_LENGTHS = {"GpuAlloc": slice(1, None), "GpuAllocEmpty": slice(None), "GpuEye": slice(2)}
_NOT_NEGATIVE = """
    if (*(dtype_{0} *)PyArray_DATA({0}) < 0) {{
        PyErr_SetString(PyExc_ValueError, "negative dimensions are not allowed");
        {fail}
    }}"""
# fmt: on


def mend(patches: Patches, cudnn_release: Version) -> bool:
    editing.edit(patches, "basic_ops.GpuTri", _TRIANGLE)
    editing.edit(patches, "basic_ops.GpuTri", _TRIANGLE_LAUNCH, "c_code")
    editing.edit(patches, "subtensor.GpuSubtensor", _BACKWARD_SLICE, "c_support_code")
    editing.edit(patches, "basic_ops.GpuReshape", _RESHAPE, "c_code")
    editing.edit(patches, "neighbours.GpuImages2Neibs", _PATCHES)
    editing.edit(patches, "neighbours.GpuImages2Neibs", _PATCHES_LAUNCH, "c_code")
    for name, lengths in _LENGTHS.items():
        patches.wrap(editing.op_class("basic_ops." + name), "c_code", functools.partial(_with_lengths_checked, lengths))
        cache_keys.add_version(patches, editing.op_class("basic_ops." + name), _NOT_NEGATIVE)
    return True


def _with_lengths_checked(
    lengths: slice, theanos: Callable[..., str], op: Any, node: Any, tag: str, inputs: List[str], *rest: Any
) -> str:
    checks = "".join(_NOT_NEGATIVE.format(each, fail=rest[-1]["fail"]) for each in inputs[lengths])
    return checks + "{" + theanos(op, node, tag, inputs, *rest) + "}"
