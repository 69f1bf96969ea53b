"""NaN tracing on the CPU. test_on_device.py has it on a device."""

import numpy as np
import pytest
import theano
import theano.tensor as T
from sandbox import PRELUDE

import gpuguard

pytestmark = pytest.mark.core
x = T.fvector("x")


def watched(*args, level="raise", **kwargs):
    with gpuguard.guard(nans=True, predict=True, level=level):
        return theano.function([x], *args, **kwargs)


@pytest.mark.parametrize("linker", ["cvm", "vm", "c|py"])
def test_the_first_bad_call_raises_and_the_last_good_parameters_remain(linker):
    w = theano.shared(np.float32([1.5, 9]))
    masked = T.switch(x > 0, T.log(x), x)
    root = T.sqrt(w)
    train = watched(masked + root, updates=[(w, w - 1)], mode=theano.Mode(linker, "fast_compile"))
    for _ in range(2):
        train(np.float32([-1, 1]))
    with pytest.raises(gpuguard.GpuGuardError, match="call 3 of") as caught:
        train(np.float32([-1, 1]))
    assert caught.value.report.findings[0].source == "root = T.sqrt(w)"
    assert list(w.get_value()) == [-0.5, 7]
    w.set_value(np.float32([1, 4]))
    assert list(train(np.float32([0, 1]))) == [1, 2]


def test_the_search_enters_a_scan():
    def step(item, total):
        return T.sqrt(total - item)

    looped = watched(theano.scan(step, sequences=[x], outputs_info=[np.float32(4)])[0] * 2, mode="FAST_RUN")
    assert list(looped(np.float32([0, 1]))) == [4, 2]
    with pytest.raises(gpuguard.GpuGuardError, match="call 2") as caught:
        looped(np.float32([0, 1, 2, 0]))
    assert caught.value.report.findings[0].source == "return T.sqrt(total - item)"


def test_under_warn_the_call_stands():
    w = theano.shared(np.float32([0]))
    train = watched(x / w, updates=[(w, w + 1)], level="warn")
    with pytest.warns(gpuguard.GpuGuardWarning, match="call 1"):
        assert np.isinf(train(np.float32([1])))
    assert train(np.float32([1])) == 1 and w.get_value() == 2


def test_theanos_own_errors_in_a_call_are_unchanged():
    with pytest.raises(ValueError, match="Apply node that caused the error"):
        watched(x + np.float32([1, 2]))(np.float32([1, 2, 3]))


def test_run_has_a_flag(sandbox):
    script = sandbox.write("script.py", PRELUDE + "x = T.fvector()\ntheano.function([x], T.sqrt(x))(np.float32([-1]))")
    result = sandbox.gpuguard("run", "--predict", "--nans", "--stop-after", "5", script)
    assert result.status == 1 and "error[nan]: call 1" in result.err and "Traceback" not in result.err
