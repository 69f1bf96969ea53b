import pytest
from sandbox import CLEAN, PRELUDE


@pytest.mark.pygpu
def test_blackwell_starts_with_cudnn_and_shares_no_machine_code_with_another_model(sandbox, cuda):
    sandbox.flags += f",dnn.base_path={cuda.cudnn('9.14.0')},gpuarray.cache_path={sandbox.folder}/kernels"
    cuda.install(sandbox, gpus="One:100:8000:0,Another:120:8000:0")
    result = sandbox.python(
        PRELUDE,
        """
        import glob
        kernels = len(glob.glob("kernels/*/*"))
        theano.gpuarray.init_dev("cuda1", "second")
        print(theano.gpuarray.dnn.dnn_available("second"), len(glob.glob("kernels/*/*")) / kernels)
        print("the driver translates" in str(gpuguard.diagnose()))
    """,
        flags="device=cuda0",
    )
    assert result.out == "True 2.0\nTrue\n" and "cuDNN 9.14" in result.err, result


@pytest.mark.cuda
def test_kernels_that_are_built_for_an_older_architecture_run(device):
    code = """
        import pygpu
        from gpuguard.compat import stack
        context = theano.gpuarray.get_context(None)
        stack.compile_for(context, b"compute_75")
        source = b'extern "C" __global__ void probe(int *out) { *out = __CUDA_ARCH__; }'
        out = pygpu.zeros(1, "int32", context=context)
        pygpu.gpuarray.GpuKernel(source, "probe", [pygpu.gpuarray.GpuArray], context=context)(out, n=1)
        print(np.asarray(out)[0])
    """
    check = "print(np.allclose(f(np.eye(3, dtype='float32')), np.tanh(np.eye(3))))"
    result = device.python(PRELUDE, code, CLEAN, check)
    assert result.out == "750\nTrue\n", result
