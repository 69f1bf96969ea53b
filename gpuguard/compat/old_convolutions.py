"""The old backend's convolutions, by cuDNN and by matrix product, built from Theano's abstract ones."""

from typing import Any, Dict, List, Sequence

import numpy
import theano.tensor as T
from theano.tensor.nnet import abstract_conv

from ..support import Op, Tensor
from ..support.portable import STRING_TYPES
from .old_stand_ins import Descriptor, Formula, become


def _plain_border(border_mode: Any, axes: int) -> Any:
    """Turn a numeric padding into one Python integer for each axis, since Theano fails on NumPy's."""
    if isinstance(border_mode, STRING_TYPES):
        return border_mode
    return tuple(numpy.broadcast_to(border_mode, axes).tolist())


class GpuDnnConvDesc(object):
    def __init__(
        self, border_mode: Any, subsample: Sequence[int] = (1, 1), conv_mode: str = "conv", precision: str = "float32"
    ) -> None:
        if conv_mode not in ("conv", "cross"):
            raise ValueError(f"`conv_mode` must be 'conv' or 'cross', not {conv_mode!r}")
        self.border_mode, self.subsample = _plain_border(border_mode, len(subsample)), tuple(subsample)
        self.conv_mode, self.precision = conv_mode, precision

    def __call__(self, img_shape: Any = None, kern_shape: Any = None) -> Descriptor:
        return Descriptor(self)

    def abstract(self, suffix: str = "", num_groups: int = 1) -> Op:
        op = getattr(abstract_conv, f"AbstractConv{len(self.subsample)}d{suffix}")
        return op(None, None, self.border_mode, self.subsample, self.conv_mode == "conv", num_groups=num_groups)


class _Convolution(Formula):
    """The base of cuDNN's convolution and its two gradients. It ignores the choice of algorithm."""

    def __init__(self, *algorithm: Any, **by_name: Any) -> None:
        pass

    @staticmethod
    def get_out_shape(ishape: Any, kshape: Any, border_mode: Any, subsample: Sequence[int]) -> Any:
        shapes = [[shape[axis] for axis in range(2 + len(subsample))] for shape in (ishape, kshape)]  # maybe symbolic
        return abstract_conv.get_conv_output_shape(shapes[0], shapes[1], border_mode, subsample)


class GpuDnnConv(_Convolution):
    """Computes `alpha * conv(img, kern) + beta * output`."""

    def _formula(self, img: Any, kern: Any, output: Any, desc: Any, alpha: Any = None, beta: Any = None) -> Tensor:
        return _blend(desc.owner.op.abstract()(*_tensors(img, kern)), output, alpha, beta)


class GpuDnnConvGradI(_Convolution):
    """Computes `alpha * gradient + beta * output`, with the gradient for the images."""

    def _formula(self, kern: Any, topgrad: Any, output: Any, desc: Any, alpha: Any = None, beta: Any = None) -> Tensor:
        kern, topgrad, output = _tensors(kern, topgrad, output)
        return _blend(desc.owner.op.abstract("_gradInputs")(kern, topgrad, output.shape[2:]), output, alpha, beta)


class GpuDnnConvGradW(_Convolution):
    """Computes `alpha * gradient + beta * output`, with the gradient for the filters."""

    def _formula(self, img: Any, topgrad: Any, output: Any, desc: Any, alpha: Any = None, beta: Any = None) -> Tensor:
        img, topgrad, output = _tensors(img, topgrad, output)
        return _blend(desc.owner.op.abstract("_gradWeights")(img, topgrad, output.shape[2:]), output, alpha, beta)


def _tensors(*values: Any) -> List[Tensor]:
    return [T.as_tensor_variable(each) for each in values]


def _blend(result: Tensor, output: Tensor, alpha: Any, beta: Any) -> Tensor:
    """Return `alpha * result + beta * output`. As in cuDNN, a `beta` of 0 hides the NaNs of a fresh `output`."""
    output = T.as_tensor_variable(output)
    if not _is_default(alpha, 1):
        result *= T.cast(alpha, result.dtype)
    if not _is_default(beta, 0):
        beta = T.cast(T.as_tensor_variable(beta), result.dtype)
        result += beta * T.switch(T.eq(beta, 0), 0, output)
    return T.patternbroadcast(result, output.broadcastable)


def _is_default(factor: Any, default: int) -> bool:
    return factor is None or bool(getattr(factor, "data", factor) == default)


def dnn_conv(
    img: Tensor,
    kerns: Tensor,
    border_mode: Any = "valid",
    subsample: Sequence[int] = (1, 1),
    conv_mode: str = "conv",
    direction_hint: Any = None,
    workmem: Any = None,
    algo: Any = None,
    precision: Any = None,
    num_groups: int = 1,
) -> Tensor:
    op = GpuDnnConvDesc(border_mode, subsample, conv_mode).abstract(num_groups=num_groups)
    return op(*_tensors(img, kerns))


def dnn_gradinput(kerns: Tensor, topgrad: Tensor, img_shp: Any, *args: Any, **kwargs: Any) -> Tensor:
    return _gradient(GpuDnnConvGradI(), kerns, topgrad, img_shp, *args, **kwargs)


def dnn_gradweight(img: Tensor, topgrad: Tensor, kerns_shp: Any, *args: Any, **kwargs: Any) -> Tensor:
    return _gradient(GpuDnnConvGradW(), img, topgrad, kerns_shp, *args, **kwargs)


def _gradient(op: Formula, x: Any, top: Any, shape: Any, border_mode: Any = "valid", *args: Any, **kw: Any) -> Tensor:
    output = T.AllocEmpty(top.dtype)(*T.as_tensor_variable(shape))
    return op(x, top, output, GpuDnnConvDesc(border_mode, *args, **kw)())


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


def _corr_options(
    axes: int,
    border_mode: Any = "valid",
    subsample: Any = None,
    filter_dilation: Any = None,
    pad: Any = None,
    num_groups: int = 1,
) -> Dict[str, Any]:
    """Translate the arguments of `GpuCorrMM` into those of an abstract convolution."""
    # `pad` is the older spelling of `border_mode`. Theano 0.8 took it third, where a 0 cannot be a dilation.
    may_be_pad = pad is None and filter_dilation is not None
    if may_be_pad and (isinstance(filter_dilation, STRING_TYPES) or not numpy.all(filter_dilation)):
        filter_dilation, pad = None, filter_dilation
    return dict(
        border_mode=_plain_border(border_mode if pad in (None, (0,) * axes) else pad, axes),
        subsample=subsample,
        filter_dilation=filter_dilation,
        filter_flip=False,
        num_groups=num_groups,
    )


def _pickled_options(state: Dict[str, Any]) -> List[Any]:
    return [state.get(name) for name in ("border_mode", "subsample", "filter_dilation", "pad")]


class GpuCorrMM(abstract_conv.AbstractConv2d):
    """Turns into Theano's own op, since Lasagne's layers keep it and may be pickled."""

    _op, _axes = abstract_conv.AbstractConv2d, 2

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        become(self, self._op(**_corr_options(self._axes, *args, **kwargs)))

    def __setstate__(self, state: Dict[str, Any]) -> None:
        become(self, self._op(**_corr_options(self._axes, *_pickled_options(state))))


class GpuCorr3dMM(GpuCorrMM):
    _op, _axes = abstract_conv.AbstractConv3d, 3


class GpuCorrMM_gradInputs(Formula):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.options = _corr_options(2, *args, **kwargs)

    def __setstate__(self, state: Dict[str, Any]) -> None:
        self.options = state.get("options") or _corr_options(2, *_pickled_options(state))

    def _formula(self, kern: Tensor, topgrad: Tensor, shape: Any = None, width: Any = None) -> Tensor:
        kern, topgrad, shape = _operands(kern, topgrad, shape, width)
        op = abstract_conv.AbstractConv2d_gradInputs(**self.options)
        if shape is None:
            _require_shape(op.subsample != (1, 1))
            spans = (kern.shape[2:] - 1) * op.filter_dilation + 1
            pads = {"valid": 0, "full": spans - 1, "half": spans // 2}.get(op.border_mode, op.border_mode)
            shape = topgrad.shape[2:] + spans - 1 - 2 * T.as_tensor_variable(pads)
        return op(kern, topgrad, shape)


class GpuCorrMM_gradWeights(GpuCorrMM_gradInputs):
    def _formula(self, img: Tensor, topgrad: Tensor, shape: Any = None, width: Any = None) -> Tensor:
        img, topgrad, shape = _operands(img, topgrad, shape, width)
        op = abstract_conv.AbstractConv2d_gradWeights(**self.options)
        if shape is None:
            _require_shape(op.subsample != (1, 1) or op.border_mode == "half")
            pads = T.as_tensor_variable(0 if op.border_mode in ("valid", "full") else op.border_mode)
            shape = abs(img.shape[2:] + 2 * pads - topgrad.shape[2:]) // op.filter_dilation + 1
        return op(img, topgrad, shape)


def _operands(array: Tensor, topgrad: Tensor, shape: Any, width: Any) -> List[Any]:
    """Return a gradient's two tensors and its shape, which a pickled node gives as a height and a width."""
    return _tensors(array, topgrad) + [shape if width is None else (shape, width)]


def _require_shape(is_ambiguous: bool) -> None:
    if is_ambiguous:
        raise ValueError("`shape` must be given, since the strides or the padding leave it open")
