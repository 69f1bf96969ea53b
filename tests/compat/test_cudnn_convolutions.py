"""cuDNN 8 and 9: the values on a CUDA GPU, and the choices and failures over libraries that are built with gcc."""

import pytest
from sandbox import PRELUDE, assert_stops

# The largest error of a convolution and its gradients, against float64 through cuBLAS, as the batch changes.
ERRORS = """
    def error(convolve, shape, filters, batches, reference=None):
        x, w = (T.TensorType("float32", [False] * len(shape))() for _ in "xw")

        def compiled(y, **options):
            return theano.function([x, w], [y] + T.grad(T.sqr(y).sum(), [x, w]), **options)

        fast = compiled(convolve(x, w))
        assert {"GpuDnnConv", "GpuDnnConvGradI", "GpuDnnConvGradW"} <= set(gpuguard.inspect(fast).gpu_ops)
        wide = (reference or convolve)(x.astype("float64"), w.astype("float64"))
        exact, errors = compiled(wide, mode=theano.Mode().excluding("cudnn")), []
        random = np.random.RandomState(0)
        for batch in batches:
            arrays = [random.randn(*each).astype("float32") for each in ((batch,) + shape[1:], filters)]
            errors += [abs(a - b).max() / abs(b).max() for a, b in zip(fast(*arrays), exact(*arrays))]
        return max(errors)
"""


@pytest.mark.cuda
@pytest.mark.parametrize("algorithm", ["", "time_once", "guess_once"])
def test_values_and_gradients_are_float32s_as_the_batch_changes(device, algorithm):
    code = """
        from functools import partial
        conv2d, batches = T.nnet.conv2d, [2, 64, 1, 17, 128, 64]
        print(max(
            error(partial(conv2d, border_mode="half"), (0, 64, 16, 16), (64, 64, 3, 3), batches),
            error(partial(conv2d, border_mode="half"), (0, 32, 16, 16), (32, 32, 5, 5), batches),
            error(partial(conv2d, subsample=(2, 1), filter_dilation=(1, 2)), (0, 3, 15, 17), (8, 3, 5, 3), batches),
            error(partial(conv2d, border_mode="full", num_groups=2), (0, 8, 9, 9), (6, 4, 2, 3), batches),
            error(T.nnet.conv3d, (0, 4, 6, 7, 8), (5, 4, 2, 3, 3), batches),
            error(theano.gpuarray.dnn.dnn_conv, (0, 16, 9, 9), (16, 16, 3, 3), batches, conv2d),
        ))
    """
    flags = [f"dnn.conv.algo_{each}={algorithm}" for each in ("fwd", "bwd_data", "bwd_filter") if algorithm]
    result = device.python(PRELUDE, ERRORS, code, flags=",".join(flags))
    print(result.out)
    assert result.status == 0 and float(result.out) < 3e-5, result


@pytest.mark.cuda
def test_large_filters_keep_their_digits_where_an_inexact_transform_is_fastest(device):
    code = """
        shapes = [((0, n, side, side), (n, n, 5, 5)) for n, side in ((256, 13), (384, 22), (512, 13))]
        print(max(error(T.nnet.conv2d, images, filters, [64]) for images, filters in shapes))
    """
    result = device.python(PRELUDE, ERRORS, code)
    assert result.status == 0 and float(result.out) < 3e-5, result


@pytest.mark.cuda
def test_tf32_is_used_when_it_is_asked_for(device):
    code = "\n    print(error(T.nnet.conv2d, (0, 64, 32, 32), (128, 64, 3, 3), [64]))"
    device.write("train.py", PRELUDE + "if True:" + ERRORS + code)
    result = device.gpuguard("run", "--tf32", "train.py")
    if "capability 7." in device.diagnose().out:
        pytest.skip("TF32 needs capability 8.0")
    assert result.status == 0 and 1e-4 < float(result.out) < 1e-2, result


TRAINING = """
    from theano.tensor.signal.pool import pool_2d
    random = np.random.RandomState(0)
    h = theano.shared(random.randn(64, 3, 33, 33).astype("float32"))
    weights = [theano.shared(random.randn(48, n, 3, 3).astype("float32") / 20) for n in (3, 48, 48)]
    for w in weights:
        h = pool_2d(T.tanh(T.nnet.conv2d(h, w)), (3, 3), ignore_border=True, stride=(1, 1))
    loss = T.sqr(h).mean()
    train = theano.function([], loss, updates=[(w, w - g) for w, g in zip(weights, T.grad(loss, weights))])
"""


@pytest.mark.cuda
def test_deterministic_runs_are_identical(device):
    code = "[train() for _ in range(10)]\nprint(__import__('zlib').crc32(weights[0].get_value().tobytes()))"
    results = [device.python(PRELUDE, TRAINING, code, flags="deterministic=more") for _ in range(3)]
    assert results[0].status == 0 and len({each.out for each in results}) == 1, results


@pytest.mark.cuda
def test_deterministic_gradients_are_identical_for_filters_that_theano_treats_apart(device):
    code = """
        random, x, w = np.random.RandomState(0), T.ftensor4(), T.ftensor4()
        for stride in (1, 2):
            cost = T.sqr(T.nnet.conv2d(x, w, subsample=(stride, stride))).sum()
            gradients = theano.function([x, w], T.grad(cost, [x, w]))
            for side in (1, 3, 5):
                arrays = [random.randn(*each).astype("float32") for each in [(64, 32, 28, 28), (48, 32, side, side)]]
                print(len({b"".join(each.tobytes() for each in gradients(*arrays)) for _ in range(10)}))
    """
    result = device.python(PRELUDE, code, flags="deterministic=more")
    assert result.out.split() == ["1"] * 6, result


@pytest.mark.cuda
def test_a_pickled_function_runs_without_gpuguard(device):
    saved = device.python(PRELUDE, TRAINING, "import pickle\npickle.dump(train, open('f', 'wb'))\nprint(train())")
    assert b"gpuguard" not in (device.folder / "f").read_bytes().replace(bytes(device.folder), b""), saved
    loaded = device.python(
        "import pickle, sys\nprint(pickle.load(open('f', 'rb'))())\nassert 'gpuguard' not in sys.modules"
    )
    assert loaded.status == 0 and float(loaded.out) == pytest.approx(float(saved.out), rel=1e-5), loaded


@pytest.mark.cuda
def test_an_rnn_is_told_that_it_has_no_repair(device):
    result = device.python(PRELUDE, "theano.gpuarray.dnn.RNNBlock('float32', 3, 1, 'gru').get_param_size([2, 3])")
    assert_stops(result, "CompileError", "RNNBlock", "theano.scan")


@pytest.mark.pygpu
def test_the_users_algorithms_hold_and_a_cudnn_that_cannot_build_gives_way_to_cublas(sandbox, cuda):
    result = cuda.install(sandbox).python(
        PRELUDE,
        """
        import pickle
        dnn, x = theano.gpuarray.dnn, T.ftensor4()
        ops = dnn.GpuDnnConv, dnn.GpuDnnConvGradI, dnn.GpuDnnConvGradW
        print([op().algo for op in ops], dnn.GpuDnnConv("small").algo, theano.config.dnn.conv.algo_fwd)
        saved = pickle.dumps(dnn.GpuDnnConv())
        gpuguard.configure(tf32=True)
        print(b"gpuguard" in saved, pickle.loads(saved).func_codes == dnn.GpuDnnConv().func_codes)
        theano.config.dnn.conv.algo_bwd_data = "deterministic"
        print([op().algo for op in ops])
        print(gpuguard.predict([x], T.nnet.conv2d(x, x), cudnn=True).gpu_ops.count("GpuDnnConv"))
        for mode in (None, theano.Mode(optimizer="fast_compile").including("cudnn")):
            print("GpuCorrMM" in gpuguard.inspect(theano.function([x], T.nnet.conv2d(x, x), mode=mode)).gpu_ops)
        gpuguard.guard(level="strict")(theano.function)([x], x * x)
    """,
        flags=f"dnn.base_path={cuda.cudnn('9.14.0')}",
    )
    assert result.out.splitlines() == [
        "['time_once', 'time_once', 'time_once'] small small",
        "False True",
        "['small', 'deterministic', 'none']",
        "1",
        "True",
        "True",
    ], result
    assert result.status == 0 and "compile-failed" not in result.err, result
    assert all(each in result.err for each in ("warning[cudnn-convolution]", "times slower", "cuDNN 9.14", "error: "))
