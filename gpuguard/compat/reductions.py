"""Repairs to the ops that run along an axis: sums, maxima, `argmax`, `topk`, `cumsum` and random draws."""

import sys
from typing import Any, Callable, Dict, List

from ..support import Apply, Op, Tensor
from ..support.patches import FAILURE, GPU_OR_MOCK, WRONG_NUMBER, Changes, patch
from . import editing
from .editing import AFTER, Edits, gpu_patch, rewrite

_EXTREMES = {"Maximum": "if (b > a || b != b) a = b;", "Minimum": "if (b < a || b != b) a = b;"}


@gpu_patch("elemwise:GpuCAReduceCuda,GpuCAReduceCPY")
def replace_reductions(changes: Changes, *ops: Any) -> None:
    """Sums, products, maxima and minima have a kernel of gpuguard's. Theano's drops what follows 2**31 items, rounds
    64-bit integers, and refuses some empty arrays."""
    for op in ops:
        editing.replace(changes, op, gpu_kernels=_reduction_kernels, c_code=_reduction_code)
        changes.set(op, "prepare_node", lambda *args, **kwargs: None)  # Theano's would build pygpu's kernel
        editing.add_support(changes, op, "arrays.h", "reduce.h")


def _axis_mask(op: Op, node: Apply) -> str:
    return "".join("1" if op.axis is None or axis in op.axis else "0" for axis in range(node.inputs[0].ndim))


def _axis_counts(op: Op, node: Apply) -> List[int]:
    """Count the kept and the reduced axes that the kernel takes."""
    return [max(1, _axis_mask(op, node).count(each)) for each in "01"]


def _total_dtype(op: Op, node: Apply) -> str:
    dtype = op._acc_dtype(node.inputs[0].dtype)
    return {"float16": "float32", "bool": "int64"}.get(dtype, dtype)


def _reduction_kernels(op: Op, node: Apply, tag: str) -> List[Any]:
    gpu = sys.modules["pygpu.gpuarray"]
    item, result = node.inputs[0].dtype, node.outputs[0].dtype
    work, total = item.replace("float16", "float32"), _total_dtype(op, node)
    dtypes = {"item": item, "work": work, "total": total, "result": result}
    kept, reduced = _axis_counts(op, node)
    axes = [f"axis{number}" for number in range(2 * (kept + reduced))]
    before = getattr(op, "pre_scalar_op", None)
    fields: Dict[str, Any] = {name: gpu.dtype_to_ctype(dtype) for name, dtype in dtypes.items()}
    fields.update(
        read="ga_half2float" if item == "float16" else "",
        write={"float16": "ga_float2half", "bool": "0 != "}.get(result, ""),
        prepare=editing.scalar_statement(before, work, "item") if before else "",
        combine=_EXTREMES.get(type(op.scalar_op).__name__) or editing.scalar_statement(op.scalar_op, total, "a", "b"),
        identity=getattr(op.scalar_op, "identity", "load(items, reads_totals)"),
        axis_parameters=", ".join("ga_ssize " + each for each in axes),
        kept=", ".join(axes[: 2 * kept]),
        reduced=", ".join(axes[2 * kept :]),
    )
    parameters = [gpu.GpuArray, gpu.SIZE] * 2 + [gpu.SIZE] * 2 + ["uint32", "uint32", "int32"] + [gpu.SSIZE] * len(axes)
    return [editing.kernel("reduce", tag, parameters, list(dtypes.values()), **fields)]


def _reduction_code(op: Op, node: Apply, tag: str, inputs: List[str], outputs: List[str], sub: Dict[str, str]) -> str:
    (kept, reduced), has_identity = _axis_counts(op, node), int(hasattr(op.scalar_op, "identity"))
    members = f"&reduce_{tag}, {kept}, {reduced}, sizeof(npy_{_total_dtype(op, node)})"
    arguments = f'&{outputs[0]}, {node.outputs[0].type.typecode}, {inputs[0]}, "{_axis_mask(op, node)}", {has_identity}'
    return "{ Reduction reduction = {%s}; if (reduction.run(%s)) %s }" % (members, arguments, sub["fail"])


@patch("theano.gpuarray.dnn:local_dnn_reduction", GPU_OR_MOCK, WRONG_NUMBER, "1.0", ops="GpuDnnReduction")
def reduce_without_cudnn(changes: Changes, local_optimizer: Any) -> None:
    """Sums and maxima do not use cuDNN. It loses infinities, and a float16 mean."""
    changes.disable_pass(local_optimizer)


_NO_MAXIMUM = "an axis of length 0 has no maximum or minimum"
_EMPTY_CUDNN_REDUCTION = """
    if (size_of($x)) $theanos
    else {
        Array *outputs[] = {$outputs};
        size_t shape[8], ndim = 0;
        for (unsigned axis = 0; axis < $x->ga.nd; axis++)
            if (!($params->c_axis >> axis & 1)) shape[ndim++] = length_of($x, axis);
            else if (require(length_of($x, axis), "%s")) $fail
        for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
            if (assign(outputs[i], pygpu_empty(ndim, shape, i ? GA_UINT : $x->ga.typecode, GA_C_ORDER, $x->context,
                                               Py_None))) $fail
    }"""
_CHECK_ARGMAX_AXES = """
    for (int i = 0; i < PyTuple_GET_SIZE($params); i++)
        if (require(length_of($x, PyNumber_AsSsize_t(PyTuple_GET_ITEM($params, i), NULL)), "%s")) $fail
    $theanos"""
_EMPTY_ARGMAX: Edits = [
    (r"\bmalloc\(", "alloca(", 2),  # so that it needs no clean-up, which could not see into the enclosed code
    (r"GA_NO_ERROR != \(err =\s+GpuArray_maxandargmax\(&(\w+)", r"size_of(\1) && \g<0>", 1),
]


@gpu_patch("dnn:GpuDnnReduction reduction:GpuMaxAndArgmax", FAILURE)
def allow_empty_argmax(changes: Changes, with_cudnn: Any, without: Any) -> None:
    """`argmax` takes an empty array where NumPy does. cuDNN and libgpuarray refuse them all."""
    editing.enclose(changes, with_cudnn, "x ->", _EMPTY_CUDNN_REDUCTION % _NO_MAXIMUM)
    editing.edit(changes, without, "c_code", _EMPTY_ARGMAX)
    editing.enclose(changes, without, "x ->", _CHECK_ARGMAX_AXES % _NO_MAXIMUM)
    changes.set(without, "c_code_cleanup", lambda *arguments: "")


@rewrite("GpuMaxAndArgmax GpuDnnReduction", AFTER)
def local_rank_maxima(node: Apply) -> Any:
    """`max_and_argmax` agrees with NumPy on NaN and -inf. libgpuarray drops a NaN, and cuDNN misplaces both."""
    # Both are right on small numbers. So rank each item (NaN 2, the maximum 1, others 0), and run the op on the ranks.
    is_argmax = getattr(node.op, "return_indices", True) and getattr(node.op, "red_op", "maximum") == "maximum"
    if not is_argmax or not node.inputs[0].dtype.startswith("float"):
        return None
    theano, (x,) = sys.modules["theano"], node.inputs
    scalar, largest = theano.scalar, node.op(x)[0]

    def rank(item: Any, top: Any) -> Any:
        return scalar.cast(scalar.switch(scalar.isnan(item), 2, scalar.eq(item, top)), x.dtype)

    def value(best: Any, top: Any) -> Any:
        """Turn the best rank into the maximum: NaN for rank 2, and -inf for 0, where no item equals cuDNN's answer."""
        return scalar.switch(scalar.eq(best, 1), top, scalar.log(scalar.neg(best)))

    kept = iter(range(largest.ndim))
    spread = ["x" if node.op.axis is None or axis in node.op.axis else next(kept) for axis in range(x.ndim)]
    broadcast = theano.gpuarray.elemwise.GpuDimShuffle(largest.broadcastable, spread)(largest)
    best, place = node.op(_elementwise(rank, x, broadcast))
    return [_elementwise(value, best, largest), place]


def _elementwise(formula: Callable[..., Any], *arrays: Tensor) -> Tensor:
    theano = sys.modules["theano"]
    items = [theano.scalar.get_scalar_type(each.dtype)() for each in arrays]
    return theano.gpuarray.elemwise.GpuElemwise(theano.scalar.Composite(items, [formula(*items)]))(*arrays)


_INFINITIES = {"float16": "0x7c00", "float32": "0x7f800000", "float64": "0x7ff0000000000000"}


@gpu_patch("sort:GpuTopKOp")
def replace_top_k(changes: Changes, op: Any) -> None:
    """`topk` has a kernel of gpuguard's. Theano's does not build from capability 7.0 up, and misplaces a NaN."""
    editing.replace(changes, op, gpu_kernels=_top_k_kernels, c_code=_top_k_code)
    editing.add_support(changes, op, "arrays.h", "top_k.h")


def _top_k_kernels(op: Op, node: Apply, tag: str) -> List[Any]:
    gpu, dtype = sys.modules["pygpu.gpuarray"], node.inputs[0].dtype
    bits = 8 * sys.modules["numpy"].dtype(dtype).itemsize
    key = "item ^ SIGN" if dtype.startswith("int") else "item"
    if dtype in _INFINITIES:
        key = f"magnitude > {_INFINITIES[dtype]} ? of_nan : item & SIGN ? SIGN - magnitude : SIGN + magnitude"
    fields = {"bits": bits, "key": key, "has_values": int(op.return_values), "has_places": int(op.return_indices)}
    fields.update(word=gpu.dtype_to_ctype(f"uint{bits}"), index=gpu.dtype_to_ctype(op.idx_dtype))
    parameters = [gpu.GpuArray, gpu.SIZE, gpu.GpuArray, gpu.GpuArray] + [gpu.SIZE] * 3 + [gpu.SSIZE]
    return [editing.kernel("top_k", tag, parameters, [f"uint{bits}", op.idx_dtype], **fields)]


def _top_k_code(op: Op, node: Apply, tag: str, inputs: List[str], outputs: List[str], sub: Dict[str, str]) -> str:
    values = "&" + outputs[0] if op.return_values else "NULL"
    places = "&" + outputs[-1] if op.return_indices else "NULL"
    (x, k), axis, index_type = inputs, op.axis % node.inputs[0].ndim, node.outputs[-1].type.typecode
    call = f"top_k(&top_k_{tag}, {values}, {places}, {index_type}, {x}, {axis}, integer_at({k}, 0))"
    return f"if (make_contiguous(&{x}) || {call}) {sub['fail']}"


# fmt: off
_RUNNING_TOTALS: Edits = [
    (r"\bint (id[YZ]|idx_\w+|offset|dataOffset\w+|globalThreadID)\b", r"ga_ssize \1", 26),
    (r"\bint ((beforeL|l)astElementIdx)", r"ga_uint \1", 2),
    # More than 65,535 rows take several launches. Each has its own totals of blocks, counted from its first row.
    (r"\(blockIdx.y \+ offsetY\)\*gridDim.z \+ blockIdx.z \+ offsetZ|idY\*gridDim.z \+ idZ",
     "blockIdx.y * gridDim.z + blockIdx.z", 2),
]
_RUNNING_TOTALS_LAUNCH: Edits = [
    (r"int err = k_blockCumOp_call", r"""deviceBlockSum->ga.dimensions[1] = localDimGridY * localDimGridZ;
        deviceBlockSum->ga.strides[0] = localDimGridY * localDimGridZ * sizeof(float);
        \g<0>""", 1),
]
_DRAW_LAUNCH: Edits = [
    (r"2<<15 - 1", "1 << 26", 1),  # Theano refuses over 2**24 rows
    (r"\(int\)\(\(float\)nb_multi/\(float\)nb_threads \+ 1\.\)", "nb_multi / nb_threads + 1", 1),
    (r"int err = (?=k_multi_warp)", "int err = !nb_blocks ? 0 : ", 1),
    (r"(pvals_copy->ga.offset, PyGpuArray_STRIDES\()pvals(.*?\()pvals", r"\1pvals_copy\2pvals_copy", 1),
]
# Theano finds the remaining probability by subtraction, whose rounding can carry a draw past the last outcome.
_CHOICE: Edits = [(r"pvals_sum -= pvals_nm;", """pvals_sum = 0;
    for (ga_size k = 0; k < nb_outcomes; k++)
        pvals_sum += global_pvals_copy[k * pvals_col_stride + n * pvals_row_stride];
    """, 1)]
# fmt: on


@gpu_patch("extra_ops:GpuCumOp")
def widen_running_totals(changes: Changes, op: Any) -> None:
    """`cumsum` and `cumprod` are right past 65,535 rows and 2**31 items. Theano's kernel mixes the rows' totals up."""
    editing.edit(changes, op, "gpu_kernels", _RUNNING_TOTALS)
    editing.edit(changes, op, "c_support_code_struct", _RUNNING_TOTALS_LAUNCH)


@gpu_patch("multinomial:GPUAChoiceFromUniform,GPUAMultinomialFromUniform")
def draw_from_any_view(changes: Changes, choice: Any, multinomial: Any) -> None:
    """`choice` and `multinomial` take any view of their probabilities, with any number of rows. Theano reads its copy
    of them with the strides of the original."""
    editing.edit(changes, choice, "gpu_kernels", _CHOICE)
    editing.edit(changes, choice, "c_code", _DRAW_LAUNCH)
    editing.edit(changes, multinomial, "c_code", _DRAW_LAUNCH[:-1])  # it makes no copy
