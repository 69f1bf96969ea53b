"""Keep the moves out of the bodies of scans and of `OpFromGraph`s that belong to a function without moves.

A body is compiled apart, with a mode of its own, and its op then keeps the result for every function that uses it.
"""

import copy
from typing import Any

import theano

from ..backends import graphs, passes


class OwnBodies(theano.gof.DB):
    """Stands where a pass would, since only a database is told what the mode excludes."""

    def query(self, query: Any) -> Any:
        return _Unshare(bool({passes.MOVES_TAG, passes.MOVES_NAME} & set(query.exclude)))


class _Unshare(theano.gof.Optimizer):
    """Gives each such node a copy of its op, whose body is yet to be compiled."""

    def __init__(self, excludes_moves: bool) -> None:
        super(_Unshare, self).__init__()
        self._excludes_moves = excludes_moves

    def add_requirements(self, fgraph: Any) -> None:
        fgraph.attach_feature(theano.gof.toolbox.ReplaceValidate())

    def apply(self, fgraph: Any) -> None:
        copies = {}
        for node in [node for node in fgraph.apply_nodes if graphs.inner_source(node.op)]:
            if id(node.op) not in copies:
                copies[id(node.op)] = self._copy(node.op)
            twin = node.clone()
            twin.op = copies[id(node.op)]
            fgraph.replace_all_validate(list(zip(node.outputs, twin.outputs)), reason="own_bodies")

    def _copy(self, op: Any) -> Any:
        op = copy.copy(op)
        vars(op).pop("fn", None)
        if self._excludes_moves and graphs.is_loop(op):
            op.mode, op.mode_instance = _without_moves(op.mode), _without_moves(op.mode_instance)
            op.info = dict(op.info, mode=op.mode)  # Theano's later passes build their scans from this
        elif self._excludes_moves:
            op.kwargs = dict(op.kwargs, mode=_without_moves(op.kwargs.get("mode")))
        return op


def _without_moves(mode: Any) -> Any:
    mode = theano.compile.mode.get_mode(mode)
    return mode.excluding(passes.MOVES_TAG) if isinstance(mode._optimizer, theano.gof.Query) else mode
