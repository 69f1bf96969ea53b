"""Make Theano's cuDNN convolutions build against cuDNN 8 and 9, with fast algorithms. Failing that, use cuBLAS.

The mended C code is kept in each op, where Theano keeps its own, so a pickled function runs without gpuguard.
"""

import functools
import re
import string
import sys
from typing import Any, Callable, Iterable, List

from ..backends import compiler_turns, cudnn
from ..errors import GpuGuardError
from ..findings import Finding
from ..policy import settings
from ..rules import WARNING
from ..support.patching import Patches
from ..support.versions import Version
from . import editing

_MOST_WORKSPACE = 1 << 30
# Under `time_once`. Timing every shape would take longer than it saves where each batch has its own length.
_SHAPES_TO_TIME = 3
# By op: its option, cuDNN's two spellings of its direction, and Theano's names for its two operands and its result.
_OPS = {
    "GpuDnnConv": ("algo_fwd", "Forward", "Fwd", ("input", "kerns", "output")),
    "GpuDnnConvGradI": ("algo_bwd_data", "BackwardData", "BwdData", ("kerns", "output", "input")),
    "GpuDnnConvGradW": ("algo_bwd_filter", "BackwardFilter", "BwdFilter", ("input", "output", "kerns")),
}
_EDITS = [
    (r"size_t maxfree = c_get_largest_free_block_size\(c\);", ""),
    (
        r"(?s)if \(params->choose_time\) \{\s+int count;.*?(?=#ifdef DEBUG_TIMING\s+total_selection_time)",
        "if (choose_algorithm(params, desc, $arrays, &algo)) { cuda_exit(c->ctx); return 1; }\n",
    ),
    (r" \|\| params->choose_time\)\)", "))"),  # so the workspace is measured for a timed algorithm too
    (r"reuse_algo = 1;", ";"),  # the first shape's workspace may be too small for a later one
    (r"mathtype = CUDNN_DEFAULT_MATH;", "mathtype = math_for($operand);"),
]

_why_not: List[str] = []  # once a build was tried: the reason that it failed, or ""


def mend(patches: Patches, cudnn_release: Version) -> bool:
    if not cudnn.lacks_convolutions(cudnn_release):
        return False
    dnn = sys.modules["theano.gpuarray.dnn"]
    for name in _OPS:
        patches.wrap(getattr(dnn, name), "__init__", functools.partial(_initialise, name))
        patches.wrap(getattr(dnn, name), "__setstate__", _unpickle)
    patches.wrap(dnn.GpuDnnPoolGrad, "__init__", _pool_in_order)
    for each in cudnn.convolution_passes():
        patches.set(each, "transform", functools.partial(_if_they_build, each.transform))
    return True


def slow_path(gpu_ops: Iterable[str]) -> List[Finding]:
    """For a function with these ops."""
    if not any(_why_not) or not any(op.startswith("GpuCorr") for op in gpu_ops):
        return []
    message = "convolutions use cuBLAS, which makes a network from twice to some fifty times slower than cuDNN does"
    why = f"they do not build against {cudnn.in_words(cudnn.loaded())}, even repaired: {_why_not[0]}"
    return [Finding("cudnn-convolution", WARNING, message, why, "install a whole cuDNN 8 or 9, as `make gpu` does")]


def _option(name: str) -> Any:
    return vars(type(sys.modules["theano"].config.dnn.conv))[name]


def _initialise(name: str, initialise: Callable[..., None], op: Any, *args: Any, **kwargs: Any) -> None:
    option, long, short, (first, second, result) = _OPS[name]
    with Patches() as patches:
        # All three or none: whoever sets two of them for identical runs does not want the third timed.
        if all(it.is_default and it.val == it.default for it in (_option(row[0]) for row in _OPS.values())):
            patches.set(_option(option), "val", "time_once")
        initialise(op, *args, **kwargs)

    sections, roles = op.code_sections, {first: "first", second: "second", result: "result"}
    code = sections["support_code_struct"]
    for pattern, replacement in _EDITS:
        code = re.sub(pattern, replacement, code)
    members = editing.source("choose_algorithm.cc").partition("\n\n")[2]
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
        most_bytes=_MOST_WORKSPACE,
        shapes_to_time=_SHAPES_TO_TIME,
    )
    sections["support_code"] += "\n#include <algorithm>\n#include <dlfcn.h>\n#include <time.h>\n"
    sections["init_code_struct"] += "\nshapes_timed = 0;\n"
    op.func_codes = [sections[each] for each in sorted(sections)]  # its module is keyed by these


def _unpickle(set_state: Callable[..., None], op: Any, state: Any) -> None:
    """It brings the C code of the process that saved it."""
    set_state(op, state)
    op.__init__(**{name: getattr(op, name) for name in op.__props__})


def _is_deterministic() -> bool:
    return getattr(sys.modules["theano"].config, "deterministic", "") == "more"


def _pool_in_order(initialise: Callable[..., None], op: Any, mode: str = "max") -> None:
    """Where windows overlap, the usual gradient adds in no fixed order."""
    initialise(op, "max_deterministic" if mode == "max" and _is_deterministic() else mode)


def _if_they_build(transform: Callable[[Any], Any], node: Any) -> Any:
    """Without the cuDNN passes, Theano's next choice is cuBLAS. A prediction builds nothing."""
    if not _why_not and not compiler_turns.is_own_compile() and type(node.op).__name__.startswith("AbstractConv"):
        _why_not.append(_try_to_build())
    return None if any(_why_not) else transform(node)


def _try_to_build() -> str:
    """The modules stay in the cache, and serve the program's own convolutions."""
    theano = sys.modules["theano"]
    backend = theano.gpuarray
    settings.enter_block({"level": "raise"})
    try:
        with compiler_turns.own_compile() as patches:
            patches.set(vars(type(theano.config))["compute_test_value"], "val", "off")
            kind = backend.GpuArrayType("float32", [False] * 4, list(backend.type.list_contexts())[0])
            description = backend.dnn.GpuDnnConvDesc("valid")(theano.tensor.lvector()).type()
            inputs = [kind(), kind(), kind(), description, theano.scalar.float32(), theano.scalar.float32()]
            outputs = [theano.Out(getattr(backend.dnn, name)()(*inputs), borrow=True) for name in _OPS]
            theano.function(inputs, outputs, theano.Mode("cvm", None), profile=False)
    except GpuGuardError as error:
        return error.report.findings[0].why
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:300]}"
    finally:
        settings.leave_block()
    return ""
