"""Make `inc_subtensor(x[rows], y)` and `set_subtensor(x[rows], y)` agree with NumPy.

Theano does not compare `y`'s shape with the rows', and lets any of the values that are assigned to one row win.
"""

import sys
from typing import Any, Dict, List

from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_IN_A_LOOP, _AT_ONCE = "subtensor.GpuAdvancedIncSubtensor1", "subtensor.GpuAdvancedIncSubtensor1_dev20"
# The letter by which libgpuarray names each dtype's atomic operations.
_LETTERS = {"int32": "i", "uint32": "I", "int64": "l", "uint64": "L", "float16": "e", "float32": "f", "float64": "d"}
_MISMATCH = "shape mismatch: the values cannot be broadcast to the rows that are indexed"
_CHECK_SHAPE = """
    if (require(fits_rows($y, %s, $x), "%s")) $fail
    // NumPy checks no index if the rows are empty.
    if (std::count($x->ga.dimensions + 1, $x->ga.dimensions + $x->ga.nd, 0)) { if (fill(&$z, ZEROS, $x)) $fail }
    else $theanos"""


def mend(patches: Patches, cudnn_release: Version) -> bool:
    editing.replace(
        patches,
        _AT_ONCE,
        gpu_kernels=_kernels,
        c_code=_c_code,
        c_support_code_struct=vars(editing.op_class("basic_ops.GpuKernelBase"))["c_support_code_struct"],
    )
    editing.add_support(patches, _AT_ONCE, "update_rows.h")
    editing.enclose(patches, _AT_ONCE, "x y rows -> z", _CHECK_SHAPE % ("length_of($rows, 0)", _MISMATCH))
    editing.enclose(patches, _IN_A_LOOP, "x y rows -> z", _CHECK_SHAPE % ("PyArray_SIZE($rows)", _MISMATCH))
    return True


def _kernels(op: Any, node: Any, tag: str) -> List[Any]:
    gpu, (x, _, rows) = sys.modules["pygpu.gpuarray"], node.inputs
    matrix = [gpu.GpuArray, gpu.SIZE, gpu.SSIZE, gpu.SSIZE]
    parameters = ["int32", gpu.SIZE, gpu.SIZE, gpu.SSIZE] + matrix * 2 + matrix[:3] + [gpu.GpuArray] * 2
    fields = {
        "item": gpu.dtype_to_ctype(x.dtype),
        "index": gpu.dtype_to_ctype(rows.dtype),
        "atomic_add": f"atom_add_{_LETTERS[x.dtype]}g",
        "atomic_max": "atomicMax" if x.type.context.kind == b"cuda" else "atomic_max",
    }
    return [editing.kernel("update_rows.cu", "update_rows", tag, parameters, [x.dtype, rows.dtype], **fields)]


def _c_code(op: Any, node: Any, tag: str, inputs: List[str], outputs: List[str], sub: Dict[str, str]) -> str:
    (x, y, rows), (z,), options = inputs, outputs, sub["params"]
    if not node.inputs[0].ndim == node.inputs[1].ndim == 2:
        raise NotImplementedError("only for matrices")
    return f"""
        if ({options}->inplace) Py_INCREF({x}), assign(&{z}, {x});
        else {z} = theano_try_copy({z}, {x});
        if (!{z} || update_rows(&update_rows_{tag}, {z}, {y}, {rows}, {options}->set_instead_of_inc)) {sub["fail"]}"""
