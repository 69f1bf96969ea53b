"""What Theano 0.9's old backend pickled on a GPU. `data/old-backend/make.py` wrote the files."""

import os

import numpy as np
import pytest
from sandbox import PRELUDE, assert_stops
from verdicts import DATA

pytestmark = pytest.mark.theano10

# It runs on Python 2 as well, whose two unpicklers are both tried.
OPENING = f"""
import pickle, sys
from six.moves import cPickle
from scipy.signal import convolve2d, correlate2d

ENCODING = dict(encoding="latin1") if sys.version_info[0] > 2 else dict()

def path(name):
    return {os.path.join(DATA, "old-backend")!r} + "/" + name

def load(name, unpickler=cPickle):
    with open(path(name), "rb") as file:
        return unpickler.load(getattr(file, "raw", file), **ENCODING)  # `getattr` is no probe here

def counting(*shape):
    return (np.arange(np.prod(shape), dtype="float32").reshape(shape) - 3) / 8

def function(*args, **kwargs):
    if theano.sandbox.cuda.active_device_name() != "predicted GPU":
        return theano.function(*args, **kwargs)
    assert gpuguard.predict(*args, **kwargs).ok
    with gpuguard.guard(level="off"):
        return theano.function(*args, mode=theano.Mode("py", None), **kwargs)  # no C to build

w, k, images = counting(3, 3), counting(2, 1, 3, 3), np.sin(counting(2, 1, 5, 5) * 9)
"""
WEIGHTS = """
from theano.misc import pkl_utils
python_only = type("Unpickler", (), dict(load=staticmethod(getattr(pickle, "_load", pickle.load))))
files = [load("weights-%d.pkl" % n, each) for n in (0, 2, 4)[: sys.version_info[0]] for each in (cPickle, python_only)]
for saved in files + [pkl_utils.load(open(path("weights.zip"), "rb"))]:
    assert np.array_equal(saved["array"], counting(2, 3)) and np.array_equal(saved["w"].get_value(), w)
    assert type(saved["w"]) is type(theano.shared(w)) and saved["w"].name == "w"
    assert saved["rate"].get_value() == 0.5 and saved["epoch"] == 7
function([], updates=[(saved["w"], saved["w"] * saved["rate"])])()
assert np.array_equal(saved["w"].get_value(), w / 2)
again = [saved]
"""
GRAPHS = """
graphs = load("graphs.pkl")
again.append(graphs)
x = counting(2, 3)
def value(name):
    return function([graphs["x"], graphs["images"]], graphs[name], on_unused_input="ignore")(x, images)

assert np.allclose(value("product"), np.tanh(x.dot(w)), atol=1e-6)
assert np.allclose(value("choice"), w) and np.allclose(value("choice"), 2 * w)  # by its default update
assert np.allclose(value("scan")[1], np.tanh(x[1] + np.tanh(x[0]).dot(w)), atol=1e-6)
assert np.allclose(value("draws"), [0.009613334, 0.68175918, 0.00956428, 0.94611657])  # as the old backend drew
assert not np.allclose(value("draws"), [0.009613334, 0.68175918, 0.00956428, 0.94611657])
"""
CONVOLUTIONS = """
def cudnn(k):
    maps = np.array([[correlate2d(image[0], kernel[0], "same") for kernel in k] for image in images])
    return maps[..., :4, :4].reshape(2, 2, 2, 2, 2, 2).max((3, 5))

def legacy(k):
    return np.array([[convolve2d(image[0], kernel[0], "full")[::2, ::2] for kernel in k] for image in images])

for name, reference in [("dnn", cudnn), ("legacy", legacy)]:
    step = np.cos(counting(*k.shape) * 50.0).astype(float) * 1e-6
    slope = (reference(k + step) ** 2 - reference(k - step) ** 2).sum() / 2
    assert np.allclose(value(name), reference(k), atol=1e-4)
    assert np.isclose((value(name + " gradient") * step).sum(), slope, 1e-3, 0), name

import lasagne
network = load("network.pkl")
again.append(network.input_layer.get_params() + [network.input_layer.corr_mm_op, network._srng])
x = T.ftensor4()
result = function([x], lasagne.layers.get_output(network, x, deterministic=True))(images)
assert np.allclose(result[1, 1], correlate2d(images[1, 0], k[1, 0], "valid"), atol=1e-4)
"""
OLDER_OPS = """
for release in ("0.8.2", "0.9.0"):
    x, outputs = load("theano-%s.pkl" % release)
    pooled, gradient, largest, place = function([x], outputs)(images)
    maps = np.array([[convolve2d(image[0], kernel[0], "valid") for kernel in k] for image in images])
    assert np.allclose(pooled, maps[..., :2, :2].max((2, 3), keepdims=True), atol=1e-5)
    assert gradient.sum() == 8 and gradient[0, 0, :2, :2].argmax() == images[0, 0, :2, :2].argmax()
    assert np.array_equal(largest, images.max()) and np.array_equal(place, images.argmax(3))
"""
SAVE = """
data = cPickle.dumps(again, 2)
assert b"gpuguard." not in data and b"sandbox.cuda" not in data
print("loaded")
"""


@pytest.mark.core
def test_under_prediction(sandbox, each_python):
    can_pool = np.lib.NumpyVersion(np.__version__) < "1.23.0"  # after that, Theano's Python code for it fails
    graphs = [GRAPHS, CONVOLUTIONS, OLDER_OPS] if can_pool else [GRAPHS]
    result = sandbox.python(PRELUDE, OPENING, WEIGHTS, *graphs, SAVE, GPUGUARD_PREDICT=1)
    assert result.out == "loaded\n" and "GpuGuardWarning" not in result.err, result


@pytest.mark.device
def test_on_a_device(device):
    graphs = """
        again.append(load("graphs.pkl"))
        shared = [each for each in theano.gof.graph.inputs(again[-1].values()) if hasattr(each, "container")]
        assert len(shared) == 4 and all(type(each) is type(theano.shared(w)) for each in shared), shared
    """
    result = device.python(PRELUDE, OPENING, WEIGHTS, graphs, SAVE)
    assert result.out == "loaded\n" and result.status == 0, result


@pytest.mark.cuda
def test_on_the_gpu(device):
    result = device.python(PRELUDE, OPENING, WEIGHTS, GRAPHS, CONVOLUTIONS, OLDER_OPS, SAVE)
    assert result.out == "loaded\n", result
    assert result.err.count("warning[") == result.err.count("[host-parameter]") == 1  # OLDER_OPS's were made on a CPU


@pytest.mark.parametrize(
    "name, words, rest",
    [
        ("function.pkl", "a function that was compiled", "saved['w']"),
        ("unknown-op.pkl", "`GpuDimShuffle`", "saved.owner.inputs[0]"),
    ],
)
def test_what_cannot_be_loaded_is_named_as_a_pickle_and_its_help_is_true(sandbox, name, words, rest):
    code = f"saved = load({name!r})\nprint(np.array_equal({rest}.get_value(), w))"
    refused = sandbox.python(PRELUDE, OPENING, code, GPUGUARD_PREDICT=1)
    assert_stops(refused, "BackendError", "error[gpu-pickle]", words, "unpickler.load(", "unpickle_function=False")
    assert sandbox.python(PRELUDE, OPENING, code, GPUGUARD_PREDICT=1, flags="unpickle_function=False").text == "True\n"


def test_a_refusal_that_the_program_catches_is_still_heard(sandbox):
    code = "try:\n    load('function.pkl')\nexcept Exception:\n    print('afresh')"
    result = sandbox.python(PRELUDE, OPENING, code, GPUGUARD_PREDICT=1)
    assert result.out == "afresh\n" and result.err.count("warning[gpu-pickle]") == 1, result


@pytest.mark.device
def test_gpu_arrays_where_no_gpu_started(device):
    device.python(PRELUDE, "import pickle\npickle.dump(theano.shared(np.eye(2, dtype='f')), open('w.pkl', 'wb'))")
    code = "import pickle\nprint(pickle.load(open('w.pkl', 'rb')).get_value().trace())"
    refused = device.python(PRELUDE, code, flags="device=cpu")
    said = refused.err.rpartition("ContextNotDefined")[2]
    assert "error[gpu-pickle]" in said and "`device=cpu`" in said and "unpickle_gpu_on_cpu=True" in said, refused
    assert device.python(PRELUDE, code, flags="device=cpu,experimental.unpickle_gpu_on_cpu=True").out == "2.0\n"


# Each route runs in a child of its own, since a module that has been supplied once stays.
ROUTES = """
import functools, importlib, os
from pickle import load as read
from six.moves.cPickle import load as restore, loads as thaw

def by_alias(file): return restore(file, **ENCODING)
def by_partial(file, get=functools.partial(cPickle.load, **ENCODING)): return get(file)
def by_map(file): return list(map(functools.partial(thaw, **ENCODING), [file.read()]))[0]
def by_object(file): return next(iter(cPickle.Unpickler(file, **ENCODING).load, None))
def by_numpy(file): return np.load(file, allow_pickle=True, **ENCODING)
def in_python(file): return getattr(pickle, "_load", read)(file, **ENCODING)
def beside_an_import(file): import theano.sandbox; return restore(file, **ENCODING)
def by_names(file, name=cPickle.__name__, verb="load"): return getattr(__import__(name), verb)(file, **ENCODING)
exec("def without_source(file):\\n try: return restore(file, **ENCODING)\\n except ImportError: pass")

def resolve(module, name):
    try:
        return getattr(importlib.import_module(module), name)
    except ImportError:
        return None
class Renaming(pickle.Unpickler):
    def find_class(self, module, name):
        is_theanos = module.startswith("theano")
        return resolve(module, name) if is_theanos else pickle.Unpickler.find_class(self, module, name)
def by_subclass(file): return Renaming(file, **ENCODING).load()

def in_a_child(check):
    sys.stdout.flush()
    if not os.fork():
        try:
            print(check())
        except Exception as error:
            print(repr(error))
        sys.stdout.flush()
        os._exit(0)
    os.wait()

def resumes(route):
    with open(path("weights-2.pkl"), "rb") as file:
        return np.array_equal(route(file)["w"].get_value(), w)

for route in [by_alias, by_partial, by_map, by_object, by_numpy, in_python, beside_an_import, by_names]:
    in_a_child(lambda: resumes(route))
in_a_child(lambda: resumes(without_source))
in_a_child(lambda: resumes(by_subclass))

# What the pickle's own classes import is no guarded import, unless they guard it.
in_a_child(lambda: thaw(b"cneeds\\nNAME\\n.") == "dnn_conv")
in_a_child(lambda: thaw(b"cguards\\nNAME\\n.") == "fallback")
in_a_child(lambda: thaw(b"clate\\nLayer\\n)R}b.").name == "dnn_conv")
in_a_child(lambda: thaw(b"clasagne.layers.corrmm\\nConv2DMMLayer\\n.").__name__ == "Conv2DMMLayer")
unknown = b"ctheano.sandbox.cuda.elemwise\\nSupportCodeError\\n)R."
in_a_child(lambda: type(thaw(cPickle.dumps(thaw(unknown), 2))).__name__ == "SupportCodeError")
"""


@pytest.mark.core
def test_a_checkpoint_loads_within_a_try_however_the_unpickler_is_reached(sandbox, each_python):
    needs = "from theano.sandbox.cuda.dnn import dnn_conv"
    sandbox.write("needs.py", f"{needs}\nNAME = dnn_conv.__name__")
    sandbox.write("guards.py", f"try:\n {needs}\n NAME = 'supplied'\nexcept ImportError:\n NAME = 'fallback'")
    setstate = f"def __setstate__(self, state):\n  {needs}\n  self.name = dnn_conv.__name__"
    sandbox.write("late.py", f"class Layer(object):\n {setstate}")
    result = sandbox.python(PRELUDE, OPENING, "import lasagne, theano.sandbox.rng_mrg", ROUTES, GPUGUARD_PREDICT=1)
    assert result.out == "True\n" * 15, result
