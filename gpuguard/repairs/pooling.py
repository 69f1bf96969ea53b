"""Make pooling and its gradients agree with the CPU, also where no window fits into the image."""

from ..support.patching import Patches
from ..support.versions import Version
from . import editing
from .editing import Edits

# fmt: off
_MEAN_POOL_GRADIENT: Edits = [
    (r"gz\[ph", "gz_slice[ph"),  # it read the first image's first channel
    (r"pd < pdend; \+\+pd\) \{", r"\g<0> gz_slice = gz + offset + pd * pooled_height * pooled_width;"),
] + [("({0}end - {0}start)".format(axis[0]),  # `average_exc_pad` counted the padding
      r"inc_pad ? \1 : min({0}end, {1}) - ((ga_ssize){0}start < 0 ? 0 : {0}start)".format(axis[0], axis))
     for axis in ("depth", "height", "width")]
_TYPING_ERRORS: Edits = [(r" \*x\)\(\(\(", " *)((("), (r"static_cast<ga_int>", "(ga_int)"),
                          (r"(\*z, const ga_size) x_off", r"\1 z_off")]
_SIGNED_COUNT: Edits = [(r"OUTPUT_DIMS\((x_dims.*?), (w\[i\]), (s\[i\])",
                         r"OUTPUT_DIMS((ssize_t)(\1), (ssize_t)\2, (ssize_t)\3")]
# Neither Theano's kernels nor cuDNN take an empty array.
_WITHOUT_WINDOWS = """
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
_GRADIENT_OF_NOTHING = "if (size_of($x) && size_of($top)) $theanos else if (fill(&$z, ZEROS, $%s)) $fail"
# fmt: on


def mend(patches: Patches, cudnn_release: Version) -> bool:
    editing.edit(patches, "pool.GpuAveragePoolGrad", _MEAN_POOL_GRADIENT)
    editing.edit(patches, "pool.GpuMaxPoolRop", _TYPING_ERRORS)
    for name in ("pool.GpuPool", "pool.GpuMaxPoolRop"):
        editing.edit(patches, name, _SIGNED_COUNT, "c_support_code_struct")
    for name, signature, ignores_border in (
        ("pool.GpuPool", "x window stride pad -> z", "$params->ignore_border"),
        ("pool.GpuMaxPoolRop", "x direction window stride pad -> z", "$params->ignore_border"),
        ("dnn.GpuDnnPool", "x window stride pad -> z", "true"),
    ):
        editing.enclose(patches, name, signature, _WITHOUT_WINDOWS % ignores_border)
    for name, signature, like in (
        ("pool.GpuMaxPoolGrad", "x pooled top -> z", "x"),
        ("pool.GpuAveragePoolGrad", "x top -> z", "x"),
        ("pool.GpuDownsampleFactorMaxGradGrad", "x top -> z", "top"),
        ("dnn.GpuDnnPoolGrad", "x pooled top -> z", "x"),
    ):
        editing.enclose(patches, name, signature, _GRADIENT_OF_NOTHING % like)
    return True
