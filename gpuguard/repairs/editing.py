"""Change the C code of Theano's GPU ops. Each change also changes the op's key in the compile cache."""

import copy
import functools
import os
import re
import string
import sys
from typing import Any, Callable, Dict, List, Tuple

from ..support.files import text_of
from ..support.patching import Patches
from . import cache_keys

Edits = List[Tuple[str, str]]  # each a pattern and what replaces it


def op_class(name: str) -> Any:
    """Find a class of `theano.gpuarray` by a name such as `blas.GpuGemm`."""
    module, _, attribute = name.partition(".")
    return getattr(sys.modules["theano.gpuarray." + module], attribute)


def source(name: str) -> str:
    return text_of(os.path.join(os.path.dirname(__file__), "c", name))


def edit(patches: Patches, name: str, edits: Edits, method: str = "gpu_kernels") -> None:
    """Edit what a method of the op returns, which is C code, or a list of pieces of code or of kernels."""
    patches.wrap(op_class(name), method, functools.partial(edited, edits))
    cache_keys.add_version(patches, op_class(name), repr(edits))


def edited(edits: Edits, method: Callable[..., Any], *arguments: Any) -> Any:
    def apply(code: Any) -> Any:
        if isinstance(code, list):
            return [apply(each) for each in code]
        if hasattr(code, "code"):
            kernel = copy.copy(code)  # some ops keep theirs
            kernel.code = apply(kernel.code)
            return kernel
        return functools.reduce(lambda text, each: re.sub(each[0], each[1], text), edits, code)

    return apply(method(*arguments))


def enclose(patches: Patches, name: str, signature: str, template: str) -> None:
    """Put a template around the code of the op's call, which it names `$theanos`.

    A signature such as `x y -> z` names the first inputs and outputs, and `$x_type` is then the C type of an item.
    `$every_gpu_input` and `$every_output` list addresses. `$fail` leaves with the exception that is set.
    """
    input_names, output_names = [each.split() for each in signature.split("->")]

    def c_code(theanos: Callable[..., str], op: Any, node: Any, tag: str, inputs: Any, outputs: Any, sub: Any) -> str:
        fields: Dict[str, str] = dict(sub, theanos="{" + theanos(op, node, tag, inputs, outputs, sub) + "}")
        fields.update(list(zip(input_names, inputs)) + list(zip(output_names, outputs)))
        fields.update((each + "_type", "npy_" + x.dtype) for each, x in zip(input_names, node.inputs))
        on_gpu = [each for each, x in zip(inputs, node.inputs) if hasattr(x.type, "context_name")]
        for field, names in (("every_gpu_input", on_gpu), ("every_output", outputs)):
            fields[field] = ", ".join("&" + each for each in names)
        return "{" + string.Template(template).substitute(fields) + "}"  # a failure's jump may cross no declaration

    patches.wrap(op_class(name), "c_code", c_code)
    cache_keys.add_version(patches, op_class(name), signature + template)
    add_support(patches, name, "arrays.h")


def add_support(patches: Patches, name: str, file: str) -> None:
    """Put a file ahead of the op's own support code. It is an item of a list, so that ops of one module share it."""
    code = source(file)

    def c_support_code(theanos: Callable[[Any], Any], op: Any) -> List[str]:
        try:
            rest = theanos(op)
        except sys.modules["theano.gof.utils"].MethodNotDefined:
            rest = []
        return [code] + (rest if isinstance(rest, list) else [rest])

    patches.wrap(op_class(name), "c_support_code", c_support_code)
    cache_keys.add_version(patches, op_class(name), code)


def replace(patches: Patches, name: str, **methods: Callable[..., Any]) -> None:
    """Give the op its own `gpu_kernels` and `c_code`, and any other methods."""

    def version(theanos: Callable[[Any, Any], Any], op: Any, node: Any) -> Any:
        names = {"fail": "", "params": ""}
        code = methods["c_code"](op, node, "", [""] * len(node.inputs), [""] * len(node.outputs), names)
        return theanos(op, node), cache_keys.digest(code + "".join(each.code for each in op.gpu_kernels(node, "")))

    for method, function in methods.items():
        patches.set(op_class(name), method, function)
    patches.wrap(op_class(name), "c_code_cache_version_apply", version)


def kernel(file: str, name: str, tag: str, parameters: List[Any], dtypes: List[str], **fields: Any) -> Any:
    """Make one of Theano's `Kernel` objects from a template. The op's C code knows it as `name_tag`."""
    kind = op_class("basic_ops.Kernel")
    code, variable = string.Template(source(file)).substitute(fields), f"{name}_{tag}"
    return kind(code, parameters, name, kind.get_flags(*dtypes), codevar="code_of_" + variable, objvar=variable)
