"""Make matrix products and convolutions take empty arrays. A sum of no terms is 0, so only `beta * c` is left.

cuBLAS refuses them. Theano's convolutions and `GpuGemv` write zeros, even over weights that were merged into `c`.
"""

from ..backends import devices
from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_MISMATCH = "shape mismatch: the operands of a product do not fit each other"
_BETA = "*($beta_type *)PyArray_DATA($beta)"
# The op, its signature, the axes of its operands as in `einsum`, and what makes the result if one of those is empty.
_PRODUCTS = [
    ("GpuGemm", "c alpha a b beta -> z", "a:mk b:kn c:mn", f"scale(&$z, $c, {_BETA})"),
    ("GpuGemmBatch", "c alpha a b beta -> z", "a:imk b:ikn c:imn", f"scale(&$z, $c, {_BETA})"),
    ("GpuGemv", "c alpha a b beta -> z", "a:mk b:k c:m", f"scale(&$z, $c, {_BETA})"),
    ("GpuGer", "c alpha a b -> z", "a:m b:n c:mn", "scale(&$z, $c, 1)"),
    ("GpuDot22", "a b -> z", "a:mk b:kn", "fill(&$z, ZEROS, $a, shape)"),
]
_PRODUCT = """
    const size_t shape[] = {length_of($a, 0), length_of($b, $b->ga.nd - 1)};
    if (require(%s, "%s")) $fail
    if (size_of($a) && size_of($b)) {
        if (give_a_stride(&$a) || give_a_stride(&$b)) $fail
        $theanos
    } else if (%s) $fail"""
# CLBlast multiplies by a `beta` of 0, and so keeps any NaN that was in the memory.
_UNREAD = f"if ({_BETA} == 0 && fill(&$c, ZEROS, $c)) $fail $theanos"
_CONVOLUTIONS = [("GpuDnnConv", "x w y ->"), ("GpuDnnConvGradI", "w y x ->"), ("GpuDnnConvGradW", "x y w ->")]
_CHECK_CONVOLUTION = 'if (require(%s, "%s")) $fail $theanos'
_CONVOLUTION: editing.Edits = [
    (r"int err2 = GpuArray_memset\(&\(\*(\w+)\)->ga, 0\);", r"return scale(\1, *\1, beta); int err2 = 0;")
]


def mend(patches: Patches, cudnn_release: Version) -> bool:
    for name, signature, axes, otherwise in _PRODUCTS:
        editing.enclose(patches, "blas." + name, signature, _PRODUCT % (_lengths_agree(axes), _MISMATCH, otherwise))
    if any(device.startswith("opencl") for device in devices.contexts()):
        editing.enclose(patches, "blas.GpuGemv", "c alpha a b beta ->", _UNREAD)
    for name, signature in _CONVOLUTIONS:
        editing.edit(patches, "dnn." + name, _CONVOLUTION, "c_support_code_struct")
        editing.enclose(
            patches, "dnn." + name, signature, _CHECK_CONVOLUTION % (_lengths_agree("x:b w:f y:bf"), _MISMATCH)
        )
    return True


def _lengths_agree(axes: str) -> str:
    """Write the C condition that axes with the same letter have the same length."""
    lengths = [
        (letter, f"length_of(${operand[0]}, {axis})")
        for operand in axes.split()
        for axis, letter in enumerate(operand[2:])
    ]
    return " && ".join(f"{length} == {dict(lengths)[letter]}" for letter, length in lengths)
