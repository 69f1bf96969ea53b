"""Real pygpu, over CUDA libraries that are built with gcc."""

import pytest
from sandbox import PRELUDE, assert_stops

pytestmark = pytest.mark.pygpu


def test_with_cudnn_9_convolutions_use_cublas_in_every_mode_unless_built_by_name(sandbox, cuda):
    result = cuda.install(sandbox).python(
        PRELUDE,
        """
        x = T.ftensor4()
        for mode in (None, "FAST_RUN", theano.Mode(optimizer="fast_compile").including("cudnn")):
            print("GpuCorrMM" in gpuguard.inspect(theano.function([x], T.nnet.conv2d(x, x), mode=mode)).gpu_ops)
        named = theano.gpuarray.dnn.dnn_conv(x, x)
        theano.function([x], named)
    """,
        flags=f"dnn.base_path={cuda.cudnn('9.14.0')}",
    )
    assert result.out == "True\n" * 3
    assert_stops(result, "CompileError", "cuDNN 9.14", "named = theano", "theano.tensor.nnet.conv2d")


@pytest.mark.parametrize(
    "variables, warnings", [({"GPUGUARD": "warn"}, 1), ({"GPUGUARD_ALLOW": "cudnn-convolution"}, 0)]
)
def test_under_warn_or_allow_one_that_is_built_by_name_goes_on_to_the_compiler(sandbox, cuda, variables, warnings):
    code = "x = T.ftensor4()\ntheano.function([x], theano.gpuarray.dnn.dnn_conv(x, x))"
    result = cuda.install(sandbox).python(PRELUDE, code, flags=f"dnn.base_path={cuda.cudnn('9.14.0')}", **variables)
    assert result.err.count("error[cudnn-convolution]") == warnings and "error[compile-failed]" in result.err, result
