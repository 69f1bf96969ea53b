import pytest

# One row of the table. Its pass uses pygpu, and turns a sort into a negation, so that it shows.
REWRITE = """
    import gpuguard
    from gpuguard.backends import passes
    from gpuguard.rewrites import table

    def sort_on_gpu(patches, cudnn_release):
        import theano

        @theano.gof.local_optimizer([theano.tensor.sort(theano.tensor.fvector()).owner.op.__class__])
        def local_sort(node):
            import pygpu
            assert pygpu.gpuarray.dtype_to_typecode(node.inputs[0].dtype) == 11
            on_gpu = theano.gpuarray.basic_ops.as_gpuarray_variable(node.inputs[0], None)
            return [theano.gpuarray.elemwise.GpuElemwise(theano.scalar.neg)(on_gpu).transfer('cpu')]

        passes.add(patches, "local_sort", local_sort)
        return True

    table.REWRITES.append((sort_on_gpu, "sorts are negated", ""))
    gpuguard.configure(level="off")
    import theano, theano.tensor as T
    x = T.fmatrix()
"""


@pytest.mark.core
def test_a_prediction_gets_a_registered_pass_which_a_mode_excludes_only_by_name_and_which_then_goes(sandbox):
    code = """
        for mode in (None, theano.Mode().excluding("gpuguard"), theano.Mode().excluding("local_sort")):
            print([each.op for each in gpuguard.predict([x], T.sort(x * x), mode=mode).findings])
        print("local_sort" in theano.gpuarray.opt.gpu_optimizer._names)
    """
    result = sandbox.python(REWRITE, code)
    assert result.out == "[]\n[]\n['SortOp']\nFalse\n", result


@pytest.mark.device
def test_a_real_start_gets_the_same_pass_and_keeps_it_after_a_prediction(device):
    code = """
        print(gpuguard.predict([x], T.sort(x * x)).ok)
        f = theano.function([x], T.sort(x * x))
        print(gpuguard.inspect(f).ok, f([[2]]), "sorts are negated" in str(gpuguard.diagnose()))
    """
    result = device.python(REWRITE, code)
    assert result.out == "True\nTrue [[-4.]] True\n", result
