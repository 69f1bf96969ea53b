"""The names by which an op, and a place that has no source, are accepted."""

import hashlib
import os
import re
import sys
from typing import Any, List

from ..support.python2 import utf8
from .placement import COPIES
from .walk import Node, in_order

# Theano has several classes of each of these names, or makes an op of any function with it.
_SHARED = ("Cast", "Dot", "Neg", "FromFunctionOp")


def full(node: Node) -> str:
    """A name that other ops do not share, as in `Dot@theano.sparse` or `Elemwise{gamma+mul}@theano.tensor`."""
    definition = getattr(node.source.op, "_FromFunctionOp__fn", type(node.source.op))  # the function under `as_op`
    return f"{node.op}{_variant(node)}@{_home(definition)}"


def at_site(node: Node) -> str:
    """Beside the code that builds the op, the name of one of Theano's classes is mostly enough."""
    is_plain = type(node.source.op).__module__.startswith("theano.") and node.op not in _SHARED
    return node.op if is_plain else full(node)


def fingerprint(results: List[Any]) -> str:
    """A few digits that tell this graph from others. Copies are left out, since only a real GPU's graph has them."""
    steps = []
    for node in in_order(results):
        op, result = getattr(node.op, "scalar_op", node.op), node.outputs[0].type
        if type(op).__name__ not in COPIES:
            steps.append(f"{type(op).__name__} {getattr(result, 'dtype', '')} {getattr(result, 'ndim', '')}")
    return hashlib.sha256(utf8(" ".join(steps))).hexdigest()[:8]


def _variant(node: Node) -> str:
    """What an op computes, if its class leaves that open."""
    if node.op in ("Elemwise", "CAReduce"):
        return "{" + "+".join(sorted(name.lower() for name in node.scalar_ops)) + "}"
    if node.kind in ("FromFunctionOp", "RandomFunction"):
        return "{" + _word(str(node.source.op).partition("{")[2][:-1]) + "}"
    return ""


def _home(definition: Any) -> str:
    """The module that defines it. Theano's ops move between modules, but stay in their subpackage."""
    module = getattr(definition, "__module__", None) or "unknown"
    if module.startswith("theano."):
        return ".".join(module.split(".")[:2])
    if module in ("__main__", "__mp_main__"):  # every script has this name
        module = os.path.splitext(os.path.basename(getattr(sys.modules.get(module), "__file__", "__main__")))[0]
    return _word(module)


def _word(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", text)
