"""The ways to patch one of Theano's GPU ops: edit its C code, enclose it, replace it, or rewrite its node.

Each change to an op's C code also changes the op's key in the compile cache, so plain and patched modules never mix.
"""

import copy
import ctypes
import functools
import hashlib
import os
import re
import shutil
import string
import sys
import tempfile
import types
from typing import Any, Callable, Dict, List, Tuple

from ..graph.walk import is_gpu_type
from ..support import Apply, Op
from ..support.patches import GPU_OR_MOCK, GPU_STARTED, WRONG_NUMBER, Changes, Patch, patch
from ..support.portable import read_text, source_path, utf8

Edits = List[Tuple[str, str, int]]  # (pattern, replacement, number of matches in Theano's source)
BEFORE, AFTER = -1, 10  # positions relative to Theano's own GPU passes


def gpu_patch(targets: str, kind: str = WRONG_NUMBER, since: str = "1.0", ops: str = "") -> Callable[..., Patch]:
    """Declare a patch for a started GPU, on targets within `theano.gpuarray`, such as `blas:GpuGemm`."""
    return patch(" ".join("theano.gpuarray." + each for each in targets.split()), GPU_STARTED, kind, since, ops=ops)


def rewrite(ops: str, position: int, kind: str = WRONG_NUMBER, since: str = "1.0") -> Callable[..., Patch]:
    """Declare an optimiser pass. The function is given each node of these ops once, and may return new outputs."""
    names = set(ops.split())

    def declare(replace_node: Callable[[Apply], Any]) -> Patch:
        def transform(node: Apply) -> Any:
            return replace_node(node) if names.intersection(cls.__name__ for cls in type(node.op).__mro__) else None

        @functools.wraps(replace_node)
        def add(changes: Changes, database: Any) -> None:
            theano = sys.modules["theano"]
            optimizer = theano.tensor.opt.in2out(theano.gof.local_optimizer(None)(transform), ignore_newtrees=True)
            changes.add_pass(database, replace_node.__name__, optimizer, position)

        return patch("theano.gpuarray.opt:gpu_seqopt", GPU_OR_MOCK, kind, since, ops=ops)(add)

    return declare


def edit(changes: Changes, op_class: Any, method: str, edits: Edits, file: str = "") -> None:
    """Edit the C code or kernels that a method returns, once the edits match its source or Theano's `file`."""
    count_matches(edits, theanos_file(file) if file else strings_in(getattr(op_class, method)))
    changes.wrap(op_class, method, lambda original, *arguments: edited(edits, original(*arguments)))
    add_version(changes, op_class, repr(edits))


def count_matches(edits: Edits, source: str) -> None:
    """Raise unless each pattern occurs as often as it should."""
    for pattern, replacement, times in edits:
        source, found = re.subn(pattern, replacement, source)
        if found != times:
            raise LookupError(f"Theano's C code has `{pattern}` {found} times, not {times}")


def edited(edits: Edits, code: Any) -> Any:
    """Apply the edits to C code, to a `Kernel`, or to a list of either."""
    if isinstance(code, list):
        return [edited(edits, each) for each in code]
    if hasattr(code, "code"):
        kernel = copy.copy(code)  # some ops cache their kernels
        kernel.code = edited(edits, kernel.code)
        return kernel
    return functools.reduce(lambda text, each: re.sub(each[0], each[1], text), edits, code)


def strings_in(method: Any) -> str:
    """Join the templates of C code in a method, with each `%(name)s` filled in as `name`."""
    while hasattr(method, "__wrapped__"):
        method = method.__wrapped__
    constants = list(method.__code__.co_consts)
    for each in constants:
        constants.extend(each.co_consts if isinstance(each, types.CodeType) else ())
    templates = "\n".join(each for each in constants if isinstance(each, str))
    return re.sub(r"%(?:\((\w+)\)[sd]|%)", lambda field: field.group(1) or "%", templates)


def theanos_file(name: str) -> str:
    return read_text(os.path.join(sys.modules["theano.gpuarray"].__path__[0], "c_code", name))


def own_file(name: str, beside: str = __file__) -> str:
    return read_text(os.path.join(os.path.dirname(source_path(beside)), "c", name))


def build_hook(name: str, code: str, **options: Any) -> ctypes.PyDLL:
    """Build and load a hook for libgpuarray. It is C++, since Python would swallow a Ctrl-C."""
    return ctypes.PyDLL(build_library(name, own_file("context.h") + code, **options))


def build_library(name: str, code: str, **options: Any) -> str:
    """Return the path of this C++ code's library in Theano's cache, and build it if it is not there."""
    theano = sys.modules["theano"]
    name += "_" + digest(code + repr(sorted(options.items())))[:16]
    path = os.path.join(theano.config.compiledir, name + ".so")
    if not os.path.exists(path):
        with theano.gof.compilelock.lock_ctx():  # or another process may clear the new folder away as stale
            folder = tempfile.mkdtemp(dir=theano.config.compiledir)
            try:
                compiler, flags = theano.gof.cmodule.GCC_compiler, ["-O2", "-fPIC"]
                compiler.compile_str(name, code, folder, preargs=flags, py_module=False, **options)
                os.rename(os.path.join(folder, name + ".so"), path)
            finally:
                shutil.rmtree(folder)
    return path


def enclose(changes: Changes, op_class: Any, signature: str, template: str) -> None:
    """Wrap the op's `c_code` in a template, where `$theanos` stands for Theano's own code.

    A signature such as `x y -> z` names the first inputs and outputs, and `$x_type` is then the C type of an item.
    `$gpu_inputs`, `$host_inputs` and `$outputs` list addresses. `$fail` raises the exception that is set.
    """
    input_names, output_names = [each.split() for each in signature.split("->")]

    def c_code(original: Callable[..., str], op: Op, node: Apply, tag: str, inputs: Any, outputs: Any, sub: Any) -> str:
        fields: Dict[str, str] = dict(sub, theanos="{" + original(op, node, tag, inputs, outputs, sub) + "}")
        fields.update(list(zip(input_names, inputs)) + list(zip(output_names, outputs)))
        fields.update((each + "_type", "npy_" + x.dtype) for each, x in zip(input_names, node.inputs))
        on_gpu = [each for each, x in zip(inputs, node.inputs) if is_gpu_type(x.type)]
        on_host = [each for each in inputs if each not in on_gpu]
        for field, names in (("gpu_inputs", on_gpu), ("host_inputs", on_host), ("outputs", outputs)):
            fields[field] = ", ".join("&" + each for each in names)
        return "{" + string.Template(template).substitute(fields) + "}"  # `goto` may not cross a declaration

    changes.wrap(op_class, "c_code", c_code)
    add_version(changes, op_class, signature + template)
    add_support(changes, op_class, "arrays.h")


def add_support(changes: Changes, op_class: Any, *files: str) -> None:
    """Put files ahead of the op's own support code. Each is an item of a list, so that ops of one module share it."""
    pieces = [own_file(each) for each in files]

    def c_support_code(original: Callable[[Op], Any], op: Op) -> List[str]:
        try:
            rest = original(op)
        except sys.modules["theano.gof.utils"].MethodNotDefined:
            rest = []
        return pieces + (rest if isinstance(rest, list) else [rest])

    changes.wrap(op_class, "c_support_code", c_support_code)
    add_version(changes, op_class, "".join(pieces))


def replace(changes: Changes, op_class: Any, **methods: Callable[..., Any]) -> None:
    """Replace the op's `gpu_kernels` and `c_code`, and any other methods."""

    def version(original: Callable[[Op, Apply], Any], op: Op, node: Apply) -> Any:
        names = {"fail": "", "params": ""}
        code = methods["c_code"](op, node, "", [""] * len(node.inputs), [""] * len(node.outputs), names)
        return original(op, node), digest(code + "".join(each.code for each in op.gpu_kernels(node, "")))

    for method, function in methods.items():
        changes.set(op_class, method, function)
    changes.wrap(op_class, "c_code_cache_version_apply", version)


def kernel(name: str, tag: str, parameters: List[Any], dtypes: List[str], **fields: Any) -> Any:
    """Make one of Theano's `Kernel` objects from the template `name.cu`. The op's C code knows it as `name_tag`."""
    Kernel = sys.modules["theano.gpuarray.basic_ops"].Kernel
    code, variable = string.Template(own_file(name + ".cu")).substitute(fields), f"{name}_{tag}"
    return Kernel(code, parameters, name, Kernel.get_flags(*dtypes), codevar="code_of_" + variable, objvar=variable)


def scalar_statement(scalar_op: Op, dtype: str, *operands: str) -> str:
    """Write the C code that assigns a scalar op's result to its first operand."""
    node = scalar_op.make_node(*[sys.modules["theano"].scalar.Scalar(dtype)() for _ in operands])
    return scalar_op.c_code(node, "", operands, operands[:1], {"fail": ""})


def add_version(changes: Changes, op_class: Any, new_code: str) -> None:
    """Make the op's key in the compile cache depend on this code."""
    added = digest(new_code)

    def version(original: Callable[[Op, Apply], Any], op: Op, node: Apply) -> Any:
        old = original(op, node)
        return old and (old, added)  # with no version, an op's module is never reused

    changes.wrap(op_class, "c_code_cache_version_apply", version)


def digest(code: str) -> str:
    return hashlib.sha256(utf8(code)).hexdigest()
