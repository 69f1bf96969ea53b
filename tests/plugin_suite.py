"""A user's suite, with the tests of it that the fixture must fail."""

SUITE = """
import gpuguard
import numpy as np, pytest, theano, theano.tensor as T

def build(step=T.tanh):
    x = T.fmatrix()
    return theano.function([x], step(x * x) * x)

with gpuguard.guard(level="off"):
    EARLIER = build(T.sort)

def test_clean(gpu_guard):
    build()
    assert [report.ok for report in gpu_guard.reports] == [True] and gpu_guard.predicted == %s
    gpu_guard.assert_on_gpu("Tanh")

def test_fallback(gpu_guard):
    build(T.sort)

def test_caught(gpu_guard):
    try:
        build(T.sort)
    except Exception:
        pass

@pytest.mark.gpu_allow("SortOp")
def test_allowed(gpu_guard):
    build(T.sort)
    with pytest.raises(pytest.fail.Exception, match="SortOp is not on the GPU"):
        gpu_guard.assert_on_gpu("SortOp")

def test_nothing_leaked(gpu_guard):
    assert gpu_guard.reports == []
    assert not gpuguard.inspect(EARLIER).ok

def test_earlier(gpu_guard):
    gpu_guard.check(EARLIER)

@pytest.fixture
def model():
    try:
        return build(T.sort)
    except Exception:
        return None

def test_fixture_that_compiles(model, gpu_guard):
    pass

@pytest.mark.needs_gpu
def test_needs_gpu():
    assert theano.config.device != "cpu"
"""


FAILED = ["test_caught", "test_earlier", "test_fallback", "test_fixture_that_compiles"]
