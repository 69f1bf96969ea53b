"""Mend those of Theano's GPU kernels that do not build on today's GPUs, or give wrong values."""

import functools
import re
import sys
from typing import Any, Callable, List, Tuple

from ..support.patching import Patches
from ..support.versions import Version
from . import cache_keys

Edits = List[Tuple[str, str]]  # each a pattern and what replaces it

# fmt: off
_TOP_K: Edits = [
    (r"typedef ptrdiff_t ssize_t;", r"""\g<0>
        #if __CUDACC_VER_MAJOR__ >= 9
        #define __ballot(vote) __ballot_sync(0xffffffff, vote)
        #endif
        #define IS_NAN(v) theano_ne(v, v)
        #define AFTER(a, b) (theano_gt(a, b) || (IS_NAN(a) && !IS_NAN(b)))
        """),
    (r"\bregister ", ""),  # C++17 has no such word
    # From Volta on, threads drift apart, so all must come to each vote and each barrier.
    (r"i < slice_size; i \+= blockDim.x\) \{(\s+RadixType val = .*)i\*stride(.*\s+bool has_val = )",
     r"i - threadIdx.x < slice_size; i += blockDim.x) {\1(i < slice_size ? i : 0)*stride\2i < slice_size && "),
    (r"i < \(slice_size \+ \(CountType\)blockDim.x-1\)", "i - threadIdx.x < slice_size"),
    (r"i < iter_bound;", "i - idx < size;"),
    (r"unsigned int warp_bits =", r"local_barrier(); \g<0>"),
    # NumPy sorts a NaN last, whatever its sign.
    (r"RadixType x = __(float_as_int|double_as_longlong)\(v\);", r"if (v != v) return ~(RadixType)0; \g<0>"),
    (r"RadixType mask = -\(\(\(RadixType\)v.data", r"if ((v.data & 0x7fff) > 0x7c00) return 0xffff; \g<0>"),
    (r"theano_gt\(v, topkth_value\)", "AFTER(v, topkth_value)"),
    (r"theano_lt\(v, topkth_value\)", "AFTER(topkth_value, v)"),
    (r"theano_eq\(v, topkth_value\)", r"\g<0> || (IS_NAN(v) && IS_NAN(topkth_value))"),
    # Unsigned integers went through a float, and lost all but 32 bits.
    (r"float( deconvert\(RadixType v\) \{\s+return \(T\)v;\s+\}\s+\};)", r"""T\1
        template <> struct RadixConfig<ga_ulong> {
          typedef ga_ulong RadixType;
          static inline __device__ ga_ulong convert(ga_ulong v) { return v; }
          static inline __device__ ga_ulong deconvert(ga_ulong v) { return v; }
        };"""),
]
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
    (r"const \w+ y_idx = \(ga_int\)(.*);", r"ga_long y_idx = \1; if (y_idx < 0) y_idx += N;"),
]
_CROSS_ENTROPY_GRADIENT: Edits = [(r"\w+ y_i = (y_idx\[.*\]);", r"ga_long y_i = \1; if (y_i < 0) y_i += K;")]
_MEAN_POOL_GRADIENT: Edits = [
    (r"gz\[ph", "gz_slice[ph"),  # it read the first image's first channel
    (r"pd < pdend; \+\+pd\) \{", r"\g<0> gz_slice = gz + offset + pd * pooled_height * pooled_width;"),
] + [("({0}end - {0}start)".format(axis[0]),  # `average_exc_pad` counted the padding
      r"inc_pad ? \1 : min({0}end, {1}) - ((ga_ssize){0}start < 0 ? 0 : {0}start)".format(axis[0], axis))
     for axis in ("depth", "height", "width")]
_TRIANGLE: Edits = [(r"i < min\(n - roff,n\)", "i + roff < n && m")]  # it wrote past the array's end
_BACKWARD_SLICE: Edits = [
    (r"if \(\*stop < \*start &&", r"if (*step < 0 && *stop >= *start) *start = *stop = 0, *step = 1; \g<0>")]
_CHECK_LABELS = """{
    std::vector<npy_%(dtype)s> labels(PyGpuArray_DIM(%(labels)s, 0));
    PyGpuArrayObject *packed = pygpu_copy(%(labels)s, GA_C_ORDER);
    if (!packed) %(fail)s;
    const int failure = labels.empty() ? 0 : GpuArray_read(&labels[0], labels.size() * sizeof labels[0], &packed->ga);
    Py_DECREF(packed);
    if (failure) {
        PyErr_SetString(PyExc_RuntimeError, GpuArray_error(&%(labels)s->ga, failure));
        %(fail)s;
    }
    const long long classes = PyGpuArray_DIM(%(scores)s, 1);
    for (size_t i = 0; i < labels.size(); i++) {
        const long long label = labels[i];
        if (label >= classes || label < -classes) {
            PyErr_Format(PyExc_ValueError, "y_i value out of bounds: label %%lld, of %%lld classes", label, classes);
            %(fail)s;
        }
    }
}"""
# fmt: on


def mend_top_k(patches: Patches, cudnn_release: Version) -> bool:
    _edit(patches, sys.modules["theano.gpuarray.sort"].GpuTopKOp, _TOP_K)
    return True


def mend_empty_results(patches: Patches, cudnn_release: Version) -> bool:
    backend = sys.modules["theano.gpuarray"]
    _edit(patches, backend.basic_ops.GpuTri, _TRIANGLE)
    _edit(patches, backend.subtensor.GpuSubtensor, _BACKWARD_SLICE, "c_support_code")
    return True


def mend_pooling(patches: Patches, cudnn_release: Version) -> bool:
    _edit(patches, sys.modules["theano.gpuarray.pool"].GpuAveragePoolGrad, _MEAN_POOL_GRADIENT)
    return True


def mend_cross_entropy(patches: Patches, cudnn_release: Version) -> bool:
    nnet = sys.modules["theano.gpuarray.nnet"]
    for op_class, edits, scores in (
        (nnet.GpuCrossentropySoftmaxArgmax1HotWithBias, _CROSS_ENTROPY, 0),
        (nnet.GpuCrossentropySoftmax1HotWithBiasDx, _CROSS_ENTROPY_GRADIENT, 1),
    ):
        _edit(patches, op_class, edits)
        patches.wrap(op_class, "c_headers", lambda headers_of, op: headers_of(op) + ["<vector>"])
        patches.wrap(op_class, "c_code", functools.partial(_after_checking_labels, scores))
        cache_keys.add_version(patches, op_class, _CHECK_LABELS)
    return True


def build_when_needed(patches: Patches, cudnn_release: Version) -> bool:
    """Told of no axes, libgpuarray builds a strided kernel at its first use. Either module serves for the other."""
    edit = functools.partial(_edited, [(r"args, \d+, GE_CONVERT_F16", "args, 0, GE_CONVERT_F16")])
    patches.wrap(sys.modules["theano.gpuarray.elemwise"].GpuElemwise, "c_init_code_struct", edit)
    return True


def _after_checking_labels(scores: int, c_code: Callable[..., str], *arguments: Any) -> str:
    _, node, _, inputs, _, names = arguments
    check = _CHECK_LABELS % dict(names, scores=inputs[scores], labels=inputs[2], dtype=node.inputs[2].dtype)
    return check + "{" + c_code(*arguments) + "}"  # a failure jumps, and may not cross a declaration


def _edit(patches: Patches, op_class: Any, edits: Edits, method: str = "gpu_kernels") -> None:
    patches.wrap(op_class, method, functools.partial(_edited, edits))
    cache_keys.add_version(patches, op_class, repr(edits))


def _edited(edits: Edits, method: Callable[..., Any], *arguments: Any) -> Any:
    """The method gives C code, or a list of kernels."""
    result = method(*arguments)
    for pattern, replacement in edits:
        if isinstance(result, list):
            for kernel in result:
                kernel.code = re.sub(pattern, replacement, kernel.code)
        else:
            result = re.sub(pattern, replacement, result)
    return result
