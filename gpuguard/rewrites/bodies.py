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

    def apply(self, fgraph: Any) -> None:
        """The nodes are this function's own. A new node would be merged back, as equality ignores a scan's mode."""
        nodes = [node for node in fgraph.apply_nodes if graphs.inner_source(node.op)]
        ops = {id(node.op): node.op for node in nodes}
        copies = {key: self._copy(op) for key, op in ops.items()}
        for node in nodes:
            node.op = copies[id(node.op)]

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
