"""The old backend's pooling, batch normalisation, softmax and random streams, built from Theano's other ops."""

from typing import Any, Dict, Optional, Sequence, Tuple

import theano.tensor as T
from theano.gradient import disconnected_grad
from theano.sandbox.rng_mrg import M2, MRG_RandomStreams
from theano.tensor.nnet import bn
from theano.tensor.signal import pool

from ..support import Tensor
from .old_stand_ins import Descriptor, Formula, become


def max_pool_2d(
    input: Tensor,
    ds: Any = None,
    ignore_border: Optional[bool] = None,
    st: Any = None,
    padding: Any = (0, 0),
    mode: str = "max",
    **as_in_pool_2d: Any,
) -> Tensor:
    window = dict({"ws": ds, "stride": st, "pad": padding}, **as_in_pool_2d)
    return pool.pool_2d(input, ignore_border=bool(ignore_border), mode=mode, **window)


class DownsampleFactorMax(Formula):
    out_shape = staticmethod(pool.Pool.out_shape)
    st, padding, mode = None, (0, 0), "max"  # the oldest pickles have none

    def __init__(
        self, ds: Any, ignore_border: bool = False, st: Any = None, padding: Any = (0, 0), mode: str = "max"
    ) -> None:
        self.ds, self.ignore_border, self.st, self.padding, self.mode = ds, ignore_border, st, padding, mode

    def _formula(self, x: Tensor) -> Tensor:
        return max_pool_2d(x, self.ds, self.ignore_border, self.st, self.padding, self.mode)


def dnn_pool(img: Tensor, ws: Sequence[Any], stride: Any = None, mode: str = "max", pad: Any = None) -> Tensor:
    desc = GpuDnnPoolDesc(ws, stride, "average" if mode == "sum" else mode, pad)()
    pooled = GpuDnnPool()(img, desc)
    return pooled * T.prod(ws).astype(pooled.dtype) if mode == "sum" else pooled  # cuDNN has no sum


class GpuDnnPoolDesc(object):
    pad: Any = (0, 0)  # the oldest pickles have none

    def __init__(self, ws: Any = (1, 1), stride: Any = None, mode: str = "max", pad: Any = None) -> None:
        self.ws, self.mode = ws, mode
        self.stride, self.pad = (1,) * len(ws) if stride is None else stride, (0,) * len(ws) if pad is None else pad

    def __call__(self) -> Descriptor:
        return Descriptor(self)


class _Pooling(Formula):
    """The base of cuDNN's pooling op and its gradient."""

    def __init__(self, mode: str = "max") -> None:
        self.mode = mode

    def _mode_and_window(self, ws: Any, stride: Any, pad: Any) -> Tuple[str, Any]:
        """Return the mode and the window (size, stride, pad). Before Theano 0.8, one descriptor held them all."""
        is_described = stride is None and pad is None
        options: Any = ws.owner.op if is_described else self
        if options.mode not in ("max", "average", "average_inc_pad", "average_exc_pad"):
            raise ValueError(f"cuDNN has no pooling mode {options.mode!r}")
        window = (options.ws, options.stride, options.pad) if is_described else (ws, stride, pad)
        return options.mode, [T.as_tensor_variable(each) for each in window]


class GpuDnnPool(_Pooling):
    def _formula(self, img: Tensor, ws: Any, stride: Any = None, pad: Any = None) -> Tensor:
        img, (mode, window) = T.as_tensor_variable(img), self._mode_and_window(ws, stride, pad)
        pooled = pool.Pool(True, "max" if mode == "max" else "average_inc_pad", img.ndim - 2)(img, *window)
        return _exclude_padding(pooled, mode, img, window)


class GpuDnnPoolGrad(_Pooling):
    def _formula(self, inp: Any, out: Any, inp_grad: Any, ws: Any, stride: Any = None, pad: Any = None) -> Tensor:
        img, out, gradient = (T.as_tensor_variable(each) for each in (inp, out, inp_grad))
        mode, window = self._mode_and_window(ws, stride, pad)
        if mode == "max":
            return pool.MaxPoolGrad(True, img.ndim - 2)(img, out, gradient, *window)
        spread = pool.AveragePoolGrad(True, "average_inc_pad", img.ndim - 2)
        return spread(img, _exclude_padding(gradient, mode, img, window), *window)


def _exclude_padding(means: Tensor, mode: str, img: Tensor, window: Any) -> Tensor:
    """Rescale means to exclude the padding, since Theano's own `average_exc_pad` has no gradient outside cuDNN."""
    if mode != "average_exc_pad" or not any(getattr(window[2], "data", [True])):
        return means
    ones = T.ones((1, 1) + tuple(img.shape)[2:], img.dtype)
    return means / pool.Pool(True, "average_inc_pad", img.ndim - 2)(ones, *window)


def dnn_batch_normalization_train(
    inputs: Any, gamma: Any, beta: Any, mode: str = "per-activation", epsilon: float = 1e-4, *args: Any, **kwargs: Any
) -> Any:
    return bn.batch_normalization_train(inputs, gamma, beta, mode, _valid_epsilon(epsilon), *args, **kwargs)


def dnn_batch_normalization_test(
    inputs: Any, gamma: Any, beta: Any, mean: Any, var: Any, mode: str = "per-activation", epsilon: float = 1e-4
) -> Tensor:
    return bn.batch_normalization_test(inputs, gamma, beta, mean, var, mode, _valid_epsilon(epsilon))


def _valid_epsilon(epsilon: float) -> float:
    """Nudge cuDNN's least epsilon, 1e-5, upwards, since Theano rounds it down to float32 and then refuses it."""
    return 1.0000001e-5 if epsilon == 1e-5 else epsilon


class GpuDnnSoftmax(Formula):
    def __init__(self, tensor_format: str, algo: str, mode: str) -> None:
        if tensor_format != "bc01" or mode not in ("instance", "channel"):
            raise ValueError("`tensor_format` must be 'bc01', and `mode` 'instance' or 'channel'")
        self.algo, self.mode = algo, mode

    def _formula(self, x: Tensor) -> Tensor:
        """Write the softmax out, since the gradient of Theano's own needs cuDNN."""
        axes = [1, 2, 3] if self.mode == "instance" else [1]
        shifted = x - disconnected_grad(T.max(x, axes, keepdims=True))
        total = T.exp(shifted).sum(axes, keepdims=True)
        return shifted - T.log(total) if self.algo == "log" else T.exp(shifted) / total


class CURAND_RandomStreams(MRG_RandomStreams):
    def __init__(self, seed: int) -> None:
        become(self, MRG_RandomStreams(int(seed) % (int(M2) - 1) + 1))  # a seed must be from 1 to M2 - 1

    def __setstate__(self, state: Dict[str, Any]) -> None:
        CURAND_RandomStreams.__init__(self, state["_cur_seed"])
