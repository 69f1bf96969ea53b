"""Every move. A formula takes a node, and gives what replaces its outputs, or None if it does not fit."""

from typing import Any, Callable, List, Optional, Tuple

import theano
import theano.tensor as T

from . import draws, indexing, masks, matrices, reductions

_BY_ARRAYS = ["AdvancedIncSubtensor", "AdvancedIncSubtensor1", "GpuAdvancedIncSubtensor", "GpuAdvancedIncSubtensor1"]
_BY_MASK = ["AdvancedBooleanIncSubtensor", "GpuAdvancedBooleanIncSubtensor"]


def _on_cuda(node: Any, gpu: Any) -> bool:
    """OpenCL has no maximum."""
    return not gpu.opencl


def _lacks_cudnn(node: Any, gpu: Any) -> bool:
    return not gpu.cudnn or node.inputs[0].dtype not in T.float_dtypes


def _can_draw(node: Any, gpu: Any) -> bool:
    return not gpu.opencl or draws.law(node.op) != "multinomial"


def _may_use_atomics(node: Any, gpu: Any) -> bool:
    return theano.config.deterministic == "default"


# Theano's ops, what else must hold, and the formula. The first that fits is taken.
MOVES: List[Tuple[List[str], List[Callable[[Any, Any], bool]], Callable[[Any], Optional[List[Any]]]]] = [
    (["RandomFunction"], [_can_draw], draws.drawn),
    (["AdvancedSubtensor"], [], indexing.gathered),
    (_BY_MASK + _BY_ARRAYS, [], masks.assigned),
    (_BY_ARRAYS, [_may_use_atomics], indexing.scattered),
    (["CrossentropyCategorical1Hot", "CrossentropyCategorical1HotGrad"], [_may_use_atomics], indexing.cross_entropy),
    (["Any"], [], reductions.any_true),
    (["All"], [], reductions.all_true),
    (["ProdWithoutZeros"], [], reductions.product_without_zeros),
    (["Sum", "Prod", "CAReduce"], [_on_cuda], reductions.over_last_axis),
    (["Argmax"], [_on_cuda, _lacks_cudnn], reductions.argmax),
    (["LogSoftmax"], [_on_cuda, _lacks_cudnn], reductions.log_softmax),
    (["SoftmaxGrad"], [_lacks_cudnn], reductions.softmax_gradient),
    (["Dot", "BatchedDot"], [], matrices.product),
    (["DiffOp"], [], matrices.difference),
    (["FillDiagonal"], [], matrices.filled_diagonal),
]


def replacements(kind: str, node: Any, gpu: Any) -> Optional[List[Any]]:
    """`kind` is the name of the node's op, and `gpu` says whether it has `cudnn`, and whether it is `opencl`."""
    if any(getattr(each.type, "dtype", "") in T.complex_dtypes for each in node.inputs):
        return None
    for kinds, conditions, formula in MOVES:
        if kind in kinds and all(holds(node, gpu) for holds in conditions):
            with theano.change_flags(compute_test_value="off", warn_float64="ignore"):
                new = formula(node)
                if new:
                    return [_as_type_of(old, each) for old, each in zip(node.outputs, new)]
    return None


def _as_type_of(old: Any, new: Any) -> Any:
    if getattr(old, "broadcastable", None) != getattr(new, "broadcastable", None):
        new = T.patternbroadcast(new, old.broadcastable)
    return new
