"""Make `max_and_argmax` agree with NumPy.

libgpuarray's kernel drops a NaN. cuDNN's gives any NaN's place, and for a row of -inf the place 2**31 - 1.
Both are right on a row of small numbers, so each item is ranked, and the same op then finds the first of the best.
"""

import sys
from typing import Any, Callable

from ..backends import passes
from ..support.patching import Patches
from ..support.versions import Version


def agree_with_numpy(patches: Patches, cudnn_release: Version) -> bool:
    theano = sys.modules["theano"]
    passes.add_once(patches, "local_rank_maxima", theano.gof.local_optimizer(None)(local_rank_maxima), passes.AFTER)
    return True


def local_rank_maxima(node: Any) -> Any:
    finds_place = type(node.op).__name__ == "GpuMaxAndArgmax" or (
        type(node.op).__name__ == "GpuDnnReduction" and node.op.return_indices and node.op.red_op == "maximum"
    )
    if not finds_place or not node.inputs[0].dtype.startswith("float"):
        return None
    theano, (x,) = sys.modules["theano"], node.inputs
    scalar, largest = theano.scalar, node.op(x)[0]

    def rank(item: Any, top: Any) -> Any:
        return scalar.cast(scalar.switch(scalar.isnan(item), 2, scalar.eq(item, top)), x.dtype)

    def value(best: Any, top: Any) -> Any:
        """The logarithm is a NaN for rank 2, and -inf for rank 0, where no item equals cuDNN's answer."""
        return scalar.switch(scalar.eq(best, 1), top, scalar.log(scalar.neg(best)))

    kept = iter(range(largest.ndim))
    spread = ["x" if node.op.axis is None or axis in node.op.axis else next(kept) for axis in range(x.ndim)]
    beside_each = theano.gpuarray.elemwise.GpuDimShuffle(largest.broadcastable, spread)(largest)
    best, place = node.op(_elementwise(rank, x, beside_each))
    return [_elementwise(value, best, largest), place]


def _elementwise(formula: Callable[..., Any], *arrays: Any) -> Any:
    theano = sys.modules["theano"]
    items = [theano.scalar.get_scalar_type(each.dtype)() for each in arrays]
    return theano.gpuarray.elemwise.GpuElemwise(theano.scalar.Composite(items, [formula(*items)]))(*arrays)
