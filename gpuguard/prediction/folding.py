"""Fold constants as a real compile would, but with no compiler, no GPU, and no run of the user's code."""

from typing import Any, List

import theano

from ..backends import compiler_turns, graphs
from ..graph.walk import CONSTANT, Node, in_order, scalar_nodes
from ..support.patching import Patches


def in_python(patches: Patches) -> None:
    """Constant folding would otherwise compile a C module for each op that it folds."""
    folding = theano.tensor.opt.constant_folding
    fold = folding.transform

    def transform(node: Any) -> Any:
        if not all(isinstance(variable, theano.Constant) for variable in node.inputs) or _runs_users_code(node.op):
            return False
        if graphs.kind_of(node.op) == "MakeSlice":  # Theano fails to fold `::2`, which would read as our failure
            return False
        try:
            with compiler_turns.own_compile() as while_folding:
                while_folding.set(vars(type(theano.config))["cxx"], "val", "")
                return fold(node)
        except (NotImplementedError, theano.gof.utils.MethodNotDefined):
            return False

    patches.set(folding, "transform", transform)


def without_foldable(nodes: List[Node]) -> List[Node]:
    """Leave out the user's ops on constants, and what follows from them. Their results become constants."""
    kept, folded = [], set()
    for node in nodes:
        is_constant = all(each.origin == CONSTANT for each in node.inputs) and not node.on_gpu
        is_users = is_constant and (_runs_users_code(node.source.op) or any(each in folded for each in node.inputs))
        if is_users and node.source.op.do_constant_folding(node.source):
            folded.update(node.outputs)
            for output in node.outputs:
                output.origin, output.owner = CONSTANT, None
        else:
            node.inner = node.inner and without_foldable(node.inner)
            kept.append(node)
    return kept


def _runs_users_code(op: Any) -> bool:
    inner = graphs.inner_source(op)
    parts = [node.op for node in (in_order(inner[1]) if inner else scalar_nodes(op))]
    parts += [op.scalar_op] if hasattr(op, "scalar_op") else []
    return graphs.kind_of(op) in ("", "FromFunctionOp", "Print") or any(map(_runs_users_code, parts))
