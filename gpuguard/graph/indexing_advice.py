"""How to write indexing by arrays so that the GPU takes its gradient: as rows of a matrix, by one computed vector."""

from typing import List

from .placement import LOOPS, PICKS
from .walk import Node, Variable

OPS = LOOPS | set(PICKS)

_ANY_SHAPE = (
    "bring the indexed axes to the front with `dimshuffle`, `reshape` to a matrix with one row for each position on "
    "them, and index that with one computed vector"
)
_ONE_HOT = "for `to_one_hot`, use `T.eye(n)[y]`; for `categorical_crossentropy`, pass one-hot targets; otherwise "
_TWO_AXES = "give the value two axes, with `T.shape_padleft`"
# These hold for indices of any rank, since Theano has flattened a lone one by now.
_COMPUTED = "compute the index: `x[i + 0]`"
_ONE = "for `x[i]`, with that axis first, write `x.reshape((x.shape[0], -1))[i + 0].reshape(x[i].shape)`"
_TWO = (  # the range checks `j`, and counts a negative one from the end
    "for `x[i, j]`, write "
    "`x.reshape((x.shape[0] * x.shape[1], -1))[i * x.shape[1] + T.arange(x.shape[1])[j]].reshape(x[i, j].shape)`"
)
_TO_CHANGE = "; to change `x`, change those rows of the matrix, and reshape it to `x.shape`"


def has_one_array(node: Node) -> bool:
    return sum(not index.is_scalar for index in _indices(node)) == 1


def cure(node: Node) -> str:
    indices, axes = _indices(node), node.inputs[0].ndim
    if not all(index.ndim for index in indices) or len(indices) > 2:
        return _ANY_SHAPE + _TO_CHANGE
    if len(indices) == 2:
        is_one_hot = axes == 2 and getattr(node.source.op, "set_instead_of_inc", False)
        return _ONE_HOT * is_one_hot + _TWO + _TO_CHANGE
    if axes != 2:
        return _ONE + _TO_CHANGE
    if node.kind not in LOOPS:
        return _COMPUTED
    return _TWO_AXES if node.inputs[1].ndim < 2 else "make the array `int32`"


def _indices(node: Node) -> List[Variable]:
    return node.inputs[PICKS.get(node.kind, 2) :]
