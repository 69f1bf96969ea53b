"""Each supplied function and layer against NumPy and SciPy. `against_scipy.py` holds the cases."""

import os

import numpy as np
import pytest
import scipy.signal
import theano
import theano.tensor as T
from sandbox import PRELUDE, UNREPAIRED, assert_stops
from theano.tensor.nnet import conv

import gpuguard
from gpuguard.compat.layers import local_lift_legacy_convolution
from gpuguard.support.patches import Changes

SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "against_scipy.py")
FAMILIES = "convolutions transposed correlations legacy normalising transfers pooling layers".split()
pytestmark = [pytest.mark.theano10, pytest.mark.filterwarnings("ignore:theano.tensor.nnet.conv.conv2d")]


def assert_agrees(result):
    assert result.status == 0 and result.out.startswith("compared ") and int(result.out.split()[1]) > 0, result


def test_under_prediction(sandbox):
    assert_agrees(sandbox.run(SCRIPT, *FAMILIES[:-2], GPUGUARD_PREDICT=1))


@pytest.mark.core
@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "1.23.0", reason="Theano's Python code for pooling fails")
def test_what_pools_under_prediction(sandbox):
    assert_agrees(sandbox.run(SCRIPT, *FAMILIES[-2:], GPUGUARD_PREDICT=1))


@pytest.mark.cuda
@pytest.mark.parametrize("flags", ["", "dnn.enabled=False"])
@pytest.mark.parametrize("family", FAMILIES)
def test_on_the_gpu(device, family, flags):
    assert_agrees(device.run(SCRIPT, family, flags=flags, GPUGUARD_ALLOW="cudnn-missing"))


@pytest.mark.parametrize("border, stride", [("valid", (1, 1)), ("full", (1, 1)), ("full", (2, 2)), ("full", (2, 1))])
def test_the_legacy_convolution_is_lifted_with_the_gradients_that_it_builds_itself(border, stride):
    with Changes() as changes:  # the pass is taken from a database of its own
        database = theano.gof.SequenceDB()
        local_lift_legacy_convolution.function(changes, database)
        lifted = database["local_lift_legacy_convolution"].local_opt.transform
    random = np.random.RandomState(0)
    a, b = random.randn(2, 1, 5, 6), random.randn(1, 1, 2, 3)
    x, k = T.constant(a), T.constant(b)
    out = conv.conv2d(x, k, a.shape, b.shape, border, stride)
    results = [out] + conv.ConvOp.grad(out.owner.op, [x, k], [out])
    nodes = [node for node in theano.gof.graph.io_toposort([], results) if isinstance(node.op, conv.ConvOp)]
    outputs = [each for node in nodes for each in node.outputs + lifted(node)]
    with gpuguard.guard(level="off"):
        values = theano.function([], outputs, theano.Mode("py", None))()
    assert np.allclose(values[0][1, 0], scipy.signal.convolve2d(a[1, 0], b[0, 0], border)[:: stride[0], :: stride[1]])
    assert len(nodes) == 3 and all(np.allclose(own, lift) for own, lift in zip(values[::2], values[1::2]))


def test_without_repairs_the_legacy_convolution_is_a_finding_whose_help_is_true(sandbox):
    code = """
        x, k = T.ftensor4(), theano.shared(np.ones((1, 1, 2, 2), "float32"))
        print(gpuguard.predict([x], T.nnet.conv2d(x, k)).ok)
        theano.function([x], T.nnet.conv.conv2d(x, k), theano.Mode("py", "fast_run"))
    """
    result = sandbox.python(UNREPAIRED, PRELUDE, code, flags="blas.ldflags=")
    assert result.out == "True\n"
    assert_stops(result, "CpuFallbackError", "ConvOp", "use `theano.tensor.nnet.conv2d`")
