"""The generated wheel, installed for the Python 2.7 that GPUGUARD_TEST_PYTHON27 names."""

import os

import pytest
from plugin_suite import FAILED, SUITE
from sandbox import CLEAN, DEVICE, SORT

PYTHON = os.environ.get("GPUGUARD_TEST_PYTHON27", "")
pytestmark = pytest.mark.python27


@pytest.fixture
def python2(sandbox):
    sandbox.interpreter = PYTHON
    return sandbox


def test_the_import_starts_the_device_and_guards(python2):
    result = python2.on_device().python(CLEAN, "print f(np.eye(3, dtype='float32')).shape\n", SORT)
    assert result.out == "(3, 3)\n" and result.err.startswith(f"gpuguard: {DEVICE}"), result
    assert "CpuFallbackError: 1 op of `f`" in result.err and "h = T.sort(x * w)" in result.err


def test_a_failed_start_is_remembered(python2):
    python2.write("home/.theanorc", b"\xef\xbb\xbf[global]\n  device = CUDA7 # caf\xc3\xa9\n")
    result = python2.python("""
        import gpuguard, pickle
        for _ in range(2):
            try:
                import theano.tensor
            except gpuguard.BackendError as error:
                print [each.rule for each in pickle.loads(pickle.dumps(error)).report.findings]
    """)
    assert result.out == "['no-gpu', 'config-mended', 'config-mended', 'config-mended']\n" * 2, result


def test_guard_predict_and_the_repairs(python2):
    result = python2.python(
        "# coding: utf-8\nimport gpuguard\ngpuguard.configure(predict=True, allow=u'Argmax')\n",
        CLEAN,
        """
        import lasagne
        try:
            from theano.sandbox import cuda
        except ImportError as error:
            print error.report.findings[0].rule
        h = T.sort(x * w)  # caf\u00e9
        report = gpuguard.predict([x], [h, T.argmax(x * w, 1)], name="caf\u00e9", cudnn=False)
        print [each.op for each in report.findings], "<svg" in report._repr_html_(), "caf\u00e9" in str(report)
        print type(gpuguard.guard(allow="SortOp")(theano.function)([x], h)).__name__
    """,
    )
    assert result.out == "old-backend-import\n['SortOp'] True True\nFunction\n", result


def test_run_with_a_child_a_page_and_a_stop(python2):
    python2.write("child.py", SORT.replace("import gpuguard\n", ""))
    script = python2.write(
        "parent.py",
        CLEAN + "import subprocess, sys\nprint 1 / 2\nsubprocess.call([sys.executable, 'child.py'])\n"
        "while True: f(np.eye(3, dtype='float32'))\n",
    )
    result = python2.gpuguard("run", "--predict", "--stop-after", "2", "--html", "page.html", "--accept", script)
    assert (result.status, result.out) == (0, "0\n") and "checked 2 functions" in result.err, result
    assert "SortOp" in (python2.folder / "page.html").read_text()
    assert "child.py: SortOp" in (python2.folder / "gpuguard-allow.txt").read_text()


def test_nans_and_profile(python2):
    result = python2.on_device().python(
        CLEAN,
        """
        print gpuguard.profile(f, np.eye(3, dtype="float32")).cost["bytes_copied"]
        gpuguard.guard(nans=True)(theano.function)([x], T.sqrt(x * w))(-np.eye(3, dtype="float32"))
    """,
    )
    assert result.out == "72\n" and "not finite either" in result.err, result


def test_doctor_and_explain(python2, cuda):
    assert (
        "literal star" in python2.gpuguard("explain", stdin="invalid literal for int() with base 10: \u2018*\u2019").out
    )
    result = cuda.install(python2, "13.1").gpuguard("doctor", "--json")
    assert [each["rule"] for each in result.findings()] == ["toolkit-newer-than-driver"], result


def test_the_fixture(python2):
    python2.write("test_suite.py", SUITE % True)
    result = python2.run("-m", "pytest", "-rf", "test_suite.py")
    assert "4 failed, 3 passed, 1 skipped" in result.out and "gpuguard: checked 6 functions" in result.out, result
    assert all(f"::{name}" in result.out for name in FAILED)
