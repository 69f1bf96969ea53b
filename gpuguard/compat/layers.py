"""Repairs to the ops of a network's layers: pooling, batch normalisation, softmax and cross-entropy."""

from typing import Any, Callable, List, Sequence

import theano
import theano.tensor as T

from ..machine import cudnn
from ..support import Apply, Op, Tensor, patches
from ..support.patches import FAILURE, GPU_OR_MOCK, Changes, patch
from . import editing
from .editing import AFTER, BEFORE, Edits, gpu_patch, rewrite

# fmt: off
_MEAN_POOL_GRADIENT: Edits = [
    (r"gz\[ph", "gz_slice[ph", 3),  # Theano reads the first image's first channel
    (r"pd < pdend; \+\+pd\) \{", r"\g<0> gz_slice = gz + offset + pd * pooled_height * pooled_width;", 1),
] + [("({0}end - {0}start)".format(axis[0]),  # `average_exc_pad` counts the padding
      r"inc_pad ? \1 : min({0}end, {1}) - ((ga_ssize){0}start < 0 ? 0 : {0}start)".format(axis[0], axis), times)
     for axis, times in (("depth", 1), ("height", 2), ("width", 2))]
_ROP_TYPOS: Edits = [(r" \*x\)\(\(\(", " *)(((", 6), (r"static_cast<ga_int>", "(ga_int)", 10),
                     (r"(\*z, const ga_size) x_off", r"\1 z_off", 1)]
_SIGNED_COUNT: Edits = [(r"OUTPUT_DIMS\((x_dims.*?), (w\[i\]), (s\[i\])",
                         r"OUTPUT_DIMS((ssize_t)(\1), (ssize_t)\2, (ssize_t)\3", 1)]
# Neither Theano's kernels nor cuDNN take an empty array.
_POOL_IF_NOT_EMPTY = """
    size_t shape[5], size = 1;
    if (require(PyArray_SIZE($window) + 2 == $x->ga.nd && PyArray_SIZE($stride) == PyArray_SIZE($window) &&
                PyArray_SIZE($pad) == PyArray_SIZE($window),
                "the window, stride and padding need a number for each axis")) $fail
    for (unsigned axis = 0; axis < $x->ga.nd; axis++) {
        ssize_t length = length_of($x, axis);
        if (axis > 1) {
            const ssize_t window = integer_at($window, axis - 2), stride = integer_at($stride, axis - 2);
            if (require(window > 0 && stride > 0, "a window and its stride must be positive")) $fail
            length += 2 * integer_at($pad, axis - 2);
            if (%s) length = length < window ? 0 : (length - window) / stride + 1;
            else if (require(length, "an image of length 0 cannot be pooled with ignore_border=False")) $fail
            else if (stride >= window) length = (length - 1) / stride + 1;
            else length = std::max<ssize_t>(0, length - 1 - window + stride) / stride + 1;
        }
        size *= shape[axis] = length;
    }
    if (size && size_of($x)) $theanos
    else if (fill(&$z, ZEROS, $x, shape)) $fail"""
_ZEROS_IF_EMPTY = "if (size_of($x) && size_of($top)) $theanos else if (fill(&$z, ZEROS, $%s)) $fail"
# fmt: on


@gpu_patch("pool:GpuPool,GpuMaxPoolRop dnn:GpuDnnPool")
def pool_small_images(changes: Changes, pool: Any, rop: Any, with_cudnn: Any) -> None:
    """Pooling takes a window that is larger than the image. Theano counts the windows in unsigned numbers."""
    editing.edit(changes, rop, "gpu_kernels", _ROP_TYPOS, "pool_max_rop.c")
    editing.edit(changes, rop, "c_support_code_struct", _SIGNED_COUNT, "pool_max_rop.c")
    editing.edit(changes, pool, "c_support_code_struct", _SIGNED_COUNT, "pool.c")
    editing.enclose(changes, pool, "x window stride pad -> z", _POOL_IF_NOT_EMPTY % "$params->ignore_border")
    editing.enclose(changes, rop, "x direction window stride pad -> z", _POOL_IF_NOT_EMPTY % "$params->ignore_border")
    editing.enclose(changes, with_cudnn, "x window stride pad -> z", _POOL_IF_NOT_EMPTY % "true")


@gpu_patch("pool:GpuAveragePoolGrad,GpuDownsampleFactorMaxGradGrad,GpuMaxPoolGrad dnn:GpuDnnPoolGrad")
def correct_pooling_gradients(changes: Changes, of_means: Any, of_gradient: Any, *of_maxima: Any) -> None:
    """The gradients of pooling are right for sums and means, and take empty arrays. Theano's kernel reads the wrong
    channel, and always counts the padding."""
    editing.edit(changes, of_means, "gpu_kernels", _MEAN_POOL_GRADIENT, "pool_ave_grad.c")
    editing.enclose(changes, of_means, "x top -> z", _ZEROS_IF_EMPTY % "x")
    editing.enclose(changes, of_gradient, "x top -> z", _ZEROS_IF_EMPTY % "top")
    for op in of_maxima:
        editing.enclose(changes, op, "x pooled top -> z", _ZEROS_IF_EMPTY % "x")


# The inputs before the gain, and the first output, have the shape of `x`. All the others have the shape of the gain.
_CHECK_NORMALISATION = """
    Array *inputs[] = {$gpu_inputs}, *outputs[] = {$outputs};
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        if (require(same_shape(*inputs[i], i < %d ? $x : $gain), "shape mismatch in a batch normalisation") ||
            make_contiguous(inputs[i])) $fail
    for (unsigned axis = 0; axis < $x->ga.nd; axis++) {
        const bool is_reduced = !axis || (axis > 1 && $params->mode == CUDNN_BATCHNORM_SPATIAL);
        if (require(length_of($gain, axis) == (is_reduced ? 1 : length_of($x, axis)),
                    "shape mismatch in a batch normalisation")) $fail
    }
    if (size_of($x)) $theanos
    else for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        if (fill(outputs[i], %s, i ? $gain : $x)) $fail"""
# Only the spatial mode takes half a million rows. On a matrix, the two modes mean the same.
_HAS_MANY_ROWS = "length_of(inp, 0) > 65535 && params->mode == CUDNN_BATCHNORM_PER_ACTIVATION"


@gpu_patch("dnn:GpuDnnBatchNorm,GpuDnnBatchNormGrad,GpuDnnBatchNormInference")
def check_normalisation(changes: Changes, training: Any, gradient: Any, inference: Any) -> None:
    """Batch normalisation checks its shapes, and takes views, an empty batch and a million rows. cuDNN's gradient
    misreads a view, and Theano lets it write past the running averages."""
    for op, file, tensors, signature, if_empty in (
        (training, "dnn_batchnorm.c", 3, "x gain ->", "NANS"),
        (gradient, "dnn_batchnorm_grad.c", 4, "x top gain ->", "ZEROS"),
        (inference, "dnn_batchnorm_inf.c", 3, "x gain ->", "ZEROS"),
    ):
        mode = (r"params->mode", rf"{_HAS_MANY_ROWS} ? CUDNN_BATCHNORM_SPATIAL : \g<0>", 1)
        descriptors = (r"c_set_tensorNd\(", f"set_tensor_or_matrix({_HAS_MANY_ROWS}, ", tensors)
        editing.add_support(changes, op, "as_matrix.h")
        editing.edit(changes, op, "c_support_code_struct", [mode, descriptors], file)
        editing.enclose(changes, op, signature, _CHECK_NORMALISATION % (signature.split().index("gain"), if_empty))


_MARK_MASKED_ROWS = """
    if (make_contiguous(&$x)) $fail
    $theanos
    if (mark_masked_rows($z, $x, $params->mode == CUDNN_SOFTMAX_MODE_CHANNEL)) $fail"""


@gpu_patch("dnn:GpuDnnSoftmax")
def mark_masked_rows(changes: Changes, op: Any) -> None:
    """The softmax of a row of -inf is NaN, as on the CPU. cuDNN gives 0."""
    editing.add_support(changes, op, "masked_rows.h")
    editing.enclose(changes, op, "x -> z", _MARK_MASKED_ROWS)


# fmt: off
_CROSS_ENTROPY: Edits = [
    (r"(?s)(for \(ga_int row =.*?)(GA_DECL_SHARED_BODY.*?row_max_threadIdx;)", r"\2 \1", 1),  # OpenCL wants them first
    (r"\(row_ij > per_thread_row_max\)", r"(j == LID_0 || row_ij > per_thread_row_max)", 1),  # it starts as a NaN
    (r"if \(LID_0 == row_max_threadIdx\) am_data.*", """
        per_thread_values[LID_0] = per_thread_row_max == row_max ? per_thread_row_max_j : N;
        local_barrier();
        if (LID_0 == 0) {
          ga_size first = N;
          for (ga_int j = 0; j < LDIM_0; j++) if (per_thread_values[j] < first) first = per_thread_values[j];
          am_data[row * ams0] = first < N ? first : 0;
        }
        local_barrier();""", 1),
]
_CHECK_LABELS = """
    std::vector<$labels_type> labels(size_of($labels));
    Array packed = pygpu_copy($labels, GA_C_ORDER);
    if (!packed) $fail
    const int status = labels.empty() ? 0 : GpuArray_read(&labels[0], labels.size() * sizeof labels[0], &packed->ga);
    Py_DECREF(packed);
    if (check_status(status, $labels)) $fail
    for (size_t i = 0; i < labels.size(); i++)
        if ((size_t)labels[i] >= length_of($scores, 1)) {
            PyErr_Format(PyExc_ValueError, "y_i value out of bounds: label %lld, of %zu classes%s",
                         (long long)labels[i], length_of($scores, 1), labels[i] >= 0 ? "" : ". To skip padding, "
                         "give it a valid label and mask its loss: "
                         "categorical_crossentropy(p, T.maximum(y, 0)) * (y >= 0)");
            $fail
        }
    $theanos"""
_NO_ROWS: Edits = [(r"int err = (?=k_xent|GpuKernel_call)", "int err = !labels.size() ? 0 : ", 1)]
# fmt: on


@gpu_patch("nnet:GpuCrossentropySoftmaxArgmax1HotWithBias,GpuCrossentropySoftmax1HotWithBiasDx")
def check_labels(changes: Changes, loss: Any, gradient: Any) -> None:
    """The cross-entropy of a softmax gives the right argmax, and checks its labels. Theano's kernel compares with a
    NaN, and gives a loss of 0 for a negative label or one past the end."""
    editing.edit(changes, loss, "gpu_kernels", _CROSS_ENTROPY)
    for op, signature in (loss, "scores bias labels ->"), (gradient, "weights scores labels ->"):
        editing.edit(changes, op, "c_code", _NO_ROWS)
        editing.enclose(changes, op, signature, _CHECK_LABELS)


@rewrite("GpuDnnPool", AFTER)
def local_pool_maxima(node: Apply) -> Any:
    """Max pooling does not use cuDNN. It turns -inf into a finite number."""
    if node.op.mode.startswith("max"):
        pooled = theano.gpuarray.pool.GpuPool(True, "max", node.inputs[0].ndim - 2)(*node.inputs)
        return [T.patternbroadcast(pooled, node.outputs[0].broadcastable)]


@rewrite("AveragePoolGrad", BEFORE, FAILURE)
def local_pool_sums(node: Apply) -> Any:
    """The gradient of sum pooling is that of a scaled mean. cuDNN has no sum pooling, and Theano's optimiser fails."""
    if node.op.mode == "sum" and node.op.ignore_border and _has_cudnn():
        window = node.inputs[2].prod().astype(node.outputs[0].dtype)
        return [type(node.op)(True, "average_inc_pad", node.op.ndim)(*node.inputs) * window]


def _has_cudnn() -> bool:
    return bool(cudnn.loaded()) or patches.is_own_compile()  # a prediction places the same work either way


@rewrite("AbstractBatchNormTrain AbstractBatchNormInference", BEFORE)
def local_normalise_by_formula(node: Apply) -> Any:
    """Batch normalisation broadcasts its gain along any axis. cuDNN does so only along the normalised ones."""
    bn, patterns = T.nnet.bn, zip(*[x.broadcastable for x in node.inputs if x.ndim])
    if _has_cudnn() and any(len(set(each)) > 1 for axis, each in enumerate(patterns) if axis not in node.op.axes):
        is_training = isinstance(node.op, bn.AbstractBatchNormTrain)
        formula = bn.local_abstract_batch_norm_train if is_training else bn.local_abstract_batch_norm_inference
        return formula.transform(node)


@patch("theano.tensor", GPU_OR_MOCK, FAILURE, "0.9")
def drop_padded_axes(changes: Changes, tensor: Any) -> None:
    """Batch normalisation takes a matrix of no rows. Theano drops cuDNN's axes by a `reshape` that refuses one."""

    def flatten(by_reshape: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        is_padded = type(x).__name__ == "GpuArrayVariable" and args in ((2,), (3,))
        if is_padded and all(x.broadcastable[args[0] :] or [False]):
            return x.dimshuffle(*range(args[0]))
        return by_reshape(x, *args, **kwargs)

    changes.wrap(tensor, "flatten", flatten)


_LACK_FLOAT16 = """GpuGemmBatch GpuDnnBatchNorm GpuDnnBatchNormGrad GpuDnnBatchNormInference GpuDnnReduction GpuPool
    GpuMaxPoolGrad GpuAveragePoolGrad GpuDownsampleFactorMaxGradGrad GpuMaxPoolRop GpuImages2Neibs GpuCorrMM
    GpuCorrMM_gradWeights GpuCorrMM_gradInputs GpuCorr3dMM GpuCorr3dMM_gradWeights GpuCorr3dMM_gradInputs"""


@rewrite(_LACK_FLOAT16, AFTER + 1, since="0.9")  # after the other rewrites
def local_widen_float16(node: Apply) -> Any:
    """Some ops on float16, such as `batched_dot`, compute in float32. They would fail, or add in float16."""
    op, name = node.op, type(node.op).__name__
    if node.inputs[0].dtype != "float16":
        return None
    inputs = [_cast(each, "float32") if each.dtype == "float16" else each for each in node.inputs]
    if name == "GpuDnnReduction":
        op = type(op)(op.red_op, op.axis, "float32", "float32", op.return_indices)
    elif name.startswith("GpuCorr") and inputs[2:]:
        inputs[2:] = [inputs[2:]]  # a gradient's shape is one argument
    return [_cast(new, old.dtype) for new, old in zip(op(*inputs, return_list=True), node.outputs)]


def _cast(x: Tensor, dtype: str) -> Tensor:
    cast = theano.gpuarray.elemwise.GpuElemwise(theano.scalar.Cast(theano.scalar.Scalar(dtype)))
    return x if x.dtype == dtype else cast(x)


@patch("theano.tensor.nnet:ConvOp", GPU_OR_MOCK, FAILURE, "0.9")
def lift_legacy_gradient(changes: Changes, op_class: Any) -> None:
    """The gradient of `nnet.conv.conv2d` takes any stride. Its own refuses most, which the old backend took."""

    def gradient(original: Callable[..., Any], op: Op, inputs: List[Tensor], gradients: List[Tensor]) -> Any:
        is_plain = (op.imshp, op.kshp) == (op.imshp_logical, op.kshp_logical)
        return _abstract_conv(op).grad(inputs, gradients) if is_plain else original(op, inputs, gradients)

    changes.wrap(op_class, "grad", gradient)


@rewrite("ConvOp", BEFORE, FAILURE, "0.9")
def local_lift_legacy_convolution(node: Apply) -> List[Tensor]:
    """`nnet.conv.conv2d` and `signal.conv.conv2d` run on the GPU. The new backend refuses their op."""
    op, (images, filters) = node.op, node.inputs
    images = _dilate(images, op.imshp[1:], op.imshp_logical[1:], True)
    filters = _dilate(filters, op.kshp, op.kshp_logical, op.kshp_logical_top_aligned)
    return [T.patternbroadcast(_abstract_conv(op)(images, filters), node.outputs[0].broadcastable)]


def _abstract_conv(op: Op) -> Op:
    return T.nnet.abstract_conv.AbstractConv2d(border_mode=op.out_mode, subsample=(op.dx, op.dy))


def _dilate(x: Tensor, size: Sequence[int], logical_size: Sequence[int], is_top_aligned: bool) -> Tensor:
    """Put zeros between the items, as the gradients that `ConvOp` builds for strides expect."""
    if size == logical_size:
        return x
    steps = [-(-whole // part) for whole, part in zip(logical_size, size)]
    starts = [0 if is_top_aligned else (whole - 1) % step for whole, step in zip(logical_size, steps)]
    zeros = T.zeros((x.shape[0], x.shape[1]) + tuple(logical_size), x.dtype)
    return T.set_subtensor(zeros[:, :, starts[0] :: steps[0], starts[1] :: steps[1]], x)
