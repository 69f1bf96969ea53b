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
