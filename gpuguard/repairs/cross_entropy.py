"""Make the fused cross-entropy of a softmax check its labels as the CPU does, and find the best class."""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing
from .editing import Edits

# fmt: off
_CROSS_ENTROPY: Edits = [
    (r"(?s)(for \(ga_int row =.*?)(GA_DECL_SHARED_BODY.*?row_max_threadIdx;)", r"\2 \1"),  # OpenCL wants them first
    (r"\(row_ij > per_thread_row_max\)", r"(j == LID_0 || row_ij > per_thread_row_max)"),  # it starts as a NaN
    (r"if \(LID_0 == row_max_threadIdx\) am_data.*", """
        per_thread_values[LID_0] = per_thread_row_max == row_max ? per_thread_row_max_j : N;
        local_barrier();
        if (LID_0 == 0) {
          ga_size first = N;
          for (ga_int j = 0; j < LDIM_0; j++) if (per_thread_values[j] < first) first = per_thread_values[j];
          am_data[row * ams0] = first < N ? first : 0;
        }
        local_barrier();"""),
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
_NO_ROWS: Edits = [(r"int err = (?=k_xent|GpuKernel_call)", "int err = !labels.size() ? 0 : ")]
# fmt: on


def mend(patches: Patches, cudnn_release: Version) -> bool:
    loss, gradient = "nnet.GpuCrossentropySoftmaxArgmax1HotWithBias", "nnet.GpuCrossentropySoftmax1HotWithBiasDx"
    editing.edit(patches, loss, _CROSS_ENTROPY)
    for name, signature in (loss, "scores bias labels ->"), (gradient, "weights scores labels ->"):
        editing.edit(patches, name, _NO_ROWS, "c_code")
        editing.enclose(patches, name, signature, _CHECK_LABELS)
    return True
