"""Make element-wise ops broadcast as the CPU does, keep every digit of a maximum, and build fewer kernels."""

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
_FORMULAS: Edits = [
    # `nan("")` makes a maximum a double, and OpenCL lacks it. If neither operand is larger, their sum is a NaN.
    # The branch that is never taken gives the choice the type of its result, which may be wider than both.
    (r'((\w+) = [^;]*?\(\(([^?]+?)\)[<>]=\(([^?]+?)\)\? \(\3\): )nan\(""\)', r"\1(0 ? \2 : (\3) + (\4))"),
    (r"(#ifdef KERNEL\s+\w+ = )[^;]*;", r"\g<1>0;"),  # an integer that was divided by 0 had any value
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
