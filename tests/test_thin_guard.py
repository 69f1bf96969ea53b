"""The guard needs none of its extras, and a healthy program loads little of gpuguard."""

import os
import shutil

import pytest
from sandbox import CLEAN, ROOT, SORT, assert_stops

pytestmark = pytest.mark.device
EXTRAS = ("compat", "speed", "debug", "cli")

DECORATED = """
    import gpuguard
    gpuguard.configure(level="off")
    import theano, theano.tensor as T
    x = T.fmatrix()
    compile = gpuguard.guard(theano.function, level="raise")
    print(gpuguard.__file__, compile([x], x * x)([[3]]))
    compile([x], T.sort(x * x))
"""
WITH_FIXTURE = """
    import theano, theano.tensor as T
    x = T.fmatrix()

    def test_clean(gpu_guard):
        theano.function([x], T.tanh(x * x))
        gpu_guard.assert_on_gpu("Tanh")
        assert not gpu_guard.predicted

    def test_sort(gpu_guard):
        theano.function([x], T.sort(x * x))
"""


def test_the_import_the_decorator_and_the_fixture_guard_without_the_extras(device):
    copy = device.folder / "gpuguard"
    shutil.copytree(os.path.join(ROOT, "gpuguard"), str(copy), ignore=shutil.ignore_patterns("__pycache__", *EXTRAS))
    assert_stops(device.python(SORT), "CpuFallbackError", "SortOp runs on the CPU", "script.py:5")

    decorated = device.python(DECORATED)
    assert decorated.out == f"{copy / '__init__.py'} [[9.]]\n", decorated
    assert_stops(decorated, "CpuFallbackError", "SortOp runs on the CPU")

    tested = device.run("-m", "pytest", device.write("test_it.py", WITH_FIXTURE))
    assert "1 failed, 1 passed" in tested.out and "SortOp runs on the CPU" in tested.out, tested


def test_a_healthy_start_and_a_clean_compile_load_at_most_50_modules(device):
    result = device.python(CLEAN, "import sys\nprint(*[name for name in sys.modules if name.startswith('gpuguard')])")
    assert "gpuguard.graph.verdicts" in result.out and len(result.out.split()) <= 50, result
    assert "gpuguard.debug" not in result.out and "gpuguard.cli" not in result.out
