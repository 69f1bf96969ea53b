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
_ROW = "i * x.shape[1] + T.arange(x.shape[1])[j]"  # the range checks `j`, and counts a negative one from the end
# By the number of index vectors, and of the array's axes.
_FORMULAS = {
    (1, 1): "for `x[i]`, write `x[:, None][i + 0][:, 0]`",
    (1, 2): "for `x[i]`, write `x[i + 0]`",
    (1, 3): "for `x[i]`, write `x.flatten(2)[i + 0].reshape((-1, x.shape[1], x.shape[2]))`",
    (2, 2): f"for `x[i, j]`, write `x.reshape((-1, 1))[{_ROW}][:, 0]`",
    (2, 3): f"for `x[i, j]`, write `x.reshape((-1, x.shape[2]))[{_ROW}]`",
}


def has_one_array(node: Node) -> bool:
    return sum(not index.is_scalar for index in _indices(node)) == 1


def cure(node: Node) -> str:
    indices = _indices(node)
    shape = len(indices), _axes(node.inputs[0])
    if node.kind in LOOPS and shape == (1, 2):
        return _TWO_AXES if _axes(node.inputs[1]) < 2 else "make the array `int32`"
    if getattr(node.source.op, "set_instead_of_inc", False) and shape != (1, 2):
        return _ONE_HOT * (shape == (2, 2)) + _ANY_SHAPE
    return _FORMULAS.get(shape, _ANY_SHAPE) if all(_axes(index) == 1 for index in indices) else _ANY_SHAPE


def _indices(node: Node) -> List[Variable]:
    return node.inputs[PICKS.get(node.kind, 2) :]


def _axes(variable: Variable) -> int:
    return len(getattr(variable.source.type, "broadcastable", None) or ())
