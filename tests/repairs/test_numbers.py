"""What the repairs of wrong numbers do beyond their values, which `tests/differential` compares."""

import pytest
from sandbox import DEVICE, PRELUDE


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
