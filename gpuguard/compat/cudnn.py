"""Repairs to cuDNN's ops: convolutions on cuDNN 8 and 9, and arrays that are too large for it.

A convolution keeps its repaired C code in the op, as Theano does, so a pickled function runs without gpuguard.
"""

import functools
import re
import string
import sys
from typing import Any, Callable, List

from .. import enforcement, extras, settings
from ..errors import GpuGuardError
from ..findings import WARNING, Finding, Report
from ..machine import cudnn
from ..support import Apply, Op, patches
from ..support.patches import FAILURE, SLOWNESS, Changes, patch
from . import editing
from .editing import Edits, gpu_patch

_MAX_WORKSPACE_BYTES = 1 << 30
# `time_once` times only this many shapes. Where each batch has its own length, more would cost more than they save.
_SHAPES_TO_TIME = 3
# By op: its option, cuDNN's two spellings of its direction, and Theano's names for its two operands and its result.
_CONVOLUTIONS = {
    "GpuDnnConv": ("algo_fwd", "Forward", "Fwd", ("input", "kerns", "output")),
    "GpuDnnConvGradI": ("algo_bwd_data", "BackwardData", "BwdData", ("kerns", "output", "input")),
    "GpuDnnConvGradW": ("algo_bwd_filter", "BackwardFilter", "BwdFilter", ("input", "output", "kerns")),
}
_CHOOSE_ALGORITHM: Edits = [
    (r"size_t maxfree = c_get_largest_free_block_size\(c\);", "", 1),
    (
        r"(?s)if \(params->choose_time\) \{\s+int count;.*?(?=#ifdef DEBUG_TIMING\s+total_selection_time)",
        "if (choose_algorithm(params, desc, $arrays, &algo)) { cuda_exit(c->ctx); return 1; }\n",
        1,
    ),
    (r" \|\| params->choose_time\)\)", "))", 1),  # so the workspace is measured for a timed algorithm too
    (r"reuse_algo = 1;", ";", 1),  # the first shape's workspace may be too small for a later one
    (r"mathtype = CUDNN_DEFAULT_MATH;", "mathtype = math_for($operand);", 1),
]

build_failure: List[str] = []  # empty until a build is tried, then the reason that it failed, or ""


@gpu_patch("dnn:GpuDnnPoolGrad,GpuDnnConv,GpuDnnConvGradI,GpuDnnConvGradW", FAILURE)
def build_convolutions(changes: Changes, pooling_gradient: Any, *convolutions: Any) -> None:
    """cuDNN's convolutions are built for cuDNN 8 or newer, and choose fast algorithms. cuDNN 8 removed functions that
    Theano calls."""
    if cudnn.lacks_convolutions(cudnn.loaded()):
        changes.wrap(pooling_gradient, "__init__", _pool_deterministically)
        for op, file in zip(convolutions, ("dnn_fwd.c", "dnn_gi.c", "dnn_gw.c")):
            editing.count_matches(_CHOOSE_ALGORITHM, editing.theanos_file(file))
            changes.wrap(op, "__init__", functools.partial(_initialise, op.__name__))
            changes.wrap(op, "__setstate__", _unpickle)


def _initialise(name: str, initialise: Callable[..., None], op: Op, *args: Any, **kwargs: Any) -> None:
    """Initialise a convolution, then repair the C code that it has loaded."""
    option, long, short, (first, second, result) = _CONVOLUTIONS[name]
    with Changes() as changes:
        time_algorithms.apply(changes, option=option)
        initialise(op, *args, **kwargs)

    sections, roles = op.code_sections, {first: "first", second: "second", result: "result"}
    code = editing.edited(_CHOOSE_ALGORITHM, sections["support_code_struct"])
    members = editing.own_file("choose_algorithm.cc").partition("\n\n")[2]
    sections["support_code_struct"] = string.Template(members + code).safe_substitute(
        long=long,
        short=short,
        capitals=option.partition("_")[2].upper(),
        images=roles["input"],
        filters=roles["kerns"],
        fallback=f"dnn_conv_{op.func_name.partition('conv_')[2].rstrip(')')}_fallback",
        first=f"APPLY_SPECIFIC({first})",
        second=f"APPLY_SPECIFIC({second})",
        result=f"APPLY_SPECIFIC({result})",
        operand=first,
        arrays=f"{first}, {second}, *{result}",
        tf32=int(settings.current().tf32),
        deterministic=int(_is_deterministic()),
        most_bytes=_MAX_WORKSPACE_BYTES,
        shapes_to_time=_SHAPES_TO_TIME,
    )
    sections["support_code"] += "\n#include <algorithm>\n#include <dlfcn.h>\n#include <time.h>\n"
    sections["init_code_struct"] += "\nshapes_timed = 0;\n"
    op.func_codes = [sections[each] for each in sorted(sections)]  # its module is keyed by these


def _unpickle(set_state: Callable[..., None], op: Op, state: Any) -> None:
    """Initialise an unpickled op again, since it carries the C code of the process that saved it."""
    set_state(op, state)
    op.__init__(**{name: getattr(op, name) for name in op.__props__})


def _is_deterministic() -> bool:
    return getattr(sys.modules["theano"].config, "deterministic", "") == "more"


def _pool_deterministically(initialise: Callable[..., None], op: Op, mode: str = "max") -> None:
    """Honour `deterministic=more`. Where windows overlap, the usual gradient adds in no fixed order."""
    initialise(op, "max_deterministic" if mode == "max" and _is_deterministic() else mode)


@gpu_patch("dnn", FAILURE, since="0.9")
def fall_back_to_cublas(changes: Changes, dnn: Any) -> None:
    """Convolutions that do not build against this cuDNN use cuBLAS, with a warning. Theano's compile would fail."""
    for name in dir(dnn) if cudnn.lacks_convolutions(cudnn.loaded()) else ():
        if re.match(r"local_abstractconv(3d|_g[wi])?_cudnn(_alt)?$", name):
            changes.wrap(getattr(dnn, name), "transform", _unless_build_fails)


def _unless_build_fails(transform: Callable[[Apply], Any], node: Apply) -> Any:
    """Run a cuDNN pass only if convolutions build, so that Theano falls back to cuBLAS. A prediction builds none."""
    if not build_failure and not patches.is_own_compile() and type(node.op).__name__.startswith("AbstractConv"):
        build_failure.append(_try_to_build())
    return None if any(build_failure) else transform(node)


def _try_to_build() -> str:
    """Build the three convolutions into the cache, where the program finds them. Return why that failed, or ""."""
    theano = sys.modules["theano"]
    backend = theano.gpuarray
    settings.enter_block({"level": "raise"})
    try:
        with patches.own_compile():
            kind = backend.GpuArrayType("float32", [False] * 4, list(backend.type.list_contexts())[0])
            description = backend.dnn.GpuDnnConvDesc("valid")(theano.tensor.lvector()).type()
            inputs = [kind(), kind(), kind(), description, theano.scalar.float32(), theano.scalar.float32()]
            outputs = [theano.Out(getattr(backend.dnn, name)()(*inputs), borrow=True) for name in _CONVOLUTIONS]
            theano.function(inputs, outputs, theano.Mode("cvm", None), profile=False)
    except GpuGuardError as error:
        return error.report.findings[0].why
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:300]}"
    finally:
        settings.leave_block()
    return ""


def _warn_of_cublas(options: settings.Settings, report: Report) -> None:
    if not any(build_failure) or not any(op.startswith("GpuCorr") for op in report.gpu_ops):
        return
    message = "convolutions use cuBLAS, which makes a network from twice to some fifty times slower than cuDNN does"
    why = f"they do not build against {cudnn.describe(cudnn.loaded())}, even repaired: {build_failure[0]}"
    finding = Finding(
        "cudnn-convolution", WARNING, message, why, "install a whole cuDNN 8 or 9, as `gpuguard env` does"
    )
    report.findings += enforcement.unaccepted([finding], options)


extras.listen(extras.JUDGED, _warn_of_cublas)


@patch("theano:config.dnn.conv", "while a repaired convolution is made", SLOWNESS, "1.0")
def time_algorithms(changes: Changes, flags: Any, option: str) -> None:
    """Unless you have set any `dnn.conv.algo_*`, cuDNN's algorithms are timed. Theano's default is a slow one."""
    # All three or none: whoever sets two of them for identical runs does not want the third timed.
    declared = [vars(type(flags))[row[0]] for row in _CONVOLUTIONS.values()]
    if all(flag.is_default and flag.val == flag.default for flag in declared):
        changes.set_flag(flags, option, "time_once")


_ANY_NUMBER = "-1"
# By op: its signature, the inputs that have a row for each image, and the most images in one piece.
_SPLITTABLE = {
    "GpuDnnSoftmax": ("x -> z", "&$x", _ANY_NUMBER),
    "GpuDnnSoftmaxGrad": ("top x -> z", "&$top, &$x", _ANY_NUMBER),
    "GpuDnnPool": ("x -> z", "&$x", "65535"),
    "GpuDnnPoolGrad": ("x pooled top -> z", "&$x, &$pooled, &$top", "65535"),
    "GpuDnnBatchNormInference": ("x -> z", "&$x", "65535"),
    "GpuDnnConv": ("x filters c -> z", "&$x, &$c", _ANY_NUMBER),
    "GpuDnnConvGradI": ("filters top c -> z", "&$top, &$c", _ANY_NUMBER),
}
_IN_PIECES = "for (Pieces pieces(%s, &$z, %s); pieces.next();) $theanos if (PyErr_Occurred()) $fail"
# Theano cuts lengths and strides down to an `int`.
_TOO_LARGE: Edits = [
    (
        r"int strs\[8\], dims\[8\]",
        r"""if (PyGpuArray_SIZE(var) > INT_MAX) {
            PyErr_SetString(PyExc_ValueError,
                            "an array of 2**31 items or more is too large for cuDNN: use a smaller batch");
            return -1;
        }
        \g<0>""",
        1,
    )
]


@gpu_patch(
    "dnn:GpuDnnSoftmax,GpuDnnSoftmaxGrad,GpuDnnPool"
    " dnn:GpuDnnPoolGrad,GpuDnnBatchNormInference,GpuDnnConv,GpuDnnConvGradI"
)
def split_large_batches(changes: Changes, *ops: Any) -> None:
    """cuDNN is given a large batch in pieces. It refuses the whole, or Theano cuts its lengths down to 32 bits."""
    for op in ops:
        signature, batched, most = _SPLITTABLE[op.__name__]
        editing.edit(changes, op, "c_support_code", _TOO_LARGE, "dnn_base.c")
        editing.enclose(changes, op, signature, _IN_PIECES % (most, batched))


@gpu_patch(
    "dnn:GpuDnnConvGradW,GpuDnnBatchNorm,GpuDnnBatchNormGrad,GpuDnnReduction"
    " dnn:GpuDnnTransformerSampler,GpuDnnTransformerGradI"
)
def refuse_huge_arrays(changes: Changes, *ops: Any) -> None:
    """A cuDNN op that cannot be split refuses 2**31 items. Theano cuts their lengths and strides down to 32 bits."""
    for op in ops:
        editing.edit(changes, op, "c_support_code", _TOO_LARGE, "dnn_base.c")
