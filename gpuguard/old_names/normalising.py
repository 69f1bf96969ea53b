"""cuDNN's batch normalisation and softmax."""

from typing import Any

import theano.tensor as T
from theano.gradient import disconnected_grad
from theano.tensor.nnet import bn

from .stand_ins import Formula


def dnn_batch_normalization_train(
    inputs: Any, gamma: Any, beta: Any, mode: str = "per-activation", epsilon: float = 1e-4, *args: Any, **kwargs: Any
) -> Any:
    return bn.batch_normalization_train(inputs, gamma, beta, mode, _accepted(epsilon), *args, **kwargs)


def dnn_batch_normalization_test(
    inputs: Any, gamma: Any, beta: Any, mean: Any, var: Any, mode: str = "per-activation", epsilon: float = 1e-4
) -> Any:
    return bn.batch_normalization_test(inputs, gamma, beta, mean, var, mode, _accepted(epsilon))


def _accepted(epsilon: float) -> float:
    """The least that cuDNN allows is 1e-5, which Theano rounds down to float32 and then refuses."""
    return 1.0000001e-5 if epsilon == 1e-5 else epsilon


class GpuDnnSoftmax(Formula):
    def __init__(self, tensor_format: str, algo: str, mode: str) -> None:
        if tensor_format != "bc01" or mode not in ("instance", "channel"):
            raise ValueError("`tensor_format` must be 'bc01', and `mode` 'instance' or 'channel'")
        self.algo, self.mode = algo, mode

    def _formula(self, x: Any) -> Any:
        """Written out, since the gradient of Theano's own softmax needs cuDNN."""
        axes = [1, 2, 3] if self.mode == "instance" else [1]
        shifted = x - disconnected_grad(T.max(x, axes, keepdims=True))
        total = T.exp(shifted).sum(axes, keepdims=True)
        return shifted - T.log(total) if self.algo == "log" else T.exp(shifted) / total
