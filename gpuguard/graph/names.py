"""Name ops, and graphs that have no source line, for use in `allow` entries."""

import hashlib
import os
import re
import sys
from typing import Any, List

from ..support import Tensor
from ..support.portable import utf8
from .placement import COPIES
from .walk import Node, toposorted

# Theano has several classes with each of these names, and `FromFunctionOp` can wrap any function.
_AMBIGUOUS = ("Cast", "Dot", "Neg", "FromFunctionOp")


def full(node: Node) -> str:
    """Return an op's unique name, such as `Dot@theano.sparse` or `Elemwise{gamma+mul}@theano.tensor`."""
    definition = getattr(node.source.op, "_FromFunctionOp__fn", type(node.source.op))  # the function under `as_op`
    return f"{node.op}{_variant(node)}@{_defining_module(definition)}"


def at_site(node: Node) -> str:
    """Name an op in an entry that also quotes its source line. There, Theano's class name is usually enough."""
    is_plain = type(node.source.op).__module__.startswith("theano.") and node.op not in _AMBIGUOUS
    return node.op if is_plain else full(node)


def fingerprint(results: List[Tensor]) -> str:
    """Return a short hash of a graph. It ignores host-GPU copies, since only a real GPU's graph has them."""
    steps = []
    for node in toposorted(results):
        op, result = getattr(node.op, "scalar_op", node.op), node.outputs[0].type
        if type(op).__name__ not in COPIES:
            steps.append(f"{type(op).__name__} {getattr(result, 'dtype', '')} {getattr(result, 'ndim', '')}")
    return hashlib.sha256(utf8(" ".join(steps))).hexdigest()[:8]


def _variant(node: Node) -> str:
    """Return a suffix such as `{add+mul}` if the op's class alone does not say what it computes."""
    if node.op in ("Elemwise", "CAReduce"):
        return "{" + "+".join(sorted(name.lower() for name in node.scalar_ops)) + "}"
    if node.kind in ("FromFunctionOp", "RandomFunction"):
        return "{" + _sanitised(str(node.source.op).partition("{")[2][:-1]) + "}"
    return ""


def _defining_module(definition: Any) -> str:
    """Name the module of a class or function. For Theano's use the subpackage, which is stable across releases."""
    module = getattr(definition, "__module__", None) or "unknown"
    if module.startswith("theano."):
        return ".".join(module.split(".")[:2])
    if module in ("__main__", "__mp_main__"):  # every script has this name
        module = os.path.splitext(os.path.basename(getattr(sys.modules.get(module), "__file__", "__main__")))[0]
    return _sanitised(module)


def _sanitised(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", text)
