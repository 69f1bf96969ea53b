"""cuDNN's convolutions, as abstract ones. Hints and algorithms change no value, so they are left to Theano."""

from typing import Any, Sequence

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


class GpuDnnConv(Formula):
    """`alpha * conv(a, b) + beta * output`, of images `a` and filters `b`."""

    def __init__(self, *algorithm: Any, **by_name: Any) -> None:
        pass

    @staticmethod
    def get_out_shape(ishape: Any, kshape: Any, border_mode: Any, subsample: Sequence[int]) -> Any:
        shapes = [[shape[axis] for axis in range(2 + len(subsample))] for shape in (ishape, kshape)]  # maybe symbolic
        return abstract_conv.get_conv_output_shape(shapes[0], shapes[1], border_mode, subsample)

    def __call__(self, a: Any, b: Any, output: Any, desc: Any, alpha: Any = None, beta: Any = None) -> Any:
        a, b, output = (T.as_tensor_variable(each) for each in (a, b, output))
        result = self._convolve(desc.owner.op, a, b, output.shape[2:])
        if not _is_constant(alpha, 1):
            result *= T.cast(alpha, result.dtype)
        if not _is_constant(beta, 0):
            result += T.cast(beta, result.dtype) * output
        return T.patternbroadcast(result, output.broadcastable)

    def _convolve(self, options: GpuDnnConvDesc, a: Any, b: Any, size: Any) -> Any:
        return options.abstract()(a, b)


class GpuDnnConvGradI(GpuDnnConv):
    """`a` is the filters, and `b` the gradient of the output."""

    def _convolve(self, options: GpuDnnConvDesc, a: Any, b: Any, size: Any) -> Any:
        return options.abstract("_gradInputs")(a, b, size)


class GpuDnnConvGradW(GpuDnnConv):
    """`a` is the images, and `b` the gradient of the output."""

    def _convolve(self, options: GpuDnnConvDesc, a: Any, b: Any, size: Any) -> Any:
        return options.abstract("_gradWeights")(a, b, size)


def _is_constant(factor: Any, default: int) -> bool:
    return factor is None or getattr(factor, "data", None) == default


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
    kerns: Any, topgrad: Any, img_shp: Any, border_mode: Any = "valid", subsample: Any = (1, 1), conv_mode: str = "conv"
) -> Any:
    output = T.AllocEmpty(topgrad.dtype)(*T.as_tensor_variable(img_shp))
    return GpuDnnConvGradI()(kerns, topgrad, output, GpuDnnConvDesc(border_mode, subsample, conv_mode)())


def dnn_gradweight(
    img: Any, topgrad: Any, kerns_shp: Any, border_mode: Any = "valid", subsample: Any = (1, 1), conv_mode: str = "conv"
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
