"""Mend the kernels that scan along a row: `topk`, `cumsum`, and draws by given probabilities."""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing
from .editing import Edits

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
    (r"threadIdx.x < 32\)", "threadIdx.x < 2)"),  # it cleared 32 items, of any size, in a buffer of 32 ints
    (r"CountType stride", "ssize_t stride"),
    (r"\bint (count = counts|i = idx)", r"COUNT_TYPE \1"),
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
_RUNNING_TOTALS: Edits = [
    (r"\bint (id[YZ]|idx_\w+|offset|dataOffset\w+|globalThreadID)\b", r"ga_ssize \1"),
    (r"\bint ((beforeL|l)astElementIdx)", r"ga_uint \1"),
    # More than 65,535 rows take several launches. Each has its own totals of blocks, counted from its first row.
    (r"\(blockIdx.y \+ offsetY\)\*gridDim.z \+ blockIdx.z \+ offsetZ|idY\*gridDim.z \+ idZ",
     "blockIdx.y * gridDim.z + blockIdx.z"),
]
_RUNNING_TOTALS_LAUNCH: Edits = [
    (r"int err = k_blockCumOp_call", r"""deviceBlockSum->ga.dimensions[1] = localDimGridY * localDimGridZ;
        deviceBlockSum->ga.strides[0] = localDimGridY * localDimGridZ * sizeof(float);
        \g<0>"""),
]
_DRAW_LAUNCH: Edits = [
    (r"2<<15 - 1", "1 << 26"),  # it refused over 2**24 rows
    (r"\(int\)\(\(float\)nb_multi/\(float\)nb_threads \+ 1\.\)", "nb_multi / nb_threads + 1"),
    (r"int err = (?=k_multi_warp)", "int err = !nb_blocks ? 0 : "),
    (r"(pvals_copy->ga.offset, PyGpuArray_STRIDES\()pvals(.*?\()pvals", r"\1pvals_copy\2pvals_copy"),
]
# What is left was found by subtraction, whose rounding could carry a draw past the last outcome.
_CHOICE: Edits = [(r"pvals_sum -= pvals_nm;", """pvals_sum = 0;
    for (ga_size k = 0; k < nb_outcomes; k++)
        pvals_sum += global_pvals_copy[k * pvals_col_stride + n * pvals_row_stride];
    """)]
# fmt: on


def mend_top_k(patches: Patches, cudnn_release: Version) -> bool:
    editing.edit(patches, "sort.GpuTopKOp", _TOP_K)
    editing.edit(patches, "sort.GpuTopKOp", [("err = (?=k_topk)", "err = !grid_size ? 0 : ")], "c_code")
    return True


def mend_running_totals(patches: Patches, cudnn_release: Version) -> bool:
    editing.edit(patches, "extra_ops.GpuCumOp", _RUNNING_TOTALS)
    editing.edit(patches, "extra_ops.GpuCumOp", _RUNNING_TOTALS_LAUNCH, "c_support_code_struct")
    return True


def mend_draws(patches: Patches, cudnn_release: Version) -> bool:
    editing.edit(patches, "multinomial.GPUAChoiceFromUniform", _CHOICE)
    for name in ("GPUAChoiceFromUniform", "GPUAMultinomialFromUniform"):
        editing.edit(patches, "multinomial." + name, _DRAW_LAUNCH, "c_code")
    return True
