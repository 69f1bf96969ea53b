import pytest
from sandbox import PRELUDE, assert_stops

pytestmark = pytest.mark.core


@pytest.mark.theano10
@pytest.mark.parametrize(
    "statement, words",
    [
        (
            "from theano.sandbox.cuda.basic_ops import (gpu_contiguous,\n gpu_alloc_empty)",
            ["gpuarray.basic_ops", "GpuAllocEmpty"],
        ),
        ("from theano.sandbox import cuda", ["`theano.gpuarray`"]),
        ("import lasagne.layers.corrmm", ["`lasagne.layers.corrmm` needs", "Conv2DLayer"]),
        ("from lasagne.layers import cuda_convnet", ["Conv2DLayer"]),
    ],
)
def test_an_import_of_the_old_backend_gets_its_line_and_the_equivalent(sandbox, statement, words):
    result = sandbox.python(
        PRELUDE,
        "try:\n    import theano.sandbox.cuda\nexcept ImportError:\n    print('caught')\n",
        statement,
        GPUGUARD_PREDICT=1,
    )
    assert result.out == "caught\n"
    assert_stops(result, "BackendError", "script.py:7", *words)


@pytest.mark.theano10
@pytest.mark.parametrize(
    "variables, warnings", [({"GPUGUARD": "warn"}, 1), ({"GPUGUARD_ALLOW": "old-backend-import"}, 0)]
)
def test_under_warn_or_allow_it_is_a_plain_import_error_and_a_try_hears_nothing(sandbox, variables, warnings):
    sandbox.write("nose/__init__.py", "")
    sandbox.write("nose/plugins/__init__.py", "")
    sandbox.write("nose/plugins/skip.py", "from unittest import SkipTest")  # which Theano then raises
    code = (
        "try:\n    import theano.sandbox.cuda\nexcept ImportError:\n    print('caught')\nimport theano.sandbox.cuda\n"
    )
    result = sandbox.python(PRELUDE, code, GPUGUARD_PREDICT=1, **variables)
    assert result.out == "caught\n" and result.err.splitlines()[-1].startswith("ImportError: "), result
    assert result.err.count("error[old-backend-import]") == result.err.count("script.py:7 ") == warnings
