"""The old backend's convolutions by matrix product. They never flip their filters."""

from typing import Any, Dict, List

import numpy
import theano.tensor as T
from theano.tensor.nnet import abstract_conv

from ..support.compat import STRING_TYPES
from .convolutions import plain_border
from .stand_ins import Formula, become


def _options(
    axes: int,
    border_mode: Any = "valid",
    subsample: Any = None,
    filter_dilation: Any = None,
    pad: Any = None,
    num_groups: int = 1,
) -> Dict[str, Any]:
    """`pad` is the older spelling of `border_mode`. Theano 0.8 took it third, where a 0 cannot be a dilation."""
    if (
        pad is None
        and filter_dilation is not None
        and (isinstance(filter_dilation, STRING_TYPES) or not numpy.all(filter_dilation))
    ):
        filter_dilation, pad = None, filter_dilation
    return dict(
        border_mode=plain_border(border_mode if pad in (None, (0,) * axes) else pad, axes),
        subsample=subsample,
        filter_dilation=filter_dilation,
        filter_flip=False,
        num_groups=num_groups,
    )


def _pickled(state: Dict[str, Any]) -> List[Any]:
    return [state.get(name) for name in ("border_mode", "subsample", "filter_dilation", "pad")]


class GpuCorrMM(abstract_conv.AbstractConv2d):
    """Lasagne's layers keep it, so it turns into Theano's own op."""

    _op, _axes = abstract_conv.AbstractConv2d, 2

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        become(self, self._op(**_options(self._axes, *args, **kwargs)))

    def __setstate__(self, state: Dict[str, Any]) -> None:
        become(self, self._op(**_options(self._axes, *_pickled(state))))


class GpuCorr3dMM(GpuCorrMM):
    _op, _axes = abstract_conv.AbstractConv3d, 3


class GpuCorrMM_gradInputs(Formula):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.options = _options(2, *args, **kwargs)

    def __setstate__(self, state: Dict[str, Any]) -> None:
        self.options = state.get("options") or _options(2, *_pickled(state))

    def _formula(self, kern: Any, topgrad: Any, shape: Any = None, width: Any = None) -> Any:
        kern, topgrad, shape = _operands(kern, topgrad, shape, width)
        op = abstract_conv.AbstractConv2d_gradInputs(**self.options)
        if shape is None:
            _require_shape(op.subsample != (1, 1))
            spans = (kern.shape[2:] - 1) * op.filter_dilation + 1
            pads = {"valid": 0, "full": spans - 1, "half": spans // 2}.get(op.border_mode, op.border_mode)
            shape = topgrad.shape[2:] + spans - 1 - 2 * T.as_tensor_variable(pads)
        return op(kern, topgrad, shape)


class GpuCorrMM_gradWeights(GpuCorrMM_gradInputs):
    def _formula(self, img: Any, topgrad: Any, shape: Any = None, width: Any = None) -> Any:
        img, topgrad, shape = _operands(img, topgrad, shape, width)
        op = abstract_conv.AbstractConv2d_gradWeights(**self.options)
        if shape is None:
            _require_shape(op.subsample != (1, 1) or op.border_mode == "half")
            pads = T.as_tensor_variable(0 if op.border_mode in ("valid", "full") else op.border_mode)
            shape = abs(img.shape[2:] + 2 * pads - topgrad.shape[2:]) // op.filter_dilation + 1
        return op(img, topgrad, shape)


def _operands(array: Any, topgrad: Any, shape: Any, width: Any) -> List[Any]:
    """A pickled node has the height and the width as two inputs."""
    return [T.as_tensor_variable(array), T.as_tensor_variable(topgrad), shape if width is None else (shape, width)]


def _require_shape(is_open: bool) -> None:
    if is_open:
        raise ValueError("`shape` must be given, since the strides or the padding leave it open")
