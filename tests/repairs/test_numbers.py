"""The repaired ops against NumPy. `against_numpy.py` draws the cases."""

import os

import pytest
from sandbox import DEVICE, PRELUDE

SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "against_numpy.py")


def assert_agrees(result):
    assert result.status == 0 and result.out.startswith("compared ") and int(result.out.split()[1]) > 0, result


@pytest.mark.device
def test_indices_maxima_and_labels(device):
    assert_agrees(device.run(SCRIPT, 20, "indexing", "maxima", "cross_entropy", "edges", "pooling"))


@pytest.mark.device
def test_a_device_that_the_program_starts_is_repaired_too(sandbox):
    code = f"""
        gpuguard.configure(level="off")
        import theano.gpuarray
        theano.gpuarray.use({DEVICE!r})
        w, i = theano.shared(np.float32([[1, 2], [3, 4]])), T.lvector()
        f = theano.function([i], w[i, -i])
        print(f([1]), "GpuAdvancedSubtensor" in str(f.maker.fgraph))
    """
    result = sandbox.on_device("").python(PRELUDE, code, flags="device=cpu")
    assert result.out == "[4.] True\n", result


@pytest.mark.cuda
@pytest.mark.parametrize("flags", ["", "dnn.enabled=False"])
def test_more_maxima(device, flags):
    assert_agrees(device.run(SCRIPT, 100, "maxima", flags=flags))


@pytest.mark.cuda
@pytest.mark.parametrize("dtypes", ["float32:float64:float16", "int8:int16:int64", "uint8:uint32:uint64"])
def test_top_k(device, dtypes):
    assert_agrees(device.run(SCRIPT, 100, "top_k:" + dtypes))


@pytest.mark.cuda
def test_rows_beyond_the_first_4_gib(device):
    assert_agrees(device.run(SCRIPT, 10, "beyond_4_gib"))
