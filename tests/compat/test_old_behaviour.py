"""What worked with Theano 0.9 and the NumPy of its time."""

import numpy as np
import pytest
import theano
import theano.tensor as T
from sandbox import PRELUDE
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.signal.pool import pool_2d

import gpuguard

pytestmark = pytest.mark.theano10
IMAGE = np.arange(16, dtype="float32").reshape(1, 1, 4, 4)


@pytest.fixture
def in_python(monkeypatch):
    monkeypatch.setattr(vars(type(theano.config))["cxx"], "val", "")
    with gpuguard.guard(level="off"):
        yield lambda *outputs: theano.function([], list(outputs), theano.Mode("py", None))()


@pytest.mark.parametrize("law", ["binomial", "multinomial", "choice"])
def test_a_discrete_draw_is_a_constant_to_the_gradient(in_python, law):
    w, streams = theano.shared(np.full((2, 2), 0.5, "float32")), MRG_RandomStreams(1, use_cuda=True)
    options = {"binomial": dict(size=(2, 2), p=w), "multinomial": dict(pvals=w), "choice": dict(p=w, replace=False)}
    sample = getattr(streams, law)(dtype="float32", nstreams=1, **options[law]).sum()
    gradient, drawn = in_python(T.grad((sample * w).sum(), w), sample)
    assert (gradient == drawn).all()


def test_a_continuous_draw_is_a_formula_of_its_parameters(in_python):
    a, b, streams = theano.shared(np.float32(1)), theano.shared(np.float32(3)), MRG_RandomStreams(1)
    normal, uniform = streams.normal((2,), a, b, nstreams=1)[0], streams.uniform((1,), a, b, nstreams=1)[0]
    z, u, *gradients = in_python(
        (normal - a) / b, (uniform - a) / (b - a), *T.grad(normal, [a, b]) + T.grad(uniform, [a, b])
    )
    assert np.allclose(gradients, [1, z, 1 - u, u], atol=1e-6)


def test_python_code_that_indexed_by_a_list(in_python):
    x = theano.shared(IMAGE)
    largest, mean = (pool_2d(x, (2, 2), True, mode=mode) for mode in ("max", "average_inc_pad"))
    top, places = T.topk_and_argtopk(x, 2, sorted=False)
    got = in_python(largest, T.Rop(largest, x, -x), T.grad(mean.sum(), x), top, places, T.topk(x, -2, sorted=False))
    assert (got[0] == IMAGE[..., 1::2, 1::2]).all() and (got[1] == -got[0]).all() and (got[2] == 0.25).all()
    assert (
        (np.sort(got[3]) == IMAGE[..., 2:]).all() and (got[4] >= 2).all() and (np.sort(got[5]) == IMAGE[..., :2]).all()
    )


ARCHIVE = """
    from theano.misc import pkl_utils
    from theano.misc.pkl_utils import PersistentCudaNdarrayID, PersistentSharedVariableID

    class AsInBlocks(PersistentSharedVariableID):
        def __call__(self, obj):
            return PersistentCudaNdarrayID.__call__(self, obj)

    w = theano.shared(np.eye(2, dtype="float32"))
    for kind in PersistentCudaNdarrayID, AsInBlocks:
        with open("model.zip", "wb") as file:
            pkl_utils.dump([w, kind is AsInBlocks or kind], file, persistent_id=kind)
        with open("model.zip", "rb") as file:
            assert b"gpuguard" not in file.read()
            loaded = pkl_utils.load(file)[0]
        assert type(loaded.container.value) is type(w.container.value)
        print(np.load("model.zip")["array_0"].sum() + loaded.get_value().sum())
"""


def test_an_archive_as_the_old_backend_wrote_it(sandbox, each_python):
    result = sandbox.python(PRELUDE, ARCHIVE, GPUGUARD_PREDICT=1)
    assert result.text == "4.0\n4.0\n", result


@pytest.mark.device
def test_an_archive_of_a_devices_arrays(device):
    result = device.python(PRELUDE, ARCHIVE)
    assert result.out == "4.0\n4.0\n", result
