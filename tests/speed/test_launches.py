"""Fewer launches, and less time between them. tests/differential/ compares the numbers."""

import pytest
import theano
import theano.tensor as T

from gpuguard import settings
from gpuguard.debug import prediction

pytestmark = pytest.mark.theano10


def placed(inputs, outputs, *excluded):
    source = prediction.capture_source((inputs, outputs, theano.compile.get_default_mode().excluding(*excluded)), {})
    return prediction._place(source, False, settings.current())[0]


def test_a_scans_body_reads_no_shape_back_from_the_gpu():
    words, weights, width = T.ftensor3(), T.fmatrix(), T.lscalar()

    def step(word, h):
        return T.tanh(word + (words + h).dot(weights).mean(0)).reshape((width, -1))

    def reads(*excluded):
        nodes = placed([words, weights, width], theano.scan(step, [words], [words[0]])[0], *excluded)
        return [each for node in nodes for each in node.inner or () if each.kind == "HostFromGpu"]

    assert reads("local_keep_shapes_on_host") and not reads()


def test_the_gradient_of_a_batch_normalisation_takes_one_sum_fewer():
    x, gain, bias = T.ftensor4(), *[T.TensorType("float32", [True, False, True, True])() for _ in range(2)]
    h = (x - x.mean((0, 2, 3), keepdims=True)) * (gain / x.std((0, 2, 3), keepdims=True)) + bias
    gradients = T.grad(T.tanh(h).sum(), [x, gain, bias])

    def sums(*excluded):
        return [each.kind for each in placed([x, gain, bias], gradients, *excluded)].count("GpuCAReduceCuda")

    assert sums() == sums("local_scale_channel_sums") - 1


def test_a_scaled_sum_that_could_newly_overflow_is_left_alone():
    x, scale = T.ftensor4(), T.TensorType("float32", [True, False, True, True])()
    kinds = [each.kind for each in placed([x, scale], (x * scale).sum((0, 2, 3), keepdims=True))]
    assert kinds.index("GpuElemwise") < kinds.index("GpuCAReduceCuda")
