"""Theano 0.8.2, which has the old backend only. Without a GPU, this is as far as it goes."""

import pytest
from sandbox import CLEAN, PRELUDE, assert_stops

pytestmark = pytest.mark.theano08


def test_on_the_cpu_it_computes_with_lasagne_and_scan_and_warns_once(sandbox):
    code = """
        import lasagne
        x = T.ftensor4()
        pooled = lasagne.layers.MaxPool2DLayer(lasagne.layers.InputLayer((1, 1, 2, 2), x), 2).get_output_for(x)
        total = theano.scan(lambda a, b: a + b, sequences=[T.arange(4)], outputs_info=[np.int64(0)])[0][-1]
        print(theano.function([x], [pooled.sum() + total]).copy()(np.ones((1, 1, 2, 2), "float32"))[0])
    """
    result = sandbox.python(PRELUDE, code, flags="device=cpu")
    assert result.out == "7.0\n" and result.err.count("warning[cpu-device]") == 1, result


@pytest.mark.parametrize(
    "device, toolkit, gpus, error, words",
    [
        ("gpu", None, "Card:61:8000:0", "BackendError", "nvcc is not on PATH"),
        ("gpu", "13.0", "Card:90:8000:0", "BackendError", "nvcc 13.0 is too new for the old backend"),
        ("cuda", "13.0", "Card:90:8000:0", "BackendError", "works with no released pygpu"),
        ("cuda", "8.0", "Card:61:8000:0", "CompileError", "cuda_ndarray failed to compile"),
    ],
)
def test_a_failed_start_gets_the_true_cause(sandbox, cuda, device, toolkit, gpus, error, words):
    assert_stops(cuda.install(sandbox, toolkit, gpus=gpus).python(CLEAN, flags=f"device={device}"), error, words)


def test_it_cannot_be_predicted(sandbox):
    result = sandbox.guarded(CLEAN, "--predict")
    assert_stops(result, "BackendError", "the old backend cannot be predicted")
