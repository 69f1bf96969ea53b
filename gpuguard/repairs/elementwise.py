"""Make element-wise ops broadcast as the CPU does, agree with it on extreme values, and build fewer kernels."""

import functools
from typing import Any, Callable, Tuple

from ..support.patching import Patches
from ..support.versions import Version
from . import cache_keys, editing
from .editing import Edits

_OP = "elemwise.GpuElemwise"
# fmt: off
# Any length of 1 was broadcast, if it came before the other lengths on its axis.
_BROADCAST: Edits = [
    (r"size_t dims\[(\d+\+1)\]", r"bool is_known[\1] = {false}; \g<0>"),
    (r"dims\[i\] = \(dims\[i\] == 1\) \? (PyGpuArray_DIMS\((\w+)\)\[i\]) : dims\[i\];",
     r"if (!is_known[i] && !broadcasts_\2[i]) is_known[i] = true, dims[i] = \1;"),
]
# The first of Theano's branches for a quotient of integers, and what takes their place. `\1` is the result.
_BY_ZERO = r"(?s)#ifdef KERNEL\s+(\w+) = %s;.*?#endif\s*;"
_QUOTIENT = r"\1 = 0; }} else if (true) {{ \1 = {0};"
_TOWARD_0, _REST = r"(0 ? \1 : \2) / \3", r"(0 ? \1 : \2) % \3"
_SIGNS_DIFFER = rf"({_REST} != 0 && (\2 < 0) != (\3 < 0))"
_FORMULAS: Edits = [
    # `nan("")` makes a maximum a double, and OpenCL lacks it. If neither operand is larger, their sum is a NaN.
    # The branch that is never taken gives the choice the type of its result, which may be wider than both.
    (r'((\w+) = [^;]*?\(\(([^?]+?)\)[<>]=\(([^?]+?)\)\? \(\3\): )nan\(""\)', r"\1(0 ? \2 : (\3) + (\4))"),
    # An integer that was divided by 0 had any value, and the least one overflowed as its sign was taken off.
    (_BY_ZERO % r"\((\S+) / (\S+)\)", _QUOTIENT.format(f"{_TOWARD_0} - {_SIGNS_DIFFER}")),
    (_BY_ZERO % r"THEANO_MACRO_MOD\((\S+), (\S+)\)", _QUOTIENT.format(rf"{_REST} + {_SIGNS_DIFFER} * \3")),
    # Outside their domains, these were infinite. SciPy, which the CPU calls, gives a NaN.
    (r"= \(\S+ <= -?\d\) \? erfc?inv[^;]*: (erfc?inv\(\S+\))\);", r"= \1;"),
]
# fmt: on


def mend(patches: Patches, cudnn_release: Version) -> bool:
    def formula(theanos: Callable[..., Tuple[str, str]], op: Any, node: Any) -> Tuple[str, str]:
        support, statements = theanos(op, node)
        return support, editing.edited(_FORMULAS, str, statements)

    editing.edit(patches, _OP, _BROADCAST, "c_code")
    patches.wrap(editing.op_class(_OP), "_generate_op_string", formula)
    cache_keys.add_version(patches, editing.op_class(_OP), repr(_FORMULAS))
    return True


def build_when_needed(patches: Patches, cudnn_release: Version) -> bool:
    """Told of no axes, libgpuarray builds a strided kernel at its first use. Either module serves for the other."""
    edit = functools.partial(editing.edited, [(r"args, \d+, GE_CONVERT_F16", "args, 0, GE_CONVERT_F16")])
    patches.wrap(editing.op_class(_OP), "c_init_code_struct", edit)
    return True
