"""The pytest plugin, through pytester: predicted, and on a real device."""

import os

import pytest
from plugin_suite import FAILED, SUITE
from sandbox import DEVICE

PLAIN = """
import theano, theano.tensor as T

def test_sort():
    x = T.fmatrix()
    theano.function([x], T.sort(x * x))

def test_argmax():
    x = T.fmatrix()
    theano.function([x], T.argmax(x * x, 1))
"""


@pytest.fixture
def suite(pytester, sandbox, monkeypatch):
    def run(code, *options, **variables):
        pytester.makepyfile(test_suite=code)
        environment = sandbox.environment(**variables)
        for name in set(os.environ) - set(environment):
            monkeypatch.delenv(name)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return pytester.runpytest_subprocess("-rf", *options)

    return run


def failed(result):
    return sorted(line.split("::")[1].split()[0] for line in result.outlines if line.startswith("FAILED"))


@pytest.mark.core
@pytest.mark.parametrize("options", [(), ("-n", "2")])
def test_without_a_gpu_it_predicts(suite, options):
    result = suite(SUITE % True, *options)
    result.assert_outcomes(passed=3, failed=4, skipped=1)
    assert failed(result) == FAILED
    result.stdout.fnmatch_lines(
        [
            "*caught by the code under test: 1 op of*",
            "gpuguard: checked 6 functions in 7 tests (predicted * without cuDNN): 4 errors, 0 warnings",
        ]
    )


@pytest.mark.device
def test_on_a_device(suite, sandbox):
    sandbox.on_device()
    result = suite(SUITE % False, "--gpuguard=require")
    result.assert_outcomes(passed=4, failed=4)
    assert failed(result) == FAILED
    result.stdout.fnmatch_lines([f"gpuguard: checked 6 functions in 7 tests ({DEVICE}*"])


@pytest.mark.parametrize("flags, why", [("", "*no-gpu*"), ("device=cpu", "*device=cpu*")])
def test_require_fails_without_a_gpu_even_when_told_to_predict(suite, flags, why):
    result = suite("def test_nothing(): pass", "--gpuguard=require", flags=flags, GPUGUARD="off", GPUGUARD_PREDICT=1)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--gpuguard=require, but Theano is not on a GPU*", why])


def test_a_whole_suite_with_or_without_cudnn_and_the_projects_file(suite, pytester):
    suite(PLAIN, "--gpuguard-all").stdout.fnmatch_lines(["*without cuDNN): 1 error, 1 warning", "*1 failed, 1 passed*"])
    pytester.makefile(".txt", **{"gpuguard-allow": "SortOp"})
    suite(PLAIN, "--gpuguard-all", "--gpuguard-cudnn").stdout.fnmatch_lines(
        ["*with cuDNN): 0 errors, 0 warnings", "*2 passed*"]
    )


def test_a_test_without_the_fixture_is_left_alone(suite):
    result = suite("""
        def build():
            import theano, theano.tensor as T
            x = T.fmatrix()
            theano.function([x], T.sort(x * x))
            return theano

        def test_guarded(gpu_guard):
            build()

        def test_unguarded():
            assert not build().gpuarray.pygpu_activated
    """)
    assert failed(result) == ["test_guarded"]


def test_unused_it_imports_nothing_and_says_nothing(suite):
    result = suite("import sys\ndef test_it(): assert not {'gpuguard', 'theano', 'numpy'} & set(sys.modules)")
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("gpuguard: *")


WIDER = """
import multiprocessing, subprocess, sys, pytest

def build(name="sort"):
    import theano, theano.tensor as T
    x = T.fmatrix()
    return bool(theano.function([x], getattr(T, name)(x * x)))

@pytest.fixture(scope="module")
def model():
    return build()

@pytest.fixture(scope="session")
def late():
    return build()

def test_wider(gpu_guard, model, request):
    assert request.getfixturevalue("late") and build("tanh") and len(gpu_guard.reports) == 1

@pytest.mark.parametrize("name", ["sort", "tanh"])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker(gpu_guard, method, name):
    worker = multiprocessing.get_context(method).Process(target=build, args=[name])
    worker.start()
    worker.join()

@pytest.mark.gpu_allow("SortOp")
def test_allowed_in_a_child(gpu_guard):
    subprocess.check_call([sys.executable, "-c", "import test_suite; test_suite.build()"])

def test_unchecked(gpu_guard, monkeypatch):
    monkeypatch.setattr("gpuguard.debug.prediction._place", None)
    build("tanh")

@pytest.mark.gpu_allow("unchecked")
def test_unchecked_and_accepted(gpu_guard, monkeypatch):
    test_unchecked(gpu_guard, monkeypatch)

def test_unguarded_child():
    subprocess.check_call([sys.executable, "-c", "import sys; assert 'gpuguard' not in sys.modules"])
"""


def test_wider_fixtures_workers_and_unchecked_functions(suite):
    result = suite(WIDER, "--gpuguard=predict")
    assert failed(result) == ["test_unchecked", "test_worker[fork-sort]", "test_worker[spawn-sort]"]
    result.stdout.fnmatch_lines(["*in a process that the test started: 1 op of*", "gpuguard: checked 6 functions*"])


LASTING = WIDER.partition("@pytest")[0]
LASTING += """
import os
POOLS = []

def build_in_pool():
    POOLS[:] = POOLS or [multiprocessing.get_context("forkserver").Pool(1)]
    return POOLS[0].apply(build)

@pytest.mark.gpu_allow("SortOp")
def test_allowed(gpu_guard):
    build_in_pool()

def test_not_allowed(gpu_guard):
    build_in_pool()

def test_not_guarded():
    build_in_pool()

def test_exempt(gpu_guard):
    code = "import sys; assert 'gpuguard.start' not in sys.modules; import test_suite; test_suite.build()"
    subprocess.check_call([sys.executable, "-c", code], env=dict(os.environ, GPUGUARD="off"))

def test_mocked_files(gpu_guard, monkeypatch):
    monkeypatch.setattr(os.path, "exists", lambda path: False)
"""


def test_a_worker_that_outlives_its_test_follows_the_running_one(suite):
    result = suite(LASTING, GPUGUARD="off")
    result.assert_outcomes(passed=4, failed=1)
    assert failed(result) == ["test_not_allowed"]


def test_a_worker_that_cannot_load_gpuguard_runs_and_is_unchecked(suite, pytester):
    pytester.mkdir("older").joinpath("gpuguard.py").write_text("raise ImportError")
    pytester.path.joinpath("older", "theano.py").write_text("open('ran', 'w')")
    code = """
        import os, subprocess, sys

        def test_child(gpu_guard):
            path = os.pathsep.join(["older", os.environ["PYTHONPATH"]])
            subprocess.check_call([sys.executable, "-c", "import theano"], env=dict(os.environ, PYTHONPATH=path))
    """
    suite(code).stdout.fnmatch_lines(["*gpuguard has no proof*", "*it cannot load gpuguard*", "*1 failed*"])
    assert pytester.path.joinpath("ran").exists()


CHILD = """
import subprocess, sys

def test_child(gpu_guard):
    code = "import theano, theano.tensor as T; x = T.fmatrix(); theano.function([x], T.tanh(x))"
    subprocess.check_call([sys.executable, "-c", code])
"""


def test_a_tests_worker_stays_in_the_run_around_it(sandbox):
    sandbox.write("test_child.py", CHILD)
    result = sandbox.gpuguard("run", "--predict", "-m", "pytest", "test_child.py")
    assert result.status == 0 and "checked 1 function in 1 test" in result.out, result
    assert "gpuguard: checked 1 function (" in result.err
