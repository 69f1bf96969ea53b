"""The patch registry: a patch applies wholly or not at all, fits every release, and nothing else changes Theano."""

import os
import shutil
import sys
import types

import pytest
import theano
from sandbox import PRELUDE, THEANOS, assert_stops

from gpuguard.support import patches

RELEASES = ["0.8.2", "0.9.0", "1.0.0", "1.0.1", "1.0.2", "1.0.3", "1.0.4", "1.0.5"]


@pytest.fixture
def target(monkeypatch):
    monkeypatch.setattr(patches, "registry", [])
    monkeypatch.setitem(sys.modules, "target", types.ModuleType("target"))
    sys.modules["target"].old = 1
    return sys.modules["target"]


def fails_half_way(changes, module):
    changes.set(module, "old", 2)
    changes.set(module, "new", 2)
    changes.wrap(module, "absent", print)


def test_a_patch_that_fails_is_undone_and_only_a_repair_lets_the_program_go_on(target):
    repair = patches.patch("target", "now", patches.WRONG_NUMBER)(fails_half_way)
    repair.apply()
    assert "absent" in repair.failure and not repair.changes
    with pytest.raises(AttributeError):
        patches.patch("target", "now", patches.HOOK)(fails_half_way).apply()
    assert target.old == 1 and not hasattr(target, "new")


@pytest.mark.theano10
@pytest.mark.parametrize("releases, value", [({"until": "0.9.0"}, 1), ({"since": "1.0"}, 2)])
def test_a_patch_applies_once_on_its_own_releases_and_can_be_undone(target, releases, value):
    add = patches.patch("target", "now", patches.HOOK, **releases)(
        lambda it, module: it.set(module, "old", module.old + 1)
    )
    with patches.Changes() as changes:
        add.apply(changes)
        assert target.old == value
    assert target.old == 1
    add.apply(), add.apply()
    assert target.old == value


@pytest.mark.parametrize(
    "releases, name, is_missed",
    [
        ([(1, 0, 3), (1, 0, 4)], "target:absent", False),
        ([(1, 0, 3), (1, 0, 4)], "target", True),
        ([(1, 0, 4), (1, 0, 5)], "target:absent", True),
    ],
)
def test_only_a_checkout_from_before_a_patchs_release_may_lack_its_target(
    target, monkeypatch, releases, name, is_missed
):
    monkeypatch.setitem(patches._process, "releases", releases)
    repair = patches.patch(name, "now", patches.WRONG_NUMBER, since="1.0.4")(fails_half_way)
    repair.apply()
    assert bool(repair.failure) == is_missed and not repair.changes


# It runs on Python 2 as well. The mock of a GPU takes the patches that a real one gets.
APPLY_ALL = """
    import gpuguard, importlib, pkgutil, sys
    gpuguard.configure(level="off")
    import numpy as np, theano, theano.tensor as T
    from gpuguard import extras, settings
    from gpuguard.support import patches

    x = T.fmatrix()
    assert theano.function([x], (x * x).sum(1))([[1, 2]]) == 5
    if theano.__version__ >= "0.9":
        assert gpuguard.predict([x], T.tanh(T.dot(x, x)).sum(0), move=True).ok
        with gpuguard.guard(predict=True):
            theano.gpuarray.dnn.dnn_present.avail, theano.gpuarray.dnn.version.v = True, 91400
            extras.emit(patches.GPU_STARTED, settings.current())
        import lasagne
    if theano.__version__ >= "1.0":
        importlib.import_module("gpuguard.compat.old_pickles").convert_old_graphs.apply()
        with gpuguard.guard(predict=True):
            import lasagne.layers.cuda_convnet
    for each in patches.registry:
        if each.failure or (each.when == patches.GPU_STARTED and each.suits_this_theano() and not each.changes):
            print("%s: %s" % (each.name, each.failure or "it changed nothing"))
    print(theano.__version__.partition("-")[0].partition(".dev")[0])
"""


@pytest.mark.releases
@pytest.mark.parametrize("release", RELEASES)
def test_every_patch_fits_each_release(sandbox, each_python, release):
    if release < "1.0" and sys.version_info >= (3, 10):
        pytest.skip("that release is refused on this Python")
    sandbox.add_to_path("PYTHONPATH", os.path.join(THEANOS, release))
    result = sandbox.python(APPLY_ALL, flags="cxx=,blas.ldflags=,base_compiledir=cache")
    assert result.out == release + "\n", result


@pytest.mark.releases
@pytest.mark.device
def test_the_first_release_of_1_0_starts_and_is_repaired(device):
    device.add_to_path("PYTHONPATH", os.path.join(THEANOS, "1.0.0"))
    code = """
        w, i = theano.shared(np.float32([[1, 2], [3, 4]])), T.lvector()
        print(theano.__version__, theano.function([i], w[i, -i] * 2)([1]))
    """
    result = device.python(PRELUDE, code, flags=f"base_compiledir={device.home}/.theano/1.0.0")
    assert result.out == "1.0.0 [8.]\n", result


FORKED = """
    from theano.tensor.nnet.neighbours import images2neibs
    w = theano.shared(np.ones((1, 1, 2, 2), "float32"))
    print(gpuguard.inspect(theano.function([], w * w)).ok, "widen_neighbours" in str(gpuguard.diagnose()))
    patches = images2neibs(w * w, (2, 2))
    other_half = theano.gpuarray.neighbours.GpuImages2Neibs.gpu_kernels
    assert not hasattr(other_half, "__wrapped__")
    with gpuguard.guard(allow="unrepaired"):
        theano.function([], patches)
    with gpuguard.guard(allow="GpuImages2Neibs"):
        theano.function([], patches)
"""


@pytest.mark.theano10
@pytest.mark.parametrize("predicts", [1, pytest.param(0, marks=pytest.mark.device)])
def test_on_a_fork_a_function_that_needs_a_missed_repair_is_refused(sandbox, predicts):
    fork = sandbox.folder / "theano"
    shutil.copytree(theano.__path__[0], str(fork), ignore=shutil.ignore_patterns("__pycache__"))
    source = fork / "gpuarray/neighbours.py"
    source.write_text(source.read_text().replace("int nb_block;", "int  nb_block;"))
    result = (sandbox if predicts else sandbox.on_device()).python(PRELUDE, FORKED, GPUGUARD_PREDICT=predicts)
    assert result.out == "True True\n", result
    assert_stops(result, "BackendError", "error[unrepaired]", "may give wrong numbers", "0 times, not 1", "script.py:7")


# Whatever gpuguard has left in these packages once every patch is undone was put there in some other way.
LEFT_BEHIND = """
    import gpuguard, sys
    from gpuguard.support import patches

    def apply(self, *args, original=patches.Patch.apply, **kwargs):
        original(self, *args, **kwargs)
        APPLIED.extend({self} - set(APPLIED))

    APPLIED, patches.Patch.apply = [], apply

    def attributes():
        modules = [it for name, it in list(sys.modules.items()) if name.split(".")[0] in PACKAGES and it]
        classes = [it for module in modules for it in vars(module).values() if isinstance(it, type)]
        classes = [it for it in classes if str(it.__module__).split(".")[0] in PACKAGES]
        return [(owner, name, value) for owner in modules + classes for name, value in list(vars(owner).items())]

    def is_ours(value):
        value = getattr(value, "__func__", None) or getattr(value, "fget", None) or getattr(value, "func", value)
        code = value.__code__ if type(value) is type(is_ours) else None
        kind = value if isinstance(value, type) else type(value)
        return code.co_filename.startswith(gpuguard.__path__[0]) if code else kind.__module__.startswith("gpuguard")

    def ours():
        found = [each for each in attributes() if isinstance(each[2], KINDS) and is_ours(each[2])]
        return sorted("%s.%s" % (owner.__name__, name) for owner, name, _ in found)

    import functools, lasagne, numpy as np, theano, theano.tensor as T

    PACKAGES = "theano", "pygpu", "numpy", "lasagne"
    KINDS = type(ours), type, staticmethod, property, functools.partial
    x = T.fmatrix()
    with gpuguard.guard(move=True, nans=True):
        f = theano.function([x], (x * theano.shared(np.eye(2, dtype="float32"))).any())
    gpuguard.predict([x], x * x), gpuguard.profile(f, np.eye(2, dtype="float32"))
    patched = ours()
    for each in reversed(APPLIED):
        each.changes.undo()
    print(len(patched) > 100, ours())
"""


@pytest.mark.device
def test_nothing_but_the_registry_changes_theano(device):
    result = device.python(LEFT_BEHIND)
    assert result.out == "True ['theano.gof.link.__excepthook']\n", result  # Theano's own copy of `sys.excepthook`
