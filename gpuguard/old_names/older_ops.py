"""Ops that Theano still has, in the form in which 0.8 or 0.9 pickled them."""

from typing import Any

import theano.tensor as T
from theano.tensor.nnet.abstract_conv import BaseAbstractConv

_LATER_OPTIONS = {"convdim": 2, "filter_dilation": (1, 1), "num_groups": 1, "unshared": False}


def is_outdated(node: Any) -> bool:
    if isinstance(node.op, BaseAbstractConv):
        return not hasattr(node.op, "num_groups")
    if isinstance(node.op, (T.MaxAndArgmax, T.Argmax)):
        return len(node.inputs) == 2
    return type(node.op).__module__ == "theano.tensor.signal.pool" and hasattr(node.op, "ds")


def update(node: Any) -> None:
    op = node.op
    if isinstance(op, BaseAbstractConv):
        vars(op).update(_LATER_OPTIONS, **vars(op))
    elif isinstance(op, (T.MaxAndArgmax, T.Argmax)):  # the axes were an input
        axes = node.inputs.pop().data
        node.op = type(op)(list(range(node.inputs[0].ndim)) if axes is None else axes.ravel().tolist())
    else:  # and the window of a pooling was not
        node.inputs += [T.as_tensor_variable(each) for each in (op.ds, op.st, op.padding)]
        node.op = (
            type(op)(op.ignore_border) if type(op).__name__ == "MaxPoolGrad" else type(op)(op.ignore_border, op.mode)
        )
