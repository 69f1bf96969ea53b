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


@pytest.mark.device
def test_a_negative_label_is_refused_at_its_line_with_advice_that_works(device):
    code = """
        w, y = theano.shared(np.zeros((2, 3), "float32")), T.ivector()
        p, categorical_crossentropy = T.nnet.softmax(w), T.nnet.categorical_crossentropy
        loss = categorical_crossentropy(p, y).sum()
        try:
            theano.function([y], loss, updates=[(w, w - T.grad(loss, w))])([0, -1])
        except ValueError as error:
            print("loss = categorical_crossentropy(p, y).sum()" in str(error), w.get_value().any())
            masked = eval(str(error).splitlines()[0].rpartition(": ")[2]).sum()
        train = theano.function([y], masked, updates=[(w, w - T.grad(masked, w))])
        print(np.allclose(train([0, -1]), np.log(3)), w.get_value().any(1))
    """
    result = device.python(PRELUDE, code)
    assert result.out == "True False\nTrue [ True False]\n", result


@pytest.mark.device
def test_offsets_are_widened_in_a_theano_that_was_imported_first(device):
    code = """
        import numpy as np, theano, theano.tensor as T
        import gpuguard
        rows = T.lvector()
        take = theano.function([rows], theano.shared(np.eye(3, dtype="float32"))[rows])
        print(take([-2]))
        take([2**32 + 1])
    """
    result = device.python(code, flags="blas.ldflags=")
    assert result.out == "[[0. 1. 0.]]\n" and "IndexError" in result.err, result
