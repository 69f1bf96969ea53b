"""cuDNN's convolutions, as abstract ones. Hints and algorithms change no value, so they are left to Theano."""

from typing import Any, List, Sequence

import numpy
import theano.tensor as T
from theano.tensor.nnet import abstract_conv

from ..support.compat import STRING_TYPES
from .stand_ins import Descriptor, Formula


def plain_border(border_mode: Any, axes: int) -> Any:
    """A name, or Python's own integer for each axis, since Theano stumbles over NumPy's."""
    return (
        border_mode if isinstance(border_mode, STRING_TYPES) else tuple(numpy.broadcast_to(border_mode, axes).tolist())
    )


class GpuDnnConvDesc(object):
    def __init__(
        self, border_mode: Any, subsample: Sequence[int] = (1, 1), conv_mode: str = "conv", precision: str = "float32"
    ) -> None:
        if conv_mode not in ("conv", "cross"):
            raise ValueError(f"`conv_mode` must be 'conv' or 'cross', not {conv_mode!r}")
        self.border_mode, self.subsample = plain_border(border_mode, len(subsample)), tuple(subsample)
        self.conv_mode, self.precision = conv_mode, precision

    def __call__(self, img_shape: Any = None, kern_shape: Any = None) -> Descriptor:
        return Descriptor(self)

    def abstract(self, suffix: str = "", num_groups: int = 1) -> Any:
        op = getattr(abstract_conv, f"AbstractConv{len(self.subsample)}d{suffix}")
        return op(None, None, self.border_mode, self.subsample, self.conv_mode == "conv", num_groups=num_groups)


class _Convolution(Formula):
    """What the op and its two gradients have in common."""

    def __init__(self, *algorithm: Any, **by_name: Any) -> None:
        pass

    @staticmethod
    def get_out_shape(ishape: Any, kshape: Any, border_mode: Any, subsample: Sequence[int]) -> Any:
        shapes = [[shape[axis] for axis in range(2 + len(subsample))] for shape in (ishape, kshape)]  # maybe symbolic
        return abstract_conv.get_conv_output_shape(shapes[0], shapes[1], border_mode, subsample)


class GpuDnnConv(_Convolution):
    """`alpha * conv(img, kern) + beta * output`."""

    def _formula(self, img: Any, kern: Any, output: Any, desc: Any, alpha: Any = None, beta: Any = None) -> Any:
        return _blended(desc.owner.op.abstract()(*_tensors(img, kern)), output, alpha, beta)


class GpuDnnConvGradI(_Convolution):
    """The same blend, of the gradient for the images."""

    def _formula(self, kern: Any, topgrad: Any, output: Any, desc: Any, alpha: Any = None, beta: Any = None) -> Any:
        kern, topgrad, output = _tensors(kern, topgrad, output)
        return _blended(desc.owner.op.abstract("_gradInputs")(kern, topgrad, output.shape[2:]), output, alpha, beta)


class GpuDnnConvGradW(_Convolution):
    """The same blend, of the gradient for the filters."""

    def _formula(self, img: Any, topgrad: Any, output: Any, desc: Any, alpha: Any = None, beta: Any = None) -> Any:
        img, topgrad, output = _tensors(img, topgrad, output)
        return _blended(desc.owner.op.abstract("_gradWeights")(img, topgrad, output.shape[2:]), output, alpha, beta)


def _tensors(*values: Any) -> List[Any]:
    return [T.as_tensor_variable(each) for each in values]


def _blended(result: Any, output: Any, alpha: Any, beta: Any) -> Any:
    """As in cuDNN, `output` is not read where `beta` is 0, since a fresh buffer may hold NaNs."""
    output = T.as_tensor_variable(output)
    if not _is_constant(alpha, 1):
        result *= T.cast(alpha, result.dtype)
    if not _is_constant(beta, 0):
        beta = T.cast(T.as_tensor_variable(beta), result.dtype)
        result += beta * T.switch(T.eq(beta, 0), 0, output)
    return T.patternbroadcast(result, output.broadcastable)


def _is_constant(factor: Any, default: int) -> bool:
    return factor is None or bool(getattr(factor, "data", factor) == default)


def dnn_conv(
    img: Any,
    kerns: Any,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1),
    conv_mode: str = "conv",
    direction_hint: Any = None,
    workmem: Any = None,
    algo: Any = None,
    precision: Any = None,
    num_groups: int = 1,
) -> Any:
    op = GpuDnnConvDesc(border_mode, subsample, conv_mode).abstract(num_groups=num_groups)
    return op(T.as_tensor_variable(img), T.as_tensor_variable(kerns))


def dnn_gradinput(
    kerns: Any,
    topgrad: Any,
    img_shp: Any,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    conv_mode: str = "conv",
    precision: Any = None,
) -> Any:
    output = T.AllocEmpty(topgrad.dtype)(*T.as_tensor_variable(img_shp))
    return GpuDnnConvGradI()(kerns, topgrad, output, GpuDnnConvDesc(border_mode, subsample, conv_mode)())


def dnn_gradweight(
    img: Any,
    topgrad: Any,
    kerns_shp: Any,
    border_mode: Any = "valid",
    subsample: Any = (1, 1),
    conv_mode: str = "conv",
    precision: Any = None,
) -> Any:
    output = T.AllocEmpty(topgrad.dtype)(*T.as_tensor_variable(kerns_shp))
    return GpuDnnConvGradW()(img, topgrad, output, GpuDnnConvDesc(border_mode, subsample, conv_mode)())


def _in_three_dimensions(function: Any, place_of_subsample: int) -> Any:
    def with_three_strides(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= place_of_subsample:
            kwargs.setdefault("subsample", (1, 1, 1))
        return function(*args, **kwargs)

    with_three_strides.__name__ = with_three_strides.__qualname__ = function.__name__ + "3d"
    return with_three_strides


dnn_conv3d = _in_three_dimensions(dnn_conv, 3)
dnn_gradinput3d = _in_three_dimensions(dnn_gradinput, 4)
dnn_gradweight3d = _in_three_dimensions(dnn_gradweight, 4)
