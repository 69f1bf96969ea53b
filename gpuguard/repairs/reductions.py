"""Give Theano's GPU reductions one kernel of our own, and keep cuDNN's for finding the place of a maximum.

Theano's kernels count items in 32 bits, round 64-bit integers, and give a whole array to one block of threads. cuDNN's
write a float16 sum into a float32 result, and lose the infinities of a maximum.
"""

import sys
from typing import Any, Dict, List

from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_EXTREMES = {"Maximum": "if (b > a || b != b) a = b;", "Minimum": "if (b < a || b != b) a = b;"}
_NO_MAXIMUM = "an axis of length 0 has no maximum or minimum"
_CUDNN_OF_NOTHING = """
    if (size_of($x)) $theanos
    else {
        Array *outputs[] = {$every_output};
        size_t shape[8], ndim = 0;
        for (unsigned axis = 0; axis < $x->ga.nd; axis++)
            if (!($params->c_axis >> axis & 1)) shape[ndim++] = length_of($x, axis);
            else if (require(length_of($x, axis), "%s")) $fail
        for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
            if (assign(outputs[i], pygpu_empty(ndim, shape, i ? GA_UINT : $x->ga.typecode, GA_C_ORDER, $x->context,
                                               Py_None))) $fail
    }"""
_PLACE_IN_NOTHING = """
    for (int i = 0; i < PyTuple_GET_SIZE($params); i++)
        if (require(length_of($x, PyNumber_AsSsize_t(PyTuple_GET_ITEM($params, i), NULL)), "%s")) $fail
    $theanos"""
_PLACE: editing.Edits = [
    (r"\bmalloc\(", "alloca("),  # so that it needs no clean-up, which could not see into the enclosed code
    (r"GA_NO_ERROR != \(err =\s+GpuArray_maxandargmax\(&(\w+)", r"size_of(\1) && \g<0>"),
]


def mend(patches: Patches, cudnn_release: Version) -> bool:
    for name in ("elemwise.GpuCAReduceCuda", "elemwise.GpuCAReduceCPY"):
        editing.replace(patches, name, gpu_kernels=_kernels, c_code=_c_code, prepare_node=_prepare)
        editing.add_support(patches, name, "reduce.h")
        editing.add_support(patches, name, "arrays.h")
    editing.enclose(patches, "dnn.GpuDnnReduction", "x ->", _CUDNN_OF_NOTHING % _NO_MAXIMUM)
    editing.edit(patches, "reduction.GpuMaxAndArgmax", _PLACE, "c_code")
    editing.enclose(patches, "reduction.GpuMaxAndArgmax", "x ->", _PLACE_IN_NOTHING % _NO_MAXIMUM)
    patches.set(editing.op_class("reduction.GpuMaxAndArgmax"), "c_code_cleanup", lambda *arguments: "")
    return True


def _prepare(op: Any, *args: Any, **kwargs: Any) -> None:
    """Theano would build pygpu's kernel here."""


def _mask(op: Any, node: Any) -> str:
    return "".join("1" if op.axis is None or axis in op.axis else "0" for axis in range(node.inputs[0].ndim))


def _slots(op: Any, node: Any) -> List[int]:
    """Count the kept and the reduced axes that the kernel takes."""
    return [max(1, _mask(op, node).count(each)) for each in "01"]


def _total_dtype(op: Any, node: Any) -> str:
    dtype = op._acc_dtype(node.inputs[0].dtype)
    return {"float16": "float32", "bool": "int64"}.get(dtype, dtype)


def _statement(scalar_op: Any, dtype: str, *operands: str) -> str:
    """Write the C code that assigns the op's result to its first operand."""
    node = scalar_op.make_node(*[sys.modules["theano"].scalar.Scalar(dtype)() for _ in operands])
    return scalar_op.c_code(node, "", operands, operands[:1], {})


def _kernels(op: Any, node: Any, tag: str) -> List[Any]:
    gpu = sys.modules["pygpu.gpuarray"]
    item, result = node.inputs[0].dtype, node.outputs[0].dtype
    dtypes = {
        "item": item,
        "work": item.replace("float16", "float32"),
        "total": _total_dtype(op, node),
        "result": result,
    }
    kept, reduced = _slots(op, node)
    axes = [f"axis{number}" for number in range(2 * (kept + reduced))]
    before = getattr(op, "pre_scalar_op", None)
    fields: Dict[str, Any] = {name: gpu.dtype_to_ctype(dtype) for name, dtype in dtypes.items()}
    fields.update(
        read="ga_half2float" if item == "float16" else "",
        write={"float16": "ga_float2half", "bool": "0 != "}.get(result, ""),
        prepare=_statement(before, dtypes["work"], "item") if before else "",
        combine=_EXTREMES.get(type(op.scalar_op).__name__) or _statement(op.scalar_op, dtypes["total"], "a", "b"),
        identity=getattr(op.scalar_op, "identity", "load(items, reads_totals)"),
        axis_parameters=", ".join("ga_ssize " + each for each in axes),
        kept=", ".join(axes[: 2 * kept]),
        reduced=", ".join(axes[2 * kept :]),
    )
    parameters = [gpu.GpuArray, gpu.SIZE] * 2 + [gpu.SIZE] * 2 + ["uint32", "uint32", "int32"] + [gpu.SSIZE] * len(axes)
    return [editing.kernel("reduce.cu", "reduce", tag, parameters, list(dtypes.values()), **fields)]


def _c_code(op: Any, node: Any, tag: str, inputs: List[str], outputs: List[str], sub: Dict[str, str]) -> str:
    (kept, reduced), has_identity = _slots(op, node), int(hasattr(op.scalar_op, "identity"))
    members = f"&reduce_{tag}, {kept}, {reduced}, sizeof(npy_{_total_dtype(op, node)})"
    arguments = f'&{outputs[0]}, {node.outputs[0].type.typecode}, {inputs[0]}, "{_mask(op, node)}", {has_identity}'
    return "{ Reduction reduction = {%s}; if (reduction.run(%s)) %s }" % (members, arguments, sub["fail"])
